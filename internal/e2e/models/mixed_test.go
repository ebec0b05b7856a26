package models

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

func writeTopology(t *testing.T, format string, args ...any) string {
	return harness.Machine(t).WriteFile("fabric.yaml", "version: 1\n"+fmt.Sprintf(format, args...))
}

// oneOfEach has a host of each model, which is also its name.
func oneOfEach(t *testing.T) string {
	var hosts, cables []string
	for _, model := range harness.Models {
		hosts, cables = append(hosts, fmt.Sprintf("%s: {model: %[1]s}", model.Name)), append(cables, model.Name+" leaf")
	}
	return writeTopology(t, "hosts: {%s}\nswitches: leaf\ncables: [%s]\n", strings.Join(hosts, ", "), strings.Join(cables, ", "))
}

func TestEachPairOfModelsExchangesData(t *testing.T) {
	topology := oneOfEach(t)
	for _, server := range harness.Models {
		for _, client := range harness.Models {
			if client.Name == server.Name {
				continue
			}
			t.Run(client.Name+" to "+server.Name, func(t *testing.T) {
				r := startRig(t, "--topology", topology)
				for _, p := range slices.Concat(verbsPrograms, connectionPrograms) {
					if p.checksData {
						p.run(r, "", end{server.Name, server}, end{client.Name, client})
					}
				}
			})
		}
	}
}

// describe returns what a node's programs see of their adapters.
func describe(f *harness.Fabric, node string) string {
	return f.Node(node).Run("ibv_devinfo", "-v").Stdout
}

func TestSavedFabricHasTheSameAdapters(t *testing.T) {
	first := harness.Start(t, "--adapter", "mlx4", "--topology", writeTopology(t, `hosts:
  usual:
  chosen: {model: soft, limits: {max_qp: 77, max_mtu: 2048}}
  mixed: {ports: 2, limits: {max_cqe: 1023}}
switches: {leaf: , ethernet: {link_layer: roce}}
cables: [usual leaf, chosen leaf, mixed leaf, mixed ethernet]
`))
	saved := first.Softib("topology").Stdout
	second := harness.Start(t, "--topology", first.Shell.WriteFile("saved.topo", saved))
	for node, want := range map[string]string{"usual": `vendor_part_id:\s+26428`, "chosen": `max_qp:\s+77\n`, "mixed": `(?s)1023.*InfiniBand.*Ethernet`} {
		if before, after := describe(first, node), describe(second, node); before != after || !regexp.MustCompile(want).MatchString(after) {
			t.Errorf("%s was\n%s\nand is\n%s\nwant %q in both", node, before, after, want)
		}
	}
	if again := second.Softib("topology").Stdout; again != saved {
		t.Errorf("the fabric was saved as\n%s\nand then as\n%s", saved, again)
	}
}

func TestLimitsAreCopiedFromEachModelsDevinfo(t *testing.T) {
	originals := harness.Start(t, "--topology", oneOfEach(t))
	limits := regexp.MustCompile(`(?m)^\s*(max_\w+|num_comp_vectors):.*$`)
	for _, model := range harness.Models {
		original := describe(originals, model.Name)
		changed := regexp.MustCompile(`max_qp:(\s+)\d+`).ReplaceAllString(original, "max_qp:${1}0123")
		file := originals.Shell.WriteFile(model.Name+".txt", "$ ibv_devinfo -v\r\n"+strings.ReplaceAll(changed, "\n", "\r\n"))
		f := harness.Start(t, "--topology", writeTopology(t, "hosts: {copy: {model: %s, devinfo: %s}}\nswitches: leaf\ncables: copy leaf\n", model.Name, file))
		got, want := limits.FindAllString(describe(f, "copy"), -1), limits.FindAllString(original, -1)
		if len(got) != len(want) {
			t.Fatalf("the copy of %s has the limits %q, want %q", model.Name, got, want)
		}
		for i, line := range want {
			switch name := strings.Fields(line)[0]; {
			case name == "max_qp:" && strings.Fields(got[i])[1] != "123", name != "max_qp:" && name != "max_res_rd_atom:" && got[i] != line:
				t.Errorf("the copy of %s has %q, and the original %q", model.Name, got[i], line)
			}
		}
	}
}
