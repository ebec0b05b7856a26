package guest

import (
	"testing"

	"github.com/softib/softib/internal/daemon/control"
	"github.com/softib/softib/internal/e2e/harness"
)

func init() {
	register("Reload", checkReload)
	register("FatalError", checkFatalError)
}

// wantWorking brings up IPoIB in the second guest, whose driver has just started, and has it carry packets both ways.
func (r rig) wantWorking() {
	r.b.AwaitActive()
	r.b.StartIPoIB()
	// A new ib0 may have another queue pair number, which is part of its link address.
	r.a.Run("ip", "neigh", "flush", "dev", "ib0")
	r.b.Script("until ping -c 1 -W 1 -s 4000 %s; do sleep 0.2; done", r.a.Addr())
}

func checkReload(t *testing.T, r rig) {
	r.b.Run("rmmod", "mlx4_ib", "mlx4_core")
	left := r.NodeStatus(r.b.Node).Adapters[0].Objects
	if left != (control.Objects{}) {
		t.Errorf("the unloaded driver has left %+v", left)
	}
	r.b.LoadDriver()
	r.wantWorking()
	r.b.Run("cat", "/proc/interrupts").Want(`^ *\d+: +[1-9].*MSI.* mlx4-async@pci`)
	r.b.Run("ibv_devinfo", "-v").Want(`fw_ver:\s+2\.9\.1000`, `vendor_part_id:\s+26428`, `board_id:\s+softib`, `max_cq:\s+65408`, `max_qp_wr:\s+16351`)
	r.wantNoWarning()
}

// awaitRestart waits until the driver has tried to start the card again. It returns the kernel's messages and
// clears them, since Linux complains of each command that it cannot post meanwhile.
func awaitRestart(g *harness.Guest) harness.Result {
	g.Script("until [[ $(dmesg) == *'mlx4_restart_one was ended'* ]]; do sleep 0.5; done")
	return g.Run("dmesg", "--read-clear").Want("Internal error detected").Reject("WARNING:", "BUG:", "Oops", "timed out")
}

func checkFatalError(t *testing.T, r rig) {
	r.b.WantNoWarning()
	r.b.Run("dmesg", "--clear")
	r.withRule("event,type=device_fatal,node="+r.b.Node, func() {
		awaitRestart(r.b).Want("device was reset successfully", "mlx4_restart_one was ended, ret=0")
	})
	r.b.VM.AwaitOutput("IBV_EVENT_DEVICE_FATAL")
	r.wantWorking()
	r.wantNoWarning()
}
