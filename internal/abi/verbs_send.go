package abi

// SendWR is struct ib_uverbs_send_wr. POST_SEND carries these, and then all their SGEs.
type SendWR struct {
	WRID      uint64
	NumSGE    uint32
	Opcode    uint32
	SendFlags uint32
	Immediate uint32 `c:"ex"`
	// WR is a union of the structs below.
	WR [32]byte
}

// The views of SendWR.WR.
type (
	SendRDMA struct {
		RemoteAddr uint64
		RKey       uint32
	}
	SendAtomic struct {
		RemoteAddr, CompareAdd, Swap uint64
		RKey                         uint32
	}
	SendDatagram struct {
		AH, RemoteQPN, RemoteQKey uint32
	}
)
