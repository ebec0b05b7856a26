// Package goapi tests Go programs on a real daemon, beside stock programs.
package goapi

import (
	"fmt"
	"slices"
	"syscall"
	"testing"

	"github.com/softib/softib/internal/daemon/control"
	"github.com/softib/softib/internal/e2e/harness"
)

func TestPingpongWithTheStockProgram(t *testing.T) {
	pingpong := harness.BuildGo(t, "./examples/pingpong")
	for _, layer := range harness.LinkLayers {
		t.Run(layer, func(t *testing.T) {
			f := harness.Start(t, "--link-layer", layer)
			stock := []string{"ibv_rc_pingpong", "-c", "-e"}
			if layer == "roce" {
				stock = append(stock, "-g", "1")
			}
			for _, ends := range [][2][]string{{stock, {pingpong}}, {{pingpong}, stock}, {{pingpong}, {pingpong}}} {
				port := harness.FreePort(t)
				flags := harness.Argv("-p %d -n 100 -s 10000", port)
				f.WantBytes(2*100*10000, func() {
					server := f.Node("node1").Start(slices.Concat(ends[0], flags)...)
					server.AwaitListening(port)
					f.Node("node2").Run(slices.Concat(ends[1], flags, []string{f.Addr("node1")})...).Want("2000000 bytes in").Reject("softib:")
					server.Succeed().Want("100 iters in").Reject("softib:")
				})
			}
		})
	}
}

func TestAProgramShowsInStatusUntilItIsKilled(t *testing.T) {
	pingpong := harness.BuildGo(t, "./examples/pingpong")
	f := harness.Unprivileged(t).Up()
	port := harness.FreePort(t)
	flags := harness.Argv("%s -p %d -n 1000000000", pingpong, port)
	server := f.Node("node3").Start(flags...)
	server.AwaitListening(port)
	var status control.Status
	f.Status(&status)
	if p := status.Programs; len(p) != 1 || p[0].Name != "pingpong" || p[0].Node != "node3" {
		t.Fatalf("got the programs %+v, want pingpong on node3", p)
	}
	pid := status.Programs[0].PID
	if got, want := f.NodeStatus("node3").Adapters[0].Objects, (control.Objects{Contexts: 1, PDs: 1, MRs: 1, CQs: 1, QPs: 1}); got != want {
		t.Errorf("got the objects %+v, want %+v", got, want)
	}

	client := f.Node("node4").Start(append(flags, f.Addr("node3"))...)
	client.Await("traffic flowed", func() bool { return f.Bytes() > 1<<20 })
	server.Signal(syscall.SIGKILL)
	harness.Eventually(t, fmt.Sprintf("process %d and its objects have gone", pid), func() bool {
		f.Status(&status)
		return status.Nodes[2].Adapters[0].Objects == control.Objects{} &&
			!slices.ContainsFunc(status.Programs, func(p control.ProgramStatus) bool { return p.PID == pid })
	})
}

func TestAProgramLearnsThatTheFabricHasEnded(t *testing.T) {
	pingpong := harness.BuildGo(t, "./examples/pingpong")
	f := harness.Start(t)
	port := harness.FreePort(t)
	// Neither end is under softib run, which would end with the fabric.
	sh := f.Shell.WithEnv(control.FabricVariable + "=" + f.Name)
	flags := harness.Argv("%s -p %d -n 1000000000", pingpong, port)
	server := sh.Start(flags...)
	server.AwaitListening(port)
	client := sh.Start(append(flags, f.Addr("node1"))...)
	client.Await("traffic flowed", func() bool { return f.Bytes() > 1<<20 })
	f.Softib("down")
	for _, p := range []*harness.Process{server, client} {
		p.Wait().Want("the fabric has ended")
	}
	sh.Try(flags...).Want("is not running: start the program with softib run")
}

func TestADaemonThatMayNotUseProcessVM(t *testing.T) {
	pingpong := harness.BuildGo(t, "./examples/pingpong")
	f := harness.Unprivileged(t).WithWrapper(harness.CompileC(t, "../verbs/testdata/refuse_process_vm.c")).Up()
	f.Pair("node1", "node2").Run(pingpong, "-n", "100")
	var status control.Status
	f.Status(&status)
	if status.Bytes == 0 || status.Memory.ProcMem < status.Bytes {
		t.Errorf("%d bytes were delivered by %+v, want all through /proc/self/mem", status.Bytes, status.Memory)
	}
}
