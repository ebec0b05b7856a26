package sm_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/softib/softib/internal/cluster"
	"github.com/softib/softib/internal/cluster/clustertest"
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/topology"
	"github.com/softib/softib/internal/wire"
)

// follow returns the ports by which the tables send a packet, and whether it arrives.
func follow(from *fabric.Port, lid wire.LID) (exits []*fabric.Port, arrives bool) {
	for at := from; len(exits) < 64; at = exits[len(exits)-1].Peer {
		if at.EndPort().HasLID(lid) {
			return exits, true
		}
		out := at
		if at.Node.Kind == fabric.Switch {
			out = at.Node.Port(at.Node.Tables.Route(lid))
		}
		if out == nil || out.Peer == nil || out.State != fabric.Active {
			break
		}
		exits = append(exits, out)
	}
	return exits, false
}

// distances counts the links from one end port to all that it can reach.
func distances(from *fabric.Port) map[*fabric.Port]int {
	distance := map[*fabric.Port]int{from: 0}
	for queue := []*fabric.Port{from}; len(queue) > 0; queue = queue[1:] {
		end := queue[0]
		for i := range end.Node.Ports {
			p := &end.Node.Ports[i]
			if p.Peer == nil || p.State == fabric.Down || end.Num != 0 && p != from {
				continue
			}
			if _, seen := distance[p.Peer.EndPort()]; !seen {
				distance[p.Peer.EndPort()] = distance[end] + 1
				queue = append(queue, p.Peer.EndPort())
			}
		}
	}
	return distance
}

func wantShortestRoutes(t *testing.T, f *fabric.Fabric) {
	t.Helper()
	for from := range f.EndPorts() {
		reachable := distances(from)
		for to := range f.EndPorts() {
			for lid := to.LID; to.HasLID(lid); lid++ {
				want, connected := reachable[to]
				if exits, arrives := follow(from, lid); arrives != connected || arrives && len(exits) != want {
					t.Fatalf("from %v to LID %d of %v: arrives %v by %v, want %v in %d hops", from, lid, to, arrives, exits, connected, want)
				}
			}
			if _, connected := reachable[to]; connected && to != from && (to.LID == 0 || to.State != fabric.Active) {
				t.Fatalf("%v has LID %d and is in %v", to, to.LID, to.State)
			}
		}
	}
}

// tangle returns a random fabric with loops, parallel cables, LMCs and islands.
func tangle(random *rand.Rand) string {
	const switches, hosts = 7, 9
	var text strings.Builder
	fmt.Fprintf(&text, "version: 1\nswitches: s1..%d\nhosts:\n", switches)
	for h := 1; h <= hosts; h++ {
		fmt.Fprintf(&text, "  h%d: {ports: 2, lmc: %d}\n", h, random.IntN(3))
	}
	text.WriteString("cables:\n- h1 h2\n")
	for h := 1; h <= hosts; h++ {
		fmt.Fprintf(&text, "- h%d s%d\n", h, 1+random.IntN(switches))
	}
	for range 12 {
		fmt.Fprintf(&text, "- s%d s%d\n", 1+random.IntN(switches), 1+random.IntN(switches))
	}
	return text.String()
}

func toggleRandomCable(c clustertest.Cluster, random *rand.Rand) {
	cables := c.Topology().Cables
	end := cables[random.IntN(len(cables))].A
	if p := &c.Fabric.Nodes[end.Node].Ports[end.Port]; p.Pulled() {
		p.Plug()
	} else {
		p.Pull()
	}
	c.RunPending()
}

func TestRoutesStayShortestAsCablesComeAndGo(t *testing.T) {
	for _, layer := range []fabric.LinkLayer{fabric.InfiniBand, fabric.Ethernet} {
		for seed := range uint64(15) {
			random := rand.New(rand.NewPCG(seed, 0))
			c := clustertest.New(t, tangle(random), cluster.Shape{LinkLayer: layer})
			lids := map[*fabric.Port]wire.LID{}
			for p := range c.Fabric.EndPorts() {
				lids[p] = p.LID
			}
			for range 25 {
				wantShortestRoutes(t, c.Fabric)
				toggleRandomCable(c, random)
			}
			for p, lid := range lids {
				if p.LID != lid {
					t.Errorf("%v, seed %d: the LID of %v changed from %d to %d", layer, seed, p, lid, p.LID)
				}
			}
		}
	}
}

