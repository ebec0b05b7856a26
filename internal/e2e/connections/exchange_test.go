// Package connections tests programs that connect through librdmacm.
package connections

import (
	"strings"
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

var argv = harness.Argv

// onBothLinkLayers runs a test on a fresh fabric of each kind.
func onBothLinkLayers(t *testing.T, test func(t *testing.T, f *harness.Fabric)) {
	for _, layer := range harness.LinkLayers {
		t.Run(layer, func(t *testing.T) { test(t, harness.Start(t, "--link-layer", layer)) })
	}
}

func isRoCE(t *testing.T) bool { return strings.HasSuffix(t.Name(), "/roce") }

// exchange is a server on node1 and its client on node2. Each node has rdma_cm
// ports of its own, so programs keep their usual ones.
type exchange struct {
	port           int
	server, client string // command lines, in which $A is node1's address
	want           string // in the client's output
	bytes          uint64 // the least that softib must carry
	persists       bool   // the server does not end by itself
}

func (e exchange) run(f *harness.Fabric) (client harness.Result) {
	expand := func(line string) []string { return strings.Fields(strings.ReplaceAll(line, "$A", f.Addr("node1"))) }
	f.WantBytes(e.bytes, func() {
		server := f.Serve("node1", e.port, expand(e.server)...)
		client = f.Node("node2").Run(expand(e.client)...).Want(e.want)
		if e.persists {
			server.Kill()
		} else {
			server.Succeed()
		}
	})
	return client
}
