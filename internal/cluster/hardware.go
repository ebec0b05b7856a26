package cluster

import (
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/topology"
	"github.com/softib/softib/internal/wire"
)

// addNodes gives an empty fabric a topology's nodes, at the same indexes.
func addNodes(f *fabric.Fabric, t *topology.Topology) {
	// A port with no cable is taken to be like the best of its node's others.
	best := make([]wire.Rate, len(t.Nodes))
	for _, c := range t.Cables {
		for _, node := range [...]int32{c.A.Node, c.B.Node} {
			if b := &best[node]; c.Rate.Speed > b.Speed || c.Rate.Speed == b.Speed && c.Rate.Width.Lanes() > b.Width.Lanes() {
				*b = c.Rate
			}
		}
	}
	f.Nodes = make([]*fabric.Node, 0, len(t.Nodes))
	for i := range t.Nodes {
		described := &t.Nodes[i]
		n := f.AddNode(fabric.NodeInfo{
			Kind: fabric.NodeType(described.Kind), GUID: described.GUID, SystemGUID: described.SystemGUID,
			VendorID: described.VendorID, DeviceID: described.DeviceID,
			EnhancedPort0: described.EnhancedPort0, MaxMAD: described.MaxMAD,
			Description: described.Description, Name: described.Description,
		}, int(described.Ports))
		n.Bridged = t.Traits[int32(i)].Bridged
		if n.Name == "" {
			n.Name = n.GUID.String()
		}
		for num := range n.Ports {
			p := &n.Ports[num]
			if best[i].Speed != 0 {
				p.MaxRate, p.Rate = best[i], best[i]
			}
			if n.Port(p.Num) == p.EndPort() {
				p.GUID = described.Address(uint8(num)).GUID
			}
		}
	}
}

// connect gives the ports their LIDs and cables, once they have their link layers.
func connect(f *fabric.Fabric, t *topology.Topology) {
	for p := range f.EndPorts() {
		if !p.IsRoCE() {
			address := t.Nodes[p.Node.Index].Address(uint8(p.Num))
			p.LID, p.LMC = address.LID, address.LMC
		} else if p.Node.Kind == fabric.Switch {
			p.Node.Tables.Flood = true
		}
	}
	for _, c := range t.Cables {
		a, b := &f.Nodes[c.A.Node].Ports[c.A.Port], &f.Nodes[c.B.Node].Ports[c.B.Port]
		a.MaxRate, b.MaxRate = c.Rate, c.Rate
		capPeerMTU(a, b)
		capPeerMTU(b, a)
		fabric.Connect(a, b)
		if c.Pulled {
			a.Pull()
			a.Counters, b.Counters = fabric.Counters{}, fabric.Counters{}
		}
	}
}

// capPeerMTU lowers a switch port's MTUCap to the active MTU of the adapter at its other end. Otherwise
// OpenSM would raise that adapter's MTU.
func capPeerMTU(p, peer *fabric.Port) {
	if p.LinkMTU != 0 && p.LinkMTU < p.MaxMTU && peer.Node.Kind == fabric.Switch {
		peer.MaxMTU = p.LinkMTU
	}
}

// Topology describes the fabric as it is now, with its current LIDs. The result
// shares nothing that changes, so it may be used outside the loop.
func (c *Cluster) Topology() *topology.Topology {
	t := &topology.Topology{Nodes: make([]topology.Node, len(c.Fabric.Nodes)), Partitions: c.partitions, Traits: c.traits()}
	for i, n := range c.Fabric.Nodes {
		t.Nodes[i] = topology.Node{
			Kind: topology.Kind(n.Kind), GUID: n.GUID, SystemGUID: n.SystemGUID,
			VendorID: n.VendorID, DeviceID: n.DeviceID,
			EnhancedPort0: n.EnhancedPort0, MaxMAD: n.MaxMAD,
			Description: n.Description, Ports: uint8(n.NumPorts()),
		}
		for num := range n.Ports {
			p := &n.Ports[num]
			if peer := p.Peer; peer != nil && (i < peer.Node.Index || i == peer.Node.Index && p.Num < peer.Num) {
				t.Cables = append(t.Cables, topology.Cable{A: endOf(p), B: endOf(peer), Rate: p.MaxRate.Negotiate(peer.MaxRate), Pulled: p.Pulled()})
			}
		}
	}
	for p := range c.Fabric.EndPorts() {
		address := topology.Address{GUID: p.GUID}
		if !p.IsRoCE() {
			address.LID, address.LMC = p.LID, p.LMC
		}
		n := &t.Nodes[p.Node.Index]
		n.Addresses = append(n.Addresses, address)
	}
	return t
}

// TrainedTopology is Topology with the rates that the links have trained to. A link that is down counts as pulled.
func (c *Cluster) TrainedTopology() *topology.Topology {
	t := c.Topology()
	for i := range t.Cables {
		cable := &t.Cables[i]
		p := &c.Fabric.Nodes[cable.A.Node].Ports[cable.A.Port]
		cable.Rate, cable.Pulled = p.Rate, p.State == fabric.Down
	}
	return t
}

func endOf(p *fabric.Port) topology.End {
	return topology.End{Node: int32(p.Node.Index), Port: uint8(p.Num)}
}
