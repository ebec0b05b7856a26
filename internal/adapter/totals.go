package adapter

import (
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/transport"
)

// TransportCounters returns the part of Counters that is cheap enough to poll on every port.
func (a *Adapter) TransportCounters(port fabric.PortNum) transport.Counters {
	return a.counters[port].Counters
}
