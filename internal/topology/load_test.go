package topology

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

func mustLoad(t testing.TB, spec string) *Topology {
	t.Helper()
	topo, err := Load(spec)
	if err != nil {
		t.Fatal(err)
	}
	return topo
}

func TestDefaultIsAStarOfEight(t *testing.T) {
	var want []string
	for i := 1; i <= 8; i++ {
		want = append(want, fmt.Sprintf("node%d HCA-1:1 - switch1:%d 4xEDR", i, i))
	}
	same(t, "cables", cables(mustLoad(t, Default)), want)
}

func TestFatTreesEqualTheTools(t *testing.T) {
	for _, shape := range [][2]int{{2, 2}, {6, 2}, {4, 3}, {6, 3}} {
		text, err := exec.Command("../../tools/fat-tree", "--radix", strconv.Itoa(shape[0]), "--levels", strconv.Itoa(shape[1])).Output()
		if err != nil {
			t.Fatal(err)
		}
		got, want := mustLoad(t, fmt.Sprintf("fat-tree:%d,%d", shape[0], shape[1])), mustParse(t, string(text))
		byDescription := func(topo *Topology) map[string]Node {
			nodes := map[string]Node{}
			for _, n := range topo.Nodes {
				nodes[n.Description] = n
			}
			return nodes
		}
		same(t, "nodes", byDescription(got), byDescription(want))
		same(t, "cables", cables(got), cables(want))
	}
}

func TestLoadRefusals(t *testing.T) {
	dir := t.TempDir()
	huge, loop := filepath.Join(dir, "huge"), filepath.Join(dir, "loop")
	if err := os.WriteFile(loop, []byte(`include "loop"`), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(huge, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.Truncate(huge, maxFileBytes+1); err != nil {
		t.Fatal(err)
	}
	for spec, want := range map[string]string{
		"star:0": "1 to 254 hosts", "star:255": "1 to 254 hosts", "star": "star:N needs a number", "fat-tree:4": "needs two numbers",
		"fat-tree:5,2": "even number", "fat-tree:4,4": "2 or 3 levels", "fat-tree:64,3": "only 49151 LIDs",
		"ring:4": "is not a file", dir: "is a directory", huge: "at most 128 MiB", loop: "include itself",
	} {
		if _, err := Load(spec); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got error %v, want %s", spec, err, want)
		}
	}
}

func TestNodeLimit(t *testing.T) {
	var text strings.Builder
	for i := range maxNodes {
		fmt.Fprintf(&text, "Ca 1 \"%d\"\n", i)
	}
	same(t, "nodes", len(mustParse(t, text.String()).Nodes), maxNodes)
	wantError(t, text.String()+`Ca 1 "more"`, "in:65537: a topology has at most 65536 nodes")
}

// FuzzParse holds that any input is refused or gives a topology that survives
// being written and read.
func FuzzParse(f *testing.F) {
	f.Add(sample(f, "lab.topo"))
	f.Add(sample(f, "lab.yaml"))
	f.Add(written(f, mustParse(f, sample(f, "lab.yaml"))))
	f.Add("module=\"m\"\nSwitch 4 \"s\"\n@[1] \"a\"\n[2] \"@a\" w=3 s=7 e=1\nHca 2 \"h\"\ndo Link \"m#s\"[3] \"m#h\"[2]\ndo Unlink \"m#h\"")
	f.Add("version: 1\nhosts:\n  n\xf8de1..2:\nswitches:\n  l\xf8v:\n") // Latin-1
	f.Add("SW 3 1 0x200 4x HDR - CA 5 2 0x102 ( 's' - 'h' )\nCA 5 2 0x102 4x HDR - SW 3 1 0x200 ( 'h' - 's' )")
	fuzzReader(f)
}

func fuzzReader(f *testing.F) {
	f.Fuzz(func(t *testing.T, text string) {
		first, err := Parse("in", []byte(text))
		if err != nil {
			return
		}
		second := mustParse(t, written(t, first))
		same(t, "nodes", second.Nodes, first.Nodes)
		same(t, "cables", cables(second), cables(first))
		same(t, "partitions", second.Partitions, first.Partitions)
		same(t, "warnings", second.Warnings, nil)
	})
}

func BenchmarkParse(b *testing.B) {
	text := written(b, mustLoad(b, "fat-tree:36,3"))
	b.SetBytes(int64(len(text)))
	b.ReportAllocs()
	for b.Loop() {
		if _, err := parse("in", text, nil); err != nil {
			b.Fatal(err)
		}
	}
}
