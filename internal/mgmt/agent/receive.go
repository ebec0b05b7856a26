package agent

import (
	"fmt"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/wire"
)

// saWellKnownGUID is IB_SA_WELL_KNOWN_GUID, which reaches a subnet's SA whatever port it is on.
const saWellKnownGUID wire.GUID = 0x0200000000000002

// Receive checks the datagrams that the fabric delivers to QP0 and QP1, and queues them.
func (l *Layer) Receive(in *fabric.Port, t *wire.Train) {
	if l.continueForwarding(in, t) || !checkUD(in.EndPort(), t) {
		return
	}
	for i := range t.Bursts {
		m := mad.MAD(t.Bursts[i].Payload)
		guest := l.guestFor(in, m)
		if guest != nil {
			guest.ReceiveMAD(in, t, &t.Bursts[i])
			continue
		}
		if fault := validateMAD(m, t.DestQP, in.Node); fault != "" {
			t.ReportBurstDrop(&t.Bursts[i], fmt.Sprintf("%v dropped a MAD: %s", in, fault))
			continue
		}
		if l.queue.length >= maxQueued {
			if t.DestQP == wire.QP0 {
				in.Counters.VL15Dropped++
			}
			t.ReportBurstDrop(&t.Bursts[i], fmt.Sprintf("%v had no room for it: %d MADs are waiting in the fabric", in, maxQueued))
			continue
		}
		p := l.queue.get()
		p.port, p.arrived, p.train = in, true, *t
		p.data = padded(append(p.data, m[:min(len(m), SizeOf(m, in.Node))]...))
		l.enqueue(p)
	}
}

// checkUD makes the checks that an adapter makes of a UD packet for QP0 or QP1. Linux leaves them to the
// driver: for the P_Key and the Q_Key, see check_keys in rxe.
func checkUD(at *fabric.Port, t *wire.Train) bool {
	switch {
	case t.DLID.IsMulticast():
	case t.DestQP == wire.QP0:
		if t.SrcQP == wire.QP0 && !at.IsRoCE() {
			return true
		}
		t.ReportDrop(fmt.Sprintf("QP0 of %v takes packets only from another QP0", at))
	case t.Global && at.FindGID(t.GRH.DGID) < 0 && t.GRH.DGID.GUID() != saWellKnownGUID:
		t.ReportDrop(fmt.Sprintf("%v does not have the GID %v", at, t.GRH.DGID))
	case at.FindPKey(t.PKey) < 0:
		t.ReportDrop(fmt.Sprintf("%v has no P_Key that admits %v", at, t.PKey))
		at.CountViolation(fabric.BadPKey, t)
	case t.QKey != wire.GSIQKey:
		t.ReportDrop(fmt.Sprintf("QP1 of %v has Q_Key %v, not %v", at, wire.GSIQKey, t.QKey))
		at.CountViolation(fabric.BadQKey, t)
	default:
		return true
	}
	return false
}

// validateMAD says what is wrong with a datagram, or returns "". The base version, the class's QP
// and a CM message's method are checked as in validate_mad.
func validateMAD(m mad.MAD, qp wire.QPN, at *fabric.Node) string {
	switch {
	case len(m) < mad.HeaderLen:
		return fmt.Sprintf("%d bytes are less than a header", len(m))
	case len(m) > maxSize(at):
		return fmt.Sprintf("it has %d bytes, and the device takes %d", len(m), maxSize(at))
	case m.BaseVersion() != mad.BaseVersion && SizeOf(m, at) == mad.Size:
		return fmt.Sprintf("the device does not know base version %#x", m.BaseVersion())
	case m.Class().IsSMP() != (qp == wire.QP0):
		return fmt.Sprintf("class %#02x does not belong on QP%d", m.Class(), uint32(qp))
	case m.Class() == mad.ClassCM && m.Attribute() != mad.AttrClassPortInfo && m.Method() != mad.Send:
		return fmt.Sprintf("a CM message has the method Send, not %#02x", m.Method())
	}
	return ""
}

// dispatch hands a MAD that has reached its end port to the device's own agents, or else to a registered
// agent, or else responds that it is unsupported (ib_mad_recv_done).
func (l *Layer) dispatch(p *packet) {
	m, at := &l.message, p.port.EndPort()
	*m = Message{Port: at, Via: p.port, From: addressFromTrain(&p.train, at), MAD: p.data, origin: p.train.Origin}
	if h := l.interceptors[m.MAD.Class()]; h != nil && m.MAD.BaseVersion() == mad.BaseVersion && h(m) {
		return
	}
	// The matching send has the same TID and class, and the opposite direction (ib_find_send_mad).
	matched := l.pending[m.transaction().reversed()]
	if matched != nil && at.IsRoCE() && m.From.GID.IsIPv4() {
		// Linux's rcv_has_same_gid looks for a GID where the packet has an IPv4 header.
		matched.ReportDrop(wire.Drop{Cause: "the answer came over IPv4, where Linux matches none to its request: use the ports' IPv6 GIDs"})
		matched = nil
	}
	a := l.findAgent(m, matched)
	switch {
	case a == nil:
		l.handleUnmatched(m)
	case a.RMPP && m.MAD.IsRMPP():
		a.processRMPP(m, matched)
	default:
		a.deliver(m, matched)
	}
}

// findAgent finds the agent for a response by the upper half of its TID, and for a request by its class, class
// version, method and OUI (find_mad_agent).
func (l *Layer) findAgent(m *Message, matched *request) *Agent {
	if m.MAD.Method().IsResponse() {
		if matched != nil {
			return matched.agent
		}
		if a := l.agents[uint32(m.MAD.TID()>>32)]; a != nil && a.port == m.Port {
			return a
		}
		return nil
	}
	if matched != nil && m.MAD.IsRMPP() && mad.RMPPType.Get(m.MAD) != mad.RMPPData {
		return matched.agent
	}
	for _, a := range l.requestAgents[m.Port] {
		if a.matches(m.MAD) {
			return a
		}
	}
	if l.fallbacks[m.MAD.Class()] != nil && m.MAD.BaseVersion() == mad.BaseVersion {
		return &l.handlerAgent
	}
	return nil
}

// deliver gives the agent a whole message. A response that matches no send is dropped, unless it is a segment
// and the agent does its own RMPP (ib_mad_complete_recv).
func (a *Agent) deliver(m *Message, matched *request) {
	response := m.MAD.Method().IsResponse()
	switch {
	case response && matched != nil:
		matched.finish(m, nil)
	case a.Receive != nil && (!response || !a.RMPP && m.MAD.IsRMPP()):
		a.Receive(m)
	}
}

func (l *Layer) serve(m *Message) {
	m.MAD = padded(m.MAD)
	if !l.fallbacks[m.MAD.Class()](m) {
		l.handleUnmatched(m)
	}
}

// handleUnmatched responds to a Get or Set that no agent takes, and drops any other MAD (generate_unmatched_resp).
func (l *Layer) handleUnmatched(m *Message) {
	method := m.MAD.Method()
	switch {
	case (method == mad.Get || method == mad.Set) && !m.MAD.IsRMPP():
		l.Reply(m, mad.StatusUnsupportedAttribute)
	case !method.IsResponse() && m.origin != nil:
		m.ReportDrop(fmt.Sprintf("nothing on %v has registered for that class and method", m.Port))
	}
}
