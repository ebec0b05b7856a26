package explore

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
	"github.com/softib/softib/internal/process"
)

func TestNothingOutlivesASearch(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{0, syscall.SIGINT, syscall.SIGKILL} {
		sh := harness.Unprivileged(t)
		// Each run leaves an orphan with no environment, and a daemon.
		script := `env -i setsid -f sh -c 'echo $$ >>pids; exec sleep 1000'; softib status --json | sed -n 's/^  "pid": \(.*\),/\1/p' >>pids; ` + compile(t, "reliable")[0]
		pids := func() []string {
			text, _ := os.ReadFile(filepath.Join(sh.Dir(), "pids"))
			return strings.Fields(string(text))
		}
		maxRuns := "3"
		if signal != 0 {
			maxRuns = "500"
		}
		search := sh.Start("softib", "explore", "--max-runs", maxRuns, "--", "sh", "-c", script)
		if signal != 0 {
			search.Await("runs under faults have begun", func() bool { return len(pids()) > 14 })
			search.Signal(signal)
		}
		r := search.Wait()
		if signal == syscall.SIGINT && (r.Status != 130 || !r.Has("The search was interrupted")) || len(pids()) <= 8 {
			t.Errorf("%d processes: %v", len(pids()), r)
		}
		for _, text := range pids() {
			pid, _ := strconv.Atoi(text)
			harness.Eventually(t, "process "+text+" has ended", func() bool {
				_, running := process.Lookup(pid)
				return !running
			})
		}
		if signal != syscall.SIGKILL { // which may come while it has made a directory, and no daemon yet
			sh.Run("sh", "-c", `ls "$XDG_RUNTIME_DIR/softib"`).Reject("private-")
		}
	}
}

func TestRunsThatTakeAFixedPortGoOneAtATime(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	const note = "one at a time, because each takes TCP or UDP port 18515"
	// A server that fails ends the script, so the wait for it can be long.
	const script = "(ibv_rc_pingpong -e -n 2 || kill $$) & softib wait node1:18515 && ibv_rc_pingpong -e -n 2 127.0.0.1 && wait $!"
	argv := []string{"--timeout", "1m", "--max-runs", "1", "--jobs", "4", "--", "sh", "-c", script}
	offline := append(harness.Unshare(t, "--map-root-user", "--net"), "sh", "-c", `ip link set lo up && exec "$@"`, "sh")
	harness.Machine(t).WithWrapper(offline...).Run(append([]string{"softib", "explore"}, argv...)...).Want(note)
	harness.Unprivileged(t).Run(append([]string{"softib", "explore", "--namespaces"}, argv...)...).Reject("one at a time")
}
