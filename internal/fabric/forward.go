package fabric

import (
	"fmt"

	"github.com/softib/softib/internal/wire"
)

// MaxHops ends a packet that the tables send round in a circle.
const MaxHops = 64

// The explanations that a dropped train and TraceRoute share.
const (
	loopingRoute = "the forwarding tables send LID %d round a loop through %v"
	deadEndRoute = "the table of %v sends LID %d to port %d, which leads nowhere new"
)

// transit is a train on its way, with what every hop would otherwise work out again.
type transit struct {
	*wire.Train
	size wire.Size
	hops int
}

// Send routes a train that starts at this port, and delivers it before returning
// unless a link holds it. A train for the permissive LID crosses just this port's
// cable, which is how directed routes move.
func (p *Port) Send(t *wire.Train) {
	t.SourceHost = p.Node.host
	o := p.Node.Fabric.Observer
	if o == nil || t.DropObserver != nil { // a directed route sends one packet on, hop after hop
		p.send(t)
		return
	}
	t.DropObserver = o
	o.Before(p, t)
	p.send(t)
	o.After()
	t.DropObserver = nil
}

func (p *Port) send(t *wire.Train) {
	tr := transit{Train: t, size: t.Size()}
	if p.Num == 0 {
		p.relay(tr)
		return
	}
	if p.Node.Kind != Switch && (p.HasLID(t.DLID) || t.DLID.IsMulticast()) && p.mayTransmit(tr) {
		if p.Loopback != nil && !t.DLID.IsMulticast() {
			p.Loopback.Transmit(t)
			return
		}
		p.deliver(tr)
		if !t.DLID.IsMulticast() {
			return
		}
	}
	p.transmit(tr, p.SL2VL)
}

// Arrive takes a train from the port's cable.
func (p *Port) Arrive(t *wire.Train) { p.arrive(transit{Train: t, size: t.Size()}) }

// mayTransmit reports whether the port's state lets it send the train: below Active, only SMPs go.
func (p *Port) mayTransmit(tr transit) bool {
	return p.State == Active || p.State != Down && tr.IsSubnetManagement()
}

func (tr transit) drop(counter *uint64, format string, args ...any) {
	*counter += tr.size.Packets
	if tr.Origin != nil || tr.DropObserver != nil {
		tr.ReportDrop(fmt.Sprintf(format, args...))
	}
}

func (p *Port) transmit(tr transit, sl2vl SL2VL) {
	c := &p.Counters
	switch {
	case !p.mayTransmit(tr):
		c.InactiveDiscards += tr.size.Packets
		tr.drop(&c.XmitDiscards, "%s", p.WhyNotActive())
		return
	case tr.size.Largest > p.MTU.Bytes():
		c.MTUDiscards += tr.size.Packets
		tr.drop(&c.XmitDiscards, "a packet of %d bytes is above the MTU of %v, %d", tr.size.Largest, p, p.MTU.Bytes())
		return
	case tr.IsSubnetManagement():
	case sl2vl.VL(tr.SL) == wire.ManagementVL:
		tr.drop(&c.XmitDiscards, "%v maps SL %d to VL 15, which discards data", p, tr.SL)
		return
	case tr.RoCEv1 && p.isRouted():
		p.dropAtRouter(tr)
		return
	case p.EnforceOut && !p.inPartition(tr.PKey):
		tr.drop(&c.XmitConstraintErrors, "%v enforces partitions and has no P_Key %v", p, tr.PKey)
		return
	}
	c.XmitPackets += tr.size.Packets
	c.XmitOctets += tr.size.Octets
	if tr.DLID.IsMulticast() {
		c.XmitMulticast += tr.size.Packets
	}
	if p.Link != nil || p.Tap != nil {
		p.TopLink().Transmit(tr.Train)
		return
	}
	p.Peer.arrive(tr)
}

// WhyNotActive explains a port that is not Active.
func (p *Port) WhyNotActive() string {
	switch {
	case p.Peer == nil:
		return fmt.Sprintf("%v has no cable", p)
	case p.State == Down && p.PulledBy != "":
		return fmt.Sprintf("the link between %v and %v is down (%s)", p, p.Peer, p.PulledBy)
	case p.Node.HasGuest && p.Phys == PhysDisabled:
		return fmt.Sprintf("the guest of %v has not opened port %d, or has disabled it", p.Node, p.Num)
	case p.Peer.Node.HasGuest && p.Peer.Phys == PhysDisabled:
		return p.Peer.WhyNotActive()
	case p.State == Down:
		return fmt.Sprintf("the link between %v and %v is down", p, p.Peer)
	}
	return fmt.Sprintf("%v is in %v: no subnet manager has made it Active", p, p.State)
}

