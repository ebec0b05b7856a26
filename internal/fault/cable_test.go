package fault

import (
	"strings"
	"testing"

	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/cluster"
	"github.com/softib/softib/internal/cluster/clustertest"
	"github.com/softib/softib/internal/fabric"
)

func TestACableIsUpOnlyWhenNothingHoldsIt(t *testing.T) {
	const rule, removal = "link-down,node=node1", "event,type=device_removal,node=node1"
	for _, c := range []struct {
		steps   string
		isUp    bool
		refusal string // of the last step
	}{
		{steps: rule + "; pull; clear"},
		{steps: "pull; " + rule + "; clear"},
		{steps: "isolate node1; pull; restore node1"},
		{steps: "crash switch1; pull; restore switch1"},
		{steps: "isolate node1; pull; crash node1; restore node1"},
		{steps: rule + "; pull; clear; plug", isUp: true},
		{steps: "pull; " + rule + "; plug; clear", isUp: true},
		{steps: rule + "; plug", isUp: true},
		{steps: rule + "; plug; isolate node1; clear"},
		{steps: "freeze node1; pull; plug", isUp: true},
		{steps: "isolate node1; isolate switch1; restore node1; restore switch1", isUp: true},
		{steps: "isolate node1; plug", refusal: "node1 is isolated"},
		{steps: "crash node1; plug", refusal: "node1 has crashed"},
		{steps: rule + "; isolate,node=node1; plug", refusal: "node1 is isolated"},
		{steps: "isolate node1; isolate switch1; restore node1; plug", refusal: `"switch1" is isolated`},
		{steps: removal + "; plug", refusal: "is gone"},
	} {
		t.Run(c.steps, func(t *testing.T) {
			star := clustertest.New(t, "star:2", cluster.Shape{})
			in, port := New(star.Cluster), star.At("node1:1")
			star.Hosts[0].Adapters()[0].Open(adapter.Client{})
			var err error
			for step := range strings.SplitSeq(c.steps, "; ") {
				if err != nil {
					t.Fatalf("before %s: %v", step, err)
				}
				err = perform(in, port, step)
			}
			if (err != nil) != (c.refusal != "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
				t.Errorf("the last step gave %v, want %q", err, c.refusal)
			}
			if (port.State == fabric.Active) != c.isUp || port.Pulled() == c.isUp {
				t.Errorf("the port is %v, and whether it is pulled: %v", port.State, port.Pulled())
			}
		})
	}
}

func perform(in *Injector, port *fabric.Port, step string) error {
	action, node, isOnNode := strings.Cut(step, " ")
	switch {
	case isOnNode:
		return in.Node(NodeAction(action), node)
	case step == "pull":
		return in.cluster.SetLink(port, false)
	case step == "plug":
		if err := in.ReleaseCable(port); err != nil {
			return err
		}
		return in.cluster.SetLink(port, true)
	case step == "clear":
		in.Clear()
		return nil
	}
	_, err := in.Add(step)
	return err
}
