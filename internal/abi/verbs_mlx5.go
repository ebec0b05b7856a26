package abi

// MLX5ContextReq is struct mlx5_ib_alloc_ucontext_req_v2.
type MLX5ContextReq struct {
	TotalNumBFRegs      uint32
	NumLowLatencyBFRegs uint32
	Flags               uint32
	CompMask            uint32
	MaxCQEVersion       uint8
	_                   [7]uint8
	LibCaps             uint64
}

// A bit of MLX5ContextReq.Flags, and one of its LibCaps.
const (
	MLX5ContextDEVX   = 1 << 0
	MLX5LibDynamicUAR = 1 << 1
)

// MLX5ContextResp is struct mlx5_ib_alloc_ucontext_resp.
type MLX5ContextResp struct {
	QPTabSize          uint32
	BFRegSize          uint32
	TotBFRegs          uint32
	CacheLineSize      uint32
	MaxSQDescSz        uint16
	MaxRQDescSz        uint16
	MaxSendWQEBB       uint32
	MaxRecvWR          uint32
	MaxSRQRecvWR       uint32
	NumPorts           uint16
	FlowActionFlags    uint16
	CompMask           uint32
	ResponseLength     uint32
	CQEVersion         uint8
	CmdsSuppUHW        uint8
	EthMinInline       uint8
	ClockInfoVersions  uint8
	HCACoreClockOffset uint64
	LogUARSize         uint32
	NumUARsPerPage     uint32
	NumDynBFRegs       uint32
	DumpFillMKey       uint32
}

// The bits of MLX5ContextResp.CompMask.
const (
	MLX5HasCoreClock     = 1 << 0
	MLX5HasECE           = 1 << 2
	MLX5HasMKeyUpdateTag = 1 << 5
)

// The bits of MLX5ContextResp.CmdsSuppUHW, for the commands that have private data.
const (
	MLX5PrivateQueryDevice = 1 << iota
	MLX5PrivateCreateAH
)

// MLX5QueryDeviceResp is struct mlx5_ib_query_device_resp, as far as all versions have it.
type MLX5QueryDeviceResp struct {
	CompMask       uint32
	ResponseLength uint32
	_              [52]byte // TSO, RSS, compression, pacing, multi-packet sends
	Flags          uint32
	_              [40]byte // parsing, striding receives, tunnels, DCI streams
}

// The bits of MLX5QueryDeviceResp.Flags.
const (
	MLX5DeviceCQEPadding = 1 << 1
	MLX5DeviceScatterDCT = 1 << 3
)

// MLX5CreateCQ is struct mlx5_ib_create_cq.
type MLX5CreateCQ struct {
	BufAddr          uint64
	DBAddr           uint64
	CQESize          uint32
	CQECompEn        uint8
	CQECompResFormat uint8
	Flags            uint16
	UARPageIndex     uint16
	_                [6]byte
}

// The bits of MLX5CreateCQ.Flags.
const (
	MLX5CQPadding = 1 << iota
	MLX5CQHasUAR
)

// MLX5ResizeCQ is struct mlx5_ib_resize_cq.
type MLX5ResizeCQ struct {
	BufAddr uint64
	CQESize uint16
	_       [6]byte
}

// MLX5CreateSRQ is struct mlx5_ib_create_srq.
type MLX5CreateSRQ struct {
	BufAddr uint64
	DBAddr  uint64
	Flags   uint32
	_       uint32
	UIdx    uint32
	_       uint32
}

// MLX5CreateQP is struct mlx5_ib_create_qp.
type MLX5CreateQP struct {
	BufAddr    uint64
	DBAddr     uint64
	SQWQECount uint32
	RQWQECount uint32
	RQWQEShift uint32
	Flags      uint32
	UIdx       uint32
	BFRegIndex uint32
	AccessKey  uint64
	ECEOptions uint32
	_          uint32
}

