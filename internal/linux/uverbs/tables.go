package uverbs

import (
	"github.com/softib/softib/internal/abi"
	"github.com/softib/softib/internal/provider/ioctl"
)

const (
	noResponse     = 0
	handleResponse = 4
)

var commands = map[abi.Command]command{
	abi.CmdGetContext:  newCommand("GET_CONTEXT", abi.Size[abi.GetContextResp](), (*file).getContext),
	abi.CmdQueryDevice: newCommand("QUERY_DEVICE", abi.Size[abi.QueryDeviceResp](), (*file).queryDevice),
	abi.CmdQueryPort:   newCommand("QUERY_PORT", abi.Size[abi.QueryPortResp](), (*file).queryPort),

	abi.CmdAllocPD:   newCommand("ALLOC_PD", handleResponse, (*file).allocPD),
	abi.CmdDeallocPD: freeCommand("DEALLOC_PD", (*file).deallocPD),
	abi.CmdRegMR:     newCommand("REG_MR", abi.Size[abi.RegMRResp](), (*file).registerMR),
	abi.CmdReregMR:   newCommand("REREG_MR", abi.Size[abi.ReregMRResp](), (*file).reregisterMR),
	abi.CmdDeregMR:   freeCommand("DEREG_MR", (*file).deregisterMR),
	abi.CmdAllocMW:   newCommand("ALLOC_MW", abi.Size[abi.AllocMWResp](), (*file).allocMW),
	abi.CmdDeallocMW: freeCommand("DEALLOC_MW", (*file).deallocMW),
	abi.CmdCreateAH:  newCommand("CREATE_AH", handleResponse, (*file).createAH),
	abi.CmdDestroyAH: freeCommand("DESTROY_AH", (*file).destroyAH),

	abi.CmdCreateCompChannel: newCommand("CREATE_COMP_CHANNEL", handleResponse, (*file).createCompChannel),
	abi.CmdCreateCQ:          newCommand("CREATE_CQ", abi.Size[abi.CreateCQResp](), (*file).createCQ),
	abi.CmdResizeCQ:          newCommand("RESIZE_CQ", abi.Size[abi.ResizeCQResp](), (*file).resizeCQ),
	abi.CmdReqNotifyCQ:       newCommand("REQ_NOTIFY_CQ", noResponse, (*file).armCQ),
	abi.CmdDestroyCQ:         destroyCommand("DESTROY_CQ", (*file).destroyCQ),

	abi.CmdCreateQP:    newCommand("CREATE_QP", abi.Size[abi.CreateQPResp](), (*file).createQP),
	abi.CmdQueryQP:     newCommand("QUERY_QP", abi.Size[abi.QueryQPResp](), (*file).queryQP),
	abi.CmdModifyQP:    newCommand("MODIFY_QP", noResponse, (*file).modifyQP),
	abi.CmdDestroyQP:   destroyCommand("DESTROY_QP", (*file).destroyQP),
	abi.CmdPostSend:    {"POST_SEND", abi.Size[abi.PostSend](), handleResponse, (*file).postSend},
	abi.CmdAttachMcast: newCommand("ATTACH_MCAST", noResponse, (*file).attachMulticast),
	abi.CmdDetachMcast: newCommand("DETACH_MCAST", noResponse, (*file).detachMulticast),

	abi.CmdOpenXRCD:   newCommand("OPEN_XRCD", handleResponse, (*file).openXRCD),
	abi.CmdCloseXRCD:  freeCommand("CLOSE_XRCD", (*file).closeXRCD),
	abi.CmdOpenQP:     newCommand("OPEN_QP", abi.Size[abi.CreateQPResp](), (*file).openQP),
	abi.CmdCreateSRQ:  newCommand("CREATE_SRQ", abi.Size[abi.CreateSRQResp](), (*file).createSRQ),
	abi.CmdCreateXSRQ: newCommand("CREATE_XSRQ", abi.Size[abi.CreateSRQResp](), (*file).createTypedSRQ),
	abi.CmdModifySRQ:  newCommand("MODIFY_SRQ", noResponse, (*file).modifySRQ),
	abi.CmdQuerySRQ:   newCommand("QUERY_SRQ", abi.Size[abi.QuerySRQResp](), (*file).querySRQ),
	abi.CmdDestroySRQ: destroyCommand("DESTROY_SRQ", (*file).destroySRQ),

	// The oldest programs end these responses with response_length, and these inputs with comp_mask.
	abi.CmdExtended | abi.CmdQueryDevice: newCommand("EX_QUERY_DEVICE", abi.Size[abi.QueryDeviceResp]()+8, (*file).queryDeviceEx),
	abi.CmdExtended | abi.CmdCreateCQ: newCommand("EX_CREATE_CQ", abi.Size[abi.ExCreateCQResp](), (*file).createCQEx).
		withMinInput(abi.Size[abi.ExCreateCQ]() - 8),
	abi.CmdExtended | abi.CmdCreateQP: newCommand("EX_CREATE_QP", abi.Size[abi.ExCreateQPResp](), (*file).createQPEx).
		withMinInput(abi.Size[abi.QPInit]() + 4),
	abi.CmdExtended | abi.CmdModifyQP: newCommand("EX_MODIFY_QP", abi.Size[abi.ExModifyQPResp](), (*file).modifyQPEx).
		withMinInput(abi.Size[abi.ModifyQP]()),
}

