//go:build long

package guest

import (
	"strings"
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

// Strict mode delays every request and checks its buffers, and must find nothing to blame in Linux.
func TestKernelConsumersUnderStrict(t *testing.T) {
	r := startRig(t, "--strict")
	for _, c := range []check{{"IPoIBDatagram", checkIPoIBDatagram}, {"IPoIBConnected", checkIPoIBConnected}, {"NFS", checkNFS}, {"SRP", checkSRP}, {"NVMe", checkNVMe}} {
		t.Run(c.name, func(t *testing.T) { c.run(t, r.in(t)) })
	}
	r.Softib("why").Reject(`^\S+ +violation `)
	r.wantNoWarning()
}

// checkSRP leaves its target behind, so it is not among the checks that share a rig.
func checkSRP(t *testing.T, r rig) {
	read := func(g *harness.Guest, file string) string {
		return strings.TrimSpace(g.Run("cat", "/sys/class/infiniband/mlx4_0/"+file).Stdout)
	}
	r.b.Run("modprobe", "brd")
	r.b.Script("disk=/dev/ram1 initiator=%s\n%s", read(r.a, "ports/1/gids/0"), harness.CodeUnder(t, storagePage, "An SRP target"))
	r.a.Script("target=%s guid=%s\n%s", read(r.b, "ports/1/gids/0"), read(r.b, "node_guid"), harness.CodeUnder(t, storagePage, "An SRP initiator"))
	defer r.a.Script("echo 1 >/sys/class/srp_remote_ports/*/delete")
	r.a.Script("until [[ -b /dev/sda ]]; do sleep 0.1; done")
	r.writeAndRead("srp", "/dev/sda", "/dev/ram1")
	r.wantNoWarning()
}
