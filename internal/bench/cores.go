package main

import "github.com/softib/softib/internal/e2e/harness"

func init() {
	register("large", "long messages with a core free, beside a daemon that is held to one core", largeMessages)
	register("posting-thread", "ping-pong latency, beside a write by the posting thread itself", postingThread)
}

var memoryWays = []struct {
	label, way string
	shape      []string
}{{"", "address", nil}, {", `--zero-copy`", "shared", []string{"--zero-copy"}}}

func largeMessages(r *run) {
	const read = "ib_read_bw -e -s 16777216 -n 200 -t 4 -Q 1 -N" // with -e it sleeps, which frees its core
	for _, memory := range memoryWays {
		free := harness.Start(r, memory.shape...).Pair("node1", "node2")
		held := harness.Machine(r).WithWrapper("taskset", "-c", "0").Up(memory.shape...).Pair("node1", "node2")
		s := r.repeat(func(s samples) {
			s.add("free", perftest(r, free, read).GiBPerSecond())
			s.add("held", perftest(r, held, read).GiBPerSecond())
		})
		r.report(row{"`ib_read_bw -e`, 16 MiB" + memory.label, "GiB/s", s.median("free"), "on one core", s.median("held"), ratioAtLeast(1)})
	}
}

func postingThread(r *run) {
	for _, memory := range memoryWays {
		f := harness.Start(r, memory.shape...)
		s := r.repeat(func(s samples) {
			s.add("softib", perftest(r, f.Pair("node1", "node2"), "ib_write_lat -n 20000").TypicalMicroseconds())
			s.add("bare", runC(r, f.Shell, "posting_thread", memory.way))
		})
		r.report(row{"`ib_write_lat`, typical" + memory.label, "µs", s.median("softib"), "a bare write by the posting thread", s.median("bare"), target{}})
	}
}