func TestFatTreesAreBalancedAtEveryLevel(t *testing.T) {
	for _, spec := range []string{"fat-tree:8,2", "fat-tree:6,3", "fat-tree:8,3"} {
		c := clustertest.New(t, spec, cluster.Shape{})
		load := map[*fabric.Port]int{}
		for _, from := range c.Hosts {
			for _, to := range c.Hosts {
				exits, _ := follow(from.Ports[0], to.Ports[0].LID)
				for _, p := range exits {
					load[p]++
				}
			}
		}
		byLevel := map[string][]int{}
		for _, n := range c.Fabric.Nodes {
			for i := 1; i < len(n.Ports); i++ {
				level := n.Description[:4] + " to " + n.Ports[i].Peer.Node.Description[:4]
				byLevel[level] = append(byLevel[level], load[&n.Ports[i]])
			}
		}
		for level, loads := range byLevel {
			if least, most := slices.Min(loads), slices.Max(loads); least != most {
				t.Errorf("%s, %s: links carry from %d to %d routes", spec, level, least, most)
			}
		}
	}
}

func TestLIDsOfOnePortTakeDifferentRoutes(t *testing.T) {
	c := clustertest.New(t, "version: 1\nhosts: {a: , b: {lmc: 2}}\nswitches: [l1..2, s1..4]\ncables: [a l1, b l2, l1..2 s1..4]", cluster.Shape{})
	spines := map[*fabric.Node]bool{}
	for i := range wire.LID(4) {
		exits, _ := follow(c.At("a:1"), c.At("b:1").LID+i)
		spines[exits[2].Node] = true
	}
	if len(spines) != 4 {
		t.Errorf("four LIDs use %d spines", len(spines))
	}
}

func TestLIDsAreKeptAndTheRestFillTheGaps(t *testing.T) {
	c := clustertest.New(t, "version: 1\nhosts: {a: , b: {lid: 2}, c: {lmc: 2}, d: {lid: 4, lmc: 1}, e: {lid: 1}}\nswitches: s\ncables: [a s, b s, c s, d s]",
		cluster.Shape{})
	var lids []wire.LID
	for p := range c.Fabric.EndPorts() {
		lids = append(lids, p.LID)
	}
	if want := []wire.LID{3, 2, 8, 4, 1, 6}; !slices.Equal(lids, want) {
		t.Errorf("LIDs are %v, want %v", lids, want)
	}
}

func TestPortsBeyondTheLastLIDStayInInit(t *testing.T) {
	c := clustertest.New(t, "version: 1\nhosts: {a1..200: {lmc: 7}, b1..200: {lmc: 7}}\nswitches: {s1..2: {ports: 254}}\ncables: [a1..200 s1, b1..200 s2, s1 s2]",
		cluster.Shape{})
	const fit = int(wire.MaxUnicastLID) / 128
	for i, h := range c.Hosts {
		if active := h.Ports[0].State == fabric.Active; active != (i < fit) {
			t.Fatalf("host %d is in %v, and %d fit", i, h.Ports[0].State, fit)
		}
	}
	if entries := c.Fabric.Why.Entries(); len(entries) != 1 || !strings.Contains(entries[0].Text, "17 ports stay in INIT") {
		t.Errorf("the explanations are %v", entries)
	}
}

func TestAPartitionTakesIndex0(t *testing.T) {
	c := clustertest.New(t, `version: 1
hosts: [a, b, c]
switches: s
cables: [a s, b s, c s]
partitions: [{key: 4, full: [a, c]}, {key: 5, indx0: true, full: a, limited: b}, {key: 0x7fff, full: b}]`, cluster.Shape{})
	for name, want := range map[string][]wire.PKey{"a:1": {0x8005, 0x7fff, 0x8004}, "b:1": {0x0005, 0xffff}, "c:1": {0x7fff, 0x8004}} {
		if got := c.At(name).PKeys; !slices.Equal(got, want) {
			t.Errorf("%s has %v, want %v", name, got, want)
		}
	}
}

func TestPartitionsFillTablesAndGuardTheEdge(t *testing.T) {
	c := clustertest.New(t, `version: 1
hosts: [a, b, c]
switches: s
cables: [a s, b s, c s]
partitions: [{key: 5, full: a, limited: b}, {key: 0x7fff, full: c}]`, cluster.Shape{})
	for name, want := range map[string][]wire.PKey{"a:1": {0x7fff, 0x8005}, "b:1": {0x7fff, 0x0005}, "c:1": {0xffff}} {
		p := c.At(name)
		if edge := p.Peer; !slices.Equal(p.PKeys, want) || !slices.Equal(edge.PKeys, want) || !edge.EnforceIn || !edge.EnforceOut {
			t.Errorf("%s has %v and its switch port %v, want %v enforced", name, p.PKeys, edge.PKeys, want)
		}
	}
	if own := c.At("s:1").EndPort().PKeys; !slices.Equal(own, []wire.PKey{0xffff}) {
		t.Errorf("the manager's own port has %v", own)
	}
}

