// Package subnet tests topologies and the built-in subnet manager with the stock programs.
package subnet

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/softib/softib/internal/e2e/harness"
)

func readFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func count(pattern, text string) int { return len(regexp.MustCompile(pattern).FindAllString(text, -1)) }

// facts returns the lines of ibnetdiscover's records, each after its node's
// GUID and in no order that depends on where discovery began.
func facts(text string) []string {
	var lines []string
	for _, record := range regexp.MustCompile(`(?m)^vendid=`).Split(text, -1)[1:] {
		guid := regexp.MustCompile(`(?m)^(switch|ca|rt)guid=\w+`).FindString(record)
		for line := range strings.Lines(record) {
			if words := strings.Fields(line); len(words) > 0 && words[0] != "#" {
				lines = append(lines, guid+": "+strings.Join(words, " "))
			}
		}
	}
	slices.Sort(lines)
	return lines
}

func same(t *testing.T, what string, got, want []string) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" || len(want) == 0 {
		t.Errorf("%s (-want +got):\n%.4000s", what, diff)
	}
}

func TestRealClustersComeBackFromIbnetdiscover(t *testing.T) {
	dir := harness.Shared(t, "topologies")
	rows := strings.Split(strings.TrimSpace(readFile(t, filepath.Join(dir, "expected.tsv"))), "\n")[1:]
	if files, _ := filepath.Glob(filepath.Join(dir, "*.topo")); len(files) != len(rows) {
		t.Fatalf("%d files have %d rows of expected counts", len(files), len(rows))
	}
	for _, row := range rows {
		want := strings.Fields(row)
		t.Run(want[0], func(t *testing.T) {
			file := filepath.Join(dir, want[0])
			f := harness.Start(t, "--topology", file)
			found := f.Node("").Run("ibnetdiscover").Reject("ibwarn").Stdout
			counts := fmt.Sprint(count(`(?m)^Switch\s`, found), count(`(?m)^Ca\s`, found), count(`(?m)^Rt\s`, found), count(`(?m)^\[`, found)/2)
			same(t, "switches, adapters, routers and links", strings.Fields(counts), want[1:5])

			// A file with GUIDs must come back whole, but for cables whose ends disagree.
			if original := readFile(t, file); strings.Contains(original, "vendid=") {
				wanted := facts(original)
				for _, narrow := range regexp.MustCompile(`("S-\w+")\[(\d+)\] .* 1xSDR`).FindAllStringSubmatch(original, -1) {
					farEnd := fmt.Sprintf("switchguid=0x%s: [%s] ", strings.TrimLeft(strings.Trim(narrow[1], `"S-`), "0"), narrow[2])
					i := slices.IndexFunc(wanted, func(line string) bool { return strings.HasPrefix(line, farEnd) })
					wanted[i] = strings.Replace(wanted[i], "4xSDR", "1xSDR", 1)
				}
				same(t, "GUIDs, LIDs, widths and speeds", facts(found), wanted)
			}

			dump := f.Softib("topology").Stdout
			again := harness.Start(t, "--topology", f.Shell.WriteFile("dump.topo", dump))
			same(t, "the second dump", strings.Split(again.Softib("topology").Stdout, "\n"), strings.Split(dump, "\n"))
			same(t, "the fabric loaded from the dump", facts(again.Node("").Run("ibnetdiscover").Stdout), facts(found))
		})
	}
}

func TestNewestIbnetdiscoverSeesXDRAndRouters(t *testing.T) {
	file, prefix := filepath.Join(harness.Root(t), "internal/topology/testdata/lab.topo"), harness.NewRDMACore(t)
	found := harness.Start(t, "--topology", file).Node("gpu07").Run(filepath.Join(prefix, "sbin/ibnetdiscover")).Stdout
	same(t, "the fabric", facts(found), facts(readFile(t, file)))
}

func TestYAMLTopologyAndItsDump(t *testing.T) {
	f := harness.Start(t, "--topology", filepath.Join(harness.Root(t), "internal/topology/testdata/lab.yaml"))
	f.Softib("link", "down", "leaf:6")
	again := harness.Start(t, "--topology", f.Shell.WriteFile("dump", f.Softib("topology").Stdout))
	gpu := again.Node("gpu07")
	gpu.Run("ibstat", "softib0", "1").Want("State: Active", "Rate: 200", "Base lid: 16", "LMC: 1")
	gpu.Run("ibstat", "softib0", "2").Want("State: Down")
	gpu.Run("cat", "/sys/class/infiniband/softib1/ports/1/pkeys/1").Want("0x8010")
	gpu.Run("ibswitches").Want(`"leaf"`).Reject(`"spine"`)
	again.Softib("link", "up", "spine:1")
	gpu.Run("ibswitches").Want(`"leaf"`, `"spine"`)
}

func TestIbsimLoadsTheDump(t *testing.T) {
	f := harness.Start(t, "--topology", "fat-tree:4,3")
	sh := f.Shell.WithEnv("IBSIM_SOCKNAME=" + f.Name)
	harness.Require(t, "ibsim", "ibsim-run")
	sh.Start("stdbuf", "-oL", "ibsim", "-s", sh.WriteFile("dump", f.Softib("topology").Stdout)).AwaitOutput("simulator ready")
	same(t, "the fabric on ibsim", facts(sh.Run("ibsim-run", "ibnetdiscover").Stdout), facts(f.Node("").Run("ibnetdiscover").Stdout))
}

func TestFaultsInAFileAreReportedWithTheirLines(t *testing.T) {
	sh := harness.Machine(t)
	run := func(text string) harness.Result {
		return sh.Try(harness.Softib(t), "run", "--topology", sh.WriteFile("net", "Switch 2 \"s\"\n[1] \"h\"\n"+text+"\nCa 1 \"h\"\n"), "--", "ibhosts")
	}
	if r := run(`[2] "gone"`).Want(`softib: warning: .*/net:3: .* "gone", which has no record`, `ports 1 "h"`); r.Status != 0 {
		t.Errorf("a warning stopped the command: %v", r)
	}
	if r := run(`[2] "h"`).Want(`softib: .*/net:3: port 1 of "h" is cabled to port 2 of "s" here, but to port 1 of "s" at .*/net:2`); r.Status != 125 {
		t.Errorf("an error did not give status 125: %v", r)
	}
}

func TestLargeFabricComesUpWithAProgressBar(t *testing.T) {
	harness.Slow(t)
	command := harness.Softib(t) + " run --topology fat-tree:36,3 --node node11664 -- ibtracert 11664 1"
	harness.Machine(t).Run("script", "--quiet", "--return", "--command", command, "/dev/null").
		Want(`softib: routing +\d+%`, `"core\d+"`, `To ca .* "node00001 HCA-1"`)
}