// absentCommands names the features that programs ask for and this adapter lacks.
var absentCommands = map[abi.Command]string{
	abi.CmdCreateFlow: "flow steering",
	abi.CmdCreateWQ:   "a receive work queue",
	abi.CmdModifyCQ:   "CQ moderation",
}

// probedMethods are newer than Linux 6.12. rdma-core 65 tries them unasked, and does as well without them.
var probedMethods = []abi.Method{abi.MethodRegMR, abi.MethodQueryPortSpeed}

var contextAttrs = ioctl.Specs{
	abi.AttrContextNumCompVectors: ioctl.Optional(ioctl.OutputOf[uint32]()),
	abi.AttrContextCoreSupport:    ioctl.Optional(ioctl.OutputOf[uint64]()),
}

var methods = map[abi.Method]method{
	abi.MethodInvokeWrite: {"INVOKE_WRITE", (*file).invokeWrite, ioctl.Specs{
		abi.AttrInvokeWriteCmd: ioctl.Number,
		abi.AttrInvokeCoreIn:   ioctl.Optional(ioctl.AnyInput),
		abi.AttrInvokeCoreOut:  ioctl.Optional(ioctl.AnyOutput),
	}},
	abi.MethodGetContext:      {"GET_CONTEXT", (*file).getContextMethod, contextAttrs},
	abi.MethodQueryContext:    {"QUERY_CONTEXT", (*file).queryContextMethod, contextAttrs},
	abi.MethodAsyncEventAlloc: {"ASYNC_EVENT_ALLOC", (*file).allocAsyncFileMethod, ioctl.Specs{abi.AttrHandle: ioctl.Object}},
	abi.MethodQueryPort: {"QUERY_PORT", (*file).queryPortMethod, ioctl.Specs{
		abi.AttrQueryPortNum:  ioctl.Number,
		abi.AttrQueryPortResp: ioctl.OutputOf[abi.QueryPortResp]().OrLonger(),
	}},
	abi.MethodQueryGIDEntry: {"QUERY_GID_ENTRY", (*file).queryGIDEntryMethod, ioctl.Specs{
		abi.AttrGIDEntryPort:  ioctl.Number,
		abi.AttrGIDEntryIndex: ioctl.Number,
		abi.AttrGIDEntryFlags: ioctl.Number,
		abi.AttrGIDEntryResp:  ioctl.OutputOf[abi.GIDEntry]().OrLonger(),
	}},
	abi.MethodQueryGIDTable: {"QUERY_GID_TABLE", (*file).queryGIDTableMethod, ioctl.Specs{
		abi.AttrGIDTableEntrySize:  ioctl.Number,
		abi.AttrGIDTableFlags:      ioctl.Optional(ioctl.Number),
		abi.AttrGIDTableEntries:    ioctl.AnyOutput,
		abi.AttrGIDTableNumEntries: ioctl.OutputOf[uint64](),
	}},

	abi.MethodPDDestroy:   freeMethod("PD_DESTROY", (*file).deallocPD),
	abi.MethodXRCDDestroy: freeMethod("XRCD_DESTROY", (*file).closeXRCD),
	abi.MethodAHDestroy:   freeMethod("AH_DESTROY", (*file).destroyAH),
	abi.MethodMWDestroy:   freeMethod("MW_DESTROY", (*file).deallocMW),
	abi.MethodMRDestroy:   freeMethod("MR_DESTROY", (*file).deregisterMR),
	abi.MethodAdviseMR: {"ADVISE_MR", (*file).adviseMRMethod, ioctl.Specs{
		abi.AttrAdvisePD:     ioctl.Object,
		abi.AttrAdviseAdvice: ioctl.Number,
		abi.AttrAdviseFlags:  ioctl.Number,
		abi.AttrAdviseSGEs:   ioctl.InputOf[abi.SGE]().OrLonger(),
	}},
	abi.MethodRegDMABufMR: {"REG_DMABUF_MR", (*file).registerDMABufMethod, ioctl.Specs{
		abi.AttrHandle:       ioctl.Object,
		abi.AttrDMABufPD:     ioctl.Object,
		abi.AttrDMABufOffset: ioctl.InputOf[uint64](),
		abi.AttrDMABufLength: ioctl.InputOf[uint64](),
		abi.AttrDMABufIOVA:   ioctl.InputOf[uint64](),
		abi.AttrDMABufFD:     ioctl.InputOf[int32](),
		abi.AttrDMABufAccess: ioctl.Optional(ioctl.Number),
		abi.AttrDMABufLKey:   ioctl.OutputOf[uint32](),
		abi.AttrDMABufRKey:   ioctl.OutputOf[uint32](),
	}},
	abi.MethodQueryMR: {"QUERY_MR", (*file).queryMRMethod, ioctl.Specs{
		abi.AttrHandle:        ioctl.Object,
		abi.AttrQueryMRLKey:   ioctl.OutputOf[uint32](),
		abi.AttrQueryMRRKey:   ioctl.OutputOf[uint32](),
		abi.AttrQueryMRLength: ioctl.OutputOf[uint64](),
		abi.AttrQueryMRIOVA:   ioctl.Optional(ioctl.OutputOf[uint64]()),
	}},

	abi.MethodCQDestroy: destroyMethod("CQ_DESTROY", (*file).destroyCQ),
	abi.MethodCQCreate: {"CQ_CREATE", (*file).createCQMethod, ioctl.Specs{
		abi.AttrHandle:        ioctl.Object,
		abi.AttrCQEntries:     ioctl.InputOf[uint32](),
		abi.AttrCQUserHandle:  ioctl.InputOf[uint64](),
		abi.AttrCQCompChannel: ioctl.Optional(ioctl.Object),
		abi.AttrCQCompVector:  ioctl.InputOf[uint32](),
		abi.AttrCQFlags:       ioctl.Optional(ioctl.Number),
		abi.AttrCQEventFD:     ioctl.Optional(ioctl.Object),
		abi.AttrCQRespEntries: ioctl.OutputOf[uint32](),
	}},
	abi.MethodQPDestroy: destroyMethod("QP_DESTROY", (*file).destroyQP),
	abi.MethodQPCreate: {"QP_CREATE", (*file).createQPMethod, ioctl.Specs{
		abi.AttrHandle:       ioctl.Object,
		abi.AttrQPPD:         ioctl.Optional(ioctl.Object),
		abi.AttrQPXRCD:       ioctl.Optional(ioctl.Object),
		abi.AttrQPSendCQ:     ioctl.Optional(ioctl.Object),
		abi.AttrQPRecvCQ:     ioctl.Optional(ioctl.Object),
		abi.AttrQPSRQ:        ioctl.Optional(ioctl.Object),
		abi.AttrQPUserHandle: ioctl.InputOf[uint64](),
		abi.AttrQPCap:        ioctl.InputOf[abi.QPCap]().OrLonger(),
		abi.AttrQPType:       ioctl.Number,
		abi.AttrQPFlags:      ioctl.Optional(ioctl.Number),
		abi.AttrQPEventFD:    ioctl.Optional(ioctl.Object),
		abi.AttrQPRespCap:    ioctl.OutputOf[abi.QPCap]().OrLonger(),
		abi.AttrQPRespQPN:    ioctl.OutputOf[uint32](),
	}},
	abi.MethodSRQDestroy: destroyMethod("SRQ_DESTROY", (*file).destroySRQ),
	abi.MethodSRQCreate: {"SRQ_CREATE", (*file).createSRQMethod, ioctl.Specs{
		abi.AttrHandle:        ioctl.Object,
		abi.AttrSRQPD:         ioctl.Object,
		abi.AttrSRQXRCD:       ioctl.Optional(ioctl.Object),
		abi.AttrSRQCQ:         ioctl.Optional(ioctl.Object),
		abi.AttrSRQType:       ioctl.Number,
		abi.AttrSRQUserHandle: ioctl.InputOf[uint64](),
		abi.AttrSRQMaxWR:      ioctl.InputOf[uint32](),
		abi.AttrSRQMaxSGE:     ioctl.InputOf[uint32](),
		abi.AttrSRQLimit:      ioctl.InputOf[uint32](),
		abi.AttrSRQEventFD:    ioctl.Optional(ioctl.Object),
		abi.AttrSRQRespMaxWR:  ioctl.OutputOf[uint32](),
		abi.AttrSRQRespMaxSGE: ioctl.OutputOf[uint32](),
		abi.AttrSRQRespNum:    ioctl.Optional(ioctl.OutputOf[uint32]()),
	}},
}

