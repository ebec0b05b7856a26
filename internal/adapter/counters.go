package adapter

import (
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/transport"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

type portCounters struct {
	transport.Counters
	opcodes wire.OpcodeCounters // of what arrived

	unclaimed uint64 // packets that no queue pair was ready for
	looped    uint64 // messages from the port to itself

	failedSends, failedReceives [work.LastStatus + 1]uint64 // by status

	raised map[string]uint64 // by fault rules
}

func (c *portCounters) countFailure(failed *work.Completion) {
	byStatus := &c.failedSends
	if failed.Opcode >= work.WCReceive {
		byStatus = &c.failedReceives
	}
	if int(failed.Status) < len(byStatus) {
		byStatus[failed.Status]++
	}
}

func (c *portCounters) countLooped(t *wire.Train) {
	for i := range t.Bursts {
		b := &t.Bursts[i]
		if b.Has(wire.Last) && !b.Op.IsResponse() {
			c.looped++
		}
	}
}

// dropUnclaimed counts a train that no queue pair takes, and tells its sender why.
func (a *Adapter) dropUnclaimed(in *fabric.Port, t *wire.Train, cause string) {
	a.counters[in.Num].unclaimed += t.Size().Packets
	t.ReportDrop(cause)
}

// Counter is one of a port's hardware counters.
type Counter struct {
	Name  string
	Value uint64
}

// Counters returns a port's hardware counters, always the same ones in the same order.
func (a *Adapter) Counters(port *fabric.Port) []Counter {
	list := a.eventCounters(port)
	if !a.Model.DiagCounters && !a.Model.QueueCounters {
		list = append(list, a.opcodeCounters(port)...)
	}
	return a.withRaised(&a.counters[port.Num], list)
}

func (a *Adapter) opcodeCounters(port *fabric.Port) (list []Counter) {
	for _, op := range wire.Opcodes() {
		if !a.hasPackets(op) {
			continue
		}
		name, tally := "rcvd_"+op.String(), a.counters[port.Num].opcodes[op]
		list = append(list, Counter{name + "_pkts", tally.Packets}, Counter{name + "_bytes", tally.Bytes})
	}
	return list
}

// hasPackets leaves out the opcodes that only some models have.
func (a *Adapter) hasPackets(op wire.Opcode) bool {
	switch {
	case op.Service() == wire.XRC && a.Model.MaxXRCD == 0, op.Service() == wire.DC && !a.Model.DC:
		return false
	case op.Op() == wire.MaskedCompareSwap32, op.Op() == wire.MaskedFetchAdd32:
		return a.Model.Opcodes&work.MaskedAtomic32Opcodes != 0
	}
	return true
}

// EventCounters is Counters less the two for each opcode. Unless the model has
// names of its own, they have Soft-RoCE's where it has the counter too.
func (a *Adapter) EventCounters(port *fabric.Port) []Counter {
	return a.withRaised(&a.counters[port.Num], a.eventCounters(port))
}

func (a *Adapter) eventCounters(port *fabric.Port) []Counter {
	c, link := &a.counters[port.Num], &port.Counters
	if a.Model.DiagCounters {
		return c.diagCounters()
	}
	if a.Model.QueueCounters {
		return c.queueCounters(port)
	}
	return []Counter{
		{"sent_pkts", link.XmitPackets},
		{"rcvd_pkts", link.RcvPackets},
		{"duplicate_request", c.Duplicates},
		{"out_of_seq_request", c.OutOfSequence},
		{"rcvd_rnr_err", c.RNRNaks},
		{"send_rnr_err", c.RNRNaksSent},
		{"rcvd_seq_err", c.SequenceNaks},
		{"send_seq_err", c.SequenceNaksSent},
		{"retry_exceeded_err", c.RetryExceeded},
		{"retry_rnr_exceeded_err", c.RNRExceeded},
		{"local_ack_timeout_err", c.Timeouts},
		{"retransmits", c.Retransmits},
		{"dropped_messages", c.Dropped},
		{"pkey_violations", link.PKeyViolations},
		{"qkey_violations", link.QKeyViolations},
		{"link_downed", link.LinkDowned},
	}
}

// TransportCounters returns the part of Counters that is cheap enough to poll on every port.
func (a *Adapter) TransportCounters(port fabric.PortNum) transport.Counters {
	return a.counters[port].Counters
}
