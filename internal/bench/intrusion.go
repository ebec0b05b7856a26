package main

import "github.com/softib/softib/internal/e2e/harness"

func init() {
	register("intrusion", "a program's own malloc, free and spin locks, beside the same without softib", intrusion)
}

func intrusion(r *run) {
	program, f := compile(r, "intrusion", "-libverbs", "-pthread"), harness.Start(r)
	s := r.repeat(func(s samples) {
		for range 5 {
			alone, under := f.Shell.Run(program, "none"), f.Node("node1").Run(program, "device")
			for _, name := range []string{"malloc", "lock"} {
				s.add(name+" alone", r.number(alone.Find(name + ` (\S+)`)[1]))
				s.add(name, r.number(under.Find(name + ` (\S+)`)[1]))
			}
		}
	})
	const peer = "without softib"
	r.report(row{"`malloc` and `free` with memory registered", "ns", s.median("malloc"), peer, s.median("malloc alone"), ratioAtMost(1.3)})
	r.report(row{"A program's own spin lock, between two threads", "ns", s.median("lock"), peer, s.median("lock alone"), ratioAtMost(1.1)})
}
