package agent

import (
	"fmt"
	"syscall"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/why"
	"github.com/softib/softib/internal/wire"
)

// A directed route has up to three parts: by LID to a switch, hop by hop from
// there, and by LID again. DrSLID and DrDLID are the permissive LID
// where the first and last are left out. The hop pointer is 0 before the middle
// part, i on hop i, and one more than the hop count after it.
//
// The numbers C14-9 and C14-13 are the specification's compliance statements, as smi.c quotes them.

// startsByLID reports whether the SMP's first part, in its direction, is routed by LID.
func startsByLID(m mad.MAD) bool {
	if mad.DirectionBit.Get(m) {
		return mad.DrDLID.Get(m) != wire.PermissiveLID
	}
	return mad.DrSLID.Get(m) != wire.PermissiveLID
}

// checkDirectedSend refuses a send that handle_outgoing_dr_smp would: one with more than 63 hops (C14-6), an
// unreasonable hop pointer (C14-9:5, C14-13:5), or a first hop by another port (C14-9:1).
func checkDirectedSend(from *fabric.Port, m mad.MAD) error {
	if startsByLID(m) {
		return nil
	}
	pointer, count := mad.HopPointer.Get(m), mad.HopCount.Get(m)
	first := mad.InitialPath.Of(m)[1]
	switch {
	case count > mad.MaxHops || pointer > count+1:
		return why.Errorf(syscall.EINVAL, "send SMP: hop pointer %d and hop count %d are no directed route", pointer, count)
	case !mad.DirectionBit.Get(m) && pointer == 0 && count > 0 && from.Num != 0 && fabric.PortNum(first) != from.Num:
		return why.Errorf(syscall.EINVAL, "send SMP: the directed route starts with port %d, but was sent from %v", first, from)
	}
	return nil
}

// routeDirected moves a directed-route SMP hop by hop, until it is delivered, dropped or delayed on a link.
func (l *Layer) routeDirected(p *packet) {
	for {
		l.forwarding = p
		if p.arrived {
			p.train.DropObserver = l.Fabric.Observer // it was captured on its first hop
		}
		l.stepDirected(p)
		if l.forwarding != nil { // the SMP did not reach the next node at once
			break
		}
	}
	l.forwarding = nil
}

// continueForwarding reports whether t is the SMP that routeDirected has just sent. That SMP continues from the port
// that it reached, with no copy and no second check.
func (l *Layer) continueForwarding(in *fabric.Port, t *wire.Train) bool {
	p := l.forwarding
	if p == nil || t != &p.train || p.data.BaseVersion() != mad.BaseVersion || t.DLID != wire.PermissiveLID || in.Node.HasGuest {
		return false
	}
	p.port, p.arrived, l.forwarding = in, true, nil
	return true
}

// stepDirected does one node's work on an SMP: that of smi_handle_dr_smp_recv and smi_handle_dr_smp_send together.
func (l *Layer) stepDirected(p *packet) {
	pointer, count := mad.HopPointer.Get(p.data), mad.HopCount.Get(p.data)
	switch {
	case !p.arrived && startsByLID(p.data):
		p.port.Send(&p.train)
	case count > mad.MaxHops || pointer > count+1:
		p.train.ReportDrop(fmt.Sprintf("%v dropped an SMP with hop pointer %d and hop count %d", p.port.Node, pointer, count))
	case mad.DirectionBit.Get(p.data):
		l.stepReturning(p, pointer)
	default:
		l.stepOutbound(p, pointer, count)
	}
}

// stepOutbound handles an SMP whose direction bit is 0. It records the return path, and then forwards the SMP
// (C14-9:1 and :2), ends the directed part (C14-9:3) or delivers it (C14-9:4).
func (l *Layer) stepOutbound(p *packet, pointer, count uint8) {
	if p.arrived && pointer >= 1 && pointer <= count {
		mad.ReturnPath.Of(p.data)[pointer] = byte(p.port.Num)
	}
	mad.HopPointer.Set(p.data, min(pointer, count)+1)
	switch {
	case pointer < count:
		l.hop(p, mad.InitialPath.Of(p.data)[pointer+1])
	case pointer == count:
		l.leaveDirectedPart(p, mad.DrDLID.Get(p.data))
	default:
		l.deliverLocally(p)
	}
}

// stepReturning handles an SMP whose direction bit is 1. It forwards the SMP (C14-13:1 and :2), ends the directed
// part (C14-13:3) or delivers it (C14-13:4).
func (l *Layer) stepReturning(p *packet, pointer uint8) {
	mad.HopPointer.Set(p.data, max(pointer, 1)-1)
	switch {
	case pointer > 1:
		l.hop(p, mad.ReturnPath.Of(p.data)[pointer-1])
	case pointer == 1:
		l.leaveDirectedPart(p, mad.DrSLID.Get(p.data))
	default:
		l.deliverLocally(p)
	}
}

// hop sends an SMP out of a port. Only a switch forwards one that it has received (C14-9:2, C14-13:2).
func (l *Layer) hop(p *packet, num uint8) {
	node := p.port.Node
	out := node.Port(fabric.PortNum(num))
	switch {
	case node.Kind != fabric.Switch && (p.arrived || out != p.port):
		p.train.ReportDrop(fmt.Sprintf("the directed route leads on from %v, which is not a switch", node))
	case out == nil || num == 0:
		p.train.ReportDrop(fmt.Sprintf("the directed route leaves %v by port %d, and it has ports 1 to %d", node, num, node.NumPorts()))
	default:
		p.train.SLID, p.train.DLID = wire.PermissiveLID, wire.PermissiveLID
		out.Send(&p.train)
	}
}

// leaveDirectedPart delivers an SMP if to is the permissive LID. Otherwise the SMP goes on by LID, which only
// a switch allows (C14-9:3, C14-13:3).
func (l *Layer) leaveDirectedPart(p *packet, to wire.LID) {
	end := p.port.EndPort()
	switch {
	case to == wire.PermissiveLID:
		l.deliverLocally(p)
	case p.arrived && end.Num != 0:
		p.train.ReportDrop(fmt.Sprintf("the route goes on by LID from %v, which is not a switch", end.Node))
	default:
		p.train.SLID, p.train.DLID = end.LID, to
		end.Send(&p.train)
	}
}

func (l *Layer) deliverLocally(p *packet) {
	if !p.arrived {
		p.train.SLID, p.train.DLID = wire.PermissiveLID, wire.PermissiveLID
	}
	l.dispatch(p)
}
