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

// recipeFabric is a fabric of four nodes that recipes run on.
type recipeFabric struct {
	*harness.Fabric
	t *testing.T
}

// onEachFabric runs a test on the recipes' fabric with both link layers, and then with each of these adapter models instead.
func onEachFabric(t *testing.T, programs, models []string, test func(*testing.T, recipeFabric)) {
	harness.Require(t, programs...)
	var variants [][]string
	for _, layer := range harness.LinkLayers {
		variants = append(variants, []string{"--link-layer", layer})
	}
	for _, model := range models {
		variants = append(variants, []string{"--adapter", model})
	}
	shape := strings.Fields(strings.TrimPrefix(recipe(t, "Recipes"), "softib up"))
	for _, variant := range variants {
		t.Run(variant[1], func(t *testing.T) {
			test(t, recipeFabric{harness.ForMPI(t).Up(slices.Concat(shape, variant)...), t})
		})
	}
}

var defaultAdapter = []string{"soft"}

// runRecipe runs a recipe, which must succeed and move some bytes from one node to another.
func (f recipeFabric) runRecipe(code string, bytes uint64) (result harness.Result) {
	f.t.Helper()
	// Inside a run, softib commands mean that run's fabric.
	f.WantLinkBytes(bytes, func() { result = f.Node("node1").Run("bash", "-ec", code) })
	return result
}

func TestUCX(t *testing.T) {
	onEachFabric(t, []string{"ucx_perftest"}, defaultAdapter, func(t *testing.T, f recipeFabric) {
		for _, transports := range []string{"rc", "ud"} {
			f.runRecipe(recipe(t, "UCX", "UCX_TLS=rc", "UCX_TLS="+transports), 100<<16).Want(`Final: +100 `).Reject("UCX +(WARN|ERROR)")
		}
	})
}

func TestLibfabric(t *testing.T) {
	// An rdm endpoint that hears of its peer's end before it has polled its last send reports that send as flushed (vrb_flush_sq).
	// That is libfabric's own race, on hardware too. Both ends have checked their data and printed their figures by then.
	const lostLastRace = `(?s)4k +10 +=10 .*4k +10 +=10 .*cq_readerr: Work Request Flushed Error`
	onEachFabric(t, []string{"fi_pingpong"}, defaultAdapter, func(t *testing.T, f recipeFabric) {
		for _, endpoint := range []string{"msg", "dgram"} {
			f.runRecipe(recipe(t, "libfabric", "-e msg", "-e "+endpoint), 2*10*4096).Want(`4k +10 +=10 `)
		}
		f.WantLinkBytes(2*10*4096, func() {
			result := f.Node("node1").Try("bash", "-ec", recipe(t, "libfabric", "-e msg", "-e rdm")).Want(`4k +10 +=10 `)
			if result.Status != 0 {
				result.Want(lostLastRace)
				f.Softib("why").Reject("failed with status", "flushed")
			}
		})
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
	onEachFabric(t, []string{"tgtd", "tgtadm", "iscsi-readcapacity16"}, defaultAdapter, func(t *testing.T, f recipeFabric) {
		image := f.Shell.WriteFile("disk.img", string(content))
		code := recipe(t, "iSER", `"$url"`, `"$url"; softib run --node node2 -- `+disk+` copy "$url"`)
		f.runRecipe(code, 2*half).Want(fmt.Sprint("Total size:", 2*half))
		if readFile(t, f.Shell.Dir(), "copy") != string(content[:half]) {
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
	runner := harness.Unprivileged(t)
	runner.WriteFile("Makefile", "test:\n\tibv_devinfo\n")
	runner.Run("bash", "-ec", steps[3].Run).Want("PORT_ACTIVE")
}
