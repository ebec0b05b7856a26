package fabric

import (
	"iter"

	"github.com/softib/softib/internal/wire"
)

// Trace returns the end port to which the forwarding tables lead a unicast LID
// from p's node, or nil if they lead nowhere. It sends nothing and counts nothing.
func (p *Port) Trace(dlid wire.LID) *Port {
	at := p
	if p.Node.Kind != Switch && !p.HasLID(dlid) {
		at = p.activePeer()
	}
	for hops := 0; at != nil && hops <= MaxHops; hops++ {
		end := at.EndPort()
		if end.HasLID(dlid) {
			return end
		}
		if at.Node.Kind != Switch {
			return nil
		}
		at = at.Node.Port(at.Node.Tables.Route(dlid)).activePeer()
	}
	return nil
}

// Reaches reports whether two end ports can exchange data now, in the partition at index 0 of both their tables,
// which is that of their network interfaces.
func (p *Port) Reaches(other *Port) bool {
	if p.State != Active || other.State != Active || p.Layer != other.Layer {
		return false
	}
	return p == other || p.Trace(other.LID) == other && p.PKey(0).Admits(other.PKey(0))
}

// Route yields the ports by which the forwarding tables lead a unicast LID away from p, which is an adapter's.
func (p *Port) Route(dlid wire.LID) iter.Seq[*Port] {
	return func(yield func(*Port) bool) {
		out := p
		for hops := 0; hops <= MaxHops && !p.HasLID(dlid) && !dlid.IsMulticast(); hops++ {
			in := out.activePeer()
			if in == nil || !yield(out) || in.Node.Kind != Switch || in.EndPort().HasLID(dlid) {
				return
			}
			out = in.Node.Port(in.Node.Tables.Route(dlid))
		}
	}
}

// activePeer returns the port at the other end of the cable, or nil unless p exists and is Active.
func (p *Port) activePeer() *Port {
	if p == nil || p.State != Active {
		return nil
	}
	return p.Peer
}

// TraceMulticast offers match the adapters' ports that a multicast LID reaches from
// p, which is one of them, in the order of delivery. It stops at the first that
// matches. It must not be called while a train is being delivered.
func (p *Port) TraceMulticast(mlid wire.LID, match func(*Port) bool) {
	if !match(p) {
		p.Node.Fabric.multicasts++
		p.activePeer().traceMulticast(p.LID, mlid, match)
	}
}

// traceMulticast goes on from the port that a train would have come in by, and reports whether a port matched.
func (p *Port) traceMulticast(slid, mlid wire.LID, match func(*Port) bool) bool {
	if p == nil {
		return false
	}
	sw := p.Node
	if sw.Kind != Switch {
		return match(p)
	}
	if p.refusesFlood(slid) || !sw.Tables.visits.admit(sw.Fabric.multicasts) {
		return false
	}
	group := sw.Tables.MFT[mlid]
	for i := 1; i < len(sw.Ports); i++ {
		out := &sw.Ports[i]
		if p.replicatesTo(out, &group) && out.Peer.traceMulticast(slid, mlid, match) {
			return true
		}
	}
	return false
}
