package shim

import (
	"fmt"
	"os"
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

func TestEventDescriptorsAreReadyAsOnLinux(t *testing.T) {
	program := compile(t, "readiness.c")
	scenarios := []string{"completion_channel", "async_events", "rdma_cm_channel", "edge_after_withdrawal", "sigio"}
	onEachModel(t, func(_ *testing.T, _ harness.Model, f *harness.Fabric) {
		wantPasses(f.Node("node1"), program, append(scenarios, "mads")...)
	})
	wantPasses(harness.Start(t, "--link-layer", "roce").Node("node1"), program, scenarios...)
}

func TestOnlyTheOpenersCredentialsMayWrite(t *testing.T) {
	program := compile(t, "credentials.c")
	onEachModel(t, func(t *testing.T, model harness.Model, f *harness.Fabric) {
		node := f.Node("node1")
		// The other providers post by ioctl, or with no system call.
		if model.Provider == "rxe" {
			node = node.WithEnv("POST_IS_A_WRITE=1")
		}
		wantPasses(node, program, "after_no_change", "before_opening")
		f.Softib("why").Reject("ib_safe_file_access")

		wantPasses(node, program, "after_fork", "after_clone", "after_exec", "over_a_socket")
		f.Softib("why").Want("write to rdma_cm: another process opened", "write to uverbs: another process opened")

		wantPasses(node, program, "after_a_change", "among_threads")
		f.Softib("why").Want("write to rdma_cm: the thread does not have the credentials", "write to uverbs: the thread does not have the credentials")
	})
}

func TestWritesFailAfterDroppingRoot(t *testing.T) {
	if os.Geteuid() != 0 {
		harness.Missing(t, "only root can change user")
	}
	node := harness.Start(t).Node("node1").WithEnv("POST_IS_A_WRITE=1")
	wantPasses(node, compile(t, "credentials.c"), "after_dropping_root")
}

// Yama keeps one tracer for each process. strace makes the call succeed on a kernel that has no Yama.
func TestAProgramKeepsTheTracerThatItNamed(t *testing.T) {
	f, program := harness.Start(t), compile(t, "tracer.c")
	traced := f.Node("node1").WithWrapper("strace", "-e", "trace=prctl", "-e", "inject=prctl:retval=0")
	namesDaemon := fmt.Sprintf(`PR_SET_PTRACER, %d\b`, f.DaemonPID())
	traced.Run(program, "none").Want("^passed$", namesDaemon)
	for _, way := range []string{"by_function", "by_number"} {
		traced.Run(program, way).Want("^passed$").Reject(namesDaemon)
	}
}
