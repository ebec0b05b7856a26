//go:build long

package guest

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/softib/softib/internal/e2e/harness"
)

// suiteTime bounds a program that makes tens of thousands of firmware commands in an emulated guest.
const suiteTime = 20 * time.Minute

func ofSuite(t *testing.T, path string) string {
	return filepath.Join(harness.Root(t), "internal/e2e", path)
}

var notOnLinux = []string{
	"source_unmapped_while_registered", // Linux really pins the pages
	// mlx4_ib_reg_user_mr chooses the size of a page by the region's address, and a card finds the offset in it by the iova.
	// So on any card the case passes only if the physical page happens to suit both.
	"region_with_its_own_iova",
}

// The guest has two cards, so that each case crosses the switch.
func TestCCases(t *testing.T) {
	program := compileCases(t)
	f := harness.Start(t, "--adapter", "mlx4", "--topology", ofSuite(t, "verbs/testdata/two-adapters.yaml"))
	g := f.Boot("node1")
	g.LoadDriver()
	g.Script(`until [[ $(cat /sys/class/infiniband/mlx4_[01]/ports/[12]/state | grep -c ': ACTIVE') == 4 ]]; do sleep 0.2; done`)
	// A real card's driver logs these too, for the cases that provoke them.
	g.Tolerate("CQ overrun", "MGM at index .* is full", "No AMGM entries left", "multicast attach op failed", "command 0xf failed: fw status = 0x21", "MR has MWs bound")

	mlx4 := harness.Models[slices.IndexFunc(harness.Models, func(m harness.Model) bool { return m.Name == "mlx4" })]
	names := slices.DeleteFunc(strings.Fields(f.Shell.Run(program).Stdout), func(name string) bool {
		return slices.Contains(mlx4.WithoutCases, name) || slices.Contains(notOnLinux, name)
	})
	names = append(names, "xrc_receiver_outlives_its_creator", "odd_sges_fail_and_are_counted", "checksums_are_offloaded",
		"blueflame_is_mapped_and_sends", "errors_have_vendor_codes", "own_multicast_can_be_blocked", "rnr_retry_of_eight_is_none",
		"write_with_immediate_and_a_bad_rkey", "full_queues_are_refilled_after_each_poll", "reset_frees_the_slots",
		"completions_go_with_their_queue_pair", "migrate_on_request", "migrate_to_a_path_that_the_peer_does_not_expect")
	before := f.NodeStatus("node1").Adapters
	f.WantBytes(1<<20, func() {
		for _, name := range names {
			t.Run(name, func(t *testing.T) { g.For(t).WithTimeout(suiteTime).Run(program, name).Want("^passed$") })
		}
	})
	for i, after := range f.NodeStatus("node1").Adapters {
		if after.Objects != before[i].Objects {
			t.Errorf("adapter %d had %+v before the cases, and has %+v", i, before[i].Objects, after.Objects)
		}
	}
	g.WantNoWarning()
}

// Every test of rdma-core's suite that passes on the mlx4 model passes on Linux's driver, but for those that need RoCE.
func TestRDMACoreSuite(t *testing.T) {
	needRoCE := []string{"test_addr.AHTest.test_create_ah_roce", "test_device.DeviceTest.test_query_gid_ex_bad_flow"}
	listed, err := os.ReadFile(ofSuite(t, "pyverbs/testdata/passing-mlx4.txt"))
	if err != nil {
		t.Fatal(err)
	}
	f := harness.Start(t, "--adapter", "mlx4", "--namespaces")
	g := f.Boot("node1")
	f.Shell.Run("sh", "-c", "cp -r /usr/share/doc/rdma-core/tests . && cd tests && gunzip *.gz && rm test_efa* test_cuda* test_mlx5_*")
	f.Shell.Run("cp", ofSuite(t, "pyverbs/testdata/report.py"), ".")
	bringUp(g)
	g.Tolerate("command 0x2c failed") // test_resize_cq, when its completions come after the provider has counted them
	result := g.WithTimeout(suiteTime).Run("/usr/bin/python3", "report.py", "--dev", "mlx4_0", "--gid", "0")
	for name := range strings.FieldsSeq(string(listed)) {
		if !slices.Contains(needRoCE, name) && !strings.Contains(result.Stdout, "RESULT\tpass\t"+name+"\n") {
			t.Errorf("%s does not pass", name)
		}
	}
	g.WantNoWarning()
}
