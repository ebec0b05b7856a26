//go:build long

package guest

import (
	"fmt"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/e2e/harness"
	"github.com/softib/softib/internal/mad"
)

// wantManager waits until the guest's port has been made Active by the manager with a GUID, and then uses the fabric.
func (r rig) wantManager(t *testing.T, guid string) {
	t.Helper()
	r.a.AwaitActive()
	r.a.StartIPoIB()
	r.eachWay(t, func(_ *testing.T, p peers) { p.rping("0.0.0.0", p.server.addr) })
	diagnose(r.a.Shell, "sminfo").Want("sm guid " + guid)
	wantDiagnostics(t, r.a, r.Node(plainNode))
}

// One guest has one manager after another. Each finds the guest's port in Init.
func TestEachSubnetManagerBringsAGuestUp(t *testing.T) {
	const builtIn, onNode1, onNode4 = "0x2c90400000010", "0x2c90300000011", "0x2c90300000041"
	harness.Slow(t)
	f := harness.Start(t, "--topology", "star:4", "--adapter", "mlx4", "--namespaces")
	r := rig{Fabric: f, a: f.Boot("node1")}
	// answersOf loads the driver afresh, and returns what the administrator then tells Linux.
	answersOf := func(guid string) map[string]string {
		all := captureMADs(t, f, func() {
			r.a.Script("modprobe -r mlx4_ib mlx4_core")
			r.a.LoadDriver()
			r.wantManager(t, guid)
		})
		lid := lidOf(r.a.Shell)
		return byKind(all, func(m capturedMAD) bool { return m.DLID == lid && m.Class() == mad.ClassSA })
	}
	ours := answersOf(builtIn)

	// Every Set must now have the M_Key, which the card checks when Linux passes it on.
	options := []string{"--config", f.Shell.WriteFile("opensm.conf", "m_key 0x1234\n"),
		"--Pconfig", f.Shell.WriteFile("partitions.conf", "Default=0x7fff,ipoib: ALL=full;\nfive=5,ipoib: ALL=full;\n")}
	opensm := f.Node(spareNode).StartOpenSM(append(options, "--timeout", "5000")...)
	opensm.AwaitOutput("SUBNET UP")
	const paths, groups = 2, 3
	wantAlike(t, ours, answersOf(onNode4), paths+groups)
	r.a.Run("cat", "/sys/class/infiniband/mlx4_0/ports/1/pkeys/1").Want("0x8005")
	for _, description := range []string{"renamed", "node1 HCA-1"} { // OpenSM does not sweep, so only the card's trap can tell it
		r.a.Script("printf %q > /sys/class/infiniband/mlx4_0/node_desc", description)
		opensm.Await("OpenSM knew the description", func() bool { return diagnose(f.Node(plainNode), "saquery").Has(`\.` + description + `$`) })
	}
	opensm.Signal(unix.SIGTERM)
	opensm.Wait()

	opensm = r.a.WithEnv("OSM_CACHE_DIR=/tmp", "OSM_TMP_DIR=/tmp").Start(append(harness.Argv("opensm --log_file stdout -d2 --sweep 1 --timeout 5000"), options...)...)
	opensm.AwaitOutput("SUBNET UP")
	for _, state := range []string{"down", "up"} {
		f.Softib("link", state, "node1:1")
	}
	r.wantManager(t, onNode1)

	r.a.WantNoWarning()
	r.a.PowerOff()
	harness.Eventually(t, "node1 is an ordinary node again", func() bool { return f.Node("node1").Try("ibstat").Has("State: Active") })
	again := peers{f, t, peerOn(f, f.Node("node1"), "node1"), peerOn(f, f.Node(plainNode), plainNode)}
	again.client.awaitPing("%s", again.server.addr)
	again.rping("0.0.0.0", again.server.addr)
	diagnose(again.server.Shell, "sminfo").Want(fmt.Sprint("sm guid ", builtIn))
}
