package shim

import (
	"fmt"
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

// schedulingCalls matches strace's lines for the shim's moves, yields and sleeps. libc sleeps with clock_nanosleep.
const schedulingCalls = `\b(sched_[gs]etaffinity|sched_yield|nanosleep)\(`

// traceStockPrograms runs the workloads that the heuristics exist for, and returns the system calls by which they scheduled.
func traceStockPrograms(t *testing.T, f *harness.Fabric, setting string) (all harness.Result) {
	harness.Require(t, "strace")
	for _, line := range []string{"ib_send_lat -F -n 400", "ib_write_bw -F -s 8 -n 2000", "ib_send_bw -F -s 262144 -n 300"} {
		server, client := f.Pair("node1", "node2").Run(harness.Argv(
			"env SOFTIB_SCHED=%s strace -f --seccomp-bpf -e trace=sched_getaffinity,sched_setaffinity,sched_yield,nanosleep %s", setting, line)...)
		client.Want(`#bytes`, `exited with 0`)
		client.Stderr += server.Stderr + all.Stderr
		all = client
	}
	f.Node("node1").Run("env", "SOFTIB_SCHED="+setting, "ibnetdiscover").Want("node2")
	return all
}

func TestProgramsScheduleByDefault(t *testing.T) {
	t.Parallel()
	f := harness.Machine(t).WithEnv("SOFTIB_SCHED=").Up()
	traceStockPrograms(t, f, "").Want(schedulingCalls)
}

func TestSchedOffInAProgram(t *testing.T) {
	t.Parallel()
	traceStockPrograms(t, harness.Start(t), "off").Reject(schedulingCalls)
}

func TestSchedOffInTheDaemonReachesItsPrograms(t *testing.T) {
	t.Parallel()
	f := harness.Machine(t).WithEnv("SOFTIB_SCHED=off").Up()
	traceStockPrograms(t, f, "on").Reject(schedulingCalls)

	f.Shell.Run("cat", fmt.Sprintf("/proc/%d/maps", f.DaemonPID())).Reject("softib-daemon-cpu")
}

func TestAnUnknownSchedValueIsAnError(t *testing.T) {
	t.Parallel()
	const message = `SOFTIB_SCHED is "no": use on or off`
	for name, result := range map[string]harness.Result{
		"the daemon": harness.Machine(t).WithEnv("SOFTIB_SCHED=no").Try(harness.Softib(t), "run", "--private", "--", "true"),
		"a program":  harness.Start(t).Node("node1").Try("env", "SOFTIB_SCHED=no", "ibv_devinfo"),
	} {
		if result.Want(message).Status == 0 {
			t.Errorf("%s went on", name)
		}
	}
}
