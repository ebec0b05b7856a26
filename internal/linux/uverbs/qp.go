package uverbs

import (
	"math"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/abi"
	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/provider"
	"github.com/softib/softib/internal/provider/ioctl"
	"github.com/softib/softib/internal/why"
	"github.com/softib/softib/internal/wire"
)

var services = map[uint8]wire.Service{abi.QPTypeRC: wire.RC, abi.QPTypeUC: wire.UC, abi.QPTypeUD: wire.UD, abi.QPTypeXRCSend: wire.XRC}

func (f *file) qpInit(in *abi.ExCreateQP) (init adapter.QPInit, err error) {
	service, ok := services[in.QPType]
	isDriverQP := in.QPType == abi.QPTypeDriver && f.device.Driver.HasDriverQPs
	if !ok && !isDriverQP {
		return init, why.Errorf(unix.EOPNOTSUPP, "%s: this adapter has no queue pairs of type %d (enum ibv_qp_type)", provider.VerbCreateQP, in.QPType)
	}
	var flags uint32
	if f.Adapter.Model.BlocksOwnMulticast {
		flags = abi.QPBlockOwnMulticast
	}
	if in.CreateFlags&^flags != 0 || in.CompMask != 0 {
		return init, why.Errorf(unix.EOPNOTSUPP, "%s: create_flags are %#x and comp_mask is %#x, and this adapter supports only %#x and 0",
			provider.VerbCreateQP, in.CreateFlags, in.CompMask, flags)
	}
	send, err := f.CQs.Get(provider.VerbCreateQP, in.SendCQHandle)
	if err != nil {
		return init, err
	}
	if in.QPType == abi.QPTypeXRCSend { // it has none
		in.RecvCQHandle = in.SendCQHandle
	}
	receive, err := f.CQs.Get(provider.VerbCreateQP, in.RecvCQHandle)
	if err != nil {
		return init, err
	}
	init = adapter.QPInit{
		Service: service, SendCQ: send, ReceiveCQ: receive, SignalAll: in.SQSigAll != 0,
		NoOwnMulticast: in.CreateFlags&abi.QPBlockOwnMulticast != 0,
		Capacity: adapter.Capacity{
			SendDepth: int(in.MaxSendWR), SendSGEs: int(in.MaxSendSGE), Inline: int(in.MaxInlineData),
			ReceiveDepth: int(in.MaxRecvWR), ReceiveSGEs: int(in.MaxRecvSGE),
		},
	}
	if in.IsSRQ != 0 {
		init.SRQ, err = f.SRQs.Get(provider.VerbCreateQP, in.SRQHandle)
	}
	return init, err
}

// newQP does the work of all three ways to create one.
func (f *file) newQP(r *request, in *abi.ExCreateQP, asyncFD int) (resp abi.CreateQPResp, err error) {
	if in.QPType == abi.QPTypeXRCReceive {
		return f.newXRCTarget(r, in, asyncFD)
	}
	init, err := f.qpInit(in)
	if err != nil {
		return resp, err
	}
	pd, err := f.PDs.Get(provider.VerbCreateQP, in.PDHandle)
	if err != nil {
		return resp, err
	}
	source, err := f.newAsyncSource(r, provider.VerbCreateQP, asyncFD, in.UserHandle)
	if err != nil {
		return resp, err
	}
	driverInit := provider.QPInit{QPInit: init, PD: pd, Type: in.QPType, Handle: f.QPs.Next()}
	qp, err := f.driver.CreateQP(&r.UData, &driverInit)
	if err != nil {
		return resp, err
	}
	// A server may open the device and then leave the rest to a child. Explanations go to that.
	f.Context.Program = r.Program()
	handle := f.QPs.Add(qp)
	qp.Owner = source
	resp = abi.CreateQPResp{QPHandle: handle, Cap: capOf(qp)}
	if !driverInit.HidesNumber {
		resp.QPN = uint32(qp.Num)
	}
	return resp, nil
}

