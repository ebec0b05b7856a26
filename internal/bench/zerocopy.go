package main

import (
	"fmt"

	"github.com/softib/softib/internal/e2e/harness"
)

func init() {
	register("zero-copy", "perftest with --zero-copy, beside memcpy, UCX's shared memory, process_vm_readv and TCP", zeroCopy)
}

func zeroCopy(r *run) {
	f := harness.Start(r, "--zero-copy")
	pair := f.Pair("node1", "node2")
	s := r.repeat(func(s samples) {
		s.add("memcpy", memcpy(r, f.Shell, 65536, 200000))
		s.add("ucx", ucxBandwidth(r, f, "sm,self", false))
		for _, program := range bandwidthPrograms {
			s.add(program, perftest(r, pair, "%s -s 65536 -n 100000 -N", program).GiBPerSecond())
		}
		s.add("bare", bareCalls(r, f.Shell))
		s.add("rate", perftest(r, pair, "ib_write_bw -s 8 -n 2000000 -N").MillionsPerSecond())
		s.add("tcp", tcpLatency(r, f.Shell, 1))
		for _, program := range []string{"ib_write_lat", "ib_read_lat"} {
			s.add(program, perftest(r, pair, "%s -n 20000", program).TypicalMicroseconds())
		}
	})
	report := func(measure, unit, ours, peer, theirs string, goal target) {
		r.report(row{measure + ", `--zero-copy`", unit, s.median(ours), peer, s.median(theirs), goal})
	}
	for _, program := range bandwidthPrograms {
		measure := fmt.Sprintf("`%s`, 64 KiB", program)
		report(measure, "GiB/s", program, "`memcpy`", "memcpy", ratioAtLeast(0.7))
		report(measure, "GiB/s", program, "UCX shared memory, `tag_bw`", "ucx", ratioAtLeast(1))
	}
	report("`ib_write_bw`, 8 B", "M/s", "rate", "`process_vm_readv`", "bare", ratioAtLeast(8))
	report("`ib_write_lat`, typical", "µs", "ib_write_lat", "`qperf tcp_lat`", "tcp", ratioAtMost(0.5))
	report("`ib_read_lat`, typical", "µs", "ib_read_lat", "`qperf tcp_lat`", "tcp", ratioAtMost(0.1))
}
