// Package topology describes a fabric's nodes and cables, generates the
// regular shapes, and reads and writes topology files.
package topology

import (
	"cmp"
	"slices"
	"strings"

	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/wire"
)

// The topology of a fabric that was given none.
const (
	Default      = "star:8"
	DefaultHosts = 8
)

// The sizes that an adapter's largest management datagram may have.
const (
	StandardMAD = mad.Size
	JumboMAD    = mad.MaxSize
)

// A Topology is a fabric's hardware, and the addresses that it starts with.
type Topology struct {
	Nodes      []Node
	Cables     []Cable
	Partitions []Partition
	Faults     []Fault
	Traits     map[int32]Traits // by index of Nodes, of those that have any
	// Warnings says what a file asked for that was left out or changed.
	Warnings []string
}

// A Fault is a rule for package fault, and its position in a file.
type Fault struct{ Rule, Place string }

// Kind is a node's type, numbered as in NodeInfo.
type Kind uint8

// The kinds of node.
const (
	Adapter Kind = iota + 1
	Switch
	Router
)

// A Node is an adapter, a switch or a router.
type Node struct {
	Description string
	// Addresses has one entry on a switch, for port 0. On other nodes entry i
	// belongs to port i+1.
	Addresses     []Address
	GUID          wire.GUID
	SystemGUID    wire.GUID
	VendorID      uint32
	DeviceID      uint16
	MaxMAD        uint16 // StandardMAD or JumboMAD
	Kind          Kind
	Ports         uint8 // not counting a switch's port 0
	EnhancedPort0 bool
}

// An Address identifies a port. A LID of 0 is left to the subnet manager.
type Address struct {
	GUID wire.GUID
	LID  wire.LID
	LMC  uint8
}

// Address returns the address that a port answers to.
func (n *Node) Address(port uint8) *Address {
	if n.Kind == Switch {
		return &n.Addresses[0]
	}
	return &n.Addresses[port-1]
}

// An End is a port of the node at an index of Topology.Nodes.
type End struct {
	Node int32
	Port uint8
}

// A Cable joins two ports.
type Cable struct {
	A, B   End
	Rate   wire.Rate
	Pulled bool // in place, but down until it is restored
}

// A Partition lists its members by port GUID. Every port is a full member of
// the default partition, unless that is listed too.
type Partition struct {
	Key     wire.PKey // without the membership bit
	Full    []wire.GUID
	Limited []wire.GUID
	// AtIndex0 puts the key first in its members' tables, as OpenSM's flag indx0 does. Switches, which serve all tenants, keep the default one there.
	AtIndex0 bool
}

// A Host is a machine that programs can run on.
type Host struct {
	Name     string
	Adapters []int32 // indexes of Topology.Nodes
}

// hostWord returns the first word of a node's description.
func (n *Node) hostWord() string {
	word, _, _ := strings.Cut(strings.TrimSpace(n.Description), " ")
	return word
}

// sharedWords returns the first words that name more than one machine, such as localhost or a
// factory default. One machine does not give two adapters the same description, so a repeat shows them.
func (t *Topology) sharedWords() map[string]bool {
	shared, described := map[string]bool{}, make(map[string]bool, len(t.Nodes))
	for i := range t.Nodes {
		n := &t.Nodes[i]
		if n.Kind != Adapter {
			continue
		}
		description := strings.TrimSpace(n.Description)
		if described[description] {
			shared[n.hostWord()] = true
		}
		described[description] = true
	}
	return shared
}

// Hosts groups the adapters by the first word of their descriptions, in the order of Nodes.
// Where machines share that word, each adapter is a host of its own, and only the first
// is named by the word. The others, like an adapter with no description, are named by their GUIDs.
func (t *Topology) Hosts() []Host {
	hosts := make([]Host, 0, len(t.Nodes))
	byName := make(map[string]int, len(t.Nodes))
	shared := t.sharedWords()
	for i := range t.Nodes {
		n := &t.Nodes[i]
		if n.Kind != Adapter {
			continue
		}
		name := n.hostWord()
		_, taken := byName[name]
		if name == "" || taken && shared[name] {
			name = n.GUID.String()
		}
		h, known := byName[name]
		if !known {
			h = len(hosts)
			byName[name] = h
			hosts = append(hosts, Host{Name: name})
		}
		hosts[h].Adapters = append(hosts[h].Adapters, int32(i))
	}
	// Files list a host's adapters in any order, but HCA-2 comes before HCA-10.
	for _, h := range hosts {
		slices.SortFunc(h.Adapters, func(i, j int32) int {
			a, b := t.Nodes[i].Description, t.Nodes[j].Description
			return cmp.Or(len(a)-len(b), strings.Compare(a, b))
		})
	}
	return hosts
}
