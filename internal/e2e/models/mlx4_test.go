package models

import (
	"path/filepath"
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

func TestMLX4IsAConnectXWithTwoPorts(t *testing.T) {
	node := harness.Start(t, "--adapter", "mlx4").Node("node1")
	node.Run("ibv_devinfo", "-v").Want(`vendor_part_id:\s+26428`, `phys_port_cnt:\s+2`, `max_qp_wr:\s+16351`,
		`max_sge_rd:\s+30`, `max_qp_rd_atom:\s+16`, `max_qp_init_rd_atom:\s+128`, `max_msg_sz:\s+0x40000000`, "PORT_ACTIVE", "PORT_DOWN",
		`^\s+XRC$`, `max_tso:\s+0$`).Reject("Warning")
	node.Run("cat", "/sys/class/infiniband/softib0/device/modalias").Want("^pci:v000015B3d0000673C")
}

func TestConnectXsCarryXRC(t *testing.T) {
	for _, shape := range []string{"mlx4", "mlx4 --strict", "mlx5", "mlx5 --strict"} {
		f := harness.Start(t, harness.Argv("--adapter %s", shape)...)
		for _, peer := range []string{"node2", "node1"} { // on one node the two share a domain
			f.WantBytes(2*50*10000, func() { f.Pair("node1", peer).Run("ibv_xsrq_pingpong", "-n", "50", "-s", "10000") })
		}
		f.Pair("node1", "node2").Run("ibv_xsrq_pingpong", "-n", "50", "-e")
	}
}

func TestRDMAResShowsBothEndsOfXRC(t *testing.T) {
	f := harness.Start(t, "--adapter", "mlx4")
	f.Softib("fault", "add", "hold") // so that the programs wait with their queue pairs connected
	server, _ := f.Pair("node1", "node2").Start("ibv_xsrq_pingpong", "-n", "50", "-e")
	list := func() harness.Result { return f.Node("node1").Run("rdma", "resource", "show", "qp") }
	server.Await("both queue pairs to be connected", func() bool {
		qps := list()
		return qps.Has("type XRC_INI state RTS") && qps.Has("type XRC_TGT state RTS")
	})
	list().Want(`type XRC_INI .* pdn \d+ pid \d+ comm ibv_xsrq`, `type XRC_TGT .* comm \[ib_uverbs\]`).Reject("type RC", "rqpn", "XRC_TGT.* pdn")
	f.Node("node1").Run("rdma", "resource", "show", "srq").Want(`type XRC .*cqn \d+`)
}

// Each host has one port on InfiniBand and one on Ethernet, and the other way round on the last.
const mixedPorts = `hosts:
  node1..2: {model: mlx4, ports: 2}
  node3: {model: mlx4, ports: 2, link_layer: [roce, ib]}
switches: {leaf: , ethernet: {link_layer: roce}}
cables: [node1..2 leaf, node1..3 ethernet, node3 leaf]
partitions: {key: 0x10, full: node1..3}
`

func TestMLX4PortsOfBothLinkLayersCanBeClosedAndBroughtUp(t *testing.T) {
	f := harness.Start(t, "--topology", writeTopology(t, mixedPorts))
	node := f.Node("node1")
	watch := node.WithWrapper("stdbuf", "-oL").Start("ibv_asyncwatch")
	watch.AwaitOutput("async event FD")
	for _, port := range []struct{ number, other, layer, gid string }{{"1", "2", "InfiniBand", ""}, {"2", "1", "Ethernet", " -g 1"}} {
		node.Run("cat", "/sys/class/infiniband/softib0/ports/"+port.number+"/link_layer").Want("^" + port.layer + "$")
		f.Softib("link", "down", "node1:"+port.number)
		watch.AwaitOutput(`PORT_ERR \(10\), port ` + port.number)
		node.Run("ibv_devinfo", "-i", port.number).Want("PORT_DOWN", `link_layer:\s+`+port.layer)
		node.Run("ibv_devinfo", "-i", port.other).Want("PORT_ACTIVE")
		f.Softib("link", "up", "node1:"+port.number)
		watch.AwaitOutput(`PORT_ACTIVE \(9\), port ` + port.number)
		for _, program := range []string{"ibv_rc_pingpong", "ibv_ud_pingpong"} {
			server, _ := f.Pair("node1", "node2").Run(harness.Argv("%s -i %s -c -n 20 -s 1024%s", program, port.number, port.gid)...)
			server.Reject("invalid data")
		}
	}
}

func TestMLX4ConnectsOverThePeersLinkLayer(t *testing.T) {
	file := filepath.Join(harness.TempDir(t), "both.pcapng")
	f := harness.Start(t, "--topology", writeTopology(t, mixedPorts), "--capture", file)
	for _, server := range []string{"node1", "node3"} { // whose first addresses are on InfiniBand and on Ethernet
		process := f.Serve(server, 7174, "rping", "-s", "-C", "2", "-V")
		f.Node("node2").Run("rping", "-c", "-a", f.Addr(server), "-C", "2", "-v", "-V").Want("rdma-ping-1")
		process.Succeed()
	}
	f.Node("node2").Try("rping", "-c", "-I", f.Addr("node2"), "-a", f.Addr("node3")).Want("ADDR_ERROR", "softib: .*Ethernet.*InfiniBand")
	f.Node("node1").Run("ibnetdiscover").Want("leaf", "node3").Reject("ethernet")
	f.Softib("down")
	f.Shell.Run("tshark", "-r", file, "-Y", "infiniband.reth", "-T", "fields", "-e", "frame.protocols").Want("^erf:infiniband", "^eth:.*udp:infiniband")
}
