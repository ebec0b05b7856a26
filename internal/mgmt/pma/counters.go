package pma

import (
	"iter"
	"math"
	"slices"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/mad"
)

// counterField is where an attribute has a counter, and which select bit clears it. CounterSelect has bits 0 to 15,
// and CounterSelect2 those above.
type counterField struct {
	in                       mad.Attribute
	offset, width, selectBit int
}

const (
	portCounters       = mad.AttrPortCounters
	portCountersExt    = mad.AttrPortCountersExtended
	xmitDiscardDetails = mad.AttrXmitDiscardDetails
	rcvErrorDetails    = mad.AttrRcvErrorDetails
)

type counterFields [2]counterField

// counterSelect2 is where the attributes that have a CounterSelect2 keep it.
var counterSelect2 = map[mad.Attribute]mad.Field[uint64]{portCounters: mad.CountersSelect2, portCountersExt: mad.CountersExtendedSelect2}

func (p counterField) span() mad.Span { return mad.Span{Offset: p.offset, Width: p.width} }

type quantity func(*fabric.Counters) uint64

// Data is counted in words of four octets.
func xmitData(c *fabric.Counters) uint64    { return c.XmitOctets / 4 }
func rcvData(c *fabric.Counters) uint64     { return c.RcvOctets / 4 }
func xmitPackets(c *fabric.Counters) uint64 { return c.XmitPackets }
func rcvPackets(c *fabric.Counters) uint64  { return c.RcvPackets }
func xmitWait(c *fabric.Counters) uint64    { return c.XmitWait }

type counter struct {
	name   string // as in sysfs, which lacks the details
	total  quantity
	places counterFields
}

// errorCounter places one of fabric.ErrorCounters, which both attributes have in that order.
func errorCounter(i, offset, width int) counter {
	e := fabric.ErrorCounters[i]
	total := func(c *fabric.Counters) uint64 { return *e.In(c) }
	return counter{e.Name, total, counterFields{{portCounters, offset, width, i}, {portCountersExt, 576 + 64*i, 64, 16 + i}}}
}

// sysfsMax is where the counter's file stops. Linux reads only the counters of data and of packets from
// PortCountersExtended, whose CounterSelect has just those (pma_attrs_ext).
func (c *counter) sysfsMax() uint64 {
	if c.places[1].selectBit < 16 {
		return math.MaxUint64
	}
	return c.places[0].span().Max()
}

// counters lists every counter. PortCounters and PortCountersExtended are two views of one count, so clearing
// either clears both (pma_set_portcounters, pma_set_portcounters_ext).
var counters = [...]counter{
	errorCounter(0, 32, 16),
	errorCounter(1, 48, 8),
	errorCounter(2, 56, 8),
	errorCounter(3, 64, 16),
	errorCounter(4, 80, 16),
	errorCounter(5, 96, 16),
	errorCounter(6, 112, 16),
	errorCounter(7, 128, 8),
	errorCounter(8, 136, 8),
	errorCounter(9, 152, 4),
	errorCounter(10, 156, 4),
	errorCounter(11, 176, 16),
	{"port_xmit_data", xmitData, counterFields{{portCounters, 192, 32, 12}, {portCountersExt, 64, 64, 0}}},
	{"port_rcv_data", rcvData, counterFields{{portCounters, 224, 32, 13}, {portCountersExt, 128, 64, 1}}},
	{"port_xmit_packets", xmitPackets, counterFields{{portCounters, 256, 32, 14}, {portCountersExt, 192, 64, 2}}},
	{"port_rcv_packets", rcvPackets, counterFields{{portCounters, 288, 32, 15}, {portCountersExt, 256, 64, 3}}},
	{"port_xmit_wait", xmitWait, counterFields{{portCounters, 320, 32, 16}, {portCountersExt, 1344, 64, 28}}},
	{"unicast_xmit_packets", func(c *fabric.Counters) uint64 { return c.XmitPackets - c.XmitMulticast }, counterFields{{portCountersExt, 320, 64, 4}}},
	{"unicast_rcv_packets", func(c *fabric.Counters) uint64 { return c.RcvPackets - c.RcvMulticast }, counterFields{{portCountersExt, 384, 64, 5}}},
	{"multicast_xmit_packets", func(c *fabric.Counters) uint64 { return c.XmitMulticast }, counterFields{{portCountersExt, 448, 64, 6}}},
	{"multicast_rcv_packets", func(c *fabric.Counters) uint64 { return c.RcvMulticast }, counterFields{{portCountersExt, 512, 64, 7}}},
	{"", func(c *fabric.Counters) uint64 { return c.InactiveDiscards }, counterFields{{xmitDiscardDetails, 32, 16, 0}}},
	{"", func(c *fabric.Counters) uint64 { return c.MTUDiscards }, counterFields{{xmitDiscardDetails, 48, 16, 1}}},
	{"", func(c *fabric.Counters) uint64 { return c.LifetimeDiscards }, counterFields{{xmitDiscardDetails, 64, 16, 2}}},
	{"", func(c *fabric.Counters) uint64 { return c.HOQDiscards }, counterFields{{xmitDiscardDetails, 80, 16, 3}}},
	{"", func(c *fabric.Counters) uint64 { return c.LocalPhysicalErrors }, counterFields{{rcvErrorDetails, 32, 16, 0}}},
	{"", func(c *fabric.Counters) uint64 { return c.RelayErrors - c.LoopErrors }, counterFields{{rcvErrorDetails, 80, 16, 3}}},
	{"", func(c *fabric.Counters) uint64 { return c.LoopErrors }, counterFields{{rcvErrorDetails, 112, 16, 5}}},
}

