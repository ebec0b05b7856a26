package middleware

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

const (
	// share is how many bytes collective.c sends from each rank to each other one in its all-to-all.
	share       = 4096 * 8
	allToAllOf4 = 4 * 3 * share
	fourNodes   = "node1,node2,node3,node4"
)

// mpi is an installed MPI, with collective.c built for it.
type mpi struct{ prefix, app string }

// mpiOf returns the MPI that a recipe's heading names.
func mpiOf(t *testing.T, heading string) mpi {
	var prefix string
	switch {
	case strings.HasPrefix(heading, "Open MPI 5"):
		prefix = harness.OpenMPI5(t)
	case strings.HasPrefix(heading, "MPICH"):
		prefix = harness.MPICH(t)
	default:
		harness.Require(t, "mpirun")
	}
	return mpi{prefix, harness.CompileMPI(t, prefix, "testdata/collective.c")}
}

// script returns a recipe that runs collective.c, for a shell that finds this MPI's mpirun.
func (m mpi) script(t *testing.T, heading string, oldNew ...string) string {
	code := recipe(t, heading, append(oldNew, "./app", m.app+" one-sided")...)
	if m.prefix == "" {
		return code
	}
	return fmt.Sprintf("PATH=%s:$PATH\n%s", filepath.Join(m.prefix, "bin"), code)
}

// correctRanks returns what ranks print that are right, and on the adapters of node1 to node4 in turn.
func correctRanks(f *harness.Fabric, ranks int) (lines []string) {
	var guids []string
	for node := range strings.SplitSeq(fourNodes, ",") {
		guids = append(guids, f.Node(node).Run("sh", "-c", "cat /sys/class/infiniband/*/node_guid").Stdout)
	}
	for rank := range ranks {
		lines = append(lines, fmt.Sprintf("rank %d of %d is correct on %s", rank, ranks, guids[rank%4]))
	}
	return lines
}

func wantOneRankOnEachNode(r harness.Result) harness.Result {
	for rank := range 4 {
		r.Want(fmt.Sprintf("^rank %d is one of 1 on node%d$", rank, rank+1), fmt.Sprintf("^rank %d of 4 is correct", rank))
	}
	return r
}

func TestMPIOnFourNodes(t *testing.T) {
	harness.Slow(t)
	for _, row := range []struct {
		heading string
		models  []string // on which it also works unchanged
	}{
		{"Open MPI 4 over UCX", nil},
		{"Open MPI 4 over libfabric", defaultAdapter},
		{"Open MPI 5 over UCX", nil},
		{"Open MPI 5 over libfabric", defaultAdapter},
		{"MPICH over UCX", defaultAdapter},
		{"MPICH over libfabric", defaultAdapter},
	} {
		t.Run(row.heading, func(t *testing.T) {
			m := mpiOf(t, row.heading)
			onEachFabric(t, nil, row.models, func(t *testing.T, f recipeFabric) {
				wantOneRankOnEachNode(f.runRecipe(m.script(t, row.heading), allToAllOf4)).Want(correctRanks(f.Fabric, 4)...)
			})
		})
	}
}

// runPrivateRecipe runs a recipe that makes a fabric of its own. A shell takes the place of its mpirun, to read link_bytes before the fabric ends.
func runPrivateRecipe(t *testing.T, sh harness.Shell, heading string, oldNew ...string) harness.Result {
	oldNew = append(oldNew, "-- mpirun", `-- sh -c 'mpirun "$@" && softib status --json' sh`)
	r := wantOneRankOnEachNode(sh.Run("bash", "-ec", mpiOf(t, heading).script(t, heading, oldNew...)))
	var moved uint64
	if _, err := fmt.Sscan(r.Find(`"link_bytes": (\d+)`)[1], &moved); err != nil || moved < allToAllOf4 {
		t.Errorf("link_bytes is %d, want at least %d", moved, allToAllOf4)
	}
	return r
}

