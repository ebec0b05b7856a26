package models

import (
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