// The bits of MLX5CreateQP.Flags.
const (
	MLX5QPSignature    = 1 << 0
	MLX5QPScatter      = 1 << 1
	MLX5QPTypeDCT      = 1 << 4
	MLX5QPTypeDCI      = 1 << 5
	MLX5QPAllowScatter = 1 << 8
	MLX5QPHasUAR       = 1 << 10
)

// MLX5CreateQPResp is struct mlx5_ib_create_qp_resp.
type MLX5CreateQPResp struct {
	BFRegIndex uint32
	ECEOptions uint32
	_          [4]uint64 // for raw Ethernet
}

// MLX5ModifyQP is struct mlx5_ib_modify_qp.
type MLX5ModifyQP struct {
	CompMask   uint32
	_          [2]uint32 // for packet pacing
	ECEOptions uint32
}

// MLX5ModifyQPResp is struct mlx5_ib_modify_qp_resp.
type MLX5ModifyQPResp struct {
	ResponseLength uint32
	DCTN           uint32
	ECEOptions     uint32
	_              uint32
}

// MLX5CreateAHResp is struct mlx5_ib_create_ah_resp.
type MLX5CreateAHResp struct {
	ResponseLength uint32
	DMAC           [6]uint8
	_              [6]uint8
}

// MLX5ClockInfo is struct mlx5_ib_clock_info.
type MLX5ClockInfo struct {
	Sign           uint32
	_              uint32
	NSec           uint64
	Cycles         uint64
	Frac           uint64
	Mult           uint32
	Shift          uint32
	Mask           uint64
	OverflowPeriod uint64
}

// The commands of enum mlx5_ib_mmap_cmd.
const (
	MLX5MmapContiguousPages = 1
	MLX5MmapCoreClock       = 5
	MLX5MmapClockInfo       = 7
	MLX5MmapDeviceMemory    = 8
)

// MLX5ObjectUAR is one of the driver's own kinds of object.
const MLX5ObjectUAR = 0x1008

// The methods of mlx5_user_ioctl_cmds.h, apart from those of DEVX.
var (
	MLX5MethodUARAlloc   = Method{MLX5ObjectUAR, 0x1000}
	MLX5MethodUARDestroy = Method{MLX5ObjectUAR, 0x1001}
	MLX5MethodQueryPort  = Method{ObjectDevice, 0x1000}
	MLX5MethodDataDirect = Method{ObjectDevice, 0x1001} // GET_DATA_DIRECT_SYSFS_PATH
	MLX5MethodQueryPD    = Method{ObjectPD, 0x1000}
	MLX5MethodQueryDM    = Method{ObjectDM, 0x1001}
)

// MLX5AttrContextResp is the attribute that the driver adds to QUERY_CONTEXT.
const MLX5AttrContextResp AttrID = 0x1000

// The attributes of UAR_OBJ_ALLOC. UAR_OBJ_DESTROY has the first.
const (
	MLX5AttrUARHandle AttrID = 0x1000 + iota
	MLX5AttrUARType
	MLX5AttrUARMmapOffset
	MLX5AttrUARMmapLength
	MLX5AttrUARPageID
)

// MLX5UARNonCached is the last of the types of UAR.
const MLX5UARNonCached = 1

// The attributes of the driver's QUERY_PORT.
const (
	MLX5AttrPortNum AttrID = 0x1000 + iota
	MLX5AttrPortResp
)

// MLX5AttrDataDirectPath is the attribute of GET_DATA_DIRECT_SYSFS_PATH.
const MLX5AttrDataDirectPath AttrID = 0x1000

// The attributes of PD_QUERY.
const (
	MLX5AttrPDHandle AttrID = 0x1000 + iota
	MLX5AttrPDNumber
)

// The attributes that the driver adds to DM_ALLOC.
const (
	MLX5AttrAllocDMOffset AttrID = 0x1000 + iota
	MLX5AttrAllocDMPage
	MLX5AttrAllocDMType
)

// The attributes of DM_QUERY.
const (
	MLX5AttrQueryDMHandle AttrID = 0x1000 + iota
	MLX5AttrQueryDMOffset
	MLX5AttrQueryDMPage
	MLX5AttrQueryDMLength
)