func capOf(qp *adapter.QP) abi.QPCap {
	return abi.QPCap{
		MaxSendWR: uint32(qp.SendDepth), MaxSendSGE: uint32(qp.SendSGEs), MaxInlineData: uint32(qp.Inline),
		MaxRecvWR: uint32(qp.ReceiveDepth), MaxRecvSGE: uint32(qp.ReceiveSGEs),
	}
}

func (f *file) createQP(r *request, in abi.CreateQP) error {
	resp, err := f.newQP(r, &abi.ExCreateQP{QPInit: in.QPInit}, -1)
	if err == nil {
		respond(r, resp)
	}
	return err
}

func (f *file) createQPEx(r *request, in abi.ExCreateQP) error {
	resp, err := f.newQP(r, &in, -1)
	if err == nil {
		respond(r, abi.ExCreateQPResp{Base: resp, ResponseLength: responseLength[abi.ExCreateQPResp](r)})
	}
	return err
}

func (f *file) createQPMethod(r *request) error {
	flags := r.Attrs.Number32(abi.AttrQPFlags)
	in := abi.ExCreateQP{CreateFlags: flags &^ abi.QPSignalAll, QPInit: abi.QPInit{
		UserHandle:   r.Attrs.Number(abi.AttrQPUserHandle),
		QPType:       uint8(min(r.Attrs.Number(abi.AttrQPType), math.MaxUint8)),
		PDHandle:     r.Attrs.Handle(abi.AttrQPPD),
		SendCQHandle: r.Attrs.Handle(abi.AttrQPSendCQ),
		RecvCQHandle: r.Attrs.Handle(abi.AttrQPRecvCQ),
		SRQHandle:    r.Attrs.Handle(abi.AttrQPSRQ),
		IsSRQ:        flag(r.Attrs.Has(abi.AttrQPSRQ)),
		SQSigAll:     flag(flags&abi.QPSignalAll != 0),
		QPCap:        abi.Decode[abi.QPCap](r.Attrs.Input(abi.AttrQPCap)),
	}}
	if in.QPType == abi.QPTypeXRCReceive {
		in.PDHandle = r.Attrs.Handle(abi.AttrQPXRCD)
	}
	resp, err := f.newQP(r, &in, r.Attrs.Descriptor(abi.AttrQPEventFD))
	if err == nil {
		r.Attrs.SetHandle(abi.AttrHandle, resp.QPHandle)
		ioctl.SetOutput(r.Attrs, abi.AttrQPRespCap, resp.Cap)
		ioctl.SetOutput(r.Attrs, abi.AttrQPRespQPN, resp.QPN)
	}
	return err
}

func flag(set bool) uint8 {
	if set {
		return 1
	}
	return 0
}

func (f *file) destroyQP(r *request, handle uint32) (eventsRead uint32, err error) {
	if ref, ok := f.targetRefs[handle]; ok {
		return f.releaseTargetRef(handle, ref)
	}
	qp, err := f.QPs.Destroy(handle, func(qp *adapter.QP) error { return f.driver.DestroyQP(&r.UData, qp) })
	if err != nil {
		return 0, err
	}
	f.Doorbell.Allow(handle, false)
	return withdrawAsyncEvents(qp.Owner), nil
}

// postSend finds any requests within the input if that came by ioctl, and after it if by write.
func (f *file) postSend(r *request, in []byte) error {
	qp, err := f.QPs.Get("post send", abi.Decode[abi.PostSend](in).QPHandle)
	if err != nil {
		return err
	}
	return f.driver.PostSend(&r.UData, qp, slices.Concat(in, r.In), r.response)
}

func (f *file) attachMulticast(_ *request, in abi.AttachMcast) error {
	qp, err := f.QPs.Get("attach to multicast group", in.QPHandle)
	if err != nil {
		return err
	}
	return qp.AttachMulticast(in.GID, wire.LID(in.MLID))
}

func (f *file) detachMulticast(_ *request, in abi.AttachMcast) error {
	qp, err := f.QPs.Get("detach from multicast group", in.QPHandle)
	if err != nil {
		return err
	}
	return qp.DetachMulticast(in.GID, wire.LID(in.MLID))
}
