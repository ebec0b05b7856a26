package connectx

import (
	"fmt"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/provider/mlx4"
	"github.com/softib/softib/internal/wire"
)

// The special queue pairs have four numbers in a row: QP0 of each port, and then QP1 of each. See get_sqp_num.
const (
	maxPorts           = 2
	specialQPCount     = 2 * maxPorts
	specialQPAlignment = 8
)

// configureSpecialQPs takes the first number, or 0 when the driver is unloaded.
func (d *Device) configureSpecialQPs(c *call) error {
	first := numberIn(c)
	if first%specialQPAlignment != 0 || uint32(first) >= d.profile.qps {
		return refuse(statusBadParam, "%v is not a multiple of %d within the table of queue pairs", first, specialQPAlignment)
	}
	for i := range wire.QPN(specialQPCount) {
		if d.queues.qps[first+i] != nil || d.queues.qps[d.queues.specialQPs+i] != nil {
			return refuse(statusResourceBusy, "the special queue pairs, both old and new, must be in RESET")
		}
	}
	d.queues.specialQPs = first
	return nil
}

// identifySpecialQP returns the port of one of the driver's numbers and its number on the wire, if it is that of a QP0 or QP1.
func (d *Device) identifySpecialQP(number wire.QPN) (port fabric.PortNum, onWire wire.QPN, ok bool) {
	i := number - d.queues.specialQPs
	return fabric.PortNum(i%maxPorts) + 1, i / maxPorts, d.queues.specialQPs != 0 && i < specialQPCount
}

// specialQP returns QP0 or QP1 of a port, or nil while it is in RESET.
func (d *Device) specialQP(port fabric.PortNum, onWire wire.QPN) *qp {
	if d.queues.specialQPs == 0 {
		return nil
	}
	return d.queues.qps[d.queues.specialQPs+onWire*maxPorts+wire.QPN(port-1)]
}

func (d *Device) rawSenderOf(number wire.QPN) func(*mlx4.RawPacket) error {
	port, onWire, _ := d.identifySpecialQP(number)
	return func(p *mlx4.RawPacket) error { return d.sendManagement(port, onWire, p) }
}

// receiveManagement gives the driver the MADs of a train. It checks no key, and reports drops to the train's origin.
func (d *Device) receiveManagement(port fabric.PortNum, onWire wire.QPN, t *wire.Train, pkeyIndex uint16) {
	q := d.specialQP(port, onWire)
	if q == nil {
		t.ReportDrop(fmt.Sprintf("the guest on %v has not started QP%d of port %d", d.adapter.Node, uint32(onWire), port))
		return
	}
	q.Deliver(t, pkeyIndex)
}
