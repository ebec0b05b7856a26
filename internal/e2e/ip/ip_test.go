// Package ip tests IP across the fabric, under --namespaces and as an ordinary user.
package ip

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/softib/softib/internal/daemon/control"
	"github.com/softib/softib/internal/e2e/harness"
)

// topology has node1 and node2 on one leaf and node3 and node4 on the other. The ports' GUIDs end in 11, 21, 31 and 41.
const topology = `
version: 1
hosts: [node1..4]
switches: [leaf1..2, spine1..2]
cables: [node1..2 leaf1, node3..4 leaf2, leaf1..2 spine1..2]
`

// The same partition, for the built-in manager and for OpenSM.
const (
	partition       = `partitions: [{key: 5, full: [node1], limited: [node2..3]}]`
	openSMPartition = "Default=0x7fff,ipoib: ALL=full;\nfive=5,ipoib: 0x2c90300000011=full, 0x2c90300000021, 0x2c90300000031;\n"
)

// network is a fabric under one of the managers, or on RoCE.
type network struct {
	*harness.Fabric
	t      *testing.T
	isRoCE bool
	opensm *harness.Process // or nil
}

func up(t *testing.T, yaml string, shape ...string) network {
	t.Helper()
	sh := harness.Unprivileged(t)
	f := sh.Up(append(shape, "--namespaces", "--topology", sh.WriteFile("topology.yaml", yaml))...)
	return network{Fabric: f, t: t, isRoCE: slices.Contains(shape, "roce")}
}

// onEachNetwork runs a test under the built-in manager, under OpenSM, and on RoCE.
func onEachNetwork(t *testing.T, test func(*testing.T, network)) {
	t.Run("builtin", func(t *testing.T) { test(t, up(t, topology+partition)) })
	t.Run("opensm", func(t *testing.T) {
		n := up(t, topology, "--sm", "none")
		n.opensm = n.Node("node1").StartOpenSM("--timeout", "200", "--Pconfig", n.Shell.WriteFile("partitions.conf", openSMPartition))
		n.opensm.AwaitOutput("SUBNET UP")
		n.awaitPing("node1", "node3-ib0")
		test(t, n)
	})
	t.Run("roce", func(t *testing.T) { test(t, up(t, topology, "--link-layer", "roce")) })
}

// setLink pulls or restores a cable, and waits for OpenSM's sweep, which a second change would hold up with timeouts.
func (n network) setLink(state, port string) {
	n.t.Helper()
	if n.opensm == nil {
		n.Softib("link", state, port)
		return
	}
	sweeps := func() int { return strings.Count(n.opensm.Output(), "SUBNET UP") }
	before := sweeps()
	n.Softib("link", state, port)
	n.opensm.Await("it swept again", func() bool { return sweeps() > before })
}

// sh runs a script on a node.
func (n network) sh(node, format string, args ...any) harness.Result {
	n.t.Helper()
	return n.Node(node).Run("sh", "-ec", fmt.Sprintf(format, args...))
}

// awaitPing pings until there is an answer. The arguments end with the address.
func (n network) awaitPing(node, args string) {
	n.t.Helper()
	harness.Eventually(n.t, node+" had an answer to ping "+args, func() bool {
		return n.Node(node).Try(harness.Argv("ping -n -c 1 -W 1 %s", args)...).Status == 0
	})
}

func (n network) wantNoPing(node, args string) {
	n.t.Helper()
	n.Node(node).Try(harness.Argv("ping -n -c 1 -W 0.3 %s", args)...).Want(" 0 received")
}

// awaitOutput runs a script on a node until its output matches.
func (n network) awaitOutput(node, script, pattern string) {
	n.t.Helper()
	harness.Eventually(n.t, fmt.Sprintf("%q on %s printed %q", script, node, pattern), func() bool {
		return n.Node(node).Try("sh", "-c", script).Has(pattern)
	})
}

// iperf3 sends so many MiB between two nodes, and checks that they crossed the fabric.
func (n network) iperf3(from, to, address string, mib uint64) {
	n.t.Helper()
	before := n.linkBytes()
	server := n.Node(to).Start("iperf3", "-s", "-1", "--forceflush")
	server.AwaitOutput("Server listening")
	// The receiver ends the test, so that none of the count is left in the sender's socket.
	n.Node(from).Run(harness.Argv("iperf3 -c %s -R -n %dM", address, mib)...).Want("receiver")
	server.Wait()
	if got := n.linkBytes() - before; got < mib<<20 {
		n.t.Errorf("link_bytes rose by %d for %d MiB", got, mib)
	}
}

func (n network) linkBytes() uint64 {
	var status control.Status
	n.Status(&status)
	return status.LinkBytes
}
