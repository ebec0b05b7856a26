package management

import (
	"fmt"
	"strings"
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

// fortyPartitions has the keys 0x101 to 0x128.
func fortyPartitions(t *testing.T) string {
	config := "Default=0x7fff,ipoib: ALL=full;\n"
	for n := 1; n <= 40; n++ {
		config += fmt.Sprintf("t%d=%d,ipoib: ALL_CAS=full;\n", n, 0x100+n)
	}
	return file(t, "partitions.conf", config)
}

func awaitPing(t *testing.T, from harness.Shell, address string) {
	t.Helper()
	harness.Eventually(t, address+" answered a ping", func() bool { return from.Try("ping", "-n", "-c", "1", "-W", "1", address).Status == 0 })
}

// awaitAddress returns an interface's IPv4 address, once it has one.
func awaitAddress(t *testing.T, node harness.Shell, name string) string {
	t.Helper()
	const pattern = `inet ([\d.]+)`
	var shown harness.Result
	harness.Eventually(t, name+" had an address", func() bool {
		shown = node.Try("ip", "-4", "address", "show", name)
		return shown.Has(pattern)
	})
	return shown.Find(pattern)[1]
}

func rping(f *harness.Fabric, server, client, address string) {
	listener := f.Serve(server, 7174, "rping", "-s", "-P", "-a", address)
	defer listener.Kill()
	f.Node(client).Run("rping", "-c", "-C", "3", "-v", "-V", "-a", address).Want("rdma-ping-2")
}

func TestFortyPartitionsUnderOpenSM(t *testing.T) {
	for model, holds := range map[string]int{"qib": 4, "soft": 32, "mthca": 64, "mlx4": 128, "mlx5": 128} {
		t.Run(model, func(t *testing.T) {
			t.Parallel()
			f := harness.Start(t, "--adapter", model, "--topology", "star:2", "--sm", "none")
			sm := f.Node("node1").StartOpenSM("--Pconfig", fortyPartitions(t))
			sm.AwaitOutput("SUBNET UP")
			keys := f.Node("node2").Run("sh", "-c", "cd "+sysfsPort+"pkeys; grep -v 0x0000 *")
			wantCount(t, keys, `:0x`, min(holds, 41))
			if holds < 41 {
				sm.AwaitOutput("ERR 0512")
				f.Softib("why").Want(fmt.Sprintf("has filled the P_Key table of node. port 1, which holds %d keys", holds))
				return
			}
			f.Softib("why").Want("so the switch cannot enforce its partitions")
			f.WantBytes(5*4096, func() {
				f.Pair("node1", "node2").Run(harness.Argv("ib_write_bw -n 5 -s 4096 --pkey_index %s", keys.Find(`^(\d+):0x8128`)[1])...)
			})
		})
	}
}

func TestIPInTheFortiethPartition(t *testing.T) {
	t.Parallel()
	f := harness.Start(t, "--namespaces", "--adapter", "mlx5", "--topology", "star:2", "--sm", "none")
	f.Node("node1").StartOpenSM("--Pconfig", fortyPartitions(t)).AwaitOutput("SUBNET UP")
	address := awaitAddress(t, f.Node("node2"), "ib0.8128")
	awaitPing(t, f.Node("node1"), address)
	rping(f, "node2", "node1", address)
}

// cloud has two tenants, which share nothing but the subnet manager.
const cloud = `version: 1
hosts: node1..4
switches: s
cables: node1..4 s
partitions:
  - {key: 0x7fff}
  - {key: 0x10, indx0: true, full: node1..2}
  - {key: 0x20, indx0: true, full: [node3..4, s]}
`

func TestTenantsHaveTheirPartitionAtIndex0(t *testing.T) {
	t.Parallel()
	written := harness.Start(t, "--topology", file(t, "cloud.yaml", cloud)).Softib("topology").Stdout
	f := harness.Start(t, "--topology", file(t, "cloud.txt", written))
	if again := f.Softib("topology").Stdout; again != written {
		t.Errorf("the topology was\n%s\nand is now\n%s", written, again)
	}
	f.Node("node3").Run("smpquery", "-D", "pkeys", "0").Want("0: 0x8020 0x7fff 0x0000")
	f.Pair("node1", "node2").Run("ibv_rc_pingpong", "-c", "-e", "-n", "10")
	f.Pair("node3", "node4").Run("ibv_ud_pingpong", "-c", "-e", "-n", "10")
	rping(f, "node2", "node1", f.Addr("node2"))

	_, client := f.Pair("node1", "node3").Start("ibv_rc_pingpong", "-e", "-n", "10")
	client.Wait().Want(`transport retry counter exceeded \(12\)`, "enforces partitions and has no P_Key 0x8020")
	f.Node("node3").Try("rping", "-c", "-a", f.Addr("node2")).Want("RDMA_CM_EVENT_ADDR_ERROR", "0x8020 on node3 port 1 and 0x8010 on node2")

	// The diagnostics send with index 0, and the administrator's port is only in the second tenant's partition.
	f.Node("node1").Try("saquery", "-t", "100").Want("timed out")
	harness.Eventually(t, "softib explained the timeout", func() bool { return f.Softib("why").Has("no P_Key that admits 0x8010") })
	f.Node("node3").Run("saquery", "-t", "30000").Want("NodeRecord")
}

func TestATenantsInterfaceIsInItsPartition(t *testing.T) {
	t.Parallel()
	topology := strings.Replace(cloud, "{key: 0x7fff}", "{key: 0x7fff, full: node1}", 1)
	f := harness.Start(t, "--namespaces", "--topology", file(t, "cloud.yaml", topology))
	node1 := f.Node("node1")
	node1.Run("cat", "/sys/class/net/ib0/pkey").Want("0x8010")
	awaitPing(t, node1, f.Addr("node2"))
	rping(f, "node2", "node1", f.Addr("node2"))
	awaitPing(t, node1, awaitAddress(t, f.Node("node3"), "ib0.ffff"))
	node1.Try("ping", "-n", "-c", "1", "-W", "0.3", f.Addr("node3")).Want(" 0 received")
}
