package routecheck

import (
	"cmp"
	"maps"
	"slices"

	"github.com/softib/softib/internal/fabric"
)

// A routeSurvey adds up the routes between hosts' ports, on SL 0.
type routeSurvey struct {
	snapshot     *Snapshot
	dependencies *dependencies
	routes       []int // by a port's index: how many leave by it
	pairs        int
	drops        map[drop]*droppedPairs
	route        route
}

// droppedPairs counts the pairs that one cause keeps apart, and has the first.
type droppedPairs struct {
	drop
	count    int
	from, to *port
}

func newRouteSurvey(s *Snapshot) *routeSurvey {
	return &routeSurvey{snapshot: s, dependencies: newDependencies(s), routes: make([]int, s.ports), drops: map[drop]*droppedPairs{}}
}

// destinationsAtOnce is how many destinations each source is followed to in turn. Their routes
// share most switches and cache lines, which makes a large fabric several times quicker.
const destinationsAtOnce = 64

func (s *routeSurvey) addNetworks(networks []*network, progress func(done int) error) error {
	done := 0
	for _, n := range networks {
		s.pairs += len(n.ports) * (len(n.ports) - 1)
		s.addInactive(n)
		for destinations := range slices.Chunk(n.ports, destinationsAtOnce) {
			for _, group := range n.sources {
				s.addSources(group, destinations)
			}
			done += len(destinations)
			if err := progress(done); err != nil {
				return err
			}
		}
	}
	s.addUncabledHosts(networks)
	return nil
}

func (s *routeSurvey) addDropped(cause drop, count int, from, to *port) {
	if count == 0 {
		return
	}
	if s.drops[cause] == nil {
		s.drops[cause] = &droppedPairs{drop: cause, from: from, to: to}
	}
	s.drops[cause].count += count
}

// addInactive adds the pairs that have a port which is not Active. One that has two is counted with its destination.
func (s *routeSurvey) addInactive(n *network) {
	for _, p := range n.ports {
		other := n.ports[0]
		if other == p {
			other = n.ports[len(n.ports)-1]
		}
		if p.State != fabric.Active {
			s.addDropped(drop{notActive, p}, len(n.ports)-1+len(n.ports)-n.inactive, other, p)
		}
	}
}

// addSources adds the routes from a group to those of the destinations that are Active.
func (s *routeSurvey) addSources(group *sources, destinations []*port) {
	for _, destination := range destinations {
		count, from := group.count, group.first
		if destination.group == group {
			count--
		}
		if from == destination {
			from = group.second
		}
		if count > 0 {
			s.addRoutes(from, destination, count)
		}
	}
}

// addRoutes adds the routes of so many sources like from. A pair is unreachable if any of the destination's LIDs is.
func (s *routeSurvey) addRoutes(from, destination *port, count int) {
	var first drop
	for lid := range destination.lids() {
		s.route.follow(from, destination, lid, 0)
		s.dependencies.add(s.route.hops)
		if s.route.drop.kind != arrives {
			first = cmp.Or(first, s.route.drop)
			continue
		}
		for _, h := range s.route.hops {
			s.routes[h.out.index] += count
		}
	}
	if first.kind != arrives {
		s.addDropped(first, count, from, destination)
	}
}

func (s *routeSurvey) describe(report *Report) {
	report.Pairs = s.pairs
	causes := slices.SortedFunc(maps.Values(s.drops), func(a, b *droppedPairs) int {
		return cmp.Or(b.count-a.count, a.to.index-b.to.index, a.from.index-b.from.index)
	})
	report.Unreachable = []Unreachable{}
	for i, cause := range causes {
		report.UnreachablePairs += cause.count
		if i < maxListed {
			report.Unreachable = append(report.Unreachable, Unreachable{cause.count, idOf(cause.from.Port), idOf(cause.to.Port), cause.drop.String()})
		}
	}
	report.MostSharedLink = s.mostShared((*port).joinsSwitches)
	if report.MostSharedLink == nil {
		report.MostSharedLink = s.mostShared(func(p *port) bool { return p.isOnSwitch() && p.peer != nil && p.peer.node.isHost })
	}
}

// mostShared returns the link of a kind that has the most routes, or nil if none has any.
func (s *routeSurvey) mostShared(isOfKind func(*port) bool) *SharedLink {
	var busiest *port
	most, total, links := 0, 0, 0
	for p := range s.snapshot.allPorts() {
		if !isOfKind(p) || p.State != fabric.Active {
			continue
		}
		routes := s.routes[p.index]
		total, links = total+routes, links+1
		if routes > most {
			busiest, most = p, routes
		}
	}
	if busiest == nil {
		return nil
	}
	return &SharedLink{idOf(busiest.Port), idOf(busiest.Peer), most, float64(total) / float64(links)}
}
