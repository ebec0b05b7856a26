package guest

import (
	"crypto/sha256"
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

func init() { register("ISER", checkISER) }

const iserTarget, iserInitiator = "iqn.2026-01.test.softib:disk", "iqn.2026-01.test.softib:client"

// The guest reads a disk that tgtd serves, and copies its first half over its second.
func checkISER(t *testing.T, r rig) {
	const half, iserPort = 1 << 20, 3260
	harness.Require(t, "iscsid", "iscsiadm", "tgtadm")
	content := slices.Repeat(harness.WitnessPattern(3), 17)[:2*half]
	image := r.Shell.WriteFile("disk.img", string(content))
	node := r.Node(plainNode).WithEnv("TGT_IPC_SOCKET=" + harness.TempDir(t) + "/tgtd")
	tgtd := node.Start(harness.Argv("tgtd --foreground --iser pool_sz_mb=128")...)
	r.AwaitListener(tgtd, plainNode, iserPort)
	node.Run("sh", "-ec", fmt.Sprintf(`until tgtadm --op show --mode system; do sleep 0.1; done
		admin="tgtadm --lld iser --tid 1"
		$admin --op new --mode target --targetname %s
		$admin --op new --mode logicalunit --lun 1 --backing-store %s
		$admin --op bind --mode target --initiator-address ALL
		$admin --op bind --mode target --initiator-name %s`, iserTarget, image, iserInitiator))

	r.a.Tolerate(`Power-on or device reset occurred`) // what any SCSI disk says first
	r.a.Script(`modprobe sd_mod; mkdir -p /run/lock; echo InitiatorName=%s > /etc/iscsi/initiatorname.iscsi`, iserInitiator)
	iscsid := r.a.Start("iscsid", "--foreground")
	iscsid.Await("iscsid listened", func() bool { return r.a.Run("cat", "/proc/net/unix").Has("ISCSIADM") })
	session := fmt.Sprintf("iscsiadm -m node -T %s -p %s -I iser", iserTarget, r.Addr(plainNode))
	r.WantLinkBytes(4*half, func() {
		r.a.Script("%s", harness.CodeUnder(t, manualPage, "iSER"))
		r.a.Script(`until dd if=/dev/sda count=1 iflag=direct of=/dev/null; do sleep 0.2; done
			dd if=/dev/sda bs=%[2]d iflag=direct | sha256sum
			dd if=/dev/sda of=/dev/sda bs=%[2]d count=1 seek=1 iflag=direct oflag=direct conv=fsync
			%[1]s --logout; %[1]s -o delete`, session, half).Want(fmt.Sprintf("^%x ", sha256.Sum256(content)))
	})
	if written, err := os.ReadFile(image); err != nil || !slices.Equal(written, slices.Repeat(content[:half], 2)) {
		t.Errorf("the file differs from what was written: %v", err)
	}
}
