package main

import (
	"fmt"

	"github.com/softib/softib/internal/e2e/harness"
)

func init() {
	register("bandwidth", "perftest at 64 KiB, beside two bare copies across processes", bandwidth)
	register("rate", "8-byte writes, beside bare process_vm_readv calls", rate)
	register("latency", "perftest's latency, beside TCP on loopback", latency)
}

func bandwidth(r *run) {
	f := harness.Start(r)
	pair := f.Pair("node1", "node2")
	s := r.repeat(func(s samples) {
		s.add("bare", bareCopies(r, f.Shell, 65536, 30000))
		for _, program := range bandwidthPrograms {
			s.add(program, perftest(r, pair, "%s -s 65536 -n 30000 -N", program).GiBPerSecond())
		}
	})
	for _, program := range bandwidthPrograms {
		r.report(row{fmt.Sprintf("`%s`, 64 KiB", program), "GiB/s", s.median(program),
			"`process_vm_readv` + `writev`", s.median("bare"), ratioAtLeast(0.9)})
	}
}

func rate(r *run) {
	f := harness.Start(r)
	pair := f.Pair("node1", "node2")
	s := r.repeat(func(s samples) {
		s.add("bare", bareCalls(r, f.Shell))
		s.add("softib", perftest(r, pair, "ib_write_bw -s 8 -n 500000 -N").MillionsPerSecond())
	})
	r.report(row{"`ib_write_bw`, 8 B", "M/s", s.median("softib"), "`process_vm_readv`", s.median("bare"), ratioAtLeast(1.2)})
}

func latency(r *run) {
	f := harness.Start(r)
	pair := f.Pair("node1", "node2")
	programs := []string{"ib_write_lat", "ib_send_lat", "ib_read_lat"}
	s := r.repeat(func(s samples) {
		s.add("tcp", tcpLatency(r, f.Shell, 1))
		for _, program := range programs {
			result := perftest(r, pair, "%s -n 20000", program)
			s.add(program+" typical", result.TypicalMicroseconds())
			s.add(program+" p99", result.P99Microseconds())
		}
	})
	for _, program := range programs {
		typical, p99 := ratioAtMost(1), ratioAtMost(5)
		switch program {
		case "ib_write_lat":
			typical = ratioAtMost(0.8)
		case "ib_read_lat":
			typical, p99 = ratioAtMost(0.5), target{}
		}
		const peer = "`qperf tcp_lat`"
		r.report(row{fmt.Sprintf("`%s`, typical", program), "µs", s.median(program + " typical"), peer, s.median("tcp"), typical})
		r.report(row{fmt.Sprintf("`%s`, p99", program), "µs", s.median(program + " p99"), peer, s.median("tcp"), p99})
	}
}
