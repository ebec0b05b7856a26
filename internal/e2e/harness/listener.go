package harness

import (
	"fmt"
	"slices"
	"strings"

	"github.com/softib/softib/internal/daemon/control"
)

// Serve starts a server on a node, and waits until it listens on an rdma_cm port.
func (f *Fabric) Serve(node string, port int, argv ...string) *Process {
	f.Shell.t.Helper()
	p := f.Node(node).Start(argv...)
	f.AwaitListener(p, node, port)
	return p
}

// AwaitListener waits until a node listens on an rdma_cm port. The server must not end first.
func (f *Fabric) AwaitListener(server *Process, node string, port int) {
	f.Shell.t.Helper()
	server.Await(fmt.Sprintf("rdma_cm port %d of %s listened", port, node), func() bool {
		return slices.ContainsFunc(f.NodeStatus(node).Listeners, func(address string) bool {
			return strings.HasSuffix(address, fmt.Sprint(":", port))
		})
	})
}

// NodeStatus returns what softib status says of one node.
func (f *Fabric) NodeStatus(node string) control.NodeStatus {
	f.Shell.t.Helper()
	var status control.Status
	f.Status(&status)
	i := slices.IndexFunc(status.Nodes, func(n control.NodeStatus) bool { return n.Name == node })
	if i < 0 {
		f.Shell.t.Fatalf("softib status has no node %s", node)
	}
	return status.Nodes[i]
}
