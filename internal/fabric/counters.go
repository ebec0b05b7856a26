package fabric

import (
	"time"

	"github.com/softib/softib/internal/wire"
)

// XmitWaitTick is the unit of PortXmitWait, on the links' own clock. PortSamplesControl gives it as Tick.
const XmitWaitTick = time.Microsecond

// defaultErrorThreshold is OpenSM's OSM_DEFAULT_ERROR_THRESHOLD.
const defaultErrorThreshold = 8

// Counters are a port's totals since it was made. They never clear.
type Counters struct {
	XmitPackets, XmitOctets, XmitMulticast uint64
	RcvPackets, RcvOctets, RcvMulticast    uint64
	XmitWait                               uint64 // ticks in which the port had data and sent none

	RcvErrors            uint64 // a packet was malformed, or its CRC wrong
	XmitDiscards         uint64 // the link was not ready, or its MTU too small
	RelayErrors          uint64 // a switch had nowhere to send the packet
	XmitConstraintErrors uint64 // partition enforcement
	RcvConstraintErrors  uint64
	LinkDowned           uint64
	PKeyViolations       uint64
	QKeyViolations       uint64

	SymbolErrors         uint64
	LinkRecoveries       uint64 // the link lost its lock, and regained it without going down
	RemotePhysicalErrors uint64 // a packet came that an earlier switch had marked as bad
	IntegrityErrors      uint64 // bad packets passed the threshold LocalPhyErrors
	BufferOverruns       uint64 // overruns passed the threshold OverrunErrors
	VL15Dropped          uint64 // there was no room for an SMP

	InactiveDiscards, MTUDiscards uint64 // among XmitDiscards
	LifetimeDiscards, HOQDiscards uint64 // likewise
	LoopErrors                    uint64 // among RelayErrors
	LocalPhysicalErrors           uint64 // among RcvErrors
}

// ErrorCounter is one of the error counters of PortCounters.
type ErrorCounter struct {
	Name string // as in sysfs
	In   func(*Counters) *uint64
}

// ErrorCounters are in the order of PortCounters.
var ErrorCounters = [...]ErrorCounter{
	{"symbol_error", func(c *Counters) *uint64 { return &c.SymbolErrors }},
	{"link_error_recovery", func(c *Counters) *uint64 { return &c.LinkRecoveries }},
	{"link_downed", func(c *Counters) *uint64 { return &c.LinkDowned }},
	{"port_rcv_errors", func(c *Counters) *uint64 { return &c.RcvErrors }},
	{"port_rcv_remote_physical_errors", func(c *Counters) *uint64 { return &c.RemotePhysicalErrors }},
	{"port_rcv_switch_relay_errors", func(c *Counters) *uint64 { return &c.RelayErrors }},
	{"port_xmit_discards", func(c *Counters) *uint64 { return &c.XmitDiscards }},
	{"port_xmit_constraint_errors", func(c *Counters) *uint64 { return &c.XmitConstraintErrors }},
	{"port_rcv_constraint_errors", func(c *Counters) *uint64 { return &c.RcvConstraintErrors }},
	{"local_link_integrity_errors", func(c *Counters) *uint64 { return &c.IntegrityErrors }},
	{"excessive_buffer_overrun_errors", func(c *Counters) *uint64 { return &c.BufferOverruns }},
	{"VL15_dropped", func(c *Counters) *uint64 { return &c.VL15Dropped }},
}

// CurrentCounters returns the port's counters, with the errors that its link has had until now.
func (p *Port) CurrentCounters() *Counters {
	if p.CountIdleErrors != nil {
		p.CountIdleErrors()
	}
	return &p.Counters
}

// Errors returns the error counters that are not 0, by name, or nil if there are none.
func (p *Port) Errors() (errors map[string]uint64) {
	c := p.CurrentCounters()
	for _, counter := range ErrorCounters {
		count := *counter.In(c)
		if count == 0 {
			continue
		}
		if errors == nil {
			errors = map[string]uint64{}
		}
		errors[counter.Name] = count
	}
	return errors
}

// AddErrors raises one of the port's own error counters, and announces the threshold that it stands for.
func (p *Port) AddErrors(counter *uint64, count uint64) {
	*counter += count
	switch {
	case count == 0:
	case counter == &p.Counters.IntegrityErrors:
		p.DispatchEvent(IntegrityThresholdReached)
	case counter == &p.Counters.BufferOverruns:
		p.DispatchEvent(OverrunThresholdReached)
	}
}

// CountCorrupt counts a packet that the port's cable has damaged. An InfiniBand switch has begun to forward a packet
// before it sees the CRC, so it marks the end as bad, and each later port on the route counts that.
func (p *Port) CountCorrupt(dlid wire.LID) {
	p.Counters.SymbolErrors++
	p.Counters.RcvErrors++
	p.Counters.LocalPhysicalErrors++
	if p.IsRoCE() {
		return
	}
	at := p
	for hops := 0; hops < MaxHops && at.Node.Kind == Switch && !at.EndPort().HasLID(dlid); hops++ {
		at = at.Node.Port(at.Node.Tables.Route(dlid)).activePeer()
		if at == nil {
			return
		}
		at.Counters.RemotePhysicalErrors++
	}
}
