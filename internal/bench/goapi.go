package main

import (
	"context"
	"time"

	"github.com/softib/softib/verbs"
)

func init() { register("go", "8-byte writes through package verbs, inside one process", goWrites) }

func goWrites(r *run) {
	cases := []struct {
		name                 string
		listLength, signaled int
		target               target
	}{
		{"lists of 64, the last signaled", 64, 1, ratioAtLeast(1)}, // perftest too signals one small write in many
		{"lists of 64, all signaled", 64, 64, ratioAtLeast(1)},
		{"one at a time", 1, 1, target{}},
	}
	s := r.repeat(func(s samples) {
		for _, c := range cases {
			s.add(c.name, goWriteRate(r, c.listLength, c.signaled))
		}
	})
	for _, c := range cases {
		r.report(row{"Go post and poll, 8 B, " + c.name, "M/s", s.median(c.name), "the goal", 5, c.target})
	}
}

// goWriteRate returns how many millions of writes a second are done. A list completes before the next is posted.
func goWriteRate(r *run, listLength, signaled int) float64 {
	const writes, size = 1 << 20, 8
	f, err := verbs.NewFabric(verbs.FabricConfig{})
	r.check(err)
	defer f.Close()
	from, to := newGoEnd(r, f, "node1", listLength*size), newGoEnd(r, f, "node2", listLength*size)
	r.check(from.qp.Connect(from.own, to.own))
	r.check(to.qp.Connect(to.own, from.own))
	list, done := make([]verbs.SendRequest, listLength), make([]verbs.Completion, listLength)
	for i := range list {
		list[i] = verbs.SendRequest{Op: verbs.OpWrite, SGEs: []verbs.SGE{from.mr.SGE(i*size, size)}, Remote: to.mr.Remote(i * size)}
		if i >= listLength-signaled {
			list[i].Flags = verbs.Signaled
		}
	}
	start := time.Now()
	for round := range writes / listLength {
		from.memory[0] = byte(round)
		r.check(from.qp.PostSend(list...))
		for left := signaled; left > 0; {
			n, err := from.cq.Poll(done)
			r.check(err)
			for i := range n {
				if done[i].Err != nil {
					r.Fatalf("%v", done[i].Err)
				}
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
	r.check(err)
	pd, err := device.AllocPD()
	r.check(err)
	e.memory = make([]byte, size)
	e.mr, err = pd.Register(e.memory, verbs.LocalWrite|verbs.RemoteWrite)
	r.check(err)
	e.cq, err = device.CreateCQ(64)
	r.check(err)
	e.qp, err = pd.CreateQP(verbs.QPConfig{SendCQ: e.cq})
	r.check(err)
	e.own, err = e.qp.Bind(0)
	r.check(err)
	return e
}
