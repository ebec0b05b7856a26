package main

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/softib/softib/internal/e2e/harness"
)

func init() {
	register("middleware", "NetPIPE and ucx_perftest at 64 KiB, beside UCX's TCP and shared memory", middleware)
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
	}{
		{"NetPIPE over Open MPI and UCX", netPIPE(0)},
		{"NetPIPE with `mpi_yield_when_idle`", netPIPE(1)},
		{"`ucx_perftest -t tag_bw`", ucxPerftest},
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
		r.report(row{measure, "GiB/s", s.median("softib"), "TCP", s.median("TCP"), ratioAtLeast(1)})
		r.report(row{measure, "GiB/s", s.median("softib"), "shared memory", s.median("shared memory"), target{}})
	}
}

func netPIPE(yieldWhenIdle int) throughput {
	return func(r *run, f *harness.Fabric, tls string, onSoftib bool) float64 {
		shell, place := f.Shell, ""
		if onSoftib {
			shell, place = f.Node("node1"), harness.Softib(r)+" run --node auto --"
		}
		shell.Run(harness.Argv("mpirun --allow-run-as-root -np 2 --oversubscribe --mca mpi_yield_when_idle %d --mca pml ucx --mca btl self "+
			"--mca pml_ucx_tls any --mca pml_ucx_devices any -x UCX_TLS=%s %s NPopenmpi -l 65536 -u 65536 -p 0 -n 1000 -o netpipe", yieldWhenIdle, tls, place)...)
		text, err := os.ReadFile(filepath.Join(shell.Dir(), "netpipe"))
		figures := strings.Fields(string(text)) // bytes, Mbit/s, seconds one way
		if len(figures) != 3 {
			r.Fatalf("NetPIPE wrote %q: %v", text, err)
		}
		return r.number(figures[0]) / r.number(figures[2]) / gib
	}
}

func ucxPerftest(r *run, f *harness.Fabric, tls string, onSoftib bool) float64 {
	pair := harness.Pair{Server: f.Shell, Client: f.Shell, Addr: "127.0.0.1"}
	if onSoftib {
		pair = f.Pair("node1", "node2")
	}
	env := "UCX_TLS=" + tls
	pair.Server, pair.Client = pair.Server.WithEnv(env), pair.Client.WithEnv(env)
	_, client := pair.Run(harness.Argv("ucx_perftest -t tag_bw -s 65536 -n 10000 -w 200")...)
	return r.number(client.Find(`Final:(?: +[0-9.]+){5} +([0-9.]+)`)[1]) / 1024
}
