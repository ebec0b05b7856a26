package stock

import (
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

// A placement says where the two ends of a program run. The server is on node1.
type placement struct{ layer, clientNode string }

// everywhere runs test within one node and between two, on both link layers.
func everywhere(t *testing.T, test func(*testing.T, placement)) {
	placements := []placement{{"ib", "node2"}, {"roce", "node2"}, {"ib", "node1"}, {"roce", "node1"}}
	if testing.Short() {
		placements = placements[:1]
	}
	for _, p := range placements {
		t.Run(p.layer+"/node1-"+p.clientNode, func(t *testing.T) { test(t, p) })
	}
}

func (p placement) start(sh harness.Shell) (*harness.Fabric, harness.Pair) {
	f := sh.Up("--link-layer", p.layer)
	return f, f.Pair("node1", p.clientNode)
}
