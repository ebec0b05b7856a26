package soak

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

// sanitized returns what starts a daemon with the race detector, whose programs get a shim with ASan and UBSan.
func sanitized(t *testing.T) func(...string) *harness.Fabric {
	return harness.Machine(t).WithSanitizedShim().UpWithRaceDetector
}

// Each program runs twice, on different fabrics: in peace, and disturbed.
func TestSanitizersUnderStockPrograms(t *testing.T) {
	harness.Slow(t)
	random := rand.New(rand.NewPCG(*seed, 0))
	waiting := map[shape][]*job{}
	// Open MPI loads a hundred plugins, and ASan makes each load slow.
	programs := slices.DeleteFunc(slices.Clone(programs), func(p program) bool { return p.resilience == launched })
	for i, p := range slices.Concat(programs, programs) {
		suitable := slices.DeleteFunc(slices.Clone(shapes), func(s shape) bool { return !p.runsOn(s) })
		s, d := suitable[i/lanes%len(suitable)], undisturbed
		if i >= len(programs) {
			d = pick(random, disturbances[1:])
		}
		waiting[s] = append(waiting[s], newJob(p, d, s, len(waiting[s])%lanes, random))
	}
	for _, s := range shapes {
		t.Run(string(s), func(t *testing.T) {
			f := newFabric(t, sanitized(t), s, *seed)
			// These bring in the daemon's other goroutines.
			capture := f.Shell.Start("softib", "capture", "--fabric", f.Name, "--filter", "class=cm|sa", "connections.pcapng")
			watch := f.Shell.Start("softib", "status", "--fabric", f.Name, "--watch")
			for round, jobs := range slices.Collect(slices.Chunk(waiting[s], lanes)) {
				t.Run(fmt.Sprint("round", round), func(t *testing.T) { f.runTogether(t, jobs) })
			}
			if capture.Exited() || watch.Exited() {
				t.Error("the capture or the watch has ended early")
			}
		})
	}
}

// These programs of other packages reach the parts of the shim that stock ones leave alone.
func TestSanitizersUnderTheShimsOwnTests(t *testing.T) {
	harness.Slow(t)
	f := sanitized(t)("--zero-copy")
	node := f.Node("node1")
	node.Run(harness.CompileC(t, "../node/testdata/paths.c", "-U_FORTIFY_SOURCE"))
	f.Node("node2").Run(harness.CompileC(t, "../node/testdata/interfaces.c"))
	node.Run(harness.CompileC(t, "../management/testdata/contract.c", "-libumad")).Want("all checks passed")
	node.Run("sh", "-c", "ip addr && rdma link && rdma resource && ibv_devinfo -v").Want("ib0", "PORT_ACTIVE")

	sources, _ := filepath.Glob("../verbs/testdata/cases/*.c") // the pattern is well formed
	cases := harness.CompileC(t, append(sources, "-libverbs")...)
	names := strings.Fields(harness.Machine(t).Run(cases).Stdout)
	if len(names) == 0 {
		t.Fatal("the program lists no case")
	}
	for _, name := range names {
		t.Run(name, func(t *testing.T) { f.For(t).Node("node1").Run(cases, name).Want("^passed$") })
	}
}
