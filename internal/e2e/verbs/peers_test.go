package verbs

import (
	"fmt"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/softib/softib/internal/e2e/harness"
)

// A peer is a process that plays a role from testdata/cases/peers.c.
type peer struct {
	*harness.Process
	pid     int // of the program, not of softib run
	address string
}

func startPeer(t *testing.T, node harness.Shell, role string) peer {
	t.Helper()
	p := node.Start(compileCases(t), role)
	match := p.AwaitOutput(`^pid (\d+) address (\w+)\n`)
	pid, _ := strconv.Atoi(match[1]) // the pattern admits only digits
	return peer{p, pid, match[2]}
}

// introduce connects two peers and lets them play.
func introduce(a, b peer) {
	fmt.Fprintln(a.Stdin, b.address)
	fmt.Fprintln(b.Stdin, a.address)
	a.AwaitOutput("^connected$")
	b.AwaitOutput("^connected$")
	fmt.Fprintln(a.Stdin)
	fmt.Fprintln(b.Stdin)
}

// A transfer goes on, checking its data, until it is finished.
type transfer struct{ initiator, target peer }

func startTransfer(t *testing.T, from, to harness.Shell) transfer {
	t.Helper()
	x := transfer{startPeer(t, from, "initiator"), startPeer(t, to, "target")}
	introduce(x.initiator, x.target)
	x.initiator.AwaitOutput("^transferring$")
	return x
}

func (x transfer) finish() {
	x.initiator.Succeed().Want("^passed$")
	x.target.Succeed()
}

func signal(t *testing.T, pid int, sig syscall.Signal) {
	t.Helper()
	if err := syscall.Kill(pid, sig); err != nil {
		t.Fatalf("sending %v to process %d: %v", sig, pid, err)
	}
}

func TestKilledTargetGivesStatus12(t *testing.T) {
	for _, layer := range harness.LinkLayers {
		t.Run(layer, func(t *testing.T) {
			f := harness.Start(t, "--link-layer", layer)
			x := startTransfer(t, f.Node("node1"), f.Node("node2"))
			signal(t, x.target.pid, syscall.SIGKILL)
			x.initiator.AwaitOutput("completion with status")
			x.initiator.Wait().Want("completion with status 12$", "^softib: .*node2")
			awaitEmpty(t, f)
		})
	}
}

func TestKilledInitiatorLeavesNothing(t *testing.T) {
	f := harness.Start(t)
	x := startTransfer(t, f.Node("node1"), f.Node("node2"))
	signal(t, x.initiator.pid, syscall.SIGKILL)
	x.initiator.Wait()
	x.target.Succeed()
	awaitEmpty(t, f)
	startTransfer(t, f.Node("node1"), f.Node("node2")).finish()
}

// The initiator gives up after 2 ms of silence, and every pause here is longer.
func TestPausesNeverGiveStatus12(t *testing.T) {
	f := harness.Start(t)
	x := startTransfer(t, f.Node("node1"), f.Node("node2"))
	pids := []int{f.DaemonPID(), x.target.pid, x.initiator.pid}
	for i := range 30 {
		pid := pids[i%len(pids)]
		signal(t, pid, syscall.SIGSTOP)
		time.Sleep(20 * time.Millisecond)
		signal(t, pid, syscall.SIGCONT)
		before := f.Bytes()
		x.initiator.Await("it had gone on", func() bool { return f.Bytes() > before })
	}
	x.finish()
}

func TestExitComesAfterWhatWasPosted(t *testing.T) {
	f := harness.Start(t)
	for range 5 {
		leaver, stayer := startPeer(t, f.Node("node1"), "send_and_leave"), startPeer(t, f.Node("node2"), "await_the_leaver")
		introduce(leaver, stayer)
		leaver.Succeed()
		stayer.Succeed()
	}
}

func TestDaemonDeathIsNoticedAndTold(t *testing.T) {
	for _, role := range []string{"wait_for_device_fatal", "wait_for_a_completion_that_never_comes", "post_after_the_fabric_has_gone"} {
		t.Run(role, func(t *testing.T) {
			f := harness.Start(t)
			p := f.Node("node1").Start(compileCases(t), role)
			p.AwaitOutput("^waiting$")
			signal(t, f.DaemonPID(), syscall.SIGKILL)
			p.AwaitOutput("^softib: .*(daemon|fabric)")
			p.Wait().Want("^passed$")
		})
	}
}

func TestGarbageHurtsOnlyItsSender(t *testing.T) {
	for _, role := range []string{"spoil_rings", "send_senseless_commands", "spoil_all_shared_memory"} {
		t.Run(role, func(t *testing.T) {
			f := harness.Start(t)
			bystanders := startTransfer(t, f.Node("node1"), f.Node("node2"))
			p := f.Node("node1").Start(compileCases(t), role)
			p.AwaitOutput("^(passed|spoiled)$")
			startTransfer(t, f.Node("node2"), f.Node("node1")).finish()
			p.Succeed()
			bystanders.finish()
			awaitEmpty(t, f)
		})
	}
}
