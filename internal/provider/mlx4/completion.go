package mlx4

import (
	"encoding/binary"
	"fmt"

	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/memory"
	"github.com/softib/softib/internal/provider/mellanox"
	"github.com/softib/softib/internal/work"
)

// A struct mlx4_cqe ends with the byte that holds its ownership bit and its opcode.
const (
	cqeIsSend = 0x40

	receivedWrite      = 0x00
	receivedSend       = 0x01
	receivedImmediate  = 0x02
	receivedInvalidate = 0x03
	cqeResize          = 0x16
	cqeError           = 0x1e
)

// A CQ has two doorbell records: its consumer's index, and its latest request for an event.
const (
	armRecord    = 4
	armSolicited = 1 << 24
	armAny       = 2 << 24
	armSerialAt  = 28
)

type completionQueue struct {
	mellanox.CQ
	clock *loop.Loop // nil unless completions have time stamps
}

func readArmRequest(records []byte) mellanox.ArmRequest {
	word := be.Uint32(records[armRecord:])
	return decodeArmRequest(word, word)
}

func decodeArmRequest(command, index uint32) mellanox.ArmRequest {
	return mellanox.ArmRequest{Serial: command >> armSerialAt, Index: index, Any: command&armAny != 0, Solicited: command&armSolicited != 0}
}

// ownership returns the bit that gives an index's entry to the program.
func ownership(index, count uint32) byte {
	return byte(mellanox.FlagIf(index&count, uint32(mellanox.CQEOwner)))
}

// initRing marks every entry of a new buffer as empty for the lap that starts at an index.
func (b cqBuffer) initRing(depth int, from uint32) (mellanox.Ring, error) {
	const chunk = 2048
	r := mellanox.Ring{Location: b.entries, Shift: mellanox.CQEShift, Count: 1 << mellanox.CeilLog2(depth+1)}
	for slot := uint32(0); slot < r.Count; slot += chunk {
		entries := b.context.Copier.Scratch(int(min(chunk, r.Count)) << mellanox.CQEShift)
		clear(entries)
		for i := range min(chunk, r.Count) {
			index := from + (slot+i-from)&(r.Count-1)
			entries[i<<mellanox.CQEShift+mellanox.CQELastByte] = ownership(index, r.Count) ^ mellanox.CQEOwner
		}
		if err := memory.WriteAt(r.Space, r.Slot(slot).Addr, entries); err != nil {
			return r, fmt.Errorf("the provider's completion queue: %w", err)
		}
	}
	return r, nil
}

func (q *completionQueue) Push(c *work.Completion) bool {
	e := q.PushEntry(c)
	if e == nil {
		return false
	}
	be.PutUint32(e, uint32(c.QP))
	be.PutUint16(e[24:], uint16(c.WRID))
	e[mellanox.CQELastByte] = completionOpcode(c) | ownership(q.Pushed-1, q.Count)
	if c.Status != work.Success {
		be.PutUint32(e[8:], uint32(c.SrcQP)) // for XRC, the SRQ
		e[26], e[27] = mellanox.ErrorCodes[c.Status].Vendor, mellanox.ErrorCodes[c.Status].Syndrome
		return true
	}
	be.PutUint32(e[20:], c.Bytes)
	if c.Opcode >= work.WCReceive {
		q.describeSender(e, c)
	}
	if q.clock != nil { // struct mlx4_ts_cqe, which has no room for the sender's LID and SL
		nanoseconds := uint64(q.clock.Now().Sub(0))
		be.PutUint32(e[12:], uint32(nanoseconds>>16))
		be.PutUint16(e[29:], uint16(nanoseconds))
	}
	return true
}

func completionOpcode(c *work.Completion) byte {
	sent := c.Opcode < work.WCReceive
	switch {
	case c.Status != work.Success && sent:
		return cqeError | cqeIsSend
	case c.Status != work.Success:
		return cqeError
	case sent:
		return mellanox.OpcodeOfRequest(c.WRID) | cqeIsSend
	case c.Opcode == work.WCReceiveWriteImmediate:
		return receivedWrite
	case c.Flags&work.HasImmediate != 0:
		return receivedImmediate
	case c.Flags&work.HasInvalidated != 0:
		return receivedInvalidate
	}
	return receivedSend
}

func (q *completionQueue) describeSender(e []byte, c *work.Completion) {
	const hasGRH, ipv4ChecksumsOK uint32 = 1 << 31, 1<<28 | 1<<22 | 1<<2
	switch {
	case c.Flags&work.HasImmediate != 0:
		binary.NativeEndian.PutUint32(e[4:], c.Immediate)
	case c.Flags&work.HasInvalidated != 0:
		be.PutUint32(e[4:], c.Immediate)
	default:
		be.PutUint32(e[4:], uint32(c.PKeyIndex))
	}
	be.PutUint32(e[8:], mellanox.FlagIf(uint32(c.Flags&work.HasGRH), hasGRH)|uint32(c.PathBits)<<24|uint32(c.SrcQP))
	be.PutUint32(e[16:], mellanox.FlagIf(uint32(c.Flags&work.ChecksumOK), ipv4ChecksumsOK))
	level := uint16(c.SL) << 12
	if q.Context.IsRoCE(fabric.PortNum(c.Port)) {
		level <<= 1
	}
	be.PutUint16(e[12:], level)
	be.PutUint16(e[14:], uint16(c.SLID))
}

// resize moves a queue to this buffer.
func (b cqBuffer) resize(cq *adapter.CQ, depth int) error {
	return cq.Resize(depth, func(depth int) error { return cq.Queue.(*completionQueue).moveTo(b, depth) })
}

// moveTo ends the old ring with a marker, and goes on in the new buffer. The new ring's first lap starts after the marker,
// because mlx4_ib_poll_one may take the entries before it from the old ring, and then nobody writes their new slots.
func (q *completionQueue) moveTo(b cqBuffer, depth int) error {
	q.Unpolled()
	next, err := b.initRing(depth, q.Pushed+1)
	if err != nil {
		return err
	}
	marker := q.AddEntry()
	marker[mellanox.CQELastByte] = cqeResize | ownership(q.Pushed-1, q.Count)
	q.MoveAfterMarker(next)
	return nil
}
