package abi

// UCMACommand selects what a write to the rdma_cm device does.
type UCMACommand uint32

// The commands of rdma_user_cm.h.
const (
	UCMACmdCreateID UCMACommand = iota
	UCMACmdDestroyID
	UCMACmdBindIP
	UCMACmdResolveIP
	UCMACmdResolveRoute
	UCMACmdQueryRoute
	UCMACmdConnect
	UCMACmdListen
	UCMACmdAccept
	UCMACmdReject
	UCMACmdDisconnect
	UCMACmdInitQPAttr
	UCMACmdGetEvent
	UCMACmdGetOption
	UCMACmdSetOption
	UCMACmdNotify
	UCMACmdJoinIPMcast
	UCMACmdLeaveMcast
	UCMACmdMigrateID
	UCMACmdQuery
	UCMACmdBind
	UCMACmdResolveAddr
	UCMACmdJoinMcast
	UCMACmdResolveIBService
	UCMACmdWriteCMEvent
)

// What UCMACmdQuery asks for.
const (
	UCMAQueryAddr = iota
	UCMAQueryPath
	UCMAQueryGID
	UCMAQueryIBService
)

// The levels and names of options.
const (
	UCMALevelID          = 0
	UCMAOptionTOS        = 0
	UCMAOptionReuseAddr  = 1
	UCMAOptionAFOnly     = 2
	UCMAOptionAckTimeout = 3

	UCMALevelIB      = 1
	UCMAOptionIBPath = 1
)

// The ways to join a multicast group.
const (
	UCMAJoinFullMember = iota
	UCMAJoinSendOnlyFullMember
)

// What UCMAResolveIBService looks for.
const (
	UCMAServiceByID = 1 << iota
	UCMAServiceByName
)

// The flags of PathRecData.
const (
	PathGMP           = 1 << 0
	PathPrimary       = 1 << 1
	PathBidirectional = 1<<3 | 1<<5
)

// SockaddrStorage is struct __kernel_sockaddr_storage, which holds any address.
type SockaddrStorage [128]byte

// SockaddrIn6 is the room of a struct sockaddr_in6, which holds an IPv4 address too.
type SockaddrIn6 [28]byte

// UCMAHeader is struct rdma_ucm_cmd_hdr.
type UCMAHeader struct {
	Cmd UCMACommand
	In  uint16
	Out uint16
}

// UCMACreateID is struct rdma_ucm_create_id.
type UCMACreateID struct {
	UID      uint64
	Response uint64
	PS       uint16
	QPType   uint8
	_        [5]byte
}

// UCMACreateIDResp is struct rdma_ucm_create_id_resp.
type UCMACreateIDResp struct{ ID uint32 }

// UCMADestroyID is struct rdma_ucm_destroy_id.
type UCMADestroyID struct {
	Response uint64
	ID       uint32
	_        uint32
}

// UCMADestroyIDResp is struct rdma_ucm_destroy_id_resp, which also answers a
// leave and a migration.
type UCMADestroyIDResp struct{ EventsReported uint32 }

// UCMABindIP is struct rdma_ucm_bind_ip.
type UCMABindIP struct {
	Response uint64
	Addr     SockaddrIn6
	ID       uint32
}

// UCMABind is struct rdma_ucm_bind.
type UCMABind struct {
	ID       uint32
	AddrSize uint16
	Reserved uint16
	Addr     SockaddrStorage
}

// UCMAResolveIP is struct rdma_ucm_resolve_ip.
type UCMAResolveIP struct {
	SrcAddr   SockaddrIn6
	DstAddr   SockaddrIn6
	ID        uint32
	TimeoutMS uint32
}

// UCMAResolveAddr is struct rdma_ucm_resolve_addr.
type UCMAResolveAddr struct {
	ID        uint32
	TimeoutMS uint32
	SrcSize   uint16
	DstSize   uint16
	Reserved  uint32
	SrcAddr   SockaddrStorage
	DstAddr   SockaddrStorage
}

// UCMAResolveRoute is struct rdma_ucm_resolve_route.
type UCMAResolveRoute struct {
	ID        uint32
	TimeoutMS uint32
}

// UCMAQuery is struct rdma_ucm_query.
type UCMAQuery struct {
	Response uint64
	ID       uint32
	Option   uint32
}

// UCMAQueryRouteResp is struct rdma_ucm_query_route_resp.
type UCMAQueryRouteResp struct {
	NodeGUID   [8]byte
	IBRoute    [2]UserPathRec
	SrcAddr    SockaddrIn6
	DstAddr    SockaddrIn6
	NumPaths   uint32
	PortNum    uint8
	_          [3]byte
	IBDevIndex uint32
	_          uint32
}

// UCMAQueryAddrResp is struct rdma_ucm_query_addr_resp.
type UCMAQueryAddrResp struct {
	NodeGUID   [8]byte
	PortNum    uint8
	_          uint8
	PKey       [2]byte
	SrcSize    uint16
	DstSize    uint16
	SrcAddr    SockaddrStorage
	DstAddr    SockaddrStorage
	IBDevIndex uint32
	_          uint32
}

// UCMAQueryPathResp is struct rdma_ucm_query_path_resp, which its paths follow.
// Service records follow the same header.
type UCMAQueryPathResp struct {
	NumPaths uint32
	_        uint32
}

// UCMAConnParam is struct rdma_ucm_conn_param.
type UCMAConnParam struct {
	QPNum              uint32
	QKey               uint32
	PrivateData        [256]byte
	PrivateDataLen     uint8
	SRQ                uint8
	ResponderResources uint8
	InitiatorDepth     uint8
	FlowControl        uint8
	RetryCount         uint8
	RNRRetryCount      uint8
	Valid              uint8
}

