package subnet

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

// mixedFabric has no speed above HDR, which Debian 12's OpenSM could not name.
const mixedFabric = `version: 1
hosts:
  node1..3:
  gpu: {adapters: 2}
  store: {ports: 2, guid: 0x0002c90300abc000, lid: 77}
switches: {leaf1..2: {ports: 12}, spine: {ports: 4}}
cables:
  - node1 leaf1 4xHDR
  - node2 leaf1:11 1xSDR
  - node3 leaf2 4xFDR10
  - gpu leaf1..2 2xHDR
  - store leaf1..2 4xFDR
  - leaf1 spine 12xQDR
  - leaf1 spine 8xDDR
  - leaf2 spine
`

// startFrom starts a fabric from a tool's output, which must load without a warning.
func startFrom(t *testing.T, output string) *harness.Fabric {
	sh := harness.Machine(t)
	file := sh.WriteFile("saved", output)
	sh.Run(harness.Softib(t), "topology", "--topology", file).Reject("warning")
	return sh.Up("--topology", file)
}

func sortedLines(text string) []string { return slices.Sorted(strings.Lines(text)) }

func TestIblinkinfoOutputGivesItsFabricBack(t *testing.T) {
	sh := harness.Machine(t)
	node := sh.Up("--topology", sh.WriteFile("net", mixedFabric)).Node("node1")
	// iblinkinfo prints neither ids nor the kind of port 0.
	unprinted := regexp.MustCompile(`devid=\w+|enhanced|base`)
	want := facts(unprinted.ReplaceAllString(node.Run("ibnetdiscover").Stdout, ""))
	for _, program := range []string{"iblinkinfo", filepath.Join(harness.NewRDMACore(t), "sbin/iblinkinfo")} {
		for _, flags := range [][]string{nil, {"--line"}, {"--additional"}} {
			again := startFrom(t, node.Run(append([]string{program}, flags...)...).Stdout).Node("node1")
			same(t, program+strings.Join(flags, ""), facts(unprinted.ReplaceAllString(again.Run("ibnetdiscover").Stdout, "")), want)
		}
	}

	unknown := regexp.MustCompile(`0x\w+|\(.*Could be.*\)|\( \)`)
	switches := func(node harness.Shell) []string {
		return sortedLines(unknown.ReplaceAllString(node.Run("iblinkinfo", "--switches-only").Stdout, ""))
	}
	again := sh.Up("--topology", sh.WriteFile("switches", node.Run("iblinkinfo", "--switches-only").Stdout))
	same(t, "--switches-only", switches(again.Node("node1")), switches(node))
}

func TestOpenSMsListGivesItsFabricBack(t *testing.T) {
	sh, dir := harness.Machine(t), harness.TempDir(t)
	node := sh.Up("--topology", sh.WriteFile("net", mixedFabric), "--sm", "none").Node("node1")
	node.StartOpenSM("--once", "-D", "0x43", "--dump_files_dir", dir).Succeed()
	again := startFrom(t, readFile(t, filepath.Join(dir, "opensm-subnet.lst"))).Node("node1")
	discover := func(node harness.Shell) []string {
		return facts(strings.ReplaceAll(node.Run("ibnetdiscover").Stdout, "enhanced port", "base port")) // which the file does not say
	}
	same(t, "the fabric", discover(again), discover(node))
}

func TestProgramsRunOnSlurmsTopology(t *testing.T) {
	sh := harness.Machine(t)
	f := sh.Up("--topology", sh.WriteFile("topology.conf", "SwitchName=a Nodes=n[001-300]\nSwitchName=b Nodes=gpu[1-2]\nSwitchName=top Switches=a,b\n"))
	f.WantLinkBytes(10*4096, func() { f.Pair("n300", "gpu2").Run("ib_write_bw", "-n", "10", "-s", "4096") })
	f.Softib("topology", "--check").Want("among 302 ports")
}
