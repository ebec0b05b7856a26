package sm_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/softib/softib/internal/cluster"
	"github.com/softib/softib/internal/cluster/clustertest"
	"github.com/softib/softib/internal/fabric"
)

type hostPair struct{ from, to *fabric.Port }

func hostRoutes(c clustertest.Cluster) map[hostPair][]*fabric.Port {
	routes := map[hostPair][]*fabric.Port{}
	for _, from := range c.Hosts {
		for _, to := range c.Hosts {
			routes[hostPair{from.Ports[0], to.Ports[0]}], _ = follow(from.Ports[0], to.Ports[0].LID)
		}
	}
	return routes
}

// busiestTrunk returns the most routes that a link between switches carries.
func busiestTrunk(routes map[hostPair][]*fabric.Port) (most int) {
	load := map[*fabric.Port]int{}
	for _, exits := range routes {
		for _, p := range exits {
			if p.Node.Kind == fabric.Switch && p.Peer.Node.Kind == fabric.Switch {
				load[p]++
				most = max(most, load[p])
			}
		}
	}
	return most
}

func TestAPulledCableMovesOnlyItsOwnRoutesUntilItIsBack(t *testing.T) {
	for _, name := range []string{"leaf0001:5", "spine0001:5"} {
		c := clustertest.New(t, "fat-tree:8,3", cluster.Shape{})
		before, pulled := hostRoutes(c), c.At(name)
		pulled.Pull()
		c.RunPending()
		wantShortestRoutes(t, c.Fabric)
		during, moved := hostRoutes(c), 0
		for pair, was := range before {
			carried := slices.Contains(was, pulled) || slices.Contains(was, pulled.Peer)
			if carried == slices.Equal(was, during[pair]) {
				t.Fatalf("with %s pulled, the route %v became %v", name, was, during[pair])
			}
			if carried {
				moved++
			}
		}
		// Three links of four are left, so an even spread adds a third.
		if was, now := busiestTrunk(before), busiestTrunk(during); moved == 0 || now > was*3/2 {
			t.Errorf("with %s pulled, %d routes moved, and the busiest link went from %d routes to %d", name, moved, was, now)
		}

		pulled.Plug()
		c.RunPending()
		for pair, now := range hostRoutes(c) {
			if !slices.Equal(before[pair], now) {
				t.Fatalf("with %s back, the route %v is %v", name, before[pair], now)
			}
		}
	}
}

func TestAHostThatLeavesMovesNoDetour(t *testing.T) {
	c := clustertest.New(t, "fat-tree:8,2", cluster.Shape{})
	c.At("leaf0001:5").Pull()
	c.RunPending()
	for _, host := range c.Hosts {
		before, leaving := hostRoutes(c), host.Ports[0]
		leaving.Pull()
		c.RunPending()
		for pair, now := range hostRoutes(c) {
			if pair.from != leaving && pair.to != leaving && !slices.Equal(before[pair], now) {
				t.Fatalf("when %v left, the route %v became %v", leaving, before[pair], now)
			}
		}
	}
}

// This tree has more switches than are always detoured, so losing one of them routes it afresh.
func TestRoutesOfALargeTreeStayShortest(t *testing.T) {
	c := clustertest.New(t, "fat-tree:8,3", cluster.Shape{})
	random := rand.New(rand.NewPCG(1, 2))
	for _, act := range []func(*fabric.Port){(*fabric.Port).Pull, (*fabric.Port).Plug} {
		for range 6 {
			toggleRandomCable(c, random)
		}
		wantShortestRoutes(t, c.Fabric)
		spine := c.At("spine0002:1").Node
		for i := range spine.Ports {
			act(&spine.Ports[i])
		}
		c.RunPending()
		wantShortestRoutes(t, c.Fabric)
	}
}

func BenchmarkPullAndPlug(b *testing.B) {
	c := clustertest.New(b, "fat-tree:44,3", cluster.Shape{})
	for p := c.At("leaf0001:23"); b.Loop(); {
		p.Pull()
		c.RunPending()
		p.Plug()
		c.RunPending()
	}
}
