package adapter

import (
	"math"
	"strings"

	"github.com/softib/softib/internal/fabric"
)

// AllCounters returns the counters in all the directories that the driver has in sysfs for a port and its device.
// A name may come twice, and then the port's comes first.
func (a *Adapter) AllCounters(port *fabric.Port) []Counter {
	list := a.Counters(port)
	if a.Model.TrueScaleSysfs {
		list = append(list, a.DiagnosticCounters(port)...)
	}
	if a.Model.DiagCounters {
		list = append(list, a.DeviceCounters()...)
	}
	return list
}

// RaiseCounter adds to one of AllCounters, although nothing has happened.
func (a *Adapter) RaiseCounter(port *fabric.Port, name string, count uint64) {
	c := &a.counters[port.Num]
	if c.raised == nil {
		c.raised = map[string]uint64{}
	}
	c.raised[name] += count
}

// withRaised adds what RaiseCounter has added to a list of the port's counters. Unlike PortCounters, these wrap.
func (a *Adapter) withRaised(c *portCounters, list []Counter) []Counter {
	for i, counter := range list {
		raised, isRaised := c.raised[counter.Name]
		if isRaised {
			list[i].Value = (counter.Value + raised) & a.counterMask(counter.Name)
		}
	}
	return list
}

// counterMask has the 32 bits of mlx4_ib_get_hw_stats and mlx5_ib_query_q_counters. The counters of mlx5's
// congestion control and of its Ethernet port have 64.
func (a *Adapter) counterMask(name string) uint64 {
	isWide := strings.HasPrefix(name, "rp_") || strings.HasPrefix(name, "np_") || name == "rx_icrc_encapsulated"
	if a.Model.DiagCounters || a.Model.QueueCounters && !isWide {
		return math.MaxUint32
	}
	return math.MaxUint64
}
