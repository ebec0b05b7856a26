package queue

import (
	"sync/atomic"
	"unsafe"
)

// The structs of rdma/rdma_user_rxe.h, with the fields that only the kernel uses left blank.

// rxeHeader is struct rxe_queue_buf.
type rxeHeader struct {
	Log2ElemSize  uint32
	IndexMask     uint32
	_             [30]uint32
	ProducerIndex atomic.Uint32
	_             [31]uint32
	ConsumerIndex atomic.Uint32
	_             [31]uint32
}

// rxeSend is struct rxe_send_wqe. The SGEs or the inline data follow it.
type rxeSend struct {
	WRID      uint64
	_         uint32
	Opcode    uint32
	SendFlags uint32
	Immediate uint32
	Operands  [15]uint64 // a union: see the views below
	_         [40]byte
	DMA       rxeDMA
}

// rxeReceive is struct rxe_recv_wqe. The SGEs follow it.
type rxeReceive struct {
	WRID uint64
	_    [2]uint32
	DMA  rxeDMA
}

// rxeDMA is struct rxe_dma_info.
type rxeDMA struct {
	Length uint32
	_      [2]uint32
	NumSGE uint32
	_      [2]uint32
}

// The views of rxeSend.Operands.
type (
	rxeRDMA struct {
		RemoteAddr uint64
		RKey       uint32
	}
	rxeAtomic struct {
		RemoteAddr, CompareAdd, Swap uint64
		RKey                         uint32
	}
	rxeFlush struct {
		RemoteAddr   uint64
		Length, RKey uint32
		Type, Level  uint8
	}
	rxeDatagram struct {
		RemoteQPN, RemoteQKey uint32
		_                     uint32
		AHNum                 uint32
	}
	rxeBind struct {
		Addr, Length                 uint64
		MRLKey, MWRKey, RKey, Access uint32
	}
)

// uverbsWC is struct ib_uverbs_wc.
type uverbsWC struct {
	WRID                         uint64
	Status, Opcode, VendorErr    uint32
	ByteLen                      uint32
	Immediate                    uint32 `c:"ex"`
	QPNum, SrcQP, WCFlags        uint32
	PKeyIndex, SLID              uint16
	SL, DLIDPathBits, PortNum, _ uint8
}

const (
	rxeHeaderSize  = int(unsafe.Sizeof(rxeHeader{}))
	rxeSendSize    = int(unsafe.Sizeof(rxeSend{}))
	rxeReceiveSize = int(unsafe.Sizeof(rxeReceive{}))
	uverbsWCSize   = int(unsafe.Sizeof(uverbsWC{}))
	sgeSize        = 16
)

// view returns the T at the start of bytes, which are aligned for it.
func view[T any](bytes []byte) *T {
	var t T
	return (*T)(unsafe.Pointer(&bytes[:unsafe.Sizeof(t)][0]))
}

// operands returns one view of a request's union.
func operands[T any](w *rxeSend) *T { return (*T)(unsafe.Pointer(&w.Operands)) }
