package adapter

import (
	"errors"
	"fmt"

	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/memory"
	"github.com/softib/softib/internal/transport"
	"github.com/softib/softib/internal/why"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

// host is a queue pair as its transport sees it: a transport.Host, and the wire.Origin of its trains.
type host QP

func (h *host) qp() *QP { return (*QP)(h) }

func (h *host) String() string { return h.qp().String() }

func (h *host) Now() loop.Time { return h.Context.Adapter.loop.Now() }

func (h *host) LocalSpans(into []memory.Span, sge work.SGE, write bool) ([]memory.Span, error) {
	return h.PD.localSpans(into, sge, write)
}

func (h *host) RemoteSpans(into []memory.Span, key wire.Key, addr uint64, length int, need work.Access) ([]memory.Span, error) {
	recent := h.Context.Adapter.keys.recent[asRKey]
	if recent.isPlain(key, h.PD) && recent.covers(addr, uint64(length), need) {
		return append(into, recent.memory.Span(addr-recent.iova, length)), nil
	}
	mk, err := h.checkRKey(key, addr, length, need)
	if err != nil {
		return nil, err
	}
	if mk.indirect != nil {
		return mk.indirect.resolve(into, asRKey, addr, length, need)
	}
	return mk.spans(into, addr-mk.iova, length), nil
}

func (h *host) CheckRemote(key wire.Key, addr uint64, length int, need work.Access) error {
	recent := h.Context.Adapter.keys.recent[asRKey]
	if recent.isPlain(key, h.PD) && recent.covers(addr, uint64(length), need) {
		return nil
	}
	_, err := h.checkRKey(key, addr, length, need)
	return err
}

// checkRKey returns the mkey that a peer's range lies within.
func (h *host) checkRKey(key wire.Key, addr uint64, length int, need work.Access) (*mkey, error) {
	a := h.Context.Adapter
	mk, err := a.lookupKey(key, asRKey, h.qp().pdFor(key))
	if err != nil {
		return nil, err
	}
	w := mk.window
	if w != nil && w.kind == WindowType2 && w.qp != h.qp() {
		return nil, fmt.Errorf("%s is a window that was bound through another queue pair", a.describeKey(key, asRKey))
	}
	return mk, a.checkKeyRange(mk, asRKey, addr, uint64(length), need)
}

func (h *host) Invalidate(key wire.Key) error { return h.qp().invalidate(key, true) }

func (h *host) DoLocalOp(wr *work.SendRequest) error {
	switch wr.Opcode {
	case work.BindWindow:
		return h.qp().bindWindow(&wr.Binding)
	case work.FastRegister:
		return h.qp().fastRegister(&wr.Binding)
	case work.ConfigureKey:
		return h.qp().configureKey(wr.KeyChange)
	case work.SendPacket:
		return h.qp().sendPacket(wr)
	case work.LocalInvalidate:
		return h.qp().invalidate(wire.Key(wr.Immediate), false)
	}
	return nil
}

func (h *host) CheckDatagram(to work.Datagram) error {
	ah := h.Context.Adapter.ahs[to.AH]
	switch {
	case h.port == nil: // a fatal event took it from RESET to ERR
		return errors.New("the queue pair has no port")
	case ah == nil:
		return errors.New("its address handle does not exist, or was destroyed too soon")
	case ah.pd != h.PD:
		return errors.New("its address handle belongs to another protection domain")
	case ah.path.port != h.port:
		return fmt.Errorf("its address handle is for port %d, and the queue pair is on port %d", ah.path.Port, h.port.Num)
	}
	return nil
}

func (h *host) Request(bursts []wire.Burst, to work.Datagram) {
	if h.Service != wire.UD {
		if h.Service.IsReliable() && h.requester.Unconfirmed() {
			h.qp().checkPeerInInit()
			h.suspectLinkLocal()
		}
		h.request(&h.path, h.train(bursts, h))
		return
	}
	ah := h.Context.Adapter.ahs[to.AH]
	if ah == nil {
		h.noteLoss("the address handle was destroyed while a request used it")
		return
	}
	t := h.train(bursts, h)
	t.DestQP, t.QKey = to.QP&wire.MulticastQPN, to.QKey
	if to.QKey&wire.ControlledQKey != 0 { // the high bit asks for the queue pair's own Q_Key: see qib_make_ud_req
		t.QKey = h.qkey
	}
	h.request(&ah.path, t)
}

func (h *host) request(p *path, t *wire.Train) {
	p.route(&t.Route)
	if p.isRetired {
		t.ReportDrop(p.whyRetired())
		return
	}
	if h.link.flow != nil {
		h.link.flow.Sent(t)
	}
	p.port.Send(t)
}

// Respond has drops reported to the peer's requester, since it is the one that will time out.
func (h *host) Respond(bursts []wire.Burst, nakCause string) {
	t := h.train(bursts, h.upstream)
	t.NakCause = nakCause
	h.path.route(&t.Route)
	h.path.port.Send(t)
}

func (h *host) train(bursts []wire.Burst, origin wire.Origin) *wire.Train {
	t := &h.Context.Adapter.driver.train
	t.Service, t.MTU, t.PKey, t.DestQP = h.Service, h.config.MTU, h.port.PKey(int(h.pkeyIndex)), h.destQP
	t.Migrated, t.SrcQP, t.QKey = h.migration == Migrated, h.Num, 0
	t.Bursts, t.Origin, t.NakCause = bursts, origin, ""
	return t
}

// ReportDrop implements wire.Origin. It names a UC or UD message, for which no completion will.
func (h *host) ReportDrop(d wire.Drop) {
	if !h.Service.IsReliable() {
		d.Cause += " (" + describeMessage(d.Train, d.Burst) + ")"
	}
	h.noteLoss(d.Cause)
}

// noteLoss records a UC or UD loss at once. RC may yet recover, so it keeps the cause in case its retries run out.
func (h *host) noteLoss(cause string) {
	if !h.Service.IsReliable() {
		h.Context.record(why.Drop, h.Num, fmt.Sprintf("a %v message was dropped: %s", h.Service, cause))
	} else {
		h.requester.Lost(cause)
	}
}

// suspectLinkLocal offers a cause in case the retries run out, for a real network does not say where it loses packets.
func (h *host) suspectLinkLocal() {
	p := &h.path
	if p.port.HasRoCEv1 && p.port.Node.Fabric.Uplink != nil && p.sgid.Prefix() == wire.DefaultPrefix {
		h.requester.Lost(fmt.Sprintf("GID index %d is link-local, so if the peer is beyond a router, use %s", p.GIDIndex, p.port.SuggestRoutableGID()))
	}
}

func describeMessage(t *wire.Train, b *wire.Burst) string {
	message, to := b.Op.String(), fmt.Sprintf("LID %d", t.DLID)
	if b.Op == wire.Write {
		message += fmt.Sprintf(" of %d bytes", b.Length)
	} else if b.Flags&wire.Only == wire.Only {
		message += fmt.Sprintf(" of %d bytes", len(b.Payload))
	}
	if t.IP {
		to = t.GRH.DGID.Addr().String()
	}
	return fmt.Sprintf("%s to qp %v at %s", message, t.DestQP, to)
}

func (h *host) Delivered(bytes int) { h.Context.Adapter.driver.fabric.Delivered += uint64(bytes) }

func (h *host) CompleteSend(c *work.Completion) { h.qp().complete(h.SendCQ, c) }

func (h *host) CompleteReceive(c *work.Completion) {
	if h.target != nil {
		h.target.complete(h.qp(), c)
	} else {
		h.qp().complete(h.ReceiveCQ, c)
	}
}

var failureEvents = map[transport.Failure]EventType{
	transport.InvalidRequest: QPRequestError, transport.AccessViolated: QPAccessError, transport.ResponderFault: QPFatal,
}

func (h *host) Fail(f transport.Failure, cause string) {
	qp := h.qp()
	// On UC and UD a failed send stops only the send queue. Linux's ipoib_qp_state_validate_work relies on that.
	if f == transport.SendFailed && !qp.Service.IsReliable() && qp.state != Error {
		qp.setState(SQE)
		qp.draining = false
		qp.requester.Flush(cause)
		qp.Doorbell()
		return
	}
	if event, ok := failureEvents[f]; ok && qp.state != Error {
		qp.Context.raise(Event{Type: event, QP: qp, Cause: cause})
	}
	qp.enterError(cause)
}

func (h *host) Migrate() bool {
	if h.migration != Armed {
		return false
	}
	h.qp().migrate()
	return true
}

func (h *host) Warn(text string) { h.Context.record(why.Warning, h.Num, text) }