func TestMPIOnOtherAdapters(t *testing.T) {
	harness.Slow(t)
	for _, heading := range []string{"Open MPI on the default adapter", "Open MPI 5 on mlx4"} {
		for _, layer := range harness.LinkLayers {
			t.Run(heading+"/"+layer, func(t *testing.T) {
				runPrivateRecipe(t, harness.ForMPI(t), heading, "softib run", "softib run --link-layer "+layer)
			})
		}
	}
}

func TestOpenMPI5ChoosesMLX5InNamespaces(t *testing.T) {
	harness.Slow(t)
	harness.Unshare(t, "--net")
	// UCX lists the transports of each kind of endpoint at this level.
	sh := harness.ForMPI(t).WithEnv("UCX_LOG_LEVEL=info")
	r := runPrivateRecipe(t, sh, "Open MPI 5 over UCX", "--require-traffic", "--adapter mlx5 --namespaces")
	r.Want(`inter-node cfg#\d+ tag\((rc|dc)_mlx5/`).Reject(`UCX +ERROR`)
}

func TestNetPIPE(t *testing.T) {
	onEachFabric(t, []string{"mpirun", "NPopenmpi"}, nil, func(t *testing.T, f recipeFabric) {
		for _, heading := range []string{"Open MPI 4 over UCX", "Open MPI 4 over libfabric"} {
			code := recipe(t, heading, fourNodes, "node1,node2", "./app", "NPopenmpi -i -u 262144 -n 3 -p 0 -o figures")
			f.runRecipe(code, 2*3*196609).Want(`196609 bytes +3 times --> +Integrity check passed`).Reject("Integrity check failed")
		}
	})
}

// With --node auto the launcher believes that all ranks are on its own host, although their host names differ.
func TestRanksThatPlaceThemselves(t *testing.T) {
	harness.Slow(t)
	app := mpiOf(t, "Open MPI 4").app
	f := recipeFabric{harness.ForMPI(t).Up("--topology", "star:4"), t}
	for _, options := range []string{
		"--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any -x UCX_TLS=rc_verbs,ud_verbs,self",
		"--mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include verbs",
	} {
		code := fmt.Sprintf("softib run -- mpirun -np 8 --oversubscribe --mca btl self %s softib run --node auto -- %s", options, app)
		f.runRecipe(code, 8*6*share).Want(correctRanks(f.Fabric, 8)...)
	}
}

// Default nodes have the machine's own interfaces in common, if it has any.
func TestAJobThatFallsBackOnTCPRunsAndIsCaught(t *testing.T) {
	harness.Slow(t)
	offline := append(harness.Unshare(t, "--map-root-user", "--net"), "sh", "-c", `ip link set lo up && exec "$@"`, "sh")
	for _, row := range []struct {
		heading string
		wrapper []string
		oldNew  []string
	}{
		{"Open MPI 4 over UCX", offline, []string{"--mca pml ucx --mca osc ucx", "--mca osc pt2pt"}},
		{"Open MPI 5 over UCX", offline, []string{"mpirun", "mpirun --mca pml ob1 --mca btl self,tcp"}},
		{"Open MPI 5 over UCX", []string{"env"}, []string{"mpirun", "mpirun --mca pml ob1 --mca btl self,tcp"}},
		{"Open MPI 5 over UCX", []string{"env"}, []string{"mpirun", "mpirun --mca pml ob1 --mca btl self,tcp --mca btl_tcp_if_include ib0 --prtemca prte_if_include ib0"}},
	} {
		script := mpiOf(t, row.heading).script(t, row.heading, append(row.oldNew, "softib run", "softib run --private")...)
		r := harness.ForMPI(t).WithWrapper(row.wrapper...).Try("bash", "-ec", script)
		wantOneRankOnEachNode(r).Want("--require-traffic fails the run")
		if r.Status != 125 {
			t.Errorf("the status is %d, want 125", r.Status)
		}
	}
}
