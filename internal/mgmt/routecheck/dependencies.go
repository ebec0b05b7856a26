package routecheck

import (
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/wire"
)

// dependencies is the channel dependency graph of Dally and Seitz, among the links between switches:
// a channel depends on each one that some route takes right after it.
type dependencies struct {
	snapshot *Snapshot
	// next has, by a port's index and then by the number of a port of its peer's switch,
	// a bit for each pair of a lane of the first and a lane of the second.
	next [][]lanePairs
}

type lanePairs uint64

func lanePair(from, to wire.VL) lanePairs { return 1 << (from*fabric.DataVLs + to) }

func newDependencies(s *Snapshot) *dependencies {
	return &dependencies{s, make([][]lanePairs, s.ports)}
}

func (d *dependencies) add(hops []hop) {
	for i := 1; i < len(hops) && hops[i].out.joinsSwitches(); i++ {
		from, to := hops[i-1], hops[i]
		if d.next[from.out.index] == nil {
			d.next[from.out.index] = make([]lanePairs, len(to.out.node.ports))
		}
		d.next[from.out.index][to.out.Num] |= lanePair(from.vl, to.vl)
	}
}

// A laneView says whether pairs has a dependency from one lane to another.
type laneView func(pairs lanePairs, from, to wire.VL) bool

func onEachLane(pairs lanePairs, from, to wire.VL) bool { return pairs&lanePair(from, to) != 0 }

// ignoringLanes puts every dependency on lane 0.
func ignoringLanes(_ lanePairs, from, to wire.VL) bool { return from == 0 && to == 0 }

func (d *dependencies) loops(view laneView) []fabric.CreditLoop {
	var starts []fabric.Channel
	for p := range d.snapshot.allPorts() {
		var all lanePairs
		for _, pairs := range d.next[p.index] {
			all |= pairs
		}
		for vl := range wire.VL(fabric.DataVLs) {
			if len(lanesAfter(all, vl, view)) > 0 {
				starts = append(starts, fabric.Channel{Port: p.Port, VL: vl})
			}
		}
	}
	return fabric.FindCreditLoops(starts, func(c fabric.Channel) (waitsFor []fabric.Channel) {
		for num, pairs := range d.next[d.snapshot.copyOf(c.Port).index] {
			for _, vl := range lanesAfter(pairs, c.VL, view) {
				waitsFor = append(waitsFor, fabric.Channel{Port: &c.Port.Peer.Node.Ports[num], VL: vl})
			}
		}
		return waitsFor
	}, maxListed)
}

func lanesAfter(pairs lanePairs, from wire.VL, view laneView) (lanes []wire.VL) {
	for to := wire.VL(0); to < fabric.DataVLs && pairs != 0; to++ {
		if view(pairs, from, to) {
			lanes = append(lanes, to)
		}
	}
	return lanes
}
