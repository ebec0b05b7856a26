package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/softib/softib/internal/e2e/harness"
)

func init() {
	register("middleware", "NetPIPE and ucx_perftest at 64 KiB, beside UCX's TCP and shared memory", middleware)
	register("ucx-latency", "ucx_perftest's latency on mlx5, beside UCX over TCP", ucxLatency)
	register("allreduce", "MPI_Allreduce of 8 bytes among 2 and 8 ranks, beside UCX over TCP", allreduce)
}

// ucxTransports are values of UCX_TLS. Only the first runs on softib.
var ucxTransports = []struct{ name, tls string }{
	{"softib", "rc_verbs,ud_verbs,self"},
	{"TCP", "tcp,self"},
	{"shared memory", "sm,self"},
}

// A throughput measures GiB/s over one value of UCX_TLS.
type throughput func(r *run, f *harness.Fabric, tls string, onSoftib bool) float64

func middleware(r *run) {
	f := harness.Start(r)
	programs := []struct {
		name    string
		measure throughput
		overTCP float64 // the least ratio
	}{
		{"NetPIPE over Open MPI and UCX", netPIPE(0), 2},
		{"NetPIPE with `mpi_yield_when_idle`", netPIPE(1), 2},
		{"`ucx_perftest -t tag_bw`", ucxBandwidth, 1},
	}
	for _, program := range programs {
		s := r.repeat(func(s samples) {
			f.WantBytes(1<<26, func() {
				for i, t := range ucxTransports {
					s.add(t.name, program.measure(r, f, t.tls, i == 0))
				}
			})
		})
		measure := program.name + ", 64 KiB"
		r.report(row{measure, "GiB/s", s.median("softib"), "TCP", s.median("TCP"), ratioAtLeast(program.overTCP)})
		r.report(row{measure, "GiB/s", s.median("softib"), "shared memory", s.median("shared memory"), target{}})
	}
}

// mpirun runs Debian's Open MPI over UCX, and on softib puts each rank on a node of its own.
func mpirun(r *run, f *harness.Fabric, tls string, onSoftib bool, options, command string) (harness.Shell, harness.Result) {
	shell, place := f.Shell, ""
	if onSoftib {
		shell, place = f.Node("node1"), harness.Softib(r)+" run --node auto --"
	}
	return shell, shell.Run(harness.Argv("mpirun --allow-run-as-root --oversubscribe %s --mca pml ucx --mca btl self "+
		"--mca pml_ucx_tls any --mca pml_ucx_devices any -x UCX_TLS=%s %s %s", options, tls, place, command)...)
}

func netPIPE(yieldWhenIdle int) throughput {
	return func(r *run, f *harness.Fabric, tls string, onSoftib bool) float64 {
		shell, _ := mpirun(r, f, tls, onSoftib, fmt.Sprintf("-np 2 --mca mpi_yield_when_idle %d", yieldWhenIdle),
			"NPopenmpi -l 65536 -u 65536 -p 0 -n 1000 -o netpipe")
		text, err := os.ReadFile(filepath.Join(shell.Dir(), "netpipe"))
		figures := strings.Fields(string(text)) // bytes, Mbit/s, seconds one way
		if len(figures) != 3 {
			r.Fatalf("NetPIPE wrote %q: %v", text, err)
		}
		return r.number(figures[0]) / r.number(figures[2]) / gib
	}
}

// ucxPerftest returns a column of the last line of figures, counting the iterations as 0.
func ucxPerftest(r *run, f *harness.Fabric, tls string, onSoftib bool, options string, column int) float64 {
	pair := harness.Pair{Server: f.Shell, Client: f.Shell, Addr: "127.0.0.1"}
	if onSoftib {
		pair = f.Pair("node1", "node2")
	}
	env := "UCX_TLS=" + tls
	pair.Server, pair.Client = pair.Server.WithEnv(env), pair.Client.WithEnv(env)
	_, client := pair.Run(harness.Argv("ucx_perftest %s", options)...)
	return r.number(client.Find(fmt.Sprintf(`Final:(?: +[0-9.]+){%d} +([0-9.]+)`, column))[1])
}

func ucxBandwidth(r *run, f *harness.Fabric, tls string, onSoftib bool) float64 {
	const overallMiBPerSecond = 5
	return ucxPerftest(r, f, tls, onSoftib, "-t tag_bw -s 65536 -n 10000 -w 200", overallMiBPerSecond) / 1024
}

func ucxLatency(r *run) {
	const options, overallMicroseconds = "-t tag_lat -n 20000 -w 1000", 3
	f := harness.Start(r, "--adapter", "mlx5")
	s := r.repeat(func(s samples) {
		f.WantBytes(1<<18, func() { s.add("softib", ucxPerftest(r, f, "rc_mlx5,ud_mlx5,self", true, options, overallMicroseconds)) })
		s.add("tcp", ucxPerftest(r, f, "tcp,self", false, options, overallMicroseconds))
	})
	r.report(row{"`ucx_perftest -t tag_lat`, `--adapter mlx5`", "µs", s.median("softib"), "TCP", s.median("tcp"), ratioAtMost(2)})
}

func allreduce(r *run) {
	f := harness.Start(r)
	program := harness.CompileMPI(r, "", filepath.Join(harness.Root(r), "internal/bench/testdata/allreduce.c"))
	for _, ranks := range []int{2, 8} {
		rounds := 40000 / ranks / ranks
		s := r.repeat(func(s samples) {
			f.WantBytes(uint64(8*rounds*ranks), func() {
				for i, t := range ucxTransports[:2] {
					_, result := mpirun(r, f, t.tls, i == 0, fmt.Sprintf("-np %d", ranks), fmt.Sprintf("%s %d", program, rounds))
					s.add(t.name, r.number(result.Find(`each (\S+)`)[1]))
				}
			})
		})
		r.report(row{fmt.Sprintf("`MPI_Allreduce`, 8 B, %d ranks", ranks), "µs", s.median("softib"), "TCP", s.median("TCP"), ratioAtMost(1)})
	}
}
