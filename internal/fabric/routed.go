package fabric

import (
	"fmt"

	"github.com/softib/softib/internal/wire"
)

// isRouted reports whether an Ethernet port's cable leads out of its link. Each switch is a link of its own, with an IP
// subnet, as the leaves of most RoCE clusters are. Only two that are both Bridged share one.
func (p *Port) isRouted() bool {
	if p.Peer == nil {
		return false
	}
	near, far := p.Node, p.Peer.Node
	return far.Kind == Router || near.Kind == Switch && far.Kind == Switch && !(near.Bridged && far.Bridged)
}

// routedHopTo returns the first switch port by which packets from p to another adapter's port leave p's link, or nil.
func (p *Port) routedHopTo(to *Port) *Port {
	at := p.activePeer()
	for hops := 0; at != nil && at.Node.Kind == Switch && hops <= MaxHops; hops++ {
		out := at.Node.Port(at.Node.Tables.Route(to.LID))
		if out != nil && out.isRouted() {
			return out
		}
		at = out.activePeer()
	}
	return nil
}

// CheckScope returns an error if neighbour discovery would not find a neighbour from a source GID, because that is link-local
// and the neighbour is on another link. Ports that have only RoCE v2 are let through: their programs rely on GID index 0.
func (p *Port) CheckScope(source wire.GID, neighbour *Port) error {
	if !p.HasRoCEv1 || !source.Addr().IsLinkLocalUnicast() || source.IsIPv4() {
		return nil
	}
	hop := p.routedHopTo(neighbour)
	if hop == nil {
		return nil
	}
	return fmt.Errorf("%v is link-local, and the way to %v is routed from %v to %v: use %s",
		source.Addr(), neighbour, hop.Node, hop.Peer.Node, p.SuggestRoutableGID())
}

// SuggestRoutableGID is SuggestGID for an entry that routers pass on.
func (p *Port) SuggestRoutableGID() string {
	return p.suggest(func(gid wire.GID) bool { return gid.Prefix() != wire.DefaultPrefix })
}

// dropAtRouter drops a train of RoCE v1, which has no IP header to route by, at the port where its link ends.
func (p *Port) dropAtRouter(tr transit) {
	advice := "a GID of RoCE v2"
	source := p.Node.Fabric.byAddress[tr.GRH.SGID]
	if source != nil {
		advice = fmt.Sprintf("%s of %v", source.SuggestRoutableGID(), source)
	}
	tr.drop(&p.Counters.XmitDiscards, "RoCE v1 cannot be routed, and the way to %v is routed from %v to %v: use %s, and its like at the peer",
		tr.GRH.DGID.Addr(), p.Node, p.Peer.Node, advice)
}
