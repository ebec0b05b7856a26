package strict

import (
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

// A queue pair's first send is a call there, and its buffer must be noted before that returns.
func TestStrictWatchesSendsThatComeInCommands(t *testing.T) {
	program, f := compile(t, "bugs.c"), harness.Start(t, "--strict", "--adapter", "qib")
	for _, name := range []string{"buffer_changed", "buffer_unmapped", "qp_destroyed", "region_deregistered"} {
		f.Node("node1").Try(program, name).Want("^passed$", "^softib: --strict fails the run: .*"+findings[name])
	}
	_, client := f.Pair("node1", "node2").Run("ibv_rc_pingpong", "-c", "-r", "5", "-n", "50")
	client.Want("^50 iters in").Reject("invalid data", "^softib: ")
}
