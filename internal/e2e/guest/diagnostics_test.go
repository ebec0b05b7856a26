package guest

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/e2e/harness"
	"github.com/softib/softib/internal/wire"
)

func init() {
	register("Diagnostics", func(t *testing.T, r rig) { wantDiagnostics(t, r.a, r.Node(plainNode)) })
	register("MADsInCapturesAndFaults", checkMADsInCapturesAndFaults)
}

// diagnose runs a diagnostic with a timeout that allows for a busy machine.
func diagnose(s harness.Shell, format string, args ...any) harness.Result {
	return s.Run(slices.Insert(harness.Argv(format, args...), 1, "-t", "20000")...)
}

// lidOf returns the LID of port 1, which must be active.
func lidOf(s harness.Shell) wire.LID {
	lid, _ := strconv.Atoi(s.Run("ibstat").Find(`Port 1:\s+State: Active\s+Physical state: LinkUp\s+Rate: \d+\s+Base lid: (\d+)`)[1])
	return wire.LID(lid)
}

// cablesIn sorts the lines of ibnetdiscover's output that describe ports.
func cablesIn(r harness.Result) []string {
	isOther := func(line string) bool { return !strings.HasPrefix(line, "[") }
	return slices.Sorted(slices.Values(slices.DeleteFunc(strings.Split(r.Stdout, "\n"), isOther)))
}

// wantDiagnostics wants a guest on node1 and an ordinary node to see the same, of the fabric and of the guest.
func wantDiagnostics(t *testing.T, g *harness.Guest, node harness.Shell) {
	t.Helper()
	lid := strconv.Itoa(int(lidOf(g.Shell)))
	inside, outside := diagnose(g.Shell, "ibnetdiscover"), diagnose(node, "ibnetdiscover").Want(`"node1 HCA-1" lid `+lid+` `)
	if !slices.Equal(cablesIn(inside), cablesIn(outside)) {
		t.Errorf("the guest has found\n%s\nand the node\n%s", inside.Stdout, outside.Stdout)
	}
	last := 0
	for _, s := range []harness.Shell{node, g.Shell, node} {
		received, _ := strconv.Atoi(diagnose(s, "perfquery -x %s 1", lid).Find(`^PortRcvPkts:\.+(\d+)`)[1])
		if received < max(last, 1) {
			t.Errorf("the guest's port had received %d packets, and now %d", last, received)
		}
		last = received
	}
	for _, s := range []harness.Shell{g.Shell, node} {
		diagnose(s, "saquery").Want(`NodeDescription\.+node1 HCA-1`, `NodeDescription\.+node4 HCA-1`, `NodeDescription\.+switch1`)
		diagnose(s, "smpquery portinfo %s", lid).Want(`^Lid:\.+`+lid+`$`, "IsCommunicatonManagementSupported")
		diagnose(s, "sminfo").Want("SMINFO_MASTER")
	}
}

func checkMADsInCapturesAndFaults(t *testing.T, r rig) {
	capture := r.Shell.Start("softib", "capture", "--fabric", r.Name, "mads.pcapng")
	capture.AwaitOutput("capturing")
	lid := strconv.Itoa(int(lidOf(r.a.Shell)))
	r.withRule("drop,node=node1,direction=out,class=sm", func() {
		r.a.Try(harness.Argv("smpquery -t 100 -D nodedesc 0,1")...).WantStatus(255)
	})
	diagnose(r.a.Shell, "smpquery -D nodedesc 0,1").Want("switch1")
	diagnose(r.Node(plainNode), "perfquery %s 1", lid)
	capture.Signal(unix.SIGINT)
	capture.Succeed()
	r.Shell.Run(harness.Argv("tshark -r mads.pcapng -T fields -e infiniband.lrh.slid -e _ws.col.Info -e frame.comment")...).
		Want(`^65535\t.*SubnGet\(NodeInfo\)\tdropped: the fault rule`, `^65535\t.*SubnGet\(NodeDescription\)\t$`, `^`+lid+`\t.*PortCounters`)
}
