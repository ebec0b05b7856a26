package sm

import (
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/wire"
)

// A Subnet is a connected part of the fabric, as of the last sweep.
type Subnet struct {
	// SMPort is the port that the manager answers on.
	SMPort *fabric.Port
	// Ports are the end ports: those of adapters and routers, and switches' port 0.
	Ports []*fabric.Port

	external bool
}

// graph is the switches and the live links between them, packed for searching.
type graph struct {
	switches []*fabric.Node
	index    []int32   // by Node.Index, into switches
	subnet   []*Subnet // parallel to switches
	first    []int32   // switch i's links are first[i] to first[i+1]
	peer     []int32
	port     []fabric.PortNum
	pairs    map[*fabric.Port]*Subnet // ports that are cabled with no switch between
}

func (g *graph) build(f *fabric.Fabric) {
	*g = graph{index: make([]int32, len(f.Nodes))}
	for _, n := range f.Nodes {
		if n.Kind == fabric.Switch {
			g.index[n.Index] = int32(len(g.switches))
			g.switches = append(g.switches, n)
		}
	}
	for _, n := range g.switches {
		g.first = append(g.first, int32(len(g.peer)))
		for i := 1; i < len(n.Ports); i++ {
			if p := &n.Ports[i]; p.State != fabric.Down && p.Peer.Node.Kind == fabric.Switch {
				g.peer = append(g.peer, g.index[p.Peer.Node.Index])
				g.port = append(g.port, p.Num)
			}
		}
	}
	g.first = append(g.first, int32(len(g.peer)))
}

const unreached = -1

// search lists the switches that root reaches, nearest first, and sets their
// distances. Those must all be unreached before.
func (g *graph) search(root int32, distance, order []int32) []int32 {
	order = append(order[:0], root)
	distance[root] = 0
	for i := 0; i < len(order); i++ {
		from := order[i]
		next := distance[from] + 1
		for _, to := range g.peer[g.first[from]:g.first[from+1]] {
			if distance[to] == unreached {
				distance[to] = next
				order = append(order, to)
			}
		}
	}
	return order
}

func (g *graph) newDistances() []int32 {
	distance := make([]int32, len(g.switches))
	for i := range distance {
		distance[i] = unreached
	}
	return distance
}

// distancesFrom returns how many links lie between one switch and each other.
func (g *graph) distancesFrom(root int32) []int32 {
	distance := g.newDistances()
	g.search(root, distance, make([]int32, 0, len(distance)))
	return distance
}

// ports returns the ports of a switch's links, in order.
func (g *graph) ports(s int32) []fabric.PortNum { return g.port[g.first[s]:g.first[s+1]] }

func resetDistances(distance, order []int32) {
	for _, s := range order {
		distance[s] = unreached
	}
}

// attachment returns the switch port that leads to an end port, or nil.
func attachment(p *fabric.Port) *fabric.Port {
	switch {
	case p.Node.Kind == fabric.Switch:
		return p.EndPort()
	case p.State != fabric.Down && p.Peer.Node.Kind == fabric.Switch:
		return p.Peer
	}
	return nil
}

func (m *Manager) subnetOf(p *fabric.Port) *Subnet {
	if at := attachment(p); at != nil {
		return m.graph.subnet[m.graph.index[at.Node.Index]]
	}
	return m.graph.pairs[p]
}

// Subnet returns the subnet that p is in, or nil unless the built-in manager runs it.
func (m *Manager) Subnet(p *fabric.Port) *Subnet {
	if s := m.subnetOf(p); s != nil && !s.external {
		return s
	}
	return nil
}

// PortWithLID returns the managed port that has a LID, or nil.
func (m *Manager) PortWithLID(lid wire.LID) *fabric.Port { return portWithLID(m.byLID, int(lid)) }

// findSubnets divides the fabric afresh and chooses the manager's port in each part. It
// returns the ports that were another manager's until now.
func (m *Manager) findSubnets() (inherited map[*fabric.Port]bool) {
	old := m.subnets
	m.buildSubnets()
	for p := range m.externalSMs {
		if s := m.subnetOf(p); s != nil {
			s.external = true
		}
	}
	inherited = map[*fabric.Port]bool{}
	for _, was := range old {
		if !was.external && !m.externalSMs[was.SMPort] {
			was.SMPort.CapabilityMask &^= mad.CapIsSM
		}
		for _, p := range was.Ports {
			if was.external && m.Subnet(p) != nil {
				inherited[p], m.switchLinksChanged = true, true
			}
			// Multicast routes of one manager mean nothing to the next.
			if p.Num == 0 && was.external != m.subnetOf(p).external {
				clear(p.Node.Tables.MFT)
			}
		}
	}
	for _, s := range m.subnets {
		if !s.external && !s.SMPort.IsRoCE() {
			s.SMPort.CapabilityMask |= mad.CapIsSM
		}
	}
	return inherited
}

func (m *Manager) buildSubnets() {
	g := &m.graph
	if m.switchLinksChanged {
		g.build(m.fabric)
	}
	m.subnets = nil
	g.subnet, g.pairs = make([]*Subnet, len(g.switches)), map[*fabric.Port]*Subnet{}
	distance := g.newDistances()
	var order []int32
	for i, n := range g.switches {
		if distance[i] != unreached {
			continue
		}
		s := &Subnet{SMPort: &n.Ports[0]}
		m.subnets = append(m.subnets, s)
		order = g.search(int32(i), distance, order)
		for _, member := range order {
			g.subnet[member] = s
		}
	}
	for p := range m.fabric.EndPorts() {
		s := m.subnetOf(p)
		if s == nil && p.State != fabric.Down {
			s = &Subnet{SMPort: p}
			m.subnets = append(m.subnets, s)
			g.pairs[p], g.pairs[p.Peer] = s, s
		}
		if s != nil {
			s.Ports = append(s.Ports, p)
		}
	}
}
