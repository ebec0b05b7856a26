package abi

// RXEMapping is struct mminfo: where mmap finds a ring. It is the whole of the
// driver's response to creating or resizing a CQ.
type RXEMapping struct {
	Offset uint64
	Size   uint32
	_      uint32
}

// RXECreateQPResp is struct rxe_create_qp_resp.
type RXECreateQPResp struct {
	Recv RXEMapping `c:"rq_mi"`
	Send RXEMapping `c:"sq_mi"`
}

// RXECreateSRQResp is struct rxe_create_srq_resp.
type RXECreateSRQResp struct {
	Ring   RXEMapping `c:"mi"`
	SRQNum uint32
	_      uint32
}

// RXECreateAHResp is struct rxe_create_ah_resp.
type RXECreateAHResp struct {
	AHNum uint32
	_     uint32
}
