package cluster_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/softib/softib/internal/cluster"
	"github.com/softib/softib/internal/cluster/clustertest"
)

// modelIDs matches the lines of a saved fabric that follow from an adapter's model, and not from the file.
var modelIDs = regexp.MustCompile(`(?m)^vendid=.*\ndevid=.*\n(sysimgguid=.*\ncaguid=)`)

// Users keep both files, so they must give the same GUIDs, LIDs, cables, limits and partitions in every release.
func TestReleasedTopologiesGiveTheSameFabric(t *testing.T) {
	released, err := os.ReadFile("testdata/released.topo")
	if err != nil {
		t.Fatal(err)
	}
	fromYAML := clustertest.New(t, "testdata/released.yaml", cluster.Shape{})
	if err := fromYAML.SetLink(fromYAML.At("twin:2"), false); err != nil { // as before it was saved
		t.Fatal(err)
	}
	fromSaved := clustertest.New(t, "testdata/released.topo", cluster.Shape{})
	for name, c := range map[string]clustertest.Cluster{"released.yaml": fromYAML, "released.topo": fromSaved} {
		var saved strings.Builder
		if err := c.Topology().Write(&saved); err != nil {
			t.Fatal(err)
		}
		diff := cmp.Diff(modelIDs.ReplaceAllString(string(released), "$1"), modelIDs.ReplaceAllString(saved.String(), "$1"))
		if diff != "" {
			t.Errorf("%s gives another fabric (-released +now):\n%s", name, diff)
		}
		if len(c.Warnings) > 0 {
			t.Errorf("%s loads with the warnings %q", name, c.Warnings)
		}
	}
}
