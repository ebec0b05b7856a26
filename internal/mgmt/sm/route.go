package sm

import (
	"slices"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/wire"
)

// batch is how many LIDs of one switch are routed in one pass over the fabric.
const batch = 32

// router fills the LFTs with shortest paths. Among equally short ones a switch takes the link that carries the
// fewest host-to-host routes so far. Counting whole routes, from the farthest switch inwards, balances every
// level of a fat tree without knowing that it is one. The algorithm is softib's own, so the routes differ from
// OpenSM's.
type router struct {
	progress func(done, total int)

	routed  *graph // as it was when the tables were last filled afresh
	detours detours

	load     []uint32        // by link
	hosts    []uint32        // by switch: where routes start
	flow     [][batch]uint32 // by switch: the routes to each LID that pass it
	distance []int32
	order    []int32
	choices  []int32
}

// follow makes the tables right for a graph, and for the LIDs that have changed owners.
func (r *router) follow(g *graph, before, owners []*fabric.Port) {
	if r.routed == nil {
		r.routeAll(g, owners)
		return
	}
	lost, ok := findLoss(r.routed, g)
	if !ok {
		r.routeAll(g, owners)
		return
	}
	r.detours.undo(g)
	r.update(r.routed, before, owners)
	r.detours.apply(g, lost, owners)
}

func (r *router) routeAll(g *graph, owners []*fabric.Port) {
	r.routed, r.detours = new(*g), detours{}
	r.load, r.flow = make([]uint32, len(g.peer)), make([][batch]uint32, len(g.switches))
	r.distance = g.newDistances()
	for i, n := range g.switches {
		if !g.subnet[i].external {
			n.Tables.LFT = n.Tables.LFT[:0]
		}
	}
	r.update(g, nil, owners)
}

// update routes the LIDs whose owners have changed, and leaves the others' routes alone.
func (r *router) update(g *graph, before, owners []*fabric.Port) {
	targets := make([][]wire.LID, len(g.switches))
	r.hosts = make([]uint32, len(g.switches))
	var gone []wire.LID
	for lid := range max(len(before), len(owners)) {
		was, p := portWithLID(before, lid), portWithLID(owners, lid)
		if was != nil && was != p {
			gone = append(gone, wire.LID(lid))
		}
		if p == nil || attachment(p) == nil {
			continue
		}
		s := g.index[attachment(p).Node.Index]
		if p.Num != 0 && int(p.LID) == lid {
			r.hosts[s]++
		}
		if was != p {
			targets[s] = append(targets[s], wire.LID(lid))
		}
	}
	for i, n := range g.switches {
		if !g.subnet[i].external {
			resizeLFT(n.Tables, len(owners), gone)
		}
	}
	for s, lids := range targets {
		if len(lids) > 0 {
			r.routeTo(g, int32(s), lids, owners)
		}
		if r.progress != nil {
			r.progress(s+1, len(targets))
		}
	}
}

func portWithLID(owners []*fabric.Port, lid int) *fabric.Port {
	if lid >= len(owners) {
		return nil
	}
	return owners[lid]
}

// resizeLFT makes an LFT hold so many LIDs, in whole blocks, with no route to those that are gone.
func resizeLFT(t *fabric.Tables, lids int, gone []wire.LID) {
	size := (lids + mad.LIDsPerBlock - 1) / mad.LIDsPerBlock * mad.LIDsPerBlock
	t.LFT = slices.Grow(t.LFT, max(0, size-len(t.LFT)))
	for len(t.LFT) < size {
		t.LFT = append(t.LFT, noRoutes[:min(len(noRoutes), size-len(t.LFT))]...)
	}
	t.LFTTop = wire.LID(max(0, lids-1))
	for _, lid := range gone {
		if int(lid) < len(t.LFT) {
			t.LFT[lid] = fabric.NoRoute
		}
	}
}

var noRoutes = slices.Repeat([]fabric.PortNum{fabric.NoRoute}, mad.LIDsPerBlock)

// routeTo routes LIDs that all lie at one switch.
func (r *router) routeTo(g *graph, last int32, lids []wire.LID, owners []*fabric.Port) {
	r.order = g.search(last, r.distance, r.order)
	for _, lid := range lids {
		g.switches[last].Tables.LFT[lid] = attachment(owners[lid]).Num
	}
	for part := range slices.Chunk(lids, batch) {
		// Only management goes to a switch itself, and that is no load.
		var weights [batch]uint32
		for k, lid := range part {
			weights[k] = min(1, uint32(owners[lid].Num))
		}
		for i := len(r.order) - 1; i > 0; i-- {
			r.choose(g, r.order[i], part, &weights)
		}
		r.flow[last] = [batch]uint32{}
	}
	resetDistances(r.distance, r.order)
}

// choose sets one switch's entries, and passes its routes on to the next switches.
func (r *router) choose(g *graph, s int32, lids []wire.LID, weights *[batch]uint32) {
	choices, nearer, first := r.choices[:0], r.distance[s]-1, g.first[s]
	for i, peer := range g.peer[first:g.first[s+1]] {
		if r.distance[peer] == nearer {
			choices = append(choices, first+int32(i))
		}
	}
	r.choices = choices
	table, flow, load := g.switches[s].Tables.LFT, &r.flow[s], r.load
	spare := int(lids[0]) % len(choices)
	for k, lid := range lids {
		routes := flow[k] + r.hosts[s]*weights[k]
		if routes == 0 {
			table[lid] = g.port[choices[spare]]
			spare++
			if spare == len(choices) {
				spare = 0
			}
			continue
		}
		best, least := choices[0], load[choices[0]]
		for _, link := range choices[1:] {
			if load[link] < least {
				best, least = link, load[link]
			}
		}
		table[lid] = g.port[best]
		load[best] += routes
		r.flow[g.peer[best]][k] += routes
		flow[k] = 0
	}
}
