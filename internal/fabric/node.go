package fabric

import (
	"fmt"

	"github.com/softib/softib/internal/wire"
)

// NodeType is a node's type, numbered as in NodeInfo.
type NodeType uint8

// The kinds of node.
const (
	Adapter NodeType = 1
	Switch  NodeType = 2
	Router  NodeType = 3
)

// NodeInfo is what a node says of itself.
type NodeInfo struct {
	Kind             NodeType
	GUID, SystemGUID wire.GUID
	VendorID         uint32
	DeviceID         uint16
	Revision         uint32
	EnhancedPort0    bool   // a switch's port 0 has the states and tables of an adapter's port
	MaxMAD           uint16 // the largest management datagram, if above the usual 256 bytes
	Description      string
	Name             string // in explanations: an adapter's host, or a switch's description
}

// Node is an adapter, a switch or a router.
type Node struct {
	NodeInfo
	Fabric *Fabric
	Index  int // in Fabric.Nodes, for tables kept beside the fabric

	// Ports is indexed by port number. Port 0 is a switch's own, and unused elsewhere.
	Ports []Port
	// PKeyTableLen is the length of its ports' P_Key tables.
	PKeyTableLen int
	// OnePKeyOnRoCE shortens the tables of its RoCE ports to the default P_Key.
	OnePKeyOnRoCE bool
	// Bridged puts an Ethernet switch on one link with those of its neighbours that are Bridged too.
	Bridged bool
	// Tables is nil unless the node is a switch.
	Tables *Tables
	// Adapter gets the trains for queue pairs above QP1. It is nil until a program needs it.
	Adapter Receiver
	// HasGuest says that a virtual machine has the adapter on its PCI bus.
	HasGuest bool
	// Sender, if set, returns one of the adapter's queue pairs, or nil.
	Sender func(wire.QPN) Sender

	host wire.HostID
}

// AddNode adds a node with ports 1 to ports, all without a cable. The ports of
// an adapter or router take the GUIDs that follow the node's.
func (f *Fabric) AddNode(id NodeInfo, ports int) *Node {
	n := &Node{NodeInfo: id, Fabric: f, Index: len(f.Nodes), Ports: make([]Port, ports+1), PKeyTableLen: PKeyTableLen}
	for i := range n.Ports {
		n.Ports[i].init(n, PortNum(i))
	}
	if id.Kind == Switch {
		n.Tables = &Tables{Lifetime: defaultSwitchLifetime}
		n.Ports[0].State, n.Ports[0].Phys = Active, PhysLinkUp
	}
	f.Nodes = append(f.Nodes, n)
	return n
}

// NumPorts returns the number of ports that take a cable.
func (n *Node) NumPorts() int { return len(n.Ports) - 1 }

// Has reports whether any of the ports that take a cable has a link layer.
func (n *Node) Has(layer LinkLayer) bool {
	for i := 1; i < len(n.Ports); i++ {
		if n.Ports[i].Layer == layer {
			return true
		}
	}
	return false
}

// Port returns a port, or nil if the node has none of that number.
func (n *Node) Port(num PortNum) *Port {
	if int(num) >= len(n.Ports) || num == 0 && n.Kind != Switch {
		return nil
	}
	return &n.Ports[num]
}

func (n *Node) String() string {
	if n.Kind == Switch {
		return fmt.Sprintf("switch %q", n.Name)
	}
	return n.Name
}
