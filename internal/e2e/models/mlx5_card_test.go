package models

import (
	"fmt"
	"strings"
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

const mlx5Sysfs = "/sys/class/infiniband/mlx5_0/"

func TestMLX5IsAConnectX6(t *testing.T) {
	f := harness.Start(t, "--adapter", "mlx5")
	node := f.Node("node1")
	node.Run("ibstat").Want("^CA 'mlx5_0'", "CA type: MT4123", "Firmware version: 20.37.1700", "Rate: 200")
	node.Run("lspci", "-nvv", "-s", "51b0:00:").Want("0207: 15b3:101b", "Speed 16GT/s, Width x16", "driver in use: mlx5_core")

	const script = "cd " + mlx5Sysfs + "; grep . fw_pages reg_pages ports/1/hw_counters/*"
	node.Run("sh", "-c", script).Want("^fw_pages:0$", "^reg_pages:0$", "/lifespan:0$").Reject("np_cnp_sent", "rcvd_")
	tcp := harness.FreePort(t)
	server := node.Start(harness.Argv("ibv_rc_pingpong -s 65536 -p %d", tcp)...)
	server.AwaitListening(tcp)
	node.Run("cat", mlx5Sysfs+"reg_pages").Want("^16$")
	server.Kill()

	f.Pair("node1", "node2").Run("ib_write_bw", "-n", "7", "-s", "10000")
	f.Pair("node1", "node2").Run("ib_read_bw", "-n", "6", "-s", "10000")
	f.Pair("node1", "node2").Run("ib_atomic_bw", "-n", "5")
	node.Run("sh", "-c", script).Want("/rx_write_requests:7$", "/rx_read_requests:6$", "/rx_atomic_requests:5$")
	node.Run("rdma", "statistic").Want("^link mlx5_0/1 rx_write_requests 7 rx_read_requests 6 .* req_rnr_retries_exceeded 0")
}

func TestMLX5TakesItsNameFromItsDescription(t *testing.T) {
	m := harness.Machine(t)
	const dump = `Switch 8 "s" # "leaf" base port 0 lid 9 lmc 0

Ca 1 "a" # "gpu1 mlx5_0"
[1] "s"[1] # lid 1 lmc 0 "leaf" lid 9 4xNDR

Ca 1 "b" # "gpu1 mlx5_4"
[1] "s"[2] # lid 2 lmc 0 "leaf" lid 9 4xNDR
`
	f := m.Up("--adapter", "mlx5", "--topology", m.WriteFile("dump.topo", dump))
	f.Node("gpu1").Run("ibv_devinfo", "-d", "mlx5_4").Want(`port_lid:\s+2$`)
	f.Node("gpu1").Run("ibstat", "mlx5_4").Want("Base lid: 2$", "Rate: 400")
	f.Softib("status").Want("mlx5_0/1", "mlx5_4/1")
}

func TestMLX5ListsEachGIDForBothVersionsOfRoCE(t *testing.T) {
	f := harness.Start(t, "--adapter", "mlx5", "--link-layer", "roce")
	node := f.Node("node1")
	wantTable := func(v1, v2 int) {
		t.Helper()
		node.Run("ibv_devinfo", "-v").Want(`pkey_tbl_len:\s+1$`, `gid_tbl_len:\s+255$`, fmt.Sprintf(
			`GID\[  0\]:\s+fe80:\S+, RoCE v1\s+GID\[  1\]:\s+fe80:\S+, RoCE v2\s+`+
				`GID\[  %d\]:\s+\S+:ffff:7f4d:0001, RoCE v1\s+GID\[  %d\]:\s+::ffff:127.77.0.1, RoCE v2\s*\z`, v1, v2))
		node.Run("sh", "-c", "cd "+mlx5Sysfs+"ports/1; ls gids | wc -l; ls pkeys; grep -s . gid_attrs/types/[0-9]; grep -l 7f4d:0001 gids/*").Want(fmt.Sprintf(
			`\A255\n0\n.*/0:IB/RoCE v1\n.*/1:RoCE v2\n.*/%[1]d:IB/RoCE v1\n.*/%[2]d:RoCE v2\ngids/%[1]d\ngids/%[2]d\n\z`, v1, v2))
	}
	wantTable(2, 3)
	for index := range 4 {
		for _, program := range []string{"ibv_rc_pingpong", "ibv_ud_pingpong"} {
			_, client := f.Pair("node1", "node2").Run(harness.Argv("%s -e -c -n 3 -g %d", program, index)...)
			client.Reject("invalid data")
		}
	}

	events := node.Start("stdbuf", "-oL", "ibv_asyncwatch")
	events.AwaitOutput("async event FD")
	f.Softib("fault", "add", "move-gids")
	events.AwaitOutput("IBV_EVENT_GID_CHANGE")
	wantTable(4, 5)
	f.Pair("node1", "node2").Run(harness.Argv("ibv_rc_pingpong -e -n 3 -g 5")...)
	rpingBetween(f, "node1", "node2")
	f.Softib("fault", "clear")
	wantTable(2, 3)
}

func rpingBetween(f *harness.Fabric, server, client string) {
	listener := f.Serve(server, 7174, "rping", "-s", "-a", f.Addr(server), "-C", "2", "-V")
	f.Node(client).Try("rping", "-c", "-a", f.Addr(server), "-C", "2", "-v", "-V").Want("^ping data: rdma-ping-1")
	listener.Wait()
}

func TestOnlyRoutableGIDsOfMLX5CrossAFatTree(t *testing.T) {
	f := harness.Start(t, "--adapter", "mlx5", "--link-layer", "roce", "--topology", "fat-tree:4,2")
	const near, far = "node00001", "node00008"
	for index, want := range []string{`retry counter exceeded \(12\)`, "Failed to modify QP to RTR", `retry counter exceeded \(12\)`} {
		server, client := f.Pair(near, far).Start(harness.Argv("ibv_rc_pingpong -e -n 3 -g %d", index)...)
		client.Wait()
		if index == 1 { // the server is the one that fails, and its run explains that as it ends
			server.Wait()
		}
		server.Kill()
		if output := server.Output() + client.Output(); !strings.Contains(output, "use GID index 3") {
			t.Errorf("GID index %d gives no advice:\n%s", index, output)
		}
		if index == 1 {
			server.Wait().Want(want)
		} else {
			client.Wait().Want(want)
		}
	}
	f.WantBytes(3*4096, func() { f.Pair(near, far).Run(harness.Argv("ibv_rc_pingpong -e -n 3 -g 3")...) })
	rpingBetween(f, near, far)

	linkLocal := f.Node(near).Run("ip", "-6", "-br", "addr", "show", "ib0").Find(`fe80::[0-9a-f:]+`)[0]
	f.Node(far).Try("rping", "-c", "-a", linkLocal+"%ib0").Want("ADDR_ERROR, error -110", "is link-local")
}
