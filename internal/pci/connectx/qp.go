package connectx

import (
	"slices"

	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/provider/mellanox"
	"github.com/softib/softib/internal/provider/mlx4"
	"github.com/softib/softib/internal/wire"
)

// xrcTargetBit marks the number of an XRC queue pair that receives: see create_qp_common.
const xrcTargetBit = 1 << 23

// qp is a queue pair from RST2INIT_QP to 2RST_QP. No command creates or destroys one, so the adapter has none that is in RESET.
type qp struct {
	*adapter.QP
	context      []byte // as RST2INIT_QP had it
	uar          uint32
	ringDoorbell func() // nil for an XRC target
}

func (q *qp) number() uint32 { return uint32(q.Num) }

// createQP returns the queue pair that a context describes, in RESET.
func (d *Device) createQP(number wire.QPN, context []byte) (*qp, error) {
	code := qpService.Get(context)
	service, isKnown := services[code]
	_, _, isSpecial := d.identifySpecialQP(number)
	switch {
	case !isKnown || qpHasRSS.Get(context) || qpInlineReceive.Get(context):
		return nil, refuse(statusBadParam, "it has service type %d, and the card has RC, UC, UD, XRC and MLX, with no RSS and no inline receive", code)
	case isSpecial != (code == serviceMLX):
		return nil, refuse(statusBadParam, "the MLX transport is for QP0 and QP1, whose numbers CONF_SPECIAL_QP gives, and they have no other")
	case uint32(number)&(d.profile.qps-1) < reservedQPs:
		return nil, refuse(statusBadResourceState, "the firmware keeps qp %v", number)
	}
	q := &qp{context: slices.Clone(context), uar: qpUAR.Get(context)}
	var err error
	if service == wire.XRC && number&xrcTargetBit != 0 {
		q.QP, err = d.createXRCTarget(number, context)
	} else {
		q.QP, err = d.createOnRings(number, service, context)
		if err == nil {
			q.ringDoorbell = mlx4.Attach(q.QP)
		}
	}
	if err != nil {
		return nil, err
	}
	q.Owner, d.queues.qps[number] = q, q
	return q, nil
}

func (d *Device) createXRCTarget(number wire.QPN, context []byte) (*adapter.QP, error) {
	xrcd, err := d.useXRCD(qpXRCD.Get(context))
	if err != nil {
		return nil, err
	}
	defer d.releaseXRCD(qpXRCD.Get(context))
	ref, err := xrcd.CreateNumberedTarget(number)
	if err != nil {
		return nil, err
	}
	return ref.QP, nil
}

func (d *Device) createOnRings(number wire.QPN, service wire.Service, context []byte) (*adapter.QP, error) {
	init, err := d.readQPInit(service, context)
	if err != nil {
		return nil, err
	}
	layout, err := d.readLayout(context, &init)
	if err != nil {
		return nil, err
	}
	pd, err := d.usePD(qpPD.Get(context))
	if err != nil {
		return nil, err
	}
	defer d.releasePD(pd)
	create := pd.CreateNumberedQP
	if service == wire.XRC {
		create = pd.CreateNumberedXRCInitiator
	} else if qpService.Get(context) == serviceMLX {
		create, layout.SendRaw = pd.CreateManagementQP, d.rawSenderOf(number)
	}
	q, err := create(number, init, d.queues.rings.QPRings(layout))
	if err == nil && qpReservedLKey.Get(context) {
		d.allowReservedLKey(q)
	}
	return q, err
}

// allowReservedLKey gives the key to whole protection domains. Linux asks for it only on queue pairs of the kernel, which share none with a program.
func (d *Device) allowReservedLKey(q *adapter.QP) {
	q.PD.AllowReservedLKey(reservedLKey, d.memory)
	if q.SRQ != nil {
		q.SRQ.PD().AllowReservedLKey(reservedLKey, d.memory)
	}
}

// readQPInit finds the other queues that a context names.
func (d *Device) readQPInit(service wire.Service, context []byte) (init adapter.QPInit, err error) {
	sends, err := d.findCQ(qpSendCQ.Get(context))
	if err != nil {
		return init, err
	}
	receives, err := d.findCQ(qpReceiveCQ.Get(context))
	if err != nil {
		return init, err
	}
	init = adapter.QPInit{Service: service, SendCQ: sends.CQ, ReceiveCQ: receives.CQ}
	if !qpHasSRQ.Get(context) {
		return init, nil
	}
	if qpService.Get(context) == serviceMLX || service == wire.XRC {
		return init, refuse(statusBadParam, "a queue pair of XRC or the MLX transport cannot have a shared receive queue")
	}
	shared, err := d.findSRQ(qpSRQ.Get(context))
	if err == nil {
		init.SRQ = shared.SRQ
	}
	return init, err
}

// readLayout describes the rings, and gives init their capacity.
func (d *Device) readLayout(context []byte, init *adapter.QPInit) (mlx4.QPLayout, error) {
	buffer, err := d.locateBuffer(context[qpEntriesAt:], context[qpRecordAt:])
	segments, limits := 1<<qpLogSendSegments.Get(context), &d.adapter.Model.Limits
	l := mlx4.QPLayout{Buffer: buffer, LogSends: qpLogSends.Get(context), SendShift: mellanox.CeilLog2(segments * mellanox.SegmentSize)}
	if init.SRQ == nil && init.Service != wire.XRC { // otherwise the driver leaves nonsense in these fields
		l.Receives, l.ReceiveSGEs = 1<<qpLogReceives.Get(context), 1<<qpLogReceiveSGEs.Get(context)
	}
	if qpFastRegister.Get(context) {
		l.PageLists = d.memory
	}
	init.Capacity = adapter.Capacity{
		SendDepth: withinLimit(1<<l.LogSends, limits.MaxQPWR), SendSGEs: min(segments-1, limits.MaxSGE),
		ReceiveDepth: withinLimit(l.Receives, limits.MaxQPWR), ReceiveSGEs: withinLimit(l.ReceiveSGEs, limits.MaxSGE),
	}
	return l, err
}

// forgetQP follows the destruction of the adapter's queue pair.
func (d *Device) forgetQP(q *qp) {
	delete(d.queues.qps, q.Num)
	d.releasePD(q.PD)
	d.releaseXRCD(qpXRCD.Get(q.context))
}
