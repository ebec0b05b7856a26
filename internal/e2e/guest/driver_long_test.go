//go:build long

package guest

import (
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

// loneGuest returns a rig with one guest, whose ib0 is up, and an ordinary node that answers it.
func loneGuest(t *testing.T, options ...string) rig {
	harness.Slow(t)
	f := harness.Start(t, "--topology", "star:4", "--adapter", "mlx4", "--namespaces")
	r := rig{Fabric: f, a: f.Boot("node1", options...)}
	f.Node(plainNode).Run("true")
	bringUp(r.a)
	r.awaitPing(r.a, plainNode)
	return r
}

func TestASmallGuestBindsItsDriverAgainAfterARemoval(t *testing.T) {
	r := loneGuest(t, "--mem", "512M")
	r.a.WantNoWarning()
	r.Softib("fault", "add", "event,type=device_removal,node=node1")
	awaitRestart(r.a).Want("PCI can't be accessed")
	r.a.Run("ls", "/sys/class/infiniband").Reject("mlx4")
	r.awaitNoObjects(t, "node1")

	r.Softib("node", "restore", "node1")
	r.a.Script("cd /sys/bus/pci/drivers/mlx4_core; card=$(echo 0000:*); echo $card >unbind; echo $card >bind")
	bringUp(r.a)
	r.awaitPing(r.a, plainNode)
	r.a.WantNoWarning()
}

// The adapter then reaches a page only while the driver has it mapped, so a late or stray access fails.
func TestAGuestWorksBehindAnIOMMU(t *testing.T) {
	r := loneGuest(t, "--iommu")
	r.a.Script("cat /sys/class/infiniband/mlx4_0/device/iommu_group/type").Want("^DMA$")
	pair := harness.Pair{Server: r.a.Shell, Client: r.Node(plainNode), Addr: r.a.Addr()}
	server, _ := pair.Run(harness.Argv("ibv_rc_pingpong --events --chk -n 10 -s 65536")...)
	server.Want("^1310720 bytes in").Reject("invalid data")
	r.a.Run("rmmod", "mlx4_ib", "mlx4_core")
	r.a.WantNoWarning()
	r.Softib("why").Reject("guest has no memory", "firmware command")
}

func TestTheDriverWorksWithoutMSIX(t *testing.T) {
	r := loneGuest(t)
	r.a.Script("rmmod mlx4_ib mlx4_core; modprobe mlx4_core msi_x=0")
	bringUp(r.a)
	r.awaitPing(r.a, plainNode)
	r.a.Run("cat", "/proc/interrupts").Want(`^ *\d+: +[1-9].*IO-APIC.* mlx4_core@pci`)
	r.a.WantNoWarning()
}
