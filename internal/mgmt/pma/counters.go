package pma

import (
	"iter"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/mad"
)

// place is where an attribute has a counter, and which bit of its select masks,
// the second above the first, clears it. A width of 0 means that it has none.
type place struct{ offset, width, selectBit int }

func (p place) span() mad.Span { return mad.Span{Offset: p.offset, Width: p.width} }

type quantity func(*fabric.Counters) uint64

// Data is counted in words of four octets.
func xmitData(c *fabric.Counters) uint64    { return c.XmitOctets / 4 }
func rcvData(c *fabric.Counters) uint64     { return c.RcvOctets / 4 }
func xmitPackets(c *fabric.Counters) uint64 { return c.XmitPackets }
func rcvPackets(c *fabric.Counters) uint64  { return c.RcvPackets }

// never counts what cannot happen on links with no noise and no congestion.
func never(*fabric.Counters) uint64 { return 0 }

// counters lists every counter. The narrow and the extended form are two views
// of one count, as on qib, so clearing either clears both.
var counters = [...]struct {
	name             string // as in sysfs
	total            quantity
	narrow, extended place
}{
	{"symbol_error", never, place{32, 16, 0}, place{576, 64, 16}},
	{"link_error_recovery", never, place{48, 8, 1}, place{640, 64, 17}},
	{"link_downed", func(c *fabric.Counters) uint64 { return c.LinkDowned }, place{56, 8, 2}, place{704, 64, 18}},
	{"port_rcv_errors", never, place{64, 16, 3}, place{768, 64, 19}},
	{"port_rcv_remote_physical_errors", never, place{80, 16, 4}, place{832, 64, 20}},
	{"port_rcv_switch_relay_errors", func(c *fabric.Counters) uint64 { return c.RelayErrors }, place{96, 16, 5}, place{896, 64, 21}},
	{"port_xmit_discards", func(c *fabric.Counters) uint64 { return c.XmitDiscards }, place{112, 16, 6}, place{960, 64, 22}},
	{"port_xmit_constraint_errors", func(c *fabric.Counters) uint64 { return c.XmitConstraintErrors }, place{128, 8, 7}, place{1024, 64, 23}},
	{"port_rcv_constraint_errors", func(c *fabric.Counters) uint64 { return c.RcvConstraintErrors }, place{136, 8, 8}, place{1088, 64, 24}},
	{"local_link_integrity_errors", never, place{152, 4, 9}, place{1152, 64, 25}},
	{"excessive_buffer_overrun_errors", never, place{156, 4, 10}, place{1216, 64, 26}},
	{"VL15_dropped", never, place{176, 16, 11}, place{1280, 64, 27}},
	{"port_xmit_data", xmitData, place{192, 32, 12}, place{64, 64, 0}},
	{"port_rcv_data", rcvData, place{224, 32, 13}, place{128, 64, 1}},
	{"port_xmit_packets", xmitPackets, place{256, 32, 14}, place{192, 64, 2}},
	{"port_rcv_packets", rcvPackets, place{288, 32, 15}, place{256, 64, 3}},
	{"port_xmit_wait", never, place{320, 32, 16}, place{1344, 64, 28}},
	{"unicast_xmit_packets", func(c *fabric.Counters) uint64 { return c.XmitPackets - c.XmitMulticast }, place{}, place{320, 64, 4}},
	{"unicast_rcv_packets", func(c *fabric.Counters) uint64 { return c.RcvPackets - c.RcvMulticast }, place{}, place{384, 64, 5}},
	{"multicast_xmit_packets", func(c *fabric.Counters) uint64 { return c.XmitMulticast }, place{}, place{448, 64, 6}},
	{"multicast_rcv_packets", func(c *fabric.Counters) uint64 { return c.RcvMulticast }, place{}, place{512, 64, 7}},
}

// Counters yields a port's counters since they were last cleared, by their names in sysfs.
func (a *Agents) Counters(p *fabric.Port) iter.Seq2[string, uint64] {
	return func(yield func(string, uint64) bool) {
		for i := range counters {
			if !yield(counters[i].name, a.value(p, i)) {
				return
			}
		}
	}
}

func (a *Agents) value(p *fabric.Port, i int) uint64 {
	total := counters[i].total(&p.Counters)
	if cleared := a.cleared[p]; cleared != nil {
		return total - cleared[i]
	}
	return total
}

func (a *Agents) clear(p *fabric.Port, i int) {
	if a.cleared[p] == nil {
		a.cleared[p] = new([len(counters)]uint64)
	}
	a.cleared[p][i] = counters[i].total(&p.Counters)
}

func selectPorts(at *fabric.Port, num int) []fabric.Port {
	ports := at.Node.Ports
	if num == mad.AllPorts && at.Node.Kind == fabric.Switch {
		return ports
	}
	if p := selectPort(at, num); p != nil {
		return ports[p.Num:][:1]
	}
	return nil
}

// accessCounters answers a Get, or a Set, which clears the selected counters first.
func (a *Agents) accessCounters(at *fabric.Port, extended, set bool, data []byte) mad.Status {
	second := mad.CountersSelect2
	if extended {
		second = mad.CountersExtendedSelect2
	}
	num, selected := mad.CountersPort.Get(data), mad.CountersSelect.Get(data)|second.Get(data)<<16
	ports := selectPorts(at, num)
	if ports == nil {
		return mad.StatusInvalidValue
	}
	clear(data)
	mad.CountersPort.Set(data, num)
	mad.CountersSelect.Set(data, selected)
	second.Set(data, selected>>16)
	for i := range counters {
		where := counters[i].narrow
		if extended {
			where = counters[i].extended
		}
		if where.width == 0 {
			continue
		}
		var sum uint64
		for j := range ports {
			if set && selected>>where.selectBit&1 != 0 {
				a.clear(&ports[j], i)
			}
			sum += a.value(&ports[j], i)
		}
		where.span().SetUint(data, min(sum, where.span().Max()))
	}
	return mad.StatusOK
}
