package connectx

import (
	"github.com/softib/softib/internal/provider/mlx4"
	"github.com/softib/softib/internal/wire"
)

// The words of a UAR that name a queue: MLX4_SEND_DOORBELL and MLX4_CQ_DOORBELL.
const (
	sendDoorbell = 0x14
	cqDoorbell   = 0x20
)

// A provider copies requests to the halves of a BlueFlame register in turn. The second word of each names the queue pair.
const (
	blueFlameBufferSize = 1 << logBlueFlameSize / 2
	blueFlameDoorbell   = 4
)

// writeUAR takes a write that lies within one page of BAR 2. Pages from uarPages on are BlueFlame's.
//
// Every doorbell traps, so the daemon sleeps while the guest does. A request that is copied to a BlueFlame register
// is in its ring too, and is read from there.
func (d *Device) writeUAR(page, offset int, data []byte) {
	uar := uint32(page % uarPages)
	for ; len(data) >= 4; offset, data = offset+4, data[4:] {
		switch {
		case page >= uarPages && offset%blueFlameBufferSize == blueFlameDoorbell, page < uarPages && offset == sendDoorbell:
			d.ringSendQueue(uar, wire.QPN(be.Uint32(data)>>8))
		case page < uarPages && offset == cqDoorbell:
			d.queues.armCommands[uar] = be.Uint32(data)
		case page < uarPages && offset == cqDoorbell+4:
			d.ringCQ(uar, d.queues.armCommands[uar], be.Uint32(data))
		}
	}
}

// ringSendQueue heeds only the UAR that the context names, so that no program in the guest can ring another's doorbell.
func (d *Device) ringSendQueue(uar uint32, number wire.QPN) {
	q := d.queues.qps[number]
	if q != nil && q.uar == uar && q.ringDoorbell != nil {
		q.ringDoorbell()
	}
}

func (d *Device) ringCQ(uar, command, index uint32) {
	q := d.queues.cqs[command&indexMask]
	if q != nil && q.uar == uar {
		mlx4.ArmCQ(q.CQ, command, index)
	}
}