// UCMAUDParam is struct rdma_ucm_ud_param.
type UCMAUDParam struct {
	QPNum          uint32
	QKey           uint32
	AHAttr         AHAttr
	PrivateData    [256]byte
	PrivateDataLen uint8
	_              [7]byte
}

// UCMAEventParam is the union of UCMAConnParam, UCMAUDParam and a program's own 64 bits.
type UCMAEventParam [304]byte

// UCMAECE is struct rdma_ucm_ece.
type UCMAECE struct {
	VendorID uint32
	AttrMod  uint32
}

// UCMAConnect is struct rdma_ucm_connect.
type UCMAConnect struct {
	ConnParam UCMAConnParam
	ID        uint32
	_         uint32
	ECE       UCMAECE
}

// UCMAListen is struct rdma_ucm_listen.
type UCMAListen struct {
	ID      uint32
	Backlog uint32
}

// UCMAAccept is struct rdma_ucm_accept.
type UCMAAccept struct {
	UID       uint64
	ConnParam UCMAConnParam
	ID        uint32
	_         uint32
	ECE       UCMAECE
}

// UCMAReject is struct rdma_ucm_reject.
type UCMAReject struct {
	ID             uint32
	PrivateDataLen uint8
	Reason         uint8
	_              [2]byte
	PrivateData    [256]byte
}

// UCMADisconnect is struct rdma_ucm_disconnect.
type UCMADisconnect struct{ ID uint32 }

// UCMAInitQPAttr is struct rdma_ucm_init_qp_attr.
type UCMAInitQPAttr struct {
	Response uint64
	ID       uint32
	QPState  uint32
}

// UCMANotify is struct rdma_ucm_notify.
type UCMANotify struct {
	ID    uint32
	Event uint32
}

// UCMAJoinIPMcast is struct rdma_ucm_join_ip_mcast.
type UCMAJoinIPMcast struct {
	Response uint64
	UID      uint64
	Addr     SockaddrIn6
	ID       uint32
}

// UCMAJoinMcast is struct rdma_ucm_join_mcast.
type UCMAJoinMcast struct {
	Response  uint64
	UID       uint64
	ID        uint32
	AddrSize  uint16
	JoinFlags uint16
	Addr      SockaddrStorage
}

// UCMAGetEvent is struct rdma_ucm_get_event.
type UCMAGetEvent struct{ Response uint64 }

// UCMAEventResp is struct rdma_ucm_event_resp.
type UCMAEventResp struct {
	UID    uint64
	ID     uint32
	Event  uint32
	Status int32
	Param  UCMAEventParam
	_      uint32
	ECE    UCMAECE
}

// UCMASetOption is struct rdma_ucm_set_option.
type UCMASetOption struct {
	OptVal  uint64
	ID      uint32
	Level   uint32
	OptName uint32
	OptLen  uint32
}

// UCMAMigrateID is struct rdma_ucm_migrate_id.
type UCMAMigrateID struct {
	Response uint64
	ID       uint32
	FD       int32
}

// UCMAIBService is struct rdma_ucm_ib_service.
type UCMAIBService struct {
	ServiceID   uint64
	ServiceName [64]byte
	Flags       uint32
	Reserved    uint32
}

// UCMAResolveIBService is struct rdma_ucm_resolve_ib_service.
type UCMAResolveIBService struct {
	ID  uint32
	_   uint32
	IBS UCMAIBService
}

// UCMAWriteCMEvent is struct rdma_ucm_write_cm_event.
type UCMAWriteCMEvent struct {
	ID     uint32
	_      uint32
	Event  uint32
	Status int32
	Param  UCMAEventParam
}

// PathRecData is struct ib_path_rec_data: a path record as the SA sends it.
type PathRecData struct {
	Flags   uint32
	_       uint32
	PathRec [64]byte
}

// UserPathRec is struct ib_user_path_rec. Its byte arrays are big-endian.
type UserPathRec struct {
	DGID                   [16]byte
	SGID                   [16]byte
	DLID                   [2]byte
	SLID                   [2]byte
	RawTraffic             uint32
	FlowLabel              [4]byte
	Reversible             uint32
	MTU                    uint32
	PKey                   [2]byte
	HopLimit               uint8
	TrafficClass           uint8
	NumbPath               uint8
	SL                     uint8
	MTUSelector            uint8
	RateSelector           uint8
	Rate                   uint8
	PacketLifeTimeSelector uint8
	PacketLifeTime         uint8
	Preference             uint8
}

// QPAttr is struct ib_uverbs_qp_attr, which answers UCMACmdInitQPAttr.
type QPAttr struct {
	QPAttrMask      uint32
	QPState         uint32
	CurQPState      uint32
	PathMTU         uint32
	PathMigState    uint32
	QKey            uint32
	RQPSN           uint32
	SQPSN           uint32
	DestQPNum       uint32
	QPAccessFlags   uint32
	AHAttr          AHAttr
	AltAHAttr       AHAttr
	_               [5]uint32 // the QP's capacities
	PKeyIndex       uint16
	AltPKeyIndex    uint16
	_               [2]uint8 // about draining
	MaxRdAtomic     uint8
	MaxDestRdAtomic uint8
	MinRNRTimer     uint8
	PortNum         uint8
	Timeout         uint8
	RetryCnt        uint8
	RNRRetry        uint8
	AltPortNum      uint8
	AltTimeout      uint8
	_               [5]uint8
}
