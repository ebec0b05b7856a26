package cluster

import (
	"fmt"
	"slices"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/topology"
)

// chooseLayers gives ports the link layers that the topology names. Like a ConnectX's,
// an adapter's port that has none senses that of its cable's other end.
func chooseLayers(f *fabric.Fabric, t *topology.Topology) error {
	for index, traits := range t.Traits {
		n := f.Nodes[index]
		for num := range n.Ports {
			if p := n.Port(fabric.PortNum(num)); p != nil && traits.Layers != nil {
				p.Layer = fabric.LinkLayer(t.Layer(endOf(p)))
			}
		}
	}
	senses := func(p *fabric.Port) bool { return p.Node.Kind != fabric.Switch && t.Layer(endOf(p)) == 0 }
	for _, c := range t.Cables {
		a, b := &f.Nodes[c.A.Node].Ports[c.A.Port], &f.Nodes[c.B.Node].Ports[c.B.Port]
		switch {
		case a.Layer == b.Layer:
		case senses(a):
			a.Layer = b.Layer
		case senses(b):
			b.Layer = a.Layer
		default:
			return fmt.Errorf("%v is %v, and is cabled to %v, which is %v: give both the same link_layer", a, a.Layer, b, b.Layer)
		}
	}
	return nil
}

// copiedLayer returns the link layer that a port has in the file that its adapter is copied from, or 0.
func copiedLayer(t *topology.Topology, p *fabric.Port) fabric.LinkLayer {
	layers := t.Traits[int32(p.Node.Index)].CopiedLayers
	if layers == nil || p.Num == 0 {
		return 0
	}
	return fabric.LinkLayer(layers[p.Num-1])
}

// adoptCopiedEthernet makes a network Ethernet if a port on it is copied
// from an Ethernet card, and nothing on it must be InfiniBand.
func (c *Cluster) adoptCopiedEthernet(t *topology.Topology) {
	needsInfiniBand := func(p *fabric.Port) bool {
		hasLID := p.Num > 0 && t.Nodes[p.Node.Index].Address(uint8(p.Num)).LID != 0
		return hasLID || p.Num > 0 && fabric.LinkLayer(t.Layer(endOf(p))) == fabric.InfiniBand || copiedLayer(t, p) == fabric.InfiniBand ||
			p.Node.Kind == fabric.Adapter && c.modelOf(p.Node).InfiniBandOnly
	}
	var walk *networkWalk
	for p := range c.Fabric.EndPorts() {
		if copiedLayer(t, p) != fabric.Ethernet {
			continue
		}
		if walk == nil {
			walk = newNetworkWalk(c.Fabric, t)
		}
		network := walk.from(p)
		if slices.ContainsFunc(network, needsInfiniBand) {
			continue
		}
		for _, member := range network {
			member.Layer = fabric.Ethernet
		}
	}
}

// warnOfCopiedLayers warns of each copied adapter whose link layer the topology or a flag has overridden.
func (c *Cluster) warnOfCopiedLayers(t *topology.Topology) {
	for p := range c.Fabric.EndPorts() {
		copied := copiedLayer(t, p)
		if copied != 0 && copied != p.Layer {
			c.warnOnce(fmt.Sprintf("%s: the copy skips link_layer: the card is %v, and the topology or a flag makes its network %v",
				t.Traits[int32(p.Node.Index)].CopiedFrom, copied, p.Layer))
		}
	}
}

// networkWalk finds the ports that a topology's cables and switches join, before the fabric has its cables.
type networkWalk struct {
	peers map[*fabric.Port]*fabric.Port
	seen  map[*fabric.Port]bool
}

func newNetworkWalk(f *fabric.Fabric, t *topology.Topology) *networkWalk {
	w := &networkWalk{peers: map[*fabric.Port]*fabric.Port{}, seen: map[*fabric.Port]bool{}}
	for _, c := range t.Cables {
		a, b := &f.Nodes[c.A.Node].Ports[c.A.Port], &f.Nodes[c.B.Node].Ports[c.B.Port]
		w.peers[a], w.peers[b] = b, a
	}
	return w
}

// from returns the ports on a port's network, or none if an earlier call has.
func (w *networkWalk) from(start *fabric.Port) (network []*fabric.Port) {
	reach := func(p *fabric.Port) {
		if p != nil && !w.seen[p] {
			w.seen[p] = true
			network = append(network, p)
		}
	}
	reach(start)
	for i := 0; i < len(network); i++ {
		p := network[i]
		reach(w.peers[p])
		reach(p.EndPort())
		if p.Num == 0 {
			for num := range p.Node.Ports {
				reach(&p.Node.Ports[num])
			}
		}
	}
	return network
}
