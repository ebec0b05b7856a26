package prm

// CREATE_CQ.
var (
	CreateCQContext    = field("create_cq_in.cq_context", 0x80, 0x200)
	CreateCQUmemOffset = userField("create_cq_in.cq_umem_offset", 0x280, 64)
	CreateCQUmemID     = userField("create_cq_in.cq_umem_id", 0x2c0, 32)
)

// A completion queue's context.
var (
	CQForAPU        = field("cqc.apu_cq", 0x7, 1)
	CQEntrySize     = field("cqc.cqe_sz", 0x8, 3)
	CQCollapsed     = field("cqc.cc", 0xb, 1)
	CQIgnoreOverrun = field("cqc.oi", 0xe, 1)
	CQCompression   = field("cqc.cqe_comp_en", 0x11, 1)
	CQRecordUmemID  = userField("cqc.dbr_umem_id", 0x20, 32)
	CQLogSize       = field("cqc.log_cq_size", 0x63, 5)
	CQUAR           = field("cqc.uar_page", 0x68, 24)
	CQPeriod        = field("cqc.cq_period", 0x84, 12)
	CQMaxCount      = field("cqc.cq_max_count", 0x90, 16)
	CQEQ            = field("cqc.c_eqn_or_apu_element", 0xa0, 32)
	CQRecordOffset  = field("cqc.dbr_addr", 0x1c0, 64)
)

// CREATE_RMP, and the context of a receive memory pool, which is a shared receive queue.
var (
	RMPContext     = field("create_rmp_in.ctx", 0x100, 0x780)
	RMPState       = field("rmpc.state", 0x8, 4)
	RMPBasicCyclic = field("rmpc.basic_cyclic_rcv_wqe", 0x20, 1)
	RMPWQ          = field("rmpc.wq", 0x180, 0x600)
)

// A work queue, within a pool's context.
var (
	WQType         = field("wq.wq_type", 0x0, 4)
	WQSignature    = field("wq.wq_signature", 0x4, 1)
	WQLimit        = field("wq.lwm", 0x30, 16)
	WQPD           = field("wq.pd", 0x48, 24)
	WQRecordOffset = field("wq.dbr_addr", 0x80, 64)
	WQLogStride    = field("wq.log_wq_stride", 0x10c, 4)
	WQLogSize      = field("wq.log_wq_sz", 0x11b, 5)
	WQRecordUmemID = userField("wq.dbr_umem_id", 0x140, 32)
	WQUmemID       = userField("wq.wq_umem_id", 0x160, 32)
	WQUmemOffset   = userField("wq.wq_umem_offset", 0x180, 64)
)

// CQE128Padded is the largest CQEntrySize. The others are 0 for 64 bytes and 1 for 128.
const CQE128Padded = 2

// RMPReady is the RMPState in which a pool is created.
const RMPReady = 1

// WQCyclic is the WQType of a ring. That of a linked list is 0.
const WQCyclic = 1
