package agent

import (
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/wire"
)

// Guest is the adapter of a virtual machine, which passes its ports' MADs up to that machine's own MAD layer.
type Guest interface {
	// ReceiveMAD takes one datagram of a train that has passed the checks of its keys. Like a fabric.Receiver,
	// it neither keeps the train nor sends.
	ReceiveMAD(at *fabric.Port, t *wire.Train, b *wire.Burst)
}

// SetGuest gives a node's MADs to a guest, or with nil takes them back. Meanwhile the node's agents
// here get nothing, and its connection manager and SA client are silent.
func (l *Layer) SetGuest(n *fabric.Node, g Guest) {
	n.HasGuest = g != nil
	if g == nil {
		delete(l.guests, n)
	} else {
		l.guests[n] = g
	}
}

// HasGuests reports whether any node has a guest.
func (l *Layer) HasGuests() bool { return len(l.guests) > 0 }

// guestFor returns the guest that a MAD goes up to, or nil. A subnet with no switch has the built-in manager
// on an adapter's port, and what is meant for that manager stays here.
func (l *Layer) guestFor(at *fabric.Port, m mad.MAD) Guest {
	g := l.guests[at.Node]
	if g != nil && isForManager(m) && l.IsManagerPort != nil && l.IsManagerPort(at) {
		return nil
	}
	return g
}

// isForManager reports whether a MAD is a request to a subnet manager or administrator.
func isForManager(m mad.MAD) bool {
	switch {
	case len(m) < mad.HeaderLen || m.Method().IsResponse():
		return false
	case m.Class().IsSMP():
		return m.Method() == mad.Trap || m.Attribute() == mad.AttrSMInfo
	}
	return m.Class() == mad.ClassSA
}

// isSilenced reports whether a MAD is a retry on behalf of a program that the node had before its guest.
func (l *Layer) isSilenced(p *packet) bool {
	return p.port.Node.HasGuest && (p.data.Class() == mad.ClassCM || p.data.Class() == mad.ClassSA && !p.data.Method().IsResponse())
}

// SendTrap sends a trap of an end port's own to its subnet manager. A card hands it to its driver
// instead, with a source LID of 0, and the driver sends it on (forward_trap in mlx4_ib).
func (l *Layer) SendTrap(end *fabric.Port, trap mad.MAD) {
	g := l.guests[end.Node]
	if g == nil {
		to := SMI(end.SMLID)
		to.SL = end.SMSL
		_ = l.Send(end, to, trap) // an SMP routed by LID is never refused
		return
	}
	t := wire.Train{Service: wire.UD, MTU: wire.MTU4096, PKey: wire.DefaultPKey, Origin: l}
	t.DLID, t.Bursts = end.LID, []wire.Burst{{Op: wire.Send, Flags: wire.Only, Payload: trap}}
	g.ReceiveMAD(end, &t, &t.Bursts[0])
}
