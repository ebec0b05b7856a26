// Package routecheck finds what is wrong with a fabric's routes and links, from its tables alone, as softib topology --check does.
// Only NewSnapshot runs on the fabric's loop. It looks at the routes between the ports of hosts, and at no multicast.
package routecheck

import (
	"cmp"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/wire"
)

// Config has what a check needs from its caller.
type Config struct {
	// PathsTo returns the subnet administrator's records of the paths to one of a port's LIDs. It returns none
	// if there is no administrator that chooses service levels.
	PathsTo func(*fabric.Port, wire.LID) ([]mad.PathRecord, error)
	// Progress is told how many ports have been done. An error ends the check.
	Progress func(stage string, done, total int) error
}

// Run follows every route. It takes time in proportion to the number of hosts times the number of their switches.
func (s *Snapshot) Run(config Config) (*Report, error) {
	networks := s.findNetworks()
	report := &Report{ServiceLevels: AnySL}
	routes := newRouteSurvey(s)
	for _, n := range networks {
		report.Ports += len(n.ports)
	}
	err := routes.addNetworks(networks, func(done int) error { return config.Progress("following the routes", done, report.Ports) })
	if err != nil {
		return nil, err
	}
	routes.describe(report)
	s.describeSlowLinks(report)

	// Routes that make no loop when all lanes count as one make none on any lanes. That spares asking for the paths of a tree.
	if len(routes.dependencies.loops(ignoringLanes)) == 0 {
		report.finish(nil)
		return report, nil
	}
	loops, err := s.loopsOnPathSLs(networks, config, report)
	report.finish(loops)
	return report, err
}

// firstLook is how many destinations are asked about before the first search for loops.
const firstLook = 64

// loopsOnPathSLs follows the routes again, each on the service level of its path record: OpenSM's dfsssp, lash and
// torus-2QoS avoid loops by those. A large fabric has very many records, so it stops asking once it has found a loop.
func (s *Snapshot) loopsOnPathSLs(networks []*network, config Config, report *Report) ([]fabric.CreditLoop, error) {
	report.ServiceLevels = SL0
	found, done, nextLook := newDependencies(s), 0, firstLook
	for _, n := range networks {
		for _, destination := range n.ports {
			hasRecords, err := found.addPathsTo(n, destination, config)
			if hasRecords {
				report.ServiceLevels = PathRecordSLs
			}
			done++
			if err = cmp.Or(err, config.Progress("asking for service levels", done, report.Ports)); err != nil {
				return nil, err
			}
			if done < nextLook {
				continue
			}
			nextLook *= 2
			loops := found.loops(onEachLane)
			if len(loops) > 0 {
				return loops, nil
			}
		}
	}
	return found.loops(onEachLane), nil
}

func (d *dependencies) addPathsTo(n *network, destination *port, config Config) (hasRecords bool, err error) {
	var route route
	for lid := range destination.lids() {
		records, err := config.PathsTo(destination.Port, lid)
		if err != nil {
			return false, err
		}
		hasRecords = hasRecords || len(records) > 0
		for sources, sl := range n.serviceLevels(records) {
			route.follow(sources.first, destination, lid, sl)
			d.add(route.hops)
		}
	}
	return hasRecords, nil
}
