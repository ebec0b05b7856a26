package routecheck

import (
	"iter"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/topology"
	"github.com/softib/softib/internal/wire"
)

// A Snapshot is a copy of what a fabric forwards by.
type Snapshot struct {
	nodes   []node // by Node.Index
	ports   int
	trained *topology.Topology
}

type node struct {
	tables *fabric.Tables // nil unless it is a switch
	ports  []port
	isHost bool // it is the adapter of a host, on which programs can run
}

// A port hides the fields of a fabric.Port that change. Of the others, only Node, Num and Peer may be read.
type port struct {
	*fabric.Port
	node  *node
	peer  *port    // nil without a cable
	index int      // among all ports
	group *sources // nil unless it is a host's, and Active

	State        fabric.State
	whyNotActive string
	LID          wire.LID
	LMC          uint8
	SL2VL        fabric.SL2VL
	MaxRate      wire.Rate
	qos          *fabric.QoS
}

// NewSnapshot copies a fabric's tables. Its topology has the rates that the links have trained to.
func NewSnapshot(f *fabric.Fabric, trained *topology.Topology) *Snapshot {
	s := &Snapshot{nodes: make([]node, len(f.Nodes)), trained: trained}
	for i, n := range f.Nodes {
		copied := &s.nodes[i]
		copied.isHost = n.Kind == fabric.Adapter && !topology.IsAggregationNode(n.Description)
		if n.Kind == fabric.Switch {
			copied.tables = n.Tables.CloneUnicast()
		}
		copied.ports = make([]port, len(n.Ports))
		for num := range n.Ports {
			p := &n.Ports[num]
			copied.ports[num] = port{
				Port: p, node: copied, index: s.ports,
				State: p.State, LID: p.LID, LMC: p.LMC, SL2VL: p.SL2VL, MaxRate: p.MaxRate, qos: p.QoS(),
			}
			if p.State != fabric.Active {
				copied.ports[num].whyNotActive = p.WhyNotActive()
			}
			s.ports++
		}
	}
	for p := range s.allPorts() {
		if p.Peer != nil {
			p.peer = s.copyOf(p.Peer)
		}
	}
	return s
}

func (s *Snapshot) copyOf(p *fabric.Port) *port { return &s.nodes[p.Node.Index].ports[p.Num] }

// allPorts yields the ports that take a cable.
func (s *Snapshot) allPorts() iter.Seq[*port] {
	return func(yield func(*port) bool) {
		for _, n := range s.nodes {
			for i := 1; i < len(n.ports); i++ {
				if !yield(&n.ports[i]) {
					return
				}
			}
		}
	}
}

func (p *port) isOnSwitch() bool { return p.node.tables != nil }

func (p *port) joinsSwitches() bool { return p.isOnSwitch() && p.peer != nil && p.peer.isOnSwitch() }

// lids yields the LIDs at which data reaches the port, of which there are none unless it is Active.
func (p *port) lids() iter.Seq[wire.LID] {
	return func(yield func(wire.LID) bool) {
		for i := range wire.LID(1) << p.LMC {
			if p.State != fabric.Active || !yield(p.LID+i) {
				return
			}
		}
	}
}
