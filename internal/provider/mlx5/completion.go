package mlx5

import (
	"encoding/binary"

	"github.com/softib/softib/internal/provider/mellanox"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

// The offsets in struct mlx5_cqe64 and struct mlx5_err_cqe. An entry of 128 bytes ends with one of those.
const (
	cqeShift = 6
	cqeSize  = 1 << cqeShift

	cqePathBits  = 17
	cqeSLID      = 22
	cqeSource    = 24 // whether there is a GRH, the SL, and the sender's queue pair
	cqeUserIndex = 32
	cqeImmediate = 36
	cqeLength    = 44
	cqeTime      = 48
	cqeVendor    = 54
	cqeSyndrome  = 55
	cqeQPN       = 56 // below the request's opcode
	cqeWQEIndex  = 60
)

// The last byte has the entry's kind above these bits.
const (
	cqeOwner     = 1 << 0
	cqeSolicited = 1 << 1
)

// The kinds of entry.
const (
	cqeSent               = 0 << 4
	cqeReceivedWrite      = 1 << 4
	cqeReceivedSend       = 2 << 4
	cqeReceivedImmediate  = 3 << 4
	cqeReceivedInvalidate = 4 << 4
	cqeResize             = 5 << 4
	cqeSendError          = 13 << 4
	cqeReceiveError       = 14 << 4
)

type completionQueue struct {
	mellanox.CQ
	context *context
}

// seal writes the last byte of the newest entry. The sense of its ownership bit flips with each lap of the ring.
func (q *completionQueue) seal(entry []byte, kind byte) {
	entry[len(entry)-1] = kind | byte(mellanox.FlagIf((q.Pushed-1)&q.Count, uint32(cqeOwner)))
}

func (q *completionQueue) Push(c *work.Completion) bool {
	entry := q.PushEntry(c)
	if entry == nil {
		return false
	}
	e, kind := entry[len(entry)-cqeSize:], completionKind(c)
	be.PutUint32(e[cqeUserIndex:], q.context.userIndexOf(c))
	be.PutUint32(e[cqeQPN:], uint32(c.QP))
	be.PutUint16(e[cqeWQEIndex:], uint16(c.WRID))
	if c.Opcode < work.WCReceive {
		e[cqeQPN] = mellanox.OpcodeOfRequest(c.WRID)
	}
	if c.Status != work.Success {
		codes := mellanox.ErrorCodes[c.Status]
		e[cqeVendor], e[cqeSyndrome] = codes.Vendor, codes.Syndrome
		q.seal(entry, kind)
		return true
	}
	be.PutUint32(e[cqeLength:], c.Bytes)
	be.PutUint64(e[cqeTime:], q.context.clock.advance())
	if c.Opcode >= work.WCReceive {
		describeSender(e, c)
	}
	if c.Data != nil {
		kind |= putData(entry, c)
	}
	if c.Solicited {
		kind |= cqeSolicited
	}
	q.seal(entry, kind)
	return true
}

// userIndexOf returns that of a completion's queue pair. An XRC target has none, and names the shared receive queue as its sender.
func (c *context) userIndexOf(wc *work.Completion) uint32 {
	if index, ok := c.qpUserIndexes[wc.QP]; ok {
		return index
	}
	return c.xrcUserIndexes[wire.SRQN(wc.SrcQP)]
}

func completionKind(c *work.Completion) byte {
	sent := c.Opcode < work.WCReceive
	switch {
	case c.Status != work.Success && sent:
		return cqeSendError
	case c.Status != work.Success:
		return cqeReceiveError
	case sent:
		return cqeSent
	case c.Opcode == work.WCReceiveWriteImmediate:
		return cqeReceivedWrite
	case c.Flags&work.HasImmediate != 0:
		return cqeReceivedImmediate
	case c.Flags&work.HasInvalidated != 0:
		return cqeReceivedInvalidate
	}
	return cqeReceivedSend
}

func describeSender(e []byte, c *work.Completion) {
	const hasGRH uint32 = 1 << 28
	e[cqePathBits] = c.PathBits
	be.PutUint16(e[cqeSLID:], uint16(c.SLID))
	be.PutUint32(e[cqeSource:], mellanox.FlagIf(uint32(c.Flags&work.HasGRH), hasGRH)|uint32(c.SL)<<24|uint32(c.SrcQP&mask24))
	switch {
	case c.Flags&work.HasImmediate != 0:
		binary.NativeEndian.PutUint32(e[cqeImmediate:], c.Immediate)
	case c.Flags&work.HasInvalidated != 0:
		be.PutUint32(e[cqeImmediate:], c.Immediate)
	default:
		be.PutUint32(e[cqeImmediate:], uint32(c.PKeyIndex))
	}
}
