package routecheck

import (
	"github.com/softib/softib/internal/topology"
	"github.com/softib/softib/internal/wire"
)

// describeSlowLinks lists the links that run below their peers' rate, or below what their own two ports can do.
func (s *Snapshot) describeSlowLinks(report *Report) {
	peers := map[int]wire.Rate{}
	for _, slow := range s.trained.SlowCables() {
		peers[slow.Cable] = slow.Peers
	}
	report.SlowLinks = []SlowLink{}
	for i, cable := range s.trained.Cables {
		a, b := s.at(cable.A), s.at(cable.B)
		expected, isSlow := peers[i]
		if !isSlow {
			expected = a.MaxRate.Negotiate(b.MaxRate)
		}
		if cable.Pulled || cable.Rate.Megabits() >= expected.Megabits() {
			continue
		}
		report.SlowLinkCount++
		if len(report.SlowLinks) < maxListed {
			report.SlowLinks = append(report.SlowLinks, SlowLink{idOf(a.Port), idOf(b.Port), cable.Rate.String(), expected.String()})
		}
	}
}

func (s *Snapshot) at(e topology.End) *port { return &s.nodes[e.Node].ports[e.Port] }
