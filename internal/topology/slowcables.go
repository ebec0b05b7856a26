package topology

import (
	"cmp"
	"strings"

	"github.com/softib/softib/internal/wire"
)

// IsAggregationNode reports whether a description is that of an adapter inside a switch,
// which does in-network reductions and runs no programs.
func IsAggregationNode(description string) bool {
	return strings.HasSuffix(description, "Aggregation Node")
}

// A SlowCable runs below the rate of its peers.
type SlowCable struct {
	Cable int       // an index of Topology.Cables
	Peers wire.Rate // what most of its peers run at
}

// A peerGroup is the cables of one role at a node, or in the whole fabric.
type peerGroup struct {
	node int32
	role cableRole
}

const wholeFabric = -1

type cableRole uint8

const (
	anyRole cableRole = iota
	toHost
	betweenSwitches
)

// A rateCount says how many cables of a group have each rate.
type rateCount map[wire.Rate]int

// usual returns the commonest rate, or the fastest of those that tie. It returns false for a group of one.
func (counts rateCount) usual() (best wire.Rate, hasPeers bool) {
	for rate, n := range counts {
		if cmp.Or(n-counts[best], rate.Megabits()-best.Megabits(), int(rate.Speed)-int(best.Speed)) > 0 {
			best = rate
		}
	}
	return best, len(counts) > 1 || counts[best] > 1
}

// SlowCables returns the cables that are slower than most of their peers, in the order of Cables. The peers are the
// cables in the same role, to hosts or to switches, at the switch at either end. If it has none, they are the fabric's
// cables in that role, or else all of that switch's. Pulled cables and those of aggregation nodes do not count.
func (t *Topology) SlowCables() []SlowCable {
	counts := map[peerGroup]rateCount{}
	for i := range t.Cables {
		role, switches := t.roleOf(&t.Cables[i])
		for n, node := range switches {
			groups := []peerGroup{{node, role}, {node, anyRole}, {wholeFabric, role}}
			for _, group := range groups[:len(groups)-n] { // the fabric counts a cable once
				if counts[group] == nil {
					counts[group] = rateCount{}
				}
				counts[group][t.Cables[i].Rate]++
			}
		}
	}
	var slow []SlowCable
	for i := range t.Cables {
		best := t.Cables[i].Rate
		role, switches := t.roleOf(&t.Cables[i])
		for _, node := range switches {
			usual := usualOfFirst(counts[peerGroup{node, role}], counts[peerGroup{wholeFabric, role}], counts[peerGroup{node, anyRole}])
			if usual.Megabits() > best.Megabits() {
				best = usual
			}
		}
		if best != t.Cables[i].Rate {
			slow = append(slow, SlowCable{i, best})
		}
	}
	return slow
}

// usualOfFirst returns the usual rate of the first group that has several cables.
func usualOfFirst(groups ...rateCount) wire.Rate {
	for _, counts := range groups {
		if usual, ok := counts.usual(); ok {
			return usual
		}
	}
	return wire.Rate{}
}

// roleOf returns a cable's role and the switches at its ends, of which there are none if it does not count.
func (t *Topology) roleOf(c *Cable) (role cableRole, switches []int32) {
	for _, end := range [...]End{c.A, c.B} {
		n := &t.Nodes[end.Node]
		if c.Pulled || IsAggregationNode(n.Description) {
			return anyRole, nil
		}
		if n.Kind == Switch {
			switches = append(switches, end.Node)
		}
	}
	if len(switches) == 2 {
		return betweenSwitches, switches
	}
	return toHost, switches
}
