package machine

import (
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/wire"
)

// Port is a port of a device.
type Port struct {
	*fabric.Port
	Device    *Device
	Interface Interface
	MAD       *CharacterDevice
	SM        *CharacterDevice // nil on RoCE
}

// Counter is one of a port's statistics.
type Counter struct {
	Name  string
	Value uint64
}

// Visible returns one of the port's LIDs as programs see it: RoCE has none.
func (p *Port) Visible(lid wire.LID) wire.LID {
	if p.IsRoCE() {
		return 0
	}
	return lid
}

// IsActive reports whether the port carries data.
func (p *Port) IsActive() bool { return p.State == fabric.Active }

func (p *Port) CapabilityMask() uint32 { return p.Capabilities }
func (p *Port) PKeyTableLen() int      { return fabric.PKeyTableLen }

// LinkCounters returns the counters of the port's performance agent, which perfquery also shows and clears.
func (p *Port) LinkCounters() (counters []Counter) {
	for name, value := range p.Device.host.Cluster.PMA.Counters(p.Port) {
		counters = append(counters, Counter{name, value})
	}
	return counters
}

// HardwareCounters returns the adapter's own counters for the port.
func (p *Port) HardwareCounters() []Counter { return nil }
