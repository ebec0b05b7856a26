package shim

import (
	"syscall"
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

func TestFrequentCallsNeedNoReply(t *testing.T) {
	fabric := harness.Start(t)
	daemon := fabric.DaemonPID()
	program := fabric.Node("node1").Start(harness.CompileC(t, "testdata/no_reply.c", "-libverbs"))
	signal := func(sig syscall.Signal) {
		if err := syscall.Kill(daemon, sig); err != nil {
			t.Error(err)
		}
	}
	program.AwaitOutput("an event is waiting")
	signal(syscall.SIGSTOP)
	func() {
		defer signal(syscall.SIGCONT)
		program.Signal(syscall.SIGUSR1)
		program.AwaitOutput("read, armed and posted")
	}()
	program.Succeed().Want("got the second event")
}

func TestSharingCoresLeavesAffinityAloneAndNeverHangs(t *testing.T) {
	harness.Start(t).Node("node1").Run(harness.CompileC(t, "testdata/sharing.c", "-libverbs")).Want("shared")
}
