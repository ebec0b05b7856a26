package models

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

func TestMLX4IsAConnectXWithTwoPorts(t *testing.T) {
	node := harness.Start(t, "--adapter", "mlx4").Node("node1")
	node.Run("ibv_devinfo", "-v").Want(`vendor_part_id:\s+26428`, `phys_port_cnt:\s+2`, `max_qp_wr:\s+16351`, "PORT_ACTIVE", "PORT_DOWN",
		`max_tso:\s+0$`).Reject("Warning")
	node.Run("cat", "/sys/class/infiniband/softib0/device/modalias").Want("^pci:v000015B3d0000673C")
}

func TestMLX4RingsLapUnderItsOwnProvider(t *testing.T) {
	for _, library := range []string{"installed", "newest"} {
		t.Run(library, func(t *testing.T) {
			f, bin := harness.Start(t, "--adapter", "mlx4"), ""
			if library == "newest" {
				harness.Slow(t)
				bin = harness.NewRDMACore(t) + "/bin/"
			}
			pair := f.Pair("node1", "node2")
			// Small messages go inline, by BlueFlame.
			for _, command := range []string{"rc_pingpong -c -e -s 8192", "rc_pingpong -s 20", "uc_pingpong -c", "ud_pingpong -e", "srq_pingpong -c -q 4"} {
				pair.Run(harness.Argv("%sibv_%s -r 20 -n 300", bin, command)...)
			}
			server := f.Node("node1").Start(bin + "ibv_asyncwatch")
			server.Await("the provider mapped its doorbell pages, write-only", func() bool {
				var status struct{ Programs []struct{ PID int } }
				if f.Status(&status); len(status.Programs) != 1 {
					return false
				}
				maps, _ := os.ReadFile(fmt.Sprintf("/proc/%d/maps", status.Programs[0].PID))
				return strings.Contains(string(maps), "/libmlx4") && strings.Contains(string(maps), " -w-s ")
			})
		})
	}
}

func TestMLX4UnderPerftest(t *testing.T) {
	pair := harness.Start(t, "--adapter", "mlx4").Pair("node1", "node2")
	for _, command := range []string{"ib_write_bw -s 65536 -q 4", "ib_send_bw -s 200 -I 200", "ib_read_bw", "ib_atomic_bw"} {
		if _, client := pair.Run(harness.Argv("%s -F -n 300", command)...); len(harness.PerftestRows(client.Stdout)) != 1 {
			t.Errorf("%s printed no figures: %v", command, client)
		}
	}
}

func TestMLX4CarriesXRC(t *testing.T) {
	for _, shape := range [][]string{nil, {"--strict"}} {
		f := harness.Start(t, append(shape, "--adapter", "mlx4")...)
		for _, peer := range []string{"node2", "node1"} { // on one node the two share a domain
			f.WantBytes(2*50*10000, func() { f.Pair("node1", peer).Run("ibv_xsrq_pingpong", "-n", "50", "-s", "10000") })
		}
		f.Pair("node1", "node2").Run("ibv_xsrq_pingpong", "-n", "50", "-e")
	}
}

func TestMLX4SecondPortCanBeClosedAndBroughtUp(t *testing.T) {
	file := harness.Machine(t).WriteFile("two.yaml", "version: 1\nhosts:\n  node1..2: {ports: 2}\nswitches:\n  leaf:\n"+
		"cables:\n  - node1:1 leaf\n  - node1:2 leaf\n  - node2:1 leaf\n  - node2:2 leaf\n")
	f := harness.Start(t, "--adapter", "mlx4", "--topology", file)
	f.Softib("link", "down", "node1:2")
	f.Node("node1").Run("ibv_devinfo", "-i", "2").Want("PORT_DOWN")
	f.Softib("link", "up", "node1:2")
	harness.Eventually(t, "the port is active", func() bool {
		return strings.Contains(f.Node("node1").Run("ibv_devinfo", "-i", "2").Stdout, "PORT_ACTIVE")
	})
	for _, program := range []string{"ibv_rc_pingpong", "ibv_ud_pingpong"} {
		f.Pair("node1", "node2").Run(program, "-i", "2", "-c", "-n", "20")
	}
}
