package sm

import (
	"slices"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/wire"
)

// Routing afresh is quicker than detours if the paths to more than this share of the switches have grown longer.
const (
	maxLengthenedShare = 8
	alwaysDetoured     = 64 // switches, at which either way is quick
)

// detours changes only the entries that lost links have made wrong. It keeps what they were, so the
// balanced routes come back with the links.
type detours struct{ replaced []entry }

// entry is an entry of a linear forwarding table.
type entry struct {
	sw   int32
	lid  wire.LID
	port fabric.PortNum
}

// loss is how a graph differs from the one that was routed.
type loss struct {
	ports      [][]fabric.PortNum // by switch: those whose links have gone
	lengthened []bool             // by switch: some other switch is now farther from it
}

// findLoss compares two graphs. It fails if a link is new, if a switch has changed managers, or if too many paths have grown.
func findLoss(routed, g *graph) (loss, bool) {
	l := loss{make([][]fabric.PortNum, len(g.switches)), make([]bool, len(g.switches))}
	limit, count := max(alwaysDetoured, len(g.switches)/maxLengthenedShare), 0
	for i := range g.switches {
		s := int32(i)
		was, now := routed.ports(s), g.ports(s)
		if routed.subnet[s].external != g.subnet[s].external {
			return l, false
		}
		if slices.Equal(was, now) {
			continue
		}
		l.ports[s] = slices.DeleteFunc(slices.Clone(was), func(p fabric.PortNum) bool { return slices.Contains(now, p) })
		if len(was)-len(l.ports[s]) != len(now) {
			return l, false
		}
		// Of the switches whose paths to another have grown, the nearest is at a lost link. So only those need searching from.
		before := routed.distancesFrom(s)
		for to, distance := range g.distancesFrom(s) {
			if distance != before[to] && !l.lengthened[to] {
				l.lengthened[to] = true
				count++
			}
		}
		if count > limit {
			return l, false
		}
	}
	return l, true
}

// undo puts back the entries that detours replaced.
func (d *detours) undo(g *graph) {
	for _, e := range d.replaced {
		g.switches[e.sw].Tables.LFT[e.lid] = e.port
	}
	*d = detours{}
}

// apply makes every route a shortest path again.
func (d *detours) apply(g *graph, l loss, owners []*fabric.Port) {
	if !slices.ContainsFunc(l.ports, func(lost []fabric.PortNum) bool { return lost != nil }) {
		return
	}
	lidsAt := make([][]wire.LID, len(g.switches))
	for lid, p := range owners {
		if p != nil && attachment(p) != nil {
			s := g.index[attachment(p).Node.Index]
			lidsAt[s] = append(lidsAt[s], wire.LID(lid))
		}
	}
	for i, lids := range lidsAt {
		if l.lengthened[i] && lids != nil {
			d.routeTo(g, int32(i), lids)
		}
	}
	for i, lost := range l.ports {
		if lost != nil && !g.subnet[i].external {
			d.routeFrom(g, int32(i), lost, lidsAt)
		}
	}
}

// routeTo checks every switch's entries for LIDs that lie at one switch.
func (d *detours) routeTo(g *graph, last int32, lids []wire.LID) {
	distance := g.distancesFrom(last)
	var choices []fabric.PortNum
	for i := range g.switches {
		s := int32(i)
		if s == last || g.subnet[s].external {
			continue
		}
		choices = choices[:0]
		for link := g.first[s]; link < g.first[s+1]; link++ {
			if distance[g.peer[link]] < distance[s] {
				choices = append(choices, g.port[link])
			}
		}
		table := g.switches[s].Tables.LFT
		for _, lid := range lids {
			if !slices.Contains(choices, table[lid]) {
				d.replace(g, s, lid, choices)
			}
		}
	}
}

// routeFrom moves one switch's entries off its lost ports.
func (d *detours) routeFrom(g *graph, s int32, lost []fabric.PortNum, lidsAt [][]wire.LID) {
	own, table := g.distancesFrom(s), g.switches[s].Tables.LFT
	var fromPeers [][]int32
	for _, peer := range g.peer[g.first[s]:g.first[s+1]] {
		fromPeers = append(fromPeers, g.distancesFrom(peer))
	}
	var choices []fabric.PortNum
	for last, lids := range lidsAt {
		choices = choices[:0]
		for i, port := range g.ports(s) {
			if fromPeers[i][last] < own[last] {
				choices = append(choices, port)
			}
		}
		for _, lid := range lids {
			if slices.Contains(lost, table[lid]) {
				d.replace(g, s, lid, choices)
			}
		}
	}
}

func (d *detours) replace(g *graph, s int32, lid wire.LID, choices []fabric.PortNum) {
	table := g.switches[s].Tables.LFT
	d.replaced = append(d.replaced, entry{s, lid, table[lid]})
	table[lid] = fabric.NoRoute
	if len(choices) > 0 {
		table[lid] = choices[spread(s, lid, len(choices))]
	}
}

// spread picks one of so many links, whatever other LIDs there are. Multiples of the golden ratio
// fall evenly also for every nth LID, which is what one link of a fat tree carries.
func spread(s int32, lid wire.LID, links int) int {
	const goldenRatio = 0x9e3779b9 // its fraction, in 32 bits
	fraction := (uint32(s) + uint32(lid)) * goldenRatio
	return int(uint64(fraction) * uint64(links) >> 32)
}
