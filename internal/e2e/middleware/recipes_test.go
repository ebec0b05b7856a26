// Package middleware runs the recipes of docs/recipes.md.
package middleware

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"

	"github.com/softib/softib/internal/e2e/harness"
)

func readFile(t *testing.T, elem ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(elem...))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// recipe returns the code under a heading, with each old text replaced by the new one after it.
func recipe(t *testing.T, heading string, oldNew ...string) string {
	t.Helper()
	code := harness.CodeUnder(t, "docs/recipes.md", heading)
	for pair := range slices.Chunk(oldNew, 2) {
		if !strings.Contains(code, pair[0]) {
			t.Fatalf("the recipe %q lacks %q", heading, pair[0])
		}
		code = strings.ReplaceAll(code, pair[0], pair[1])
	}
	return strings.ReplaceAll(code, "13337", fmt.Sprint(harness.FreePort(t)))
}

func withSoftib(t *testing.T, s harness.Shell) harness.Shell {
	return s.WithEnv("PATH="+filepath.Dir(harness.Softib(t))+":"+os.Getenv("PATH"),
		"OMPI_ALLOW_RUN_AS_ROOT=1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1")
}

// kitchen is a fabric of four nodes that recipes run on.
type kitchen struct {
	*harness.Fabric
	t *testing.T
}

func onBothLinkLayers(t *testing.T, programs []string, test func(*testing.T, kitchen)) {
	harness.Require(t, append(programs, "ss")...)
	shape := strings.TrimPrefix(recipe(t, "Recipes"), "softib up")
	for _, layer := range harness.LinkLayers {
		t.Run(layer, func(t *testing.T) {
			test(t, kitchen{harness.Start(t, append(strings.Fields(shape), "--link-layer", layer)...), t})
		})
	}
}

// cook runs a recipe, which must succeed and make softib carry some bytes.
func (k kitchen) cook(code string, bytes uint64) (result harness.Result) {
	k.t.Helper()
	// Inside a run, softib commands mean that run's fabric.
	k.WantBytes(bytes, func() { result = withSoftib(k.t, k.Node("node1")).Run("bash", "-ec", code) })
	return result
}

var mpiRecipes = []string{"Open MPI over UCX", "Open MPI over libfabric"}

func TestNetPIPE(t *testing.T) {
	onBothLinkLayers(t, []string{"mpirun", "NPopenmpi"}, func(t *testing.T, k kitchen) {
		for _, name := range mpiRecipes {
			code := recipe(t, name, "-np 8", "-np 2", "./app", "NPopenmpi -i -u 262144 -n 3 -p 0 -o figures")
			k.cook(code, 2*3*196609).Want(`196609 bytes +3 times --> +Integrity check passed`).Reject("failed")
		}
	})
}

func TestCollectiveOnEightRanks(t *testing.T) {
	harness.Slow(t)
	harness.Require(t, "mpicc")
	flags := strings.Fields(harness.Machine(t).Run("sh", "-c", "mpicc --showme:compile; mpicc --showme:link").Stdout)
	app := harness.CompileC(t, append([]string{"testdata/collective.c"}, flags...)...)
	onBothLinkLayers(t, []string{"mpirun"}, func(t *testing.T, k kitchen) {
		var want []string
		for rank := range 8 {
			guid := k.Node(fmt.Sprint("node", rank%4+1)).Run("cat", "/sys/class/infiniband/softib0/node_guid").Stdout
			want = append(want, fmt.Sprintf("rank %d of 8 is correct on %s", rank, guid))
		}
		for _, name := range mpiRecipes {
			const allToAll = 8 * 7 * 4096 * 8
			k.cook(recipe(t, name, "./app", app), allToAll).Want(want...)
		}
	})
}

func TestUCX(t *testing.T) {
	onBothLinkLayers(t, []string{"ucx_perftest"}, func(t *testing.T, k kitchen) {
		for _, transports := range []string{"rc_verbs,ud_verbs", "ud_verbs"} {
			k.cook(recipe(t, "UCX", "rc_verbs,ud_verbs", transports), 100<<16).Want(`Final: +100 `).Reject("UCX +(WARN|ERROR)")
		}
	})
}

func TestLibfabric(t *testing.T) {
	onBothLinkLayers(t, []string{"fi_pingpong"}, func(t *testing.T, k kitchen) {
		for _, endpoint := range []string{"msg", "rdm", "dgram"} {
			k.cook(recipe(t, "libfabric", "-e msg", "-e "+endpoint), 2*10*4096).Want(`4k +10 +=10 `)
		}
	})
}

func TestISER(t *testing.T) {
	const half = 4 << 20
	disk := harness.CompileC(t, "testdata/disk.c", "-liscsi")
	content := make([]byte, 2*half)
	rand.NewChaCha8([32]byte{}).Read(content)
	flipped := slices.Clone(content[:half])
	for i := range flipped {
		flipped[i] ^= 0xff
	}
	onBothLinkLayers(t, []string{"tgtd", "tgtadm", "iscsi-readcapacity16"}, func(t *testing.T, k kitchen) {
		image := k.Shell.WriteFile("disk.img", string(content))
		code := recipe(t, "iSER", `"$url"`, `"$url"; softib run --node node2 -- `+disk+` copy "$url"`)
		k.cook(code, 2*half).Want(fmt.Sprint("Total size:", 2*half))
		if readFile(t, k.Shell.Dir(), "copy") != string(content[:half]) {
			t.Error("what was read differs from the file")
		}
		if !bytes.Equal([]byte(readFile(t, image)), slices.Concat(content[:half], flipped)) {
			t.Error("the file differs from what was written")
		}
	})
}

func TestGitHubActions(t *testing.T) {
	var workflow struct {
		Jobs map[string]struct{ Steps []struct{ Run string } }
	}
	if err := yaml.Unmarshal([]byte(recipe(t, "GitHub Actions")), &workflow); err != nil {
		t.Fatal(err)
	}
	steps := workflow.Jobs["rdma"].Steps
	if len(steps) != 4 {
		t.Fatalf("the job has the steps %q", steps)
	}
	_, packages, _ := strings.Cut(steps[2].Run, "install -y")
	known := strings.Fields(readFile(t, harness.Root(t), "scripts", "packages.txt"))
	for name := range strings.FieldsSeq(packages) {
		if !slices.Contains(known, name) {
			t.Errorf("the job installs %s, which the tests do not", name)
		}
	}

	harness.Require(t, "make", "ibv_devinfo")
	runner := withSoftib(t, harness.Unprivileged(t))
	runner.WriteFile("Makefile", "test:\n\tibv_devinfo\n")
	runner.Run("bash", "-ec", steps[3].Run).Want("PORT_ACTIVE")
}
