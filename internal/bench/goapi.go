package main

import (
	"context"
	"time"

	"github.com/softib/softib/verbs"
)

func init() { register("go", "8-byte writes through package verbs, inside one process", goWrites) }

func goWrites(r *run) {
	const listLength = 32
	s := r.repeat(func(s samples) {
		s.add("list", goWriteRate(r, listLength))
		s.add("single", goWriteRate(r, 1))
	})
	r.report(row{"Go post and poll, 8 B, lists of 32", "M/s", s.median("list"), "the goal", 5, ratioAtLeast(1)})
	r.report(row{"Go post and poll, 8 B, one at a time", "M/s", s.median("single"), "the goal", 5, target{}})
}

// goWriteRate returns how many millions of writes a second are posted, done and each polled for.
func goWriteRate(r *run, listLength int) float64 {
	const writes, size = 2 << 20, 8
	f, err := verbs.NewFabric(verbs.FabricConfig{})
	succeed(r, err)
	defer f.Close()
	from, to := newGoEnd(r, f, "node1", listLength*size), newGoEnd(r, f, "node2", listLength*size)
	succeed(r, from.qp.Connect(from.own, to.own))
	succeed(r, to.qp.Connect(to.own, from.own))
	list, done := make([]verbs.SendRequest, listLength), make([]verbs.Completion, listLength)
	for i := range list {
		list[i] = verbs.SendRequest{Op: verbs.OpWrite, SGEs: []verbs.SGE{from.mr.SGE(i*size, size)}, Remote: to.mr.Remote(i * size)}
	}
	start := time.Now()
	for round := range writes / listLength {
		from.memory[0] = byte(round)
		succeed(r, from.qp.PostSend(list...))
		for left := listLength; left > 0; {
			n, err := from.cq.Poll(done)
			succeed(r, err)
			for i := range n {
				succeed(r, done[i].Err)
			}
			left -= n
		}
		if to.memory[0] != byte(round) {
			r.Fatalf("a write completed, and its data is not there")
		}
	}
	return writes / time.Since(start).Seconds() / 1e6
}

type goEnd struct {
	memory []byte
	mr     *verbs.MR
	cq     *verbs.CQ
	qp     *verbs.QP
	own    verbs.Endpoint
}

func newGoEnd(r *run, f *verbs.Fabric, node string, size int) (e goEnd) {
	device, err := f.Open(context.Background(), node)
	succeed(r, err)
	pd, err := device.AllocPD()
	succeed(r, err)
	e.memory = make([]byte, size)
	e.mr, err = pd.Register(e.memory, verbs.LocalWrite|verbs.RemoteWrite)
	succeed(r, err)
	e.cq, err = device.CreateCQ(64)
	succeed(r, err)
	e.qp, err = pd.CreateQP(verbs.QPConfig{SendCQ: e.cq, SignalAll: true})
	succeed(r, err)
	e.own, err = e.qp.Bind(0)
	succeed(r, err)
	return e
}

func succeed(r *run, err error) {
	if err != nil {
		r.Fatalf("%v", err)
	}
}
