package routecheck

import (
	"fmt"
	"slices"
)

// A hostClass is hosts that are on the same networks, and so reach each other. A host with no cable is a class of its own.
type hostClass struct {
	networks []int
	hosts    int
	example  *port
	metBy    *hostClass // the latest class that was found to share a network with it
}

func (s *Snapshot) classifyHosts(networks []*network) (classes []*hostClass, hosts int) {
	networksOf := make([][]int, len(s.nodes))
	for i, n := range networks {
		for _, p := range n.ports {
			networksOf[p.Node.Index] = append(networksOf[p.Node.Index], i)
		}
	}
	byKey := map[string]*hostClass{}
	for _, h := range s.trained.Hosts() {
		first := &s.nodes[h.Adapters[0]]
		if !first.isHost {
			continue
		}
		var own []int
		for _, adapter := range h.Adapters {
			own = append(own, networksOf[adapter]...)
		}
		slices.Sort(own)
		own = slices.Compact(own)
		key := fmt.Sprint(own)
		if byKey[key] == nil || len(own) == 0 {
			byKey[key] = &hostClass{networks: own, example: &first.ports[1]}
			classes = append(classes, byKey[key])
		}
		byKey[key].hosts++
		hosts++
	}
	return classes, hosts
}

// addUncabledHosts adds an unreachable pair for each two hosts that have no network in common.
func (s *routeSurvey) addUncabledHosts(networks []*network) {
	classes, hosts := s.snapshot.classifyHosts(networks)
	onNetwork := make([][]*hostClass, len(networks))
	for _, class := range classes {
		for _, n := range class.networks {
			onNetwork[n] = append(onNetwork[n], class)
		}
	}
	var from, to *port
	for _, class := range classes {
		class.metBy = class
		reached := class.hosts
		for _, n := range class.networks {
			for _, other := range onNetwork[n] {
				if other.metBy != class {
					other.metBy = class
					reached += other.hosts
				}
			}
		}
		if reached < hosts && to == nil {
			i := slices.IndexFunc(classes, func(other *hostClass) bool { return other.metBy != class })
			from, to = class.example, classes[i].example
		}
		count := class.hosts * (hosts - reached)
		s.pairs += count
		s.addDropped(drop{kind: notCabled}, count, from, to)
	}
}
