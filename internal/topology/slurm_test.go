package topology

import (
	"fmt"
	"strings"
	"testing"
)

func TestSlurmTree(t *testing.T) {
	topo := mustParse(t, sample(t, "slurm.conf"))
	same(t, "cables", cables(topo), []string{
		"leaf1:1 - n08 HCA-1:1 4xEDR", "leaf1:2 - n09 HCA-1:1 4xEDR", "leaf1:3 - n10 HCA-1:1 4xEDR", "leaf1:4 - login HCA-1:1 4xEDR", "leaf1:5 - spine:1 4xEDR",
		"leaf2:1 - r1n1-ib HCA-1:1 4xEDR", "leaf2:2 - r1n3-ib HCA-1:1 4xEDR", "leaf2:3 - r2n1-ib HCA-1:1 4xEDR", "leaf2:4 - r2n3-ib HCA-1:1 4xEDR",
		"leaf2:5 - login HCA-2:1 4xEDR", "leaf2:6 - spine:2 4xEDR",
	})
	same(t, "the host on two switches", topo.Hosts()[3], Host{"login", []int32{3, 8}})
	same(t, "warnings", topo.Warnings, nil)
}

func TestSlurmTreeOfSeveralLevelsFromScontrol(t *testing.T) {
	topo := mustParse(t, `SwitchName=top Level=2 LinkSpeed=1 Nodes=a,b Switches=mid[0-1]
SwitchName=mid0 Level=1 LinkSpeed=1 Nodes=a,b Switches=leaf
SwitchName=mid1 Level=1 LinkSpeed=1 Nodes=a,b Switches=leaf
SwitchName=leaf Level=0 LinkSpeed=1 Nodes=a,b,a`)
	same(t, "cables", cables(topo), []string{
		"a HCA-1:1 - leaf:1 4xEDR", "b HCA-1:1 - leaf:2 4xEDR", "leaf:3 - mid0:2 4xEDR", "leaf:4 - mid1:2 4xEDR", "mid0:1 - top:1 4xEDR", "mid1:1 - top:2 4xEDR",
	})
}

func TestSlurmSwitchWithMoreChildrenThanPorts(t *testing.T) {
	for hosts, leaves := range map[int]int{253: 0, 254: 2, 1000: 4, 64100: 254 + 2} {
		topo := mustParse(t, fmt.Sprintf("SwitchName=big Nodes=n[1-%d]\nSwitchName=top Switches=big", hosts))
		same(t, "hosts, nodes, cables and warnings", []int{len(topo.Hosts()), len(topo.Nodes), len(topo.Cables), len(topo.Warnings)},
			[]int{hosts, hosts + leaves + 2, hosts + leaves + 1, min(leaves, 1)})
	}
}

func TestSlurmRefusals(t *testing.T) {
	const leaf = "SwitchName=s Nodes=n[1-2]\n"
	manyParents := leaf
	for i := range MaxPorts {
		manyParents += fmt.Sprintf("SwitchName=p%d Switches=s\n", i)
	}
	for text, want := range map[string]string{
		"SwitchName=s Nodes=n[1-1000000000]":                 "in:1: a topology has at most 65536 nodes",
		"SwitchName=s Nodes=n[0-9223372036854775807]":        "in:1: a topology has at most 65536 nodes",
		"SwitchName=s Nodes=a[1-1000]b[1-1000]c[1-1000]":     "in:1: a topology has at most 65536 nodes",
		strings.Repeat("SwitchName=s Nodes=n[1-60000]\n", 9): "in:9: a topology has at most",
		"SwitchName=s Nodes=n" + strings.Repeat("[1]", 99):   "has more than 64 bytes",
		"SwitchName=s Nodes=" + strings.Repeat("n", 60):      "the host needs another name",
		"SwitchName=s Nodes=n[1-":                            "in:1: the brackets",
		"SwitchName=s Nodes=n[4-1]":                          `in:1: "4-1" is not a number or a rising range`,
		"SwitchName=s Nodes=":                                "in:1: Nodes has no value",
		"SwitchName=s Nodes= LinkSpeed=1":                    "in:1: Nodes has no value",
		"SwitchName=s Nodes=a b":                             `in:1: "b" is not a setting`,
		"SwitchName=s Node=a":                                `in:1: "Node" is not one of the keys`,
		"SwitchName=s \\":                                    "in:1: this line goes on after a backslash",
		"SwitchName=s\nNodes=a":                              "in:2: this line has no SwitchName",
		"SwitchName=s Nodes=a,\nb[1-2]":                      `in:2: "b[1-2]" is not a setting`,
		leaf + "SwitchName t Nodes=a":                        "in:2: a switch's line is as in",
		leaf + leaf:                                          `in:2: switch "s" already has a line at in:1`,
		leaf + "SwitchName=t Switches=s,u":                   `in:2: "u" is a child of "t", but no other line has SwitchName=u`,
		leaf + "SwitchName=t Switches=t":                     "no other line has SwitchName=t",
		leaf + "SwitchName=t Switches=s Nodes=a":             "in:2: switch \"t\" has both Nodes and Switches",
		leaf + "Include more.conf":                           "in:2: softib does not follow Include",
		"# racks\nBlockName=b1 Nodes=n[1-4]\nBlockSizes=4":   "in:2: BlockName belongs to a block or ring topology",
		manyParents: `switch "s" has too many parents`,
	} {
		wantError(t, text, want)
	}
	wantWarning(t, leaf+"SwitchName=t Nodes=m", `in:2: no switch joins "t" to "s"`)
}
