package routecheck_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/softib/softib/internal/cluster"
	"github.com/softib/softib/internal/cluster/clustertest"
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/mgmt/routecheck"
	"github.com/softib/softib/internal/wire"
)

type pathsTo func(*fabric.Port, wire.LID) ([]mad.PathRecord, error)

func noPaths(*fabric.Port, wire.LID) ([]mad.PathRecord, error) { return nil, nil }

func try(c clustertest.Cluster, paths pathsTo) (*routecheck.Report, error) {
	return routecheck.NewSnapshot(c.Fabric, c.TrainedTopology()).Run(routecheck.Config{PathsTo: paths, Progress: func(string, int, int) error { return nil }})
}

func run(t testing.TB, c clustertest.Cluster, paths pathsTo) *routecheck.Report {
	t.Helper()
	report, err := try(c, paths)
	if err != nil {
		t.Fatal(err)
	}
	return report
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// ring has host hN on port 3 of switch sN, whose port 1 leads to the next switch.
func ring(t *testing.T, size int) clustertest.Cluster {
	text := fmt.Sprintf("version: 1\nhosts: [h1..%d]\nswitches: [s1..%[1]d]\ncables:\n", size)
	for i := 1; i <= size; i++ {
		text += fmt.Sprintf("- s%d:1 s%d:2\n- h%[1]d s%[1]d:3\n", i, i%size+1)
	}
	return clustertest.New(t, text, cluster.Shape{})
}

func loops(r *routecheck.Report) (texts []string) {
	for _, loop := range r.CreditLoops {
		texts = append(texts, strings.NewReplacer(`switch "`, "", `" port `, ":", `"`, "").Replace(loop.Text))
	}
	return texts
}

func causes(r *routecheck.Report) (texts []string) {
	for _, u := range r.Unreachable {
		texts = append(texts, fmt.Sprintf("%d, %s to %s: %s", u.Pairs, u.From.Node, u.To.Node, u.Cause))
	}
	return texts
}

func TestFatTreeIsSoundWithoutAskingForPaths(t *testing.T) {
	r := run(t, clustertest.New(t, "fat-tree:4,3", cluster.Shape{}), func(*fabric.Port, wire.LID) ([]mad.PathRecord, error) {
		return nil, errors.New("the paths were asked for")
	})
	same(t, "verdict", []any{r.OK, r.Ports, r.Pairs, r.ServiceLevels}, []any{true, 16, 16 * 15, routecheck.AnySL})
	// A leaf's 2 hosts reach 14 others by 2 links. A pod's 4 hosts reach 12 others by 4 links.
	same(t, "routes", []any{r.MostSharedLink.Routes, r.MostSharedLink.MeanRoutes}, []any{14, 13.0})
}

func TestRingHasALoopEachWay(t *testing.T) {
	r := run(t, ring(t, 5), noPaths)
	same(t, "loops", loops(r), []string{
		"s1:1 VL 0 -> s2:1 VL 0 -> s3:1 VL 0 -> s4:1 VL 0 -> s5:1 VL 0 -> back to s1",
		"s1:2 VL 0 -> s5:2 VL 0 -> s4:2 VL 0 -> s3:2 VL 0 -> s2:2 VL 0 -> back to s1",
	})
	same(t, "verdict", []any{r.OK, r.ServiceLevels, r.UnreachablePairs}, []any{false, routecheck.SL0, 0})
	same(t, "a ring of three, whose routes have one hop", run(t, ring(t, 3), noPaths).OK, true)
}

func TestLanesBreakALoopOnlyIfTheMapsKeepThemApart(t *testing.T) {
	c := ring(t, 5)
	paths := func(to *fabric.Port, lid wire.LID) (records []mad.PathRecord, _ error) {
		for _, h := range c.Hosts {
			record := mad.PathRecord{SLID: h.Ports[0].LID, DLID: lid}
			if h.Name == "h1" {
				record.SL = 9
			}
			records = append(records, record)
		}
		return records, nil
	}
	r := run(t, c, paths)
	same(t, "with SL 9 on VL 1", []any{r.OK, r.ServiceLevels}, []any{true, routecheck.PathRecordSLs})

	for _, name := range []string{"s1:1", "s2:1"} {
		port := c.At(name)
		qos := *port.QoS()
		qos.OperationalVLs = 1
		port.SetQoS(qos)
	}
	same(t, "with one lane on h1's way", len(run(t, c, paths).CreditLoops), 1)
	c.At("s1:1").Node.Tables.SetSL2VL(3, 2, 0)
	same(t, "with SL 9 on VL 0 for one hop back", len(run(t, c, paths).CreditLoops), 1)
	c.At("s5:1").Node.Tables.SetSL2VL(1, 2, 0)
	same(t, "and for both hops", len(run(t, c, paths).CreditLoops), 2)

	if _, err := try(c, func(*fabric.Port, wire.LID) ([]mad.PathRecord, error) { return nil, errors.ErrUnsupported }); err == nil {
		t.Error("the check passed over an administrator that did not answer")
	}
}

func TestAskingEndsOnceALoopIsFound(t *testing.T) {
	text := "version: 1\nhosts: [h1..150]\nswitches: {s1..5: {ports: 40}}\ncables:\n"
	for i := range 150 {
		text += fmt.Sprintf("- h%d s%d\n", i+1, i%5+1)
	}
	asked := 0
	r := run(t, clustertest.New(t, text+"- s1 s2\n- s2 s3\n- s3 s4\n- s4 s5\n- s5 s1\n", cluster.Shape{}),
		func(*fabric.Port, wire.LID) ([]mad.PathRecord, error) {
			asked++
			return nil, nil
		})
	same(t, "loops and queries", []int{len(r.CreditLoops), asked}, []int{2, 64})
}

func TestUnreachablePairsAndTheirCauses(t *testing.T) {
	const line = "version: 1\nhosts: {a1..2: , b: {lmc: 1}}\nswitches: [s, m, t]\ncables: [a1..2 s, b t, s m, m t]\n"
	route := func(at string, offset wire.LID, port fabric.PortNum) func(clustertest.Cluster) {
		return func(c clustertest.Cluster) { c.At(at).Node.Tables.LFT[c.At("b:1").LID+offset] = port }
	}
	for want, change := range map[string]func(clustertest.Cluster){
		`2, a1 to b: switch "m" has no route`:                                 route("m:1", 1, fabric.NoRoute),
		`2, a1 to b: switch "m" sends the packets back out of port 1`:         route("m:1", 0, 1),
		`2, a1 to b: switch "m" port 9 has no cable`:                          route("m:1", 0, 9),
		`2, a1 to b: the tables lead to a2 port 1 instead`:                    route("s:1", 0, 2),
		`4, a1 to b: the link between b port 1 and switch "t" port 1 is down`: func(c clustertest.Cluster) { c.At("b:1").Pull() },
		`1, a2 to b: switch "s" port 3 maps SL 0 to a lane that carries no data`: func(c clustertest.Cluster) {
			c.At("s:1").Node.Tables.SetSL2VL(2, 3, 0xf<<60)
		},
	} {
		c := clustertest.New(t, line, cluster.Shape{})
		change(c)
		r := run(t, c, noPaths)
		same(t, want, []any{r.OK, causes(r)}, []any{false, []string{want}})
	}
}

func TestTablesThatSendPacketsRoundARing(t *testing.T) {
	c := ring(t, 3)
	c.At("s1:1").Node.Tables.LFT[c.At("h3:1").LID] = 1
	c.At("s2:1").Node.Tables.LFT[c.At("h3:1").LID] = 1
	c.At("s3:1").Node.Tables.LFT[c.At("h3:1").LID] = 1
	r := run(t, c, noPaths)
	if r.UnreachablePairs != 2 || len(r.CreditLoops) != 1 || !strings.Contains(r.Unreachable[0].Cause, "round a loop") {
		t.Errorf("got %+v", r)
	}
}

func TestHostsNeedOneNetworkInCommon(t *testing.T) {
	for cables, want := range map[string][]string{
		"a s, a t, b s, b t, c s": nil, // rails
		"a s, a t, b s, c t":      {"2, b softib0 to c: no cables join their hosts"},
		"a b":                     {"4, a to c: no cables join their hosts"},
		"":                        {"6, a to b softib0: no cables join their hosts"},
	} {
		c := clustertest.New(t, "version: 1\nhosts: {a: {ports: 2}, b: {adapters: 2}, c: }\nswitches: [s, t]\ncables: ["+cables+"]\n", cluster.Shape{})
		same(t, cables, causes(run(t, c, noPaths)), want)
	}
}

// The check lets one port stand for others on its switch. Tracing each pair by itself must give the same numbers.
func TestCountsEqualThoseOfTracingEachPair(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 30 {
		c := clustertest.New(t, "fat-tree:6,2", cluster.Shape{})
		for range 12 {
			n := c.Fabric.Nodes[len(c.Hosts)+random.IntN(9)]
			n.Tables.LFT[1+random.IntN(len(c.Hosts))] = fabric.PortNum(1 + random.IntN(7))
		}
		n := c.Fabric.Nodes[random.IntN(len(c.Fabric.Nodes))]
		n.Ports[1].Pull()
		unreachable, most, routes := 0, 0, map[*fabric.Port]int{}
		for _, from := range c.Hosts {
			for _, to := range c.Hosts {
				if from.Ports[0].Trace(to.Ports[0].LID) != to.Ports[0] {
					unreachable++
					continue
				}
				for p := range from.Ports[0].Route(to.Ports[0].LID) {
					if p.Node.Kind == fabric.Switch && p.Peer.Node.Kind == fabric.Switch {
						routes[p]++
						most = max(most, routes[p])
					}
				}
			}
		}
		r := run(t, c, noPaths)
		same(t, "unreachable pairs, and the most routes", []int{r.UnreachablePairs, r.MostSharedLink.Routes}, []int{unreachable, most})
	}
}

func TestSlowLinksByTheirPeersAndByTheirPorts(t *testing.T) {
	c := clustertest.New(t, "version: 1\nhosts: [a1..3, b, c1..2]\nswitches: [s]\ncables: [a1..3 s, b s 4xFDR, c1 c2]\n", cluster.Shape{})
	p := c.At("c1:1")
	p.DisabledRates.Widths = wire.Width4x | wire.Width2x
	p.Enable()
	c.RunPending()
	var got []string
	for _, l := range run(t, c, noPaths).SlowLinks {
		got = append(got, fmt.Sprint(l.From.Node, " ", l.Rate, " ", l.Expected))
	}
	same(t, "slow links", got, []string{"b 4xFDR 4xEDR", "c1 1xEDR 4xEDR"})
}

func TestListsAreBounded(t *testing.T) {
	r := run(t, clustertest.New(t, "star:100", cluster.Shape{NoSM: true}), noPaths)
	same(t, "pairs and causes", []int{r.UnreachablePairs, len(r.Unreachable)}, []int{100 * 99, 20})
}

func BenchmarkLargeTree(b *testing.B) {
	c := clustertest.New(b, "fat-tree:36,3", cluster.Shape{})
	b.Run("snapshot", func(b *testing.B) {
		for b.Loop() {
			routecheck.NewSnapshot(c.Fabric, c.TrainedTopology())
		}
	})
	b.Run("whole", func(b *testing.B) {
		for b.Loop() {
			run(b, c, noPaths)
		}
	})
}
