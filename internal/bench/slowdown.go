package main

import (
	"context"
	"slices"
	"time"

	"github.com/softib/softib/internal/goapi"
	"github.com/softib/softib/verbs"
)

func init() {
	register("slowdown", "packet hops a second on links that take time, from Go", timedLinks)
}

const messageBytes = 64 << 10

func timedLinks(r *run) {
	cases := []struct {
		name, topology string
		messages       int
	}{
		{"8 hosts on one switch, 512 messages for each pair", "star:8", 512},
		{"648 hosts in a fat tree, one message for each pair", "fat-tree:36,2", 1},
	}
	s := r.repeat(func(s samples) {
		for _, c := range cases {
			s.add(c.name, allToAll(r, c.topology, c.messages))
		}
	})
	for _, c := range cases {
		r.report(row{"Packet hops in an all-to-all of 64 KiB RC writes, " + c.name, "M/s", s.median(c.name), "the goal", 1, ratioAtLeast(1)})
	}
}

// rank is a host's part in an all-to-all.
type rank struct {
	memory []byte
	mr     *verbs.MR
	cq     *verbs.CQ
	qps    []*verbs.QP // by peer
	own    []verbs.Endpoint
}

// allToAll returns how many millions of packets cross a cable in a second. No machine keeps up
// with a slowdown of 1, so the links run as fast as they can be simulated.
func allToAll(r *run, topology string, messages int) float64 {
	f, err := verbs.NewFabric(verbs.FabricConfig{Topology: topology, Slowdown: 1})
	r.check(err)
	defer f.Close()
	local := goapi.LocalOf(f)
	ranks := make([]rank, len(local.Cluster.Hosts))
	for i, h := range local.Cluster.Hosts {
		ranks[i] = newRank(r, f, h.Name, len(ranks), messages)
	}
	for i := range ranks {
		for peer, qp := range ranks[i].qps {
			r.check(qp.Connect(ranks[i].own[peer], ranks[peer].own[i]))
		}
		ranks[i].memory[messageBytes-1] = 1
	}
	start := time.Now()
	for shift := 1; shift < len(ranks); shift++ {
		for i := range ranks {
			from, peer := &ranks[i], (i+shift)%len(ranks)
			write := verbs.SendRequest{Op: verbs.OpWrite, SGEs: []verbs.SGE{from.mr.SGE(0, messageBytes)}, Remote: ranks[peer].mr.Remote(messageBytes)}
			r.check(from.qps[peer].PostSend(slices.Repeat([]verbs.SendRequest{write}, messages)...))
		}
	}
	for i := range ranks {
		ranks[i].awaitWrites(r, messages*(len(ranks)-1))
	}
	elapsed := time.Since(start)
	for i := range ranks {
		if ranks[i].memory[2*messageBytes-1] != 1 {
			r.Fatalf("the writes completed, and their data is not there")
		}
	}
	return float64(countHops(local)) / elapsed.Seconds() / 1e6
}

func newRank(r *run, f *verbs.Fabric, host string, peers, messages int) rank {
	device, err := f.Open(context.Background(), host)
	r.check(err)
	pd, err := device.AllocPD()
	r.check(err)
	k := rank{memory: make([]byte, 2*messageBytes), qps: make([]*verbs.QP, peers), own: make([]verbs.Endpoint, peers)}
	k.mr, err = pd.Register(k.memory, verbs.LocalWrite|verbs.RemoteWrite)
	r.check(err)
	k.cq, err = device.CreateCQ(peers * messages)
	r.check(err)
	for peer := range peers {
		k.qps[peer], err = pd.CreateQP(verbs.QPConfig{SendCQ: k.cq, SignalAll: true, SendDepth: messages, ReceiveDepth: 1})
		r.check(err)
		k.own[peer], err = k.qps[peer].Bind(0)
		r.check(err)
	}
	return k
}

func (k *rank) awaitWrites(r *run, count int) {
	done := make([]verbs.Completion, len(k.qps))
	for left := count; left > 0; {
		n, err := k.cq.Wait(context.Background(), done)
		r.check(err)
		for _, c := range done[:n] {
			r.check(c.Err)
		}
		left -= n
	}
}

func countHops(local *goapi.Local) (hops uint64) {
	local.Loop.Do(func() {
		for _, n := range local.Cluster.Fabric.Nodes {
			for i := range n.Ports {
				hops += n.Ports[i].Counters.XmitPackets
			}
		}
	})
	return hops
}
