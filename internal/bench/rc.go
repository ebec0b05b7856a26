package main

import (
	"fmt"
	"path/filepath"

	"github.com/softib/softib/internal/e2e/harness"
)

func init() {
	register("bandwidth", "perftest at 64 KiB, beside two bare copies across processes", bandwidth)
	register("rate", "8-byte writes, beside bare process_vm_readv calls", rate)
	register("latency", "perftest's latency, beside TCP on loopback", latency)
}

var bandwidthPrograms = []string{"ib_write_bw", "ib_read_bw", "ib_send_bw"}

func bandwidth(r *run) {
	f := harness.Start(r)
	pair := f.Pair("node1", "node2")
	s := r.repeat(func(s samples) {
		s.add("bare", bareCalls(r, f.Shell, "copy", 65536, 30000)*65536/(1<<30))
		for _, program := range bandwidthPrograms {
			s.add(program, perftest(r, pair, "%s -s 65536 -n 30000 -N", program).GiBPerSecond())
		}
	})
	for _, program := range bandwidthPrograms {
		r.report(row{fmt.Sprintf("`%s`, 64 KiB", program), "GiB/s", s.median(program),
			"`process_vm_readv` + `writev`", s.median("bare"), ratioAtLeast(0.8)})
	}
}

func rate(r *run) {
	f := harness.Start(r)
	pair := f.Pair("node1", "node2")
	s := r.repeat(func(s samples) {
		s.add("bare", bareCalls(r, f.Shell, "read", 8, 400000)/1e6)
		s.add("softib", perftest(r, pair, "ib_write_bw -s 8 -n 500000 -N").MillionsPerSecond())
	})
	r.report(row{"`ib_write_bw`, 8 B", "M/s", s.median("softib"), "`process_vm_readv`", s.median("bare"), ratioAtLeast(1)})
}

func latency(r *run) {
	f := harness.Start(r)
	pair := f.Pair("node1", "node2")
	programs := []string{"ib_write_lat", "ib_send_lat", "ib_read_lat"}
	s := r.repeat(func(s samples) {
		s.add("tcp", tcpLatency(r, f.Shell))
		for _, program := range programs {
			result := perftest(r, pair, "%s -n 20000", program)
			s.add(program+" typical", result.TypicalMicroseconds())
			s.add(program+" p99", result.P99Microseconds())
		}
	})
	for _, program := range programs {
		typical, p99 := ratioAtMost(1), ratioAtMost(5)
		if program == "ib_read_lat" { // a round trip, where the others are half of one
			typical, p99 = target{}, target{}
		}
		const peer = "`qperf tcp_lat`"
		r.report(row{fmt.Sprintf("`%s`, typical", program), "µs", s.median(program + " typical"), peer, s.median("tcp"), typical})
		r.report(row{fmt.Sprintf("`%s`, p99", program), "µs", s.median(program + " p99"), peer, s.median("tcp"), p99})
	}
}

// perftest runs a formatted command line at both ends and returns the client's figures.
func perftest(r *run, pair harness.Pair, format string, args ...any) harness.PerftestRow {
	argv := harness.Argv(format+" -F", args...)
	server, client := pair.Try(argv...)
	for tries := 1; tries < 5 && harness.PerftestMissedItsClock(server.Stderr+client.Stderr); tries++ {
		server, client = pair.Try(argv...)
	}
	rows := harness.PerftestRows(client.Stdout)
	if server.Status != 0 || client.Status != 0 || len(rows) != 1 {
		r.Fatalf("perftest ended with statuses %d and %d and %d rows of figures, want 1", server.Status, client.Status, len(rows))
	}
	return rows[0]
}

// bareCalls returns how many times a second the kernel can do what testdata/process_vm.c calls mode.
func bareCalls(r *run, sh harness.Shell, mode string, size, count int) float64 {
	program := harness.CompileC(r, filepath.Join(harness.Root(r), "internal/bench/testdata/process_vm.c"), "-O2")
	return r.number(sh.Run(program, mode, fmt.Sprint(size), fmt.Sprint(count)).Find(`\S+`)[0])
}

// tcpLatency returns half a round trip on loopback, in microseconds.
func tcpLatency(r *run, sh harness.Shell) float64 {
	port := harness.FreePort(r)
	server := sh.Start(harness.Argv("qperf -lp %d", port)...)
	server.AwaitListening(port)
	client := sh.Run(harness.Argv("qperf -lp %d -t 1 -uu 127.0.0.1 tcp_lat quit", port)...)
	server.Succeed()
	return r.number(client.Find(`latency\s+=\s+(\S+) ns`)[1]) / 1000
}
