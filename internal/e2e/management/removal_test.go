package management

import (
	"strings"
	"testing"
	"time"

	"github.com/softib/softib/internal/e2e/harness"
)

// failedRead is what OpenSM logs before it tries again (umad_receiver).
const failedRead = "ERR 5404"

func TestARuleRemovesAnAdapterThatIsUsedOnlyForMADs(t *testing.T) {
	f := harness.Start(t, "--topology", "star:2")
	addFault(f, "event,type=device_removal,node=node2")
	f.Node("node2").Start("ibping", "--Server")
	harness.Eventually(t, "the rule fired", func() bool { return f.Softib("fault", "list").Has(`^1 +1 +1 `) })
	f.Node("node1").Run("iblinkinfo").Want("Down/")
}

func TestOpenSMDoesNotFloodItsLogOnceTheFabricHasEnded(t *testing.T) {
	const leastPause = 20 * time.Millisecond
	f := harness.Start(t, "--topology", "star:2", "--sm", "none")
	sm := f.Node("node1").StartOpenSM()
	sm.AwaitOutput("SUBNET UP")
	start := time.Now()
	f.Softib("down")
	sm.Await("ten reads had failed", func() bool { return strings.Count(sm.Output(), failedRead) >= 10 })
	failures := strings.Count(sm.Output(), failedRead)
	elapsed := time.Since(start)
	if failures > int(elapsed/leastPause) {
		t.Errorf("%d reads failed in %v", failures, elapsed)
	}
}