// inPartition is a switch's P_Key check. It ignores the membership bit, which the end ports check.
func (p *Port) inPartition(key wire.PKey) bool { return p.FindPKey(key|wire.FullMember) >= 0 }

func (p *Port) arrive(tr transit) {
	c := &p.Counters
	if p.State == Down || p.State == Init && !tr.IsSubnetManagement() {
		tr.ReportDrop(p.WhyNotActive())
		return
	}
	c.RcvPackets += tr.size.Packets
	c.RcvOctets += tr.size.Octets
	if tr.DLID.IsMulticast() {
		c.RcvMulticast += tr.size.Packets
	}
	switch {
	case tr.DLID == wire.PermissiveLID:
		p.deliver(tr)
	case p.EnforceIn && !tr.IsSubnetManagement() && !p.inPartition(tr.PKey):
		tr.drop(&c.RcvConstraintErrors, "%v enforces partitions and has no P_Key %v", p, tr.PKey)
	case p.Node.Kind == Switch:
		p.relay(tr)
	case p.HasLID(tr.DLID) || tr.DLID.IsMulticast():
		p.deliver(tr)
	default:
		tr.ReportDrop(fmt.Sprintf("%v sent LID %d to %v, whose LID is %d", p.Peer.Node, tr.DLID, p, p.LID))
	}
}

// relay forwards a train that came into a switch by p.
func (p *Port) relay(tr transit) {
	sw, errors := p.Node, &p.Counters.RelayErrors
	tr.hops++
	if tr.hops > MaxHops {
		p.dropLooping(tr)
		return
	}
	if tr.DLID.IsMulticast() {
		p.replicate(tr)
		return
	}
	num := sw.Tables.Route(tr.DLID)
	out := sw.Port(num)
	switch {
	case sw.Ports[0].HasLID(tr.DLID):
		p.deliver(tr)
	case out == nil || num == NoRoute:
		tr.drop(errors, "%s", sw.whyNoRoute(tr.Train))
	case out == p || num == 0:
		p.Counters.LoopErrors += tr.size.Packets
		tr.drop(errors, deadEndRoute, sw, tr.DLID, num)
	default:
		out.transmit(tr, sw.Tables.SL2VL(p.Num, num))
	}
}

func (p *Port) dropLooping(tr transit) {
	p.Counters.LoopErrors += tr.size.Packets
	tr.drop(&p.Counters.RelayErrors, loopingRoute, tr.DLID, p.Node)
}

// DropLooping drops a train that has come into a switch by p after more than MaxHops, for a link that counts them itself.
func (p *Port) DropLooping(t *wire.Train) { p.dropLooping(transit{Train: t, size: t.Size()}) }

func (n *Node) whyNoRoute(t *wire.Train) string {
	address := fmt.Sprintf("LID %d", t.DLID)
	if t.IP {
		address = t.GRH.DGID.Addr().String()
	}
	for _, other := range n.Fabric.Nodes {
		for i := range other.Ports {
			p := &other.Ports[i]
			switch {
			case !p.HasLID(t.DLID):
			case p.State == Down:
				return fmt.Sprintf("%v has no route to %s: %s", n, address, p.WhyNotActive())
			default:
				return fmt.Sprintf("%v has no route to %s, which belongs to %v%s", n, address, p, n.Fabric.pulledCable())
			}
		}
	}
	return fmt.Sprintf("no port has %s, so %v has no route to it", address, n)
}

// pulledCable names a link between switches that is down, as the likely reason for a missing route.
func (f *Fabric) pulledCable() string {
	for _, n := range f.Nodes {
		for i := range n.Ports {
			p := &n.Ports[i]
			if n.Kind == Switch && p.State == Down && p.Peer != nil && p.Peer.Node.Kind == Switch {
				return "; " + p.WhyNotActive()
			}
		}
	}
	return ""
}

func (p *Port) deliver(tr transit) {
	to := p.Node.Adapter
	if tr.DestQP <= wire.QP1 && tr.Service == wire.UD && !p.isGateway() {
		to = p.Node.Fabric.Management
	}
	if to != nil {
		to.Receive(p, tr.Train)
	} else if !tr.DLID.IsMulticast() {
		tr.ReportDrop(fmt.Sprintf("%v has no QP %v: no program has opened it", p.Node, tr.DestQP))
	}
}
