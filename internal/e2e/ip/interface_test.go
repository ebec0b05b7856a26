package ip

import (
	"fmt"
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

func TestEveryModel(t *testing.T) {
	for _, model := range harness.Models {
		for _, layer := range model.LinkLayers {
			t.Run(model.Name+"-"+layer, func(t *testing.T) {
				n := network{Fabric: harness.Unprivileged(t).Up("--namespaces", "--adapter", model.Name, "--link-layer", layer), t: t}
				n.awaitPing("node1", "node2-ib0")
				n.awaitOutput("node1", "ip -br link show ib0", "^ib0 +UP ")
				n.sh("node1", "ethtool -k ib0; ethtool ib0").
					Want("^tx-checksumming: on", "^tcp-segmentation-offload: on", `Speed: \d{4,}Mb/s`)
				n.iperf3("node1", "node2", "node2-ib0", 4)
			})
		}
	}
}

func TestIdleNodesMakeNoPayload(t *testing.T) {
	for _, layer := range harness.LinkLayers {
		n := up(t, topology, "--link-layer", layer)
		n.sh("node2", "true")
		n.sh("node1", "ping -c 1 -W 60 198.18.0.99 || true").Want("From 198.18.0.1 .*Destination Host Unreachable")
		if got := n.linkBytes(); got != 0 {
			t.Errorf("on %s, link_bytes is %d", layer, got)
		}
	}
}

func TestOpenSMTakesOverAndHandsBack(t *testing.T) {
	n := up(t, topology)
	n.awaitPing("node2", "node3-ib0")
	// OpenSM gives the nodes other LIDs, a partition, and a broadcast group with another MTU and Q_Key.
	config := n.Shell.WriteFile("partitions.conf", "Default=0x7fff,ipoib,mtu=5,Q_Key=0x1234: ALL=full;\nfive=5,ipoib: ALL=full;\n")
	opensm := n.Node("node1").StartOpenSM("--reassign_lids", "--lmc", "1", "--Pconfig", config)
	opensm.AwaitOutput("SUBNET UP")
	n.awaitPing("node2", "-M do -s 4064 node3-ib0")
	n.awaitPing("node3", n.linkLocal(2)+"%ib0.8005")

	opensm.Kill()
	n.awaitOutput("node2", "cat /sys/class/net/ib0/mtu", "^2044$")
	n.awaitPing("node2", "node3-ib0")
}

func TestTheInterfaceFollowsItsAdapterAndItsAdministrator(t *testing.T) {
	for _, layer := range harness.LinkLayers {
		t.Run(layer, func(t *testing.T) {
			n := up(t, topology, "--link-layer", layer)
			works := func() {
				t.Helper()
				n.awaitPing("node2", "node1-ib0")
				n.awaitPing("node1", n.linkLocal(2)+"%ib0")
			}
			works()
			n.Softib("fault", "add", "event,type=device_fatal,node=node2")
			works()

			n.Softib("fault", "add", "event,type=device_removal,node=node2")
			n.awaitOutput("node2", "ip link show ib0", "does not exist")
			n.Softib("node", "restore", "node2")
			works()

			n.Softib("node", "crash", "node2")
			n.wantNoPing("node1", "node2-ib0")
			n.Softib("node", "restore", "node2")
			works()

			n.sh("node2", "ip link set ib0 down")
			n.wantNoPing("node1", "node2-ib0")
			n.sh("node2", "ip link set ib0 up mtu 65520")
			n.awaitOutput("node2", "cat /sys/class/net/ib0/mtu", "^(2044|9216)$")
			works()

			n.sh("node2", "ip link delete ib0")
			n.wantNoPing("node1", "node2-ib0")
			n.awaitPing("node1", "node3-ib0")
		})
	}
}

// Linux has one neighbour table of 1,024 entries for all namespaces.
func TestManyRoCENodesTalkAllToAll(t *testing.T) {
	harness.Slow(t)
	const nodes = 40
	n := network{Fabric: harness.Unprivileged(t).Up("--namespaces", "--link-layer", "roce", "--topology", fmt.Sprint("star:", nodes)), t: t}
	for _, script := range []string{"true", fmt.Sprintf("for i in {1..%d}; do echo >/dev/udp/198.18.0.$i/9; done", nodes)} {
		for i := range nodes {
			n.Node(fmt.Sprint("node", i+1)).Run("bash", "-ec", script)
		}
	}
	const arpCache = "ip -4 neighbour show dev ib0 nud all | grep -vc PERMANENT"
	n.sh(fmt.Sprint("node", nodes), "%s || true", arpCache).Want(`^[0-3]$`)
	n.awaitOutput(fmt.Sprint("node", nodes), "nstat -as UdpNoPorts", fmt.Sprintf(`UdpNoPorts +%d `, nodes))
}