func TestManagerGivesWayAndTakesOverAgain(t *testing.T) {
	for _, spec := range []string{"fat-tree:4,2", "version: 1\nhosts: node00001..2\ncables: node00001 node00002"} {
		c := clustertest.New(t, spec, cluster.Shape{})
		seats := func() (ports []*fabric.Port) {
			for p := range c.Fabric.EndPorts() {
				if p.CapabilityMask&mad.CapIsSM != 0 {
					ports = append(ports, p)
				}
			}
			return ports
		}
		builtin, program, other := seats(), c.At("node00001:1"), c.At("node00002:1")
		reregistered := false
		c.Fabric.Listen(func(p *fabric.Port, e fabric.Event) {
			reregistered = reregistered || p == other && e == fabric.ClientReregister
		})

		c.SMA.SetIsSM(program, true)
		other.Enable()
		other.SMLID = 0
		c.Fabric.Loop.Advance(time.Minute)
		if got := seats(); !slices.Equal(got, []*fabric.Port{program}) || other.State != fabric.Init {
			t.Errorf("with a program managing, IsSM is on %v and a retrained port is in %v", got, other.State)
		}

		c.SMA.SetIsSM(program, false)
		c.RunPending()
		if got := seats(); len(got) != 1 || !slices.Equal(got, builtin) || other.SMLID != got[0].LID || !reregistered {
			t.Errorf("afterwards IsSM is on %v, the SM LID is %d, and reregistered is %v", got, other.SMLID, reregistered)
		}
		wantShortestRoutes(t, c.Fabric)
	}
}

func TestTrapsAreAcknowledged(t *testing.T) {
	c := clustertest.New(t, "fat-tree:4,2", cluster.Shape{})
	c.At("leaf0004:3").Pull()
	c.RunPending()
	sent := func() uint64 { return c.At("leaf0004:4").Counters.XmitPackets }
	first := sent()
	c.Fabric.Loop.Advance(time.Hour)
	if first != 1 || sent() != 1 {
		t.Errorf("the switch sent %d traps at once and %d within an hour, want one", first, sent())
	}
}

// copies counts the trains that reach each port.
type copies map[*fabric.Port]int

func (c copies) Receive(in *fabric.Port, _ *wire.Train) { c[in]++ }

func TestMulticastReachesEachMemberOnce(t *testing.T) {
	for seed := range uint64(15) {
		random := rand.New(rand.NewPCG(seed, 1))
		c := clustertest.New(t, tangle(random), cluster.Shape{})
		got, states := copies{}, map[*fabric.Port]mad.JoinState{}
		for _, h := range c.Hosts[2:] {
			h.Nodes[0].Adapter = got
			p, state := h.Ports[0], []mad.JoinState{0, mad.JoinFull, mad.JoinFull, mad.JoinSendOnlyFull}[random.IntN(4)]
			if state == 0 {
				continue
			}
			states[p] = state
			gid, _ := p.GID(0)
			c.SA.Join(p, mad.MCMemberRecord{MGID: mad.BroadcastMGID(wire.DefaultPKey), PortGID: gid, JoinState: state},
				mad.MemberMGID|mad.MemberPortGID|mad.MemberJoinState, func(_ mad.MCMemberRecord, err error) {
					if err != nil {
						t.Fatalf("seed %d: %v", seed, err)
					}
				}).Rejoins = true
		}
		c.RunPending()
		for range 15 {
			for sender := range states {
				clear(got)
				sender.Send(&wire.Train{
					Route: wire.Route{SLID: sender.LID, DLID: wire.FirstMulticastLID}, Service: wire.UD, MTU: wire.MTU256,
					PKey: wire.DefaultPKey, DestQP: wire.MulticastQPN, Bursts: []wire.Burst{{Flags: wire.Only}},
				})
				reachable := distances(sender)
				for _, h := range c.Hosts[2:] {
					p, want := h.Ports[0], 0
					if _, connected := reachable[p]; connected && states[p] == mad.JoinFull {
						want = 1
					}
					if p != sender && got[p] != want {
						t.Fatalf("seed %d: %v got %d copies from %v, want %d", seed, p, got[p], sender, want)
					}
				}
			}
			toggleRandomCable(c, random)
		}
	}
}

func BenchmarkBringUp(b *testing.B) {
	for _, spec := range []string{topology.Default, "fat-tree:36,2", "fat-tree:20,3", "fat-tree:36,3"} {
		b.Run(spec, func(b *testing.B) {
			t, err := topology.Load(spec)
			for b.ReportAllocs(); err == nil && b.Loop(); {
				_, err = cluster.New(loop.NewVirtual(), cluster.Shape{Topology: t})
			}
			if err != nil {
				b.Fatal(err)
			}
		})
	}
}
