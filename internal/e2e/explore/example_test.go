package explore

import (
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

func TestTheManualsExampleFindsAHangInRping(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	harness.Require(t, "rping", "gdb")
	example := harness.CodeUnder(t, "docs/explore.md", "An example")
	r := harness.Unprivileged(t).WithTimeout(3*harness.Patience).Try("sh", "-c", example)
	// Several faults lead to this hang, and whichever run ends first is shown.
	r.Want(`hang: still running after 10s: rping on node\d, in \S+`, `Repeat: +softib run --fault (complete|event),\S+ -- sh ping.sh`,
		`Why: +node\d qp `, `Stack: +rping on node\d\n`, ` in 24 runs`).WantStatus(1)
}
