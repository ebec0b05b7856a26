package soak

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/softib/softib/internal/daemon/control"
	"github.com/softib/softib/internal/e2e/harness"
)

// A shape is the flags of softib up.
type shape string

var shapes = []shape{
	"--adapter soft",
	"--adapter soft --link-layer roce",
	"--adapter soft --zero-copy",
	"--adapter mlx4",
	"--adapter qib",
	"--adapter mlx5",
	"--adapter mlx5 --link-layer roce --zero-copy",
	"--adapter mthca --zero-copy",
	"--adapter soft --namespaces",
	"--adapter mlx5 --slowdown 10",
}

func (s shape) isInfiniBand() bool  { return !strings.Contains(string(s), "roce") }
func (s shape) isSoft() bool        { return strings.Contains(string(s), "soft") }
func (s shape) isMLX5() bool        { return strings.Contains(string(s), "mlx5") }
func (s shape) hasNamespaces() bool { return strings.Contains(string(s), "--namespaces") }

func (s shape) programs() []program {
	return slices.DeleteFunc(slices.Clone(programs), func(p program) bool { return !p.runsOn(s) })
}

// lanes is how many jobs share a fabric at a time.
const lanes = 3

// A fabric serves many jobs.
type fabric struct {
	*harness.Fabric
	shape  shape
	daemon *control.Client
}

func newFabric(t *testing.T, up func(...string) *harness.Fabric, s shape, seed uint64) *fabric {
	f := &fabric{Fabric: up(harness.Argv("%s --seed %d", s, seed)...), shape: s}
	// This starts every node, which a count of the daemon's descriptors then includes. mckey's sender needs the route.
	for i := 1; s.hasNamespaces() && i <= 1+2*lanes; i++ {
		f.Node(fmt.Sprint("node", i)).Run("ip", "route", "add", "224.0.0.0/4", "dev", "ib0")
	}
	place := strings.TrimSpace(f.Node("node1").Run("printenv", control.FabricVariable).Stdout)
	var err error
	if f.daemon, err = control.Dial(control.Place(place), false); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(f.daemon.Close)
	return f
}

func ask[Answer any](t *testing.T, f *fabric, op control.Op) (answer Answer) {
	t.Helper()
	if err := f.daemon.Call(control.Request{Op: op}, &answer); err != nil {
		t.Fatal(err)
	}
	return answer
}

// runTogether runs one job on each lane. Afterwards the fabric must be as it was.
func (f *fabric) runTogether(t *testing.T, jobs []*job) {
	t.Logf("on %s", f.shape)
	var running sync.WaitGroup
	for lane, j := range jobs {
		running.Go(func() { t.Run(fmt.Sprint("lane", lane), func(t *testing.T) { j.run(t, f.Fabric) }) })
	}
	running.Wait()
	if t.Failed() {
		t.Logf("together ran %q\n%v", jobs, f.For(t).Try("why"))
		return
	}
	awaitNone(t, func() []string { return leftovers(ask[control.Status](t, f, control.OpStatus)) })
	f.For(t).Softib("why").Reject("a bug in softib")
}

func leftovers(s control.Status) (found []string) {
	for _, p := range s.Programs {
		found = append(found, fmt.Sprintf("%s (pid %d) is still on %s", p.Name, p.PID, p.Node))
	}
	for _, node := range s.Nodes {
		if a := node.Adapters[0]; a.Objects != (control.Objects{}) || node.CMIDs != 0 || !strings.EqualFold(a.Ports[0].State, "active") {
			found = append(found, fmt.Sprintf("%s has %+v and %d rdma_cm ids, and its port is %s", node.Name, a.Objects, node.CMIDs, a.Ports[0].State))
		}
	}
	return found
}

// awaitNone waits until look has no complaint. If that never comes, the failure gives its last ones.
func awaitNone(t *testing.T, look func() []string) {
	t.Helper()
	var complaints []string
	defer func() {
		for _, complaint := range complaints {
			t.Error(complaint)
		}
	}()
	harness.Eventually(t, "the fabric is as it was", func() bool {
		complaints = look()
		return len(complaints) == 0
	})
}
