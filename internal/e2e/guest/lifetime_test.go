//go:build long

package guest

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/daemon/control"
	"github.com/softib/softib/internal/e2e/harness"
)

func bringUp(g *harness.Guest) {
	g.LoadDriver()
	g.AwaitActive()
	g.StartIPoIB()
}

// awaitPing waits until a guest has an answer from a node.
func (r rig) awaitPing(from *harness.Guest, node string) {
	from.Script("until ping -c 1 -W 1 -s 2000 %s; do sleep 0.2; done", r.Addr(node))
}

func (r rig) awaitNoObjects(t *testing.T, node string) {
	t.Helper()
	harness.Eventually(t, node+" has no object", func() bool { return r.NodeStatus(node).Adapters[0].Objects == control.Objects{} })
}

// startWrites has the second guest write to the first until either is ended.
func (r rig) startWrites(t *testing.T) (server, client *harness.Process) {
	t.Helper()
	before := r.LinkBytes()
	server, client = r.pingpong().Start("ib_write_bw", "--run_infinitely", "-t", "2")
	client.Await("data was moving", func() bool { return r.LinkBytes() > before+8<<20 })
	return server, client
}

func (r rig) qemuOf(t *testing.T, node string) int {
	t.Helper()
	for _, g := range guestsOf(r.Fabric) {
		if g.Node == node {
			return g.PID
		}
	}
	t.Fatalf("no guest is on %s", node)
	return 0
}

// allowance is what the daemon holds now, and for each guest the goroutine that its first explanation starts.
func allowance(f *harness.Fabric) harness.Holdings {
	h := f.Holdings()
	h.Goroutines += len(guestsOf(f))
	return h
}

// The first guest is disturbed, in the middle of a transfer where it can be, and the second must go on working.
func TestADisturbedGuestLeaksNothingAndHarmsNoOther(t *testing.T) {
	r := startRig(t)
	r.awaitPing(r.b, plainNode)
	r.a.PowerOff()
	r.awaitNoObjects(t, "node1")
	withOneGuest := allowance(r.Fabric)
	r.a = r.Boot("node1")
	bringUp(r.a)
	r.runPingpong()
	withBoth := allowance(r.Fabric)

	for _, c := range []struct {
		name    string
		disturb func(t *testing.T, r rig)
	}{
		{"unload", func(t *testing.T, r rig) {
			r.a.Run("rmmod", "mlx4_ib", "mlx4_core")
			r.awaitNoObjects(t, "node1")
			r.a.WantNoWarning()
		}},
		{"reboot", func(t *testing.T, r rig) {
			r.startWrites(t)
			r.a.Try("bash", "-c", "echo b >/proc/sysrq-trigger")
			r.awaitNoObjects(t, "node1")
		}},
		{"stop", func(t *testing.T, r rig) {
			r.startWrites(t)
			qemu := r.qemuOf(t, "node1")
			unix.Kill(qemu, unix.SIGSTOP)
			defer unix.Kill(qemu, unix.SIGCONT)
			r.awaitPing(r.b, plainNode)
			before := r.LinkBytes()
			harness.Eventually(t, "the stopped guest's adapter has taken more writes", func() bool { return r.LinkBytes() > before+8<<20 })
		}},
		{"freeze", func(t *testing.T, r rig) {
			r.Softib("node", "freeze", "node1")
			r.b.Try("ping", "-c", "1", "-W", "1", r.a.Addr()).Want(" 0 received")
			r.Softib("node", "restore", "node1")
		}},
		{"isolate", func(t *testing.T, r rig) {
			r.a.Tolerate(`ib0: multicast join failed`)
			r.Softib("node", "isolate", "node1")
			r.a.Script("until grep -q DOWN /sys/class/infiniband/mlx4_0/ports/1/state; do sleep 0.2; done")
			r.Softib("node", "restore", "node1")
		}},
		{"fatal", func(t *testing.T, r rig) {
			r.withRule("event,type=device_fatal,node=node1", func() {
				r.a.Script("until dmesg | grep 'mlx4_restart_one was ended, ret=0'; do sleep 1; done")
			})
		}},
	} {
		t.Run(c.name, func(t *testing.T) { c.disturb(t, r.in(t)) })
		bringUp(r.a)
		r.awaitPing(r.b, "node1")
		r.runPingpong()
		r.WantNoLeakSince(withBoth)
	}

	r.startWrites(t)
	unix.Kill(r.qemuOf(t, "node1"), unix.SIGKILL)
	r.a.VM.Wait()
	r.awaitNoObjects(t, "node1")
	r.WantNoLeakSince(withOneGuest)
	r.awaitPing(r.b, plainNode)
	r.b.WantNoWarning()

	// The node is an ordinary one again.
	r.awaitPing(r.b, "node1")
}

func TestTheDriverSurvivesTheEndOfItsFabric(t *testing.T) {
	f := harness.Start(t, "--adapter", "mlx4", "--namespaces")
	startPCI(f, "node1", "s.sock")
	g := f.BootAt("node1", "s.sock")
	bringUp(g)
	f.Softib("down")
	g.Script("until dmesg | grep 'mlx4_core.*Internal error'; do sleep 1; done; dmesg").Reject("BUG:", "Oops")
}
