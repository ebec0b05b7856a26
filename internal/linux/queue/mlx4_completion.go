package queue

import (
	"encoding/binary"
	"fmt"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/memory"
	"github.com/softib/softib/internal/work"
)

// A struct mlx4_cqe ends with the byte that holds its ownership bit and its opcode.
const (
	mlx4CQEIsSend = 0x40

	mlx4ReceivedWrite      = 0x00
	mlx4ReceivedSend       = 0x01
	mlx4ReceivedImmediate  = 0x02
	mlx4ReceivedInvalidate = 0x03
	mlx4CQEResize          = 0x16
	mlx4CQEError           = 0x1e
)

// A CQ has two doorbell records: its consumer's index, and its latest request for an event.
const (
	mlx4ArmRecord    = 4
	mlx4ArmSolicited = 1 << 24
	mlx4ArmAny       = 2 << 24
	mlx4ArmSerialAt  = 28
)

type mlx4CompletionQueue struct {
	completionRing
	mlx4 *MLX4
}

func readMLX4Arming(records []byte) arming {
	word := be.Uint32(records[mlx4ArmRecord:])
	return arming{serial: word >> mlx4ArmSerialAt, index: word, any: word&mlx4ArmAny != 0, solicited: word&mlx4ArmSolicited != 0}
}

// mlx4Ownership returns the bit that gives an index's entry to the program.
func mlx4Ownership(index, count uint32) byte { return byte(flagIf(index&count, uint32(cqeOwner))) }

// claimCompletions marks every entry of a new buffer as empty for the lap that starts at an index.
func (m *MLX4) claimCompletions(depth int, from uint32) (privateRing, error) {
	const chunk = 2048
	r := privateRing{place: place{m.Next.Space, m.Next.Buffer}, shift: cqeShift, count: 1 << ceilLog2(depth+1)}
	for slot := uint32(0); slot < r.count; slot += chunk {
		entries := m.reach.scratch(int(min(chunk, r.count)) << cqeShift)
		clear(entries)
		for i := range min(chunk, r.count) {
			index := from + (slot+i-from)&(r.count-1)
			entries[i<<cqeShift+cqeLast] = mlx4Ownership(index, r.count) ^ cqeOwner
		}
		if err := memory.WriteAt(r.space, r.slot(slot).addr, entries); err != nil {
			return r, fmt.Errorf("the provider's completion queue: %w", err)
		}
	}
	return r, nil
}

func (q *mlx4CompletionQueue) Push(c *work.Completion) bool {
	e := q.push(c)
	if e == nil {
		return false
	}
	be.PutUint16(e[24:], uint16(c.ID))
	e[cqeLast] = mlx4CompletionOpcode(c) | mlx4Ownership(q.pushed-1, q.count)
	if c.Status != work.Success {
		be.PutUint32(e[8:], uint32(c.SrcQP)) // for XRC, the SRQ
		e[26], e[27] = errorCodes[c.Status].vendor, errorCodes[c.Status].syndrome
		return true
	}
	be.PutUint32(e[20:], c.Bytes)
	if c.Done >= work.DoneReceive {
		q.describeSender(e, c)
	}
	return true
}

func mlx4CompletionOpcode(c *work.Completion) byte {
	switch sent := c.Done < work.DoneReceive; {
	case c.Status != work.Success && sent:
		return mlx4CQEError | mlx4CQEIsSend
	case c.Status != work.Success:
		return mlx4CQEError
	case sent:
		return opcodeOfRequest(c.ID) | mlx4CQEIsSend
	case c.Done == work.DoneReceiveWriteImmediate:
		return mlx4ReceivedWrite
	case c.Flags&work.HasImmediate != 0:
		return mlx4ReceivedImmediate
	case c.Flags&work.HasInvalidated != 0:
		return mlx4ReceivedInvalidate
	}
	return mlx4ReceivedSend
}

func (q *mlx4CompletionQueue) describeSender(e []byte, c *work.Completion) {
	const hasGRH, ipv4ChecksumsOK uint32 = 1 << 31, 1<<28 | 1<<22 | 1<<2
	switch {
	case c.Flags&work.HasImmediate != 0:
		binary.NativeEndian.PutUint32(e[4:], c.Immediate)
	case c.Flags&work.HasInvalidated != 0:
		be.PutUint32(e[4:], c.Immediate)
	default:
		be.PutUint32(e[4:], uint32(c.PKeyIndex))
	}
	be.PutUint32(e[8:], flagIf(uint32(c.Flags&work.HasGRH), hasGRH)|uint32(c.PathBits)<<24|uint32(c.SrcQP))
	be.PutUint32(e[16:], flagIf(uint32(c.Flags&work.ChecksumOK), ipv4ChecksumsOK))
	level := uint16(c.SL) << 12
	if q.maker.isRoCE(fabric.PortNum(c.Port)) {
		level <<= 1
	}
	be.PutUint16(e[12:], level)
	be.PutUint16(e[14:], uint16(c.SLID))
}

// Resize ends the old buffer with a marker. The provider copies what lies before
// that to the new buffer, each entry one index further on.
func (q *mlx4CompletionQueue) Resize(depth int) error {
	q.Unpolled()
	next, err := q.mlx4.claimCompletions(depth, q.polled+1)
	if err != nil {
		return err
	}
	marker := q.add()
	marker[cqeLast] = mlx4CQEResize | mlx4Ownership(q.pushed-1, q.count)
	q.Publish()
	for _, end := range []*uint32{&q.newest, &q.newestSolicited} {
		if int32(*end-q.polled) > 0 {
			*end++
		}
	}
	q.privateRing, q.polled = next, q.polled+1
	return nil
}
