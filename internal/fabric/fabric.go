// Package fabric is the network: nodes, their ports, the cables and links between them,
// and switches that forward by their tables. It runs within one loop.
package fabric

import (
	"slices"

	"github.com/softib/softib/internal/lateness"
	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/seed"
	"github.com/softib/softib/internal/why"
	"github.com/softib/softib/internal/wire"
)

// LinkLayer is what a cable carries.
type LinkLayer uint8

// The link layers, numbered as ibv_query_port reports them.
const (
	InfiniBand LinkLayer = 1
	Ethernet   LinkLayer = 2 // RoCEv2
)

func (l LinkLayer) String() string {
	if l == Ethernet {
		return "Ethernet"
	}
	return "InfiniBand"
}

// Receiver takes the trains that reach their destination, with the port they
// came in by. A train is valid only during the call, and the receiver sends
// nothing before it returns: it schedules a task instead.
type Receiver interface {
	Receive(in *Port, t *wire.Train)
}

// Observer sees every train once, at the port where it starts, and then hears of its dropped packets.
type Observer interface {
	wire.DropObserver
	// Before and After enclose the train's transit, or as much of it as no link delays.
	Before(from *Port, t *wire.Train)
	After()
}

// Fabric is all the nodes, of either link layer.
type Fabric struct {
	Loop  *loop.Loop
	Why   *why.Log
	Nodes []*Node
	// Seed decides the fault rules' choices, and programs' keys and ports. Set it before any adapter is opened.
	Seed seed.Seed
	// Lateness decides how long the fabric waits for a program.
	Lateness *lateness.Tracker

	// Management gets the trains for QP0 and QP1 of every node.
	Management Receiver
	// Uplink is nil unless the fabric reaches other machines.
	Uplink Uplink
	// Observer is nil unless packets are being captured.
	Observer Observer
	// Timing is nil unless links take time, and Slowdown then says by how much their rates are divided.
	Timing   Timing
	Slowdown float64
	// Strict makes adapters delay reading buffers and reporting completions, as the specification
	// allows, and report misuse that hardware would not notice. Set it before any adapter is opened.
	Strict bool
	// Delivered counts the payload bytes that adapters have placed in programs' memory.
	Delivered uint64
	// Payload counts the part of that, and of IP, that came from another host or went to another machine.
	Payload Payload

	layer      LinkLayer // that ports start with
	listeners  []func(*Port, Event)
	violations []func(*Port, Violation, *wire.Train)
	byAddress  map[wire.GID]*Port // RoCE's neighbour table

	multicasts  uint64 // how many trains switches have begun to replicate
	replicating bool   // the latest is still on its way
}

// New returns a fabric with no nodes, whose ports will start with a link layer.
func New(l *loop.Loop, layer LinkLayer) *Fabric {
	f := &Fabric{Loop: l, Why: new(why.Log), Seed: seed.New(), layer: layer, byAddress: map[wire.GID]*Port{}}
	f.Payload.byHost = make([]uint64, 1) // for what is no host
	f.Lateness = lateness.NewTracker(l, f.Why, &f.Strict)
	return f
}

// Has reports whether any port has a link layer.
func (f *Fabric) Has(layer LinkLayer) bool {
	return slices.ContainsFunc(f.Nodes, func(n *Node) bool { return n.Has(layer) })
}

// Neighbour returns the RoCE port that has an address, or else the gateway, or else nil.
func (f *Fabric) Neighbour(address wire.GID) *Port {
	p := f.byAddress[address]
	if p == nil && f.Uplink != nil {
		return f.Uplink.Gateway()
	}
	return p
}