// Each object can be freed by write or by ioctl. Those that have events are
// destroyed with a response that counts them.

func freeCommand(name string, free func(*file, uint32) error) command {
	return newCommand(name, noResponse, func(f *file, _ *request, handle uint32) error { return free(f, handle) })
}

func freeMethod(name string, free func(*file, uint32) error) method {
	run := func(f *file, r *request) error { return free(f, r.Attrs.Handle(abi.AttrHandle)) }
	return method{name, run, ioctl.Specs{abi.AttrHandle: ioctl.Object}}
}

func destroyCommand[Out any](name string, destroy func(*file, *request, uint32) (Out, error)) command {
	return newCommand(name, abi.Size[Out](), func(f *file, r *request, in abi.HandleRequest) error {
		out, err := destroy(f, r, in.Handle)
		if err == nil {
			respond(r, out)
		}
		return err
	})
}

func destroyMethod[Out any](name string, destroy func(*file, *request, uint32) (Out, error)) method {
	return method{name, func(f *file, r *request) error {
		out, err := destroy(f, r, r.Attrs.Handle(abi.AttrHandle))
		if err == nil {
			ioctl.SetOutput(r.Attrs, abi.AttrDestroyResp, out)
		}
		return err
	}, ioctl.Specs{abi.AttrHandle: ioctl.Object, abi.AttrDestroyResp: ioctl.OutputOf[Out]()}}
}
