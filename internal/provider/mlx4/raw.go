package mlx4

import (
	"fmt"

	"github.com/softib/softib/internal/provider/mellanox"
	"github.com/softib/softib/internal/work"
)

// RawPacket is what a request of the MLX transport sends: a packet whose headers the driver has built.
type RawPacket struct {
	VL15 bool
	// SLR has the packet keep the source LID in its header. Otherwise the card puts in its own.
	SLR           bool
	ForceLoopback bool
	// Bytes run from the LRH to the end of the payload. They are valid only during the call.
	Bytes []byte
}

// rawSendQueue is the send queue of QP0 or QP1, and an adapter.PacketSender.
type rawSendQueue struct {
	*sendQueue
	send func(*RawPacket) error
}

// Fetch reads what Linux's build_mlx_header writes: a struct mlx4_wqe_mlx_seg, the headers as inline data, the SGEs, and
// room for the ICRC in a last segment. The request's inline data start with the first segment, for SendPacket.
func (q rawSendQueue) Fetch(wr *work.SendRequest) {
	index, entry := q.Take()
	code, size := be.Uint32(entry)&mellanox.WQEOpcodeMask, int(entry[7]&mellanox.WQESizeMask)*mellanox.SegmentSize
	wr.WRID, wr.Opcode = mellanox.RequestID(uint32(uint16(index)), code), work.SendPacket
	wr.Flags = mellanox.FlagIf(be.Uint32(entry[8:])&mellanox.WQESignal, work.Signaled)
	opcode, _ := mellanox.OpcodeOf(code)
	if opcode != work.Send && opcode != work.SendImmediate || size < 3*mellanox.SegmentSize || size > len(entry) {
		wr.Malformed = fmt.Sprintf("the send queue's entry, of opcode %#x and %d bytes, is no request of the MLX transport", code, size)
		return
	}
	wr.Inline = append(wr.Inline, entry[:mellanox.SegmentSize]...)
	mellanox.ReadSegments(wr, entry[mellanox.SegmentSize:size-mellanox.SegmentSize])
}

// SendPacket implements adapter.PacketSender.
func (q rawSendQueue) SendPacket(request []byte) error {
	const vl15, slr, forceLoopback = 1 << 17, 1 << 16, 1 << 0
	flags := be.Uint32(request[8:])
	return q.send(&RawPacket{
		VL15: flags&vl15 != 0, SLR: flags&slr != 0, ForceLoopback: flags&forceLoopback != 0, Bytes: request[mellanox.SegmentSize:],
	})
}
