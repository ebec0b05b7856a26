package abi

// RegMR is struct ib_uverbs_reg_mr.
type RegMR struct {
	Response    uint64
	Start       uint64
	Length      uint64
	HCAVA       uint64
	PDHandle    uint32
	AccessFlags uint32
}

// RegMRResp is struct ib_uverbs_reg_mr_resp.
type RegMRResp struct {
	MRHandle uint32
	LKey     uint32
	RKey     uint32
}

// ReregMR is struct ib_uverbs_rereg_mr.
type ReregMR struct {
	Response    uint64
	MRHandle    uint32
	Flags       uint32
	Start       uint64
	Length      uint64
	HCAVA       uint64
	PDHandle    uint32
	AccessFlags uint32
}

// What ReregMR's flags change.
const (
	ReregTranslation = 1 << iota
	ReregPD
	ReregAccess
)

// ReregMRResp is struct ib_uverbs_rereg_mr_resp.
type ReregMRResp struct {
	LKey uint32
	RKey uint32
}

// AllocMW is struct ib_uverbs_alloc_mw.
type AllocMW struct {
	Response uint64
	PDHandle uint32
	MWType   uint8
	_        [3]uint8
}

// AllocMWResp is struct ib_uverbs_alloc_mw_resp.
type AllocMWResp struct {
	MWHandle uint32
	RKey     uint32
}

// SGE is struct ib_uverbs_sge.
type SGE struct {
	Addr   uint64
	Length uint32
	LKey   uint32
}

// The advice of ADVISE_MR.
const (
	AdvicePrefetch = iota
	AdvicePrefetchWrite
	AdvicePrefetchNoFault
)

// AdviseFlush is the one flag of ADVISE_MR.
const AdviseFlush = 1
