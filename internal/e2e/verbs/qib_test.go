package verbs

import (
	"io"
	"syscall"
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

// bothCalls runs a test with commands that come by ioctl, and with those that come by write.
func bothCalls(t *testing.T, test func(*testing.T, *harness.Fabric, harness.Shell)) {
	for name, wrapper := range map[string][]string{"ioctl": {"env"}, "write": withoutIoctl(t)} {
		t.Run(name, func(t *testing.T) {
			f := twoAdapters(t, "--adapter", "qib")
			test(t, f, f.Node("node1").WithWrapper(wrapper...))
		})
	}
}

func TestQIBChecksSendsInTheCall(t *testing.T) {
	program := compileCases(t)
	bothCalls(t, func(t *testing.T, f *harness.Fabric, node harness.Shell) {
		for name, refusals := range map[string][]string{
			"bad_sends_are_refused_at_once":                {"lkey .* is stale", "lacks LOCAL_WRITE", "max_rd_atomic is 0", "has not reached RTS"},
			"bad_wr_is_the_first_request_not_posted":       {"7 SGEs, and max_send_sge is 6", "send queue is full: max_send_wr is 32"},
			"datagrams_are_checked_and_keep_their_address": {"4097 bytes.* 4096", "no AH with handle", "address handle belongs to another"},
			"threads_share_a_send_queue":                   nil,
		} {
			node.Run(program, name).Want("^passed$")
			f.Softib("why").Want(refusals...)
		}
		awaitEmpty(t, f)
	})
}

func TestQIBTakesGoodSendsWhileTheDaemonIsStopped(t *testing.T) {
	program := compileCases(t)
	bothCalls(t, func(t *testing.T, f *harness.Fabric, node harness.Shell) {
		daemon, p := f.DaemonPID(), node.Start(program, "good_sends_need_no_call")
		t.Cleanup(func() { _ = syscall.Kill(daemon, syscall.SIGCONT) })
		for _, step := range []struct {
			news   string
			signal syscall.Signal
		}{{"ready", syscall.SIGSTOP}, {"posted", syscall.SIGCONT}} {
			p.AwaitOutput(step.news)
			if err := syscall.Kill(daemon, step.signal); err != nil {
				t.Fatal(err)
			}
			if _, err := io.WriteString(p.Stdin, "\n"); err != nil {
				t.Fatal(err)
			}
		}
		p.Succeed().Want("^passed$")
	})
}
