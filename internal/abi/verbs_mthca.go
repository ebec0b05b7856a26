package abi

// MTHCAContextResp is struct mthca_alloc_ucontext_resp.
type MTHCAContextResp struct {
	QPTabSize uint32
	UARCSize  uint32
}

// MTHCACreateCQ is struct mthca_create_cq. Its first field is struct mthca_resize_cq's.
type MTHCACreateCQ struct {
	LKey       uint32
	PDN        uint32
	ArmDBPage  uint64
	SetDBPage  uint64
	ArmDBIndex uint32
	SetDBIndex uint32
}

// MTHCACreateSRQ is struct mthca_create_srq.
type MTHCACreateSRQ struct {
	LKey    uint32
	DBIndex uint32
	DBPage  uint64
}

// MTHCACreateQP is struct mthca_create_qp.
type MTHCACreateQP struct {
	LKey      uint32
	_         uint32
	SQDBPage  uint64
	RQDBPage  uint64
	SQDBIndex uint32
	RQDBIndex uint32
}
