package abi

// VerbsIoctl is the request RDMA_VERBS_IOCTL.
const VerbsIoctl = 0xc0181b01

// IoctlHdr is struct ib_uverbs_ioctl_hdr. Its attributes follow it.
type IoctlHdr struct {
	Length    uint16
	Method    Method `c:"-"`
	NumAttrs  uint16
	Reserved1 uint64
	DriverID  uint32
	Reserved2 uint32
}

// Attr is struct ib_uverbs_attr. Data is a handle, a descriptor, an input of up
// to eight bytes, or the address of a longer one or of an output.
type Attr struct {
	AttrID   AttrID
	Len      uint16
	Flags    uint16
	AttrData uint16
	Data     uint64
}

// The bits of Attr.Flags.
const (
	AttrMandatory = 1 << iota
	AttrValidOutput
)

// Method is an ioctl header's object_id and method_id.
type Method struct{ Object, ID uint16 }

// The kinds of object, from enum uverbs_default_objects.
const (
	ObjectDevice     = 0
	ObjectPD         = 1
	ObjectCQ         = 3
	ObjectQP         = 4
	ObjectSRQ        = 5
	ObjectAH         = 6
	ObjectMR         = 7
	ObjectMW         = 8
	ObjectXRCD       = 10
	ObjectAsyncEvent = 16
)

// The methods of ib_user_ioctl_cmds.h that an adapter here can have.
var (
	MethodInvokeWrite     = Method{ObjectDevice, 0}
	MethodQueryPort       = Method{ObjectDevice, 2}
	MethodGetContext      = Method{ObjectDevice, 3}
	MethodQueryContext    = Method{ObjectDevice, 4}
	MethodQueryGIDTable   = Method{ObjectDevice, 5}
	MethodQueryGIDEntry   = Method{ObjectDevice, 6}
	MethodPDDestroy       = Method{ObjectPD, 0}
	MethodCQCreate        = Method{ObjectCQ, 0}
	MethodCQDestroy       = Method{ObjectCQ, 1}
	MethodQPCreate        = Method{ObjectQP, 0}
	MethodQPDestroy       = Method{ObjectQP, 1}
	MethodSRQCreate       = Method{ObjectSRQ, 0}
	MethodSRQDestroy      = Method{ObjectSRQ, 1}
	MethodXRCDDestroy     = Method{ObjectXRCD, 0}
	MethodAHDestroy       = Method{ObjectAH, 0}
	MethodMRDestroy       = Method{ObjectMR, 1}
	MethodAdviseMR        = Method{ObjectMR, 2}
	MethodQueryMR         = Method{ObjectMR, 3}
	MethodMWDestroy       = Method{ObjectMW, 0}
	MethodAsyncEventAlloc = Method{ObjectAsyncEvent, 0}
)

// The methods that libraries try, and that no adapter here has. Linux 6.12 has only the first.
var (
	MethodRegDMABufMR    = Method{ObjectMR, 4}
	MethodRegMR          = Method{ObjectMR, 5}
	MethodQueryPortSpeed = Method{ObjectDevice, 7}
)

// AttrID numbers an attribute within its method.
type AttrID uint16

// The provider's own input and output, which any method may have.
const (
	AttrDriverIn AttrID = 0x1000 + iota
	AttrDriverOut
)

// The attributes of every destroy method. Creating methods also have the handle first.
const (
	AttrHandle AttrID = iota
	AttrDestroyResp
)

// The attributes of INVOKE_WRITE.
const (
	AttrInvokeCoreIn AttrID = iota
	AttrInvokeCoreOut
	AttrInvokeWriteCmd
)

// The attributes of QUERY_PORT.
const (
	AttrQueryPortNum AttrID = iota
	AttrQueryPortResp
)

// The attributes of GET_CONTEXT and QUERY_CONTEXT.
const (
	AttrContextNumCompVectors AttrID = iota
	AttrContextCoreSupport
)

// The attributes of QUERY_GID_TABLE.
const (
	AttrGIDTableEntrySize AttrID = iota
	AttrGIDTableFlags
	AttrGIDTableEntries
	AttrGIDTableNumEntries
)

// The attributes of QUERY_GID_ENTRY.
const (
	AttrGIDEntryPort AttrID = iota
	AttrGIDEntryIndex
	AttrGIDEntryFlags
	AttrGIDEntryResp
)

// The attributes of CQ_CREATE.
const (
	AttrCQEntries AttrID = iota + 1
	AttrCQUserHandle
	AttrCQCompChannel
	AttrCQCompVector
	AttrCQFlags
	AttrCQRespEntries
	AttrCQEventFD
)

// The attributes of QP_CREATE.
const (
	AttrQPXRCD AttrID = iota + 1
	AttrQPPD
	AttrQPSRQ
	AttrQPSendCQ
	AttrQPRecvCQ
	AttrQPIndTable
	AttrQPUserHandle
	AttrQPCap
	AttrQPType
	AttrQPFlags
	AttrQPSourceQPN
	AttrQPEventFD
	AttrQPRespCap
	AttrQPRespQPN
)

// The attributes of SRQ_CREATE.
const (
	AttrSRQPD AttrID = iota + 1
	AttrSRQXRCD
	AttrSRQCQ
	AttrSRQUserHandle
	AttrSRQMaxWR
	AttrSRQMaxSGE
	AttrSRQLimit
	AttrSRQMaxNumTags
	AttrSRQType
	AttrSRQEventFD
	AttrSRQRespMaxWR
	AttrSRQRespMaxSGE
	AttrSRQRespNum
)

// The attributes of ADVISE_MR.
const (
	AttrAdvisePD AttrID = iota
	AttrAdviseAdvice
	AttrAdviseFlags
	AttrAdviseSGEs
)

// The attributes of QUERY_MR.
const (
	AttrQueryMRLKey AttrID = iota + 1
	AttrQueryMRRKey
	AttrQueryMRLength
	AttrQueryMRIOVA
)

// The attributes of REG_DMABUF_MR.
const (
	AttrDMABufPD AttrID = iota + 1
	AttrDMABufOffset
	AttrDMABufLength
	AttrDMABufIOVA
	AttrDMABufFD
	AttrDMABufAccess
	AttrDMABufLKey
	AttrDMABufRKey
)

// CoreSupportOptionalMRAccess says that unknown access flags in the optional range are ignored.
const CoreSupportOptionalMRAccess = 1
