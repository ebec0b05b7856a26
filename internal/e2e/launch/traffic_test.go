package launch

import (
	"fmt"
	"strings"
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

const noPayload = "no payload went from one node to another"

// pingpong returns a script that moves 10 messages of 4 KiB each way, between two devices given as NODE/DEVICE.
func pingpong(t *testing.T, server, client string) string {
	port := harness.FreePort(t)
	end := func(place string) string {
		node, device, _ := strings.Cut(place, "/")
		return fmt.Sprintf("softib run --node %s -- ibv_rc_pingpong -g 0 -n 10 -d %s -p %d", node, device, port)
	}
	return fmt.Sprintf("%s & until ss -Hltn sport = :%d | grep -q .; do sleep 0.02; done; %s localhost && wait $!", end(server), port, end(client))
}

func TestLinkBytesCountsOnlyPayloadBetweenNodes(t *testing.T) {
	sh := harness.Machine(t)
	topology := sh.WriteFile("two.yaml", `{version: 1, hosts: {node1..2: {adapters: 2}}, switches: s, cables: ["node1:1 s", "node1:2 s", "node2:1 s", "node2:2 s"]}`)
	for _, layer := range harness.LinkLayers {
		f := sh.Up("--topology", topology, "--link-layer", layer)
		wantTotal := func(what string, want uint64) {
			t.Helper()
			got := f.LinkBytes()
			if got != want {
				t.Errorf("on %s, link_bytes is %d after %s, want %d", layer, got, what, want)
			}
		}
		node := f.Node("node1")
		if layer == "ib" {
			node.Run("ibnetdiscover")
		}
		node.Run("sh", "-c", pingpong(t, "node1/softib0", "node1/softib0"))
		node.Run("sh", "-c", pingpong(t, "node1/softib0", "node1/softib1"))
		wantTotal("management and transfers within a node", 0)

		node.Run("sh", "-c", pingpong(t, "node1/softib0", "node2/softib1")).Reject(noPayload)
		wantTotal("a transfer between nodes", 2*10*4096)

		f.Softib("fault", "add", "duplicate")
		f.Softib("fault", "add", "delay,time=1ms")
		node.Run("sh", "-c", pingpong(t, "node1/softib0", "node2/softib0"))
		wantTotal("another, whose packets came late and twice", 2*2*10*4096)
	}
}

func TestRequireTraffic(t *testing.T) {
	f := harness.Start(t)
	for _, fabric := range []string{"--private", "--fabric=" + f.Name} {
		sh := f.Shell.WithWrapper("softib", "run", fabric, "--require-traffic", "--")
		sh.Run("sh", "-c", pingpong(t, "node2/softib0", "node3/softib0")).Reject("^softib:")
		// What an earlier run has moved does not count.
		sh.Try("true").WantStatus(125).Want("--require-traffic fails the run: " + noPayload)
		sh.Try("sh", "-c", pingpong(t, "node2/softib0", "node2/softib0")).WantStatus(125).Want(noPayload)
		sh.Try("sh", "-c", "exit 3").WantStatus(3).Want(noPayload)
	}
}

func TestRequireTrafficIgnoresOtherRuns(t *testing.T) {
	f := harness.Start(t)
	idle := f.Shell.Start("softib", "run", "--fabric", f.Name, "--require-traffic", "--", "sh", "-c", "echo started; cat")
	idle.AwaitOutput("started")
	f.Node("node1").Run("sh", "-c", pingpong(t, "node1/softib0", "node2/softib0"))
	idle.Wait().WantStatus(125)
}

func TestEachEndOfATransferMeetsRequireTraffic(t *testing.T) {
	f := harness.Start(t)
	port := harness.FreePort(t)
	end := func(node string) []string {
		return harness.Argv("softib run --fabric %s --node %s --require-traffic -- ib_write_bw -n 5 -p %d", f.Name, node, port)
	}
	server := f.Shell.Start(end("node1")...)
	server.AwaitListening(port)
	f.Shell.Run(append(end("node2"), "node1")...)
	server.Succeed()
}

func TestARunThatUsedNoLinkSaysSoOnce(t *testing.T) {
	node := harness.Start(t).Node("node1")
	const both = "ibv_devinfo >/dev/null; softib ssh node2 ibv_devinfo >/dev/null"
	for _, r := range []harness.Result{node.Run("sh", "-c", both), node.Run("softib", "run", "--", "sh", "-c", both)} {
		r.Want(`\Asoftib: warning: programs on 2 nodes opened RDMA devices, but ` + noPayload + `.*\n\z`)
	}
	// Neither one node's device nor a look at sysfs is a sign of a transfer that went astray.
	node.Run("sh", "-c", "ibv_devinfo; softib ssh node2 ls /sys/class/infiniband").Reject("^softib:")
}

func TestIPBetweenNamespacedNodesIsTraffic(t *testing.T) {
	harness.Unshare(t, "--net")
	harness.Require(t, "ping")
	for _, layer := range harness.LinkLayers {
		f := harness.Start(t, "--namespaces", "--link-layer", layer)
		sh := f.Shell.WithWrapper("softib", "run", "--fabric", f.Name, "--require-traffic", "--")
		// The management network is no part of the fabric, and neither node's greetings on ib0 are payload.
		sh.Try("softib", "ssh", "node2", "ping -c 1 node1").WantStatus(125).Want("1 received")
		f.WantLinkBytes(2*1000, func() { sh.Run("ping", "-c", "1", "-s", "1000", f.Addr("node2")) })
	}
}
