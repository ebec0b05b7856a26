package ui

import (
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

func TestStatusWatch(t *testing.T) {
	f := harness.Start(t, "--topology", "star:30")
	watch := func(shell harness.Shell, args ...string) *harness.Process {
		return shell.Start(append([]string{harness.Softib(t), "status", "--watch", "--fabric", f.Name}, args...)...)
	}
	piped, asJSON := watch(f.Shell), watch(f.Shell, "--json")
	onTerminal := f.Shell.WithEnv("SOFTIB="+harness.Softib(t), "SOFTIB_FABRIC="+f.Name).
		Start("script", "-qec", `stty rows 10 cols 80; exec "$SOFTIB" status --watch`, "/dev/null")
	startTraffic(f, "node29", "node30", "ibv_rc_pingpong")

	const busyFirst = `PROGRAMS.*\nnode29 +softib0/1 +ACTIVE +[\d.]+ [KMG]iB/s +[\d.]+ [KMG]iB/s +1 +ibv_rc_pingpong\[\d+\]`
	piped.AwaitOutput(busyFirst + `(?s).*\nnode28 .* 0 B/s`)
	onTerminal.AwaitOutput(`\x1b\[HFabric(.*\n){2}.*` + busyFirst + `(.*\n){5}and 25 more ports`)
	asJSON.AwaitOutput(`(?m)^\{"fabric".*"name":"ibv_rc_pingpong".*\}$`)
	f.Softib("down")
	piped.Succeed().Want("was ended by softib down").Reject(`\x1b`)
}
