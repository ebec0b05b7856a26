package guest

import (
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

// A rig is two guests and two ordinary nodes on a fabric with --namespaces. The guests have
// loaded mlx4, their ports are active, and their ib0 is up in datagram mode with the node's address.
type rig struct {
	*harness.Fabric
	a, b *harness.Guest // on node1 and node2
}

// The rig's ordinary nodes.
const (
	plainNode = "node3"
	spareNode = "node4"
)

// startRig takes further SHAPE flags.
func startRig(t *testing.T, shape ...string) rig {
	t.Helper()
	harness.Slow(t)
	f := harness.Start(t, append([]string{"--topology", "star:4", "--adapter", "mlx4", "--namespaces"}, shape...)...)
	r := rig{f, f.Boot("node1"), f.Boot("node2")}
	for _, step := range []func(*harness.Guest){(*harness.Guest).LoadDriver, (*harness.Guest).AwaitActive, (*harness.Guest).StartIPoIB} {
		step(r.a)
		step(r.b)
	}
	return r
}

// in returns the rig for a subtest.
func (r rig) in(t *testing.T) rig { return rig{r.For(t), r.a.For(t), r.b.For(t)} }

func (r rig) wantNoWarning() {
	r.a.WantNoWarning()
	r.b.WantNoWarning()
}

type check struct {
	name string
	run  func(*testing.T, rig)
}

var checks []check

// register adds a subtest to TestGuests. Each file calls it from init. A check must
// pass alone and after any other, so it leaves the rig as it has found it.
func register(name string, run func(*testing.T, rig)) { checks = append(checks, check{name, run}) }

func TestGuests(t *testing.T) {
	r := startRig(t)
	for _, c := range checks {
		t.Run(c.name, func(t *testing.T) { c.run(t, r.in(t)) })
	}
	r.wantNoWarning()
}
