package abi

// MLX4ContextResp is struct mlx4_ib_alloc_ucontext_resp.
type MLX4ContextResp struct {
	DevCaps       uint32
	QPTabSize     uint32
	BFRegSize     uint16
	BFRegsPerPage uint16
	CQESize       uint32
}

// MLX4Buffers is struct mlx4_ib_create_cq, and struct mlx4_ib_create_srq.
// Its first field is struct mlx4_ib_resize_cq.
type MLX4Buffers struct {
	BufAddr uint64
	DBAddr  uint64
}

// MLX4CreateQP is struct mlx4_ib_create_qp.
type MLX4CreateQP struct {
	BufAddr      uint64
	DBAddr       uint64
	LogSQBBCount uint8
	LogSQStride  uint8
	_            [2]uint8
	InlRecvSz    uint32
}
