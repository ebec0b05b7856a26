package shim

import (
	"slices"
	"syscall"
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

func TestMainThreadMayExit(t *testing.T) {
	program := compile(t, "threads.c")
	scenarios := []string{"main_exits_before_the_first_call", "main_exits_after_the_first_call"}
	onEachModel(t, func(_ *testing.T, _ harness.Model, f *harness.Fabric) {
		wantPasses(f.Node("node1"), program, scenarios...)
	})
	wantPasses(harness.Unprivileged(t).Up("--zero-copy", "--strict").Node("node1"), program, scenarios...)
}

func TestCallsMayBeAbandoned(t *testing.T) {
	program := compile(t, "threads.c")
	onEachModel(t, func(_ *testing.T, _ harness.Model, f *harness.Fabric) {
		wantPasses(f.Node("node1"), program, "jump_out_of_calls", "jump_out_of_reading", "cancel_in_calls")
	})
}

func TestSignalEndsAProgramThatWaitsForAStoppedDaemon(t *testing.T) {
	f := harness.Start(t)
	daemon := f.DaemonPID()
	// With the environment alone, the signal goes to the program itself.
	program := f.Shell.Start("sh", "-c", `eval "$("$0" env --fabric "$1" --node node1)" && exec "$2" call_forever`,
		harness.Softib(t), f.Name, compile(t, "threads.c"))
	program.AwaitOutput("^calling$")
	if err := syscall.Kill(daemon, syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	defer syscall.Kill(daemon, syscall.SIGCONT)
	program.Signal(syscall.SIGTERM)
	if r := program.Wait(); r.Status == 0 || r.Stderr != "" {
		t.Errorf("%v", r)
	}
}

// With the shared runtime the shim comes before the sanitizer's interceptors, and with the static one after them.
func TestThreadSanitizer(t *testing.T) {
	harness.Slow(t)
	runtimes := harness.Machine(t).Run("clang", "-print-runtime-dir").Find(`.+`)[0]
	for name, build := range map[string][]string{
		"gcc shared":   {"gcc"},
		"gcc static":   {"gcc", "-static-libtsan"},
		"clang shared": {"clang", "-shared-libsan", "-Wl,-rpath," + runtimes},
		"clang static": {"clang"},
	} {
		t.Run(name, func(t *testing.T) {
			args := slices.Concat([]string{"testdata/races.c", "-O1", "-fsanitize=thread"}, build[1:], rdmaLibraries)
			program := harness.CompileCWith(t, build[0], args...)
			onEachModel(t, func(_ *testing.T, _ harness.Model, f *harness.Fabric) {
				node := f.Node("node1")
				wantPasses(node, program, "nothing", "independent_threads", "mads_order_threads", "completion_left_behind")
				node.Try(program, "own_race").Want("ThreadSanitizer: data race", "reported 1 warnings")
			})
		})
	}
}