// Counters yields a port's counters since they were last cleared, by their names in sysfs.
func (a *Agents) Counters(p *fabric.Port) iter.Seq2[string, uint64] {
	return func(yield func(string, uint64) bool) {
		for i := range counters {
			if counters[i].name != "" && !yield(counters[i].name, min(a.value(p, i), counters[i].sysfsMax())) {
				return
			}
		}
	}
}

// baseline is what makes a reading of a counter's total.
type baseline struct {
	cleared uint64 // the total when it was last cleared
	raised  uint64 // the reading when it was last raised: a lower one has wrapped
}

func (a *Agents) baseline(p *fabric.Port, i int) *baseline {
	if a.baselines[p] == nil {
		a.baselines[p] = new([len(counters)]baseline)
	}
	return &a.baselines[p][i]
}

func (a *Agents) value(p *fabric.Port, i int) uint64 {
	total, baselines := counters[i].total(p.CurrentCounters()), a.baselines[p]
	switch {
	case baselines == nil:
		return total
	case total-baselines[i].cleared < baselines[i].raised:
		return math.MaxUint64
	}
	return total - baselines[i].cleared
}

// clear saves the current total, to subtract from later readings (pma_set_portcounters).
func (a *Agents) clear(p *fabric.Port, i int) {
	*a.baseline(p, i) = baseline{cleared: counters[i].total(p.CurrentCounters())}
}

// Raise adds to the counter with a name that Counters yields, and reports whether there is one. Errors go into
// the port's own totals. Traffic does not, so that softib's measures of it stay true.
func (a *Agents) Raise(p *fabric.Port, name string, count uint64) bool {
	i := slices.IndexFunc(counters[:], func(c counter) bool { return c.name == name })
	if i < 0 {
		return false
	}
	b := a.baseline(p, i)
	b.raised = saturatingSum(a.value(p, i), count)
	if i < len(fabric.ErrorCounters) {
		p.AddErrors(fabric.ErrorCounters[i].In(&p.Counters), count)
	} else {
		b.cleared -= count
	}
	return true
}

func saturatingSum(a, b uint64) uint64 { return a + min(b, math.MaxUint64-a) }

func selectPorts(at *fabric.Port, num int) []fabric.Port {
	ports := at.Node.Ports
	if num == mad.AllPorts && at.Node.Kind == fabric.Switch {
		return ports
	}
	if p := at.Select(fabric.PortNum(num)); p != nil {
		return ports[p.Num:][:1]
	}
	return nil
}

// accessCounters answers a Get, or a Set, which clears the selected counters first. A counter stops at its
// largest value instead of wrapping.
func (a *Agents) accessCounters(at *fabric.Port, id mad.Attribute, set bool, data []byte) mad.Status {
	num, selected := mad.CountersPort.Get(data), mad.CountersSelect.Get(data)
	second, hasSecond := counterSelect2[id]
	if hasSecond {
		selected |= second.Get(data) << 16
	}
	ports := selectPorts(at, num)
	if ports == nil {
		return mad.StatusInvalidValue
	}
	clear(data)
	mad.CountersPort.Set(data, num)
	mad.CountersSelect.Set(data, selected)
	if hasSecond {
		second.Set(data, selected>>16)
	}
	for i := range counters {
		for _, where := range counters[i].places {
			if where.in == id {
				sum := a.sum(ports, i, set && selected>>where.selectBit&1 != 0)
				where.span().SetUint(data, min(sum, where.span().Max()))
			}
		}
	}
	return mad.StatusOK
}

func (a *Agents) sum(ports []fabric.Port, i int, clearFirst bool) (sum uint64) {
	for j := range ports {
		if clearFirst {
			a.clear(&ports[j], i)
		}
		sum = saturatingSum(sum, a.value(&ports[j], i))
	}
	return sum
}
