package queue

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/memory"
	"github.com/softib/softib/internal/work"
)

// A struct mlx4_cqe ends with the byte that holds its ownership bit and its opcode.
const (
	mlx4CQEShift = 5
	mlx4CQESize  = 1 << mlx4CQEShift
	mlx4CQELast  = mlx4CQESize - 1

	mlx4CQEOwner  = 0x80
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
	mlx4IndexMask    = 1<<24 - 1
	mlx4ArmRecord    = 4
	mlx4ArmSolicited = 1 << 24
	mlx4ArmAny       = 2 << 24
	mlx4ArmSerialAt  = 28
)

// mlx4Errors has each status's syndrome, and a vendor code of ConnectX's for its usual cause.
var mlx4Errors = map[work.Status]struct{ syndrome, vendor byte }{
	work.LocalLengthError: {0x01, 0x69}, work.LocalOperationError: {0x02, 0x6b}, work.LocalProtectionError: {0x04, 0x52},
	work.Flushed: {0x05, 0xf9}, work.WindowBindError: {0x06, 0x78}, work.BadResponse: {0x10, 0x84}, work.LocalAccessError: {0x11, 0x33},
	work.RemoteInvalidRequest: {0x12, 0x8a}, work.RemoteAccessError: {0x13, 0x88}, work.RemoteOperationError: {0x14, 0x89},
	work.RetryExceeded: {0x15, 0x81}, work.RNRRetryExceeded: {0x16, 0x87},
}

type mlx4CompletionQueue struct {
	privateRing // its window holds the entries that are pushed and not published
	maker       *MLX4
	record      place
	// These count on past the ring's end: polled <= published <= pushed.
	polled, published, pushed uint32
	// One past the newest completion, and past the newest that was solicited or an error.
	newest, newestSolicited uint32
	armSerial               uint32 // of the request that the next event answers
	raise                   func()
	last                    [1]byte
	warned                  bool
}

// mlx4Ownership returns the bit that gives an index's entry to the program.
func mlx4Ownership(index, count uint32) byte { return byte(flagIf(index&count, uint32(mlx4CQEOwner))) }

// claimCompletions marks every entry of a new buffer as empty for the lap that starts at an index.
func (m *MLX4) claimCompletions(depth int, from uint32) (privateRing, error) {
	const chunk = 2048
	r := privateRing{place: place{m.Next.Space, m.Next.Buffer}, shift: mlx4CQEShift, count: 1 << ceilLog2(depth+1)}
	for slot := uint32(0); slot < r.count; slot += chunk {
		entries := m.reach.scratch(int(min(chunk, r.count)) << mlx4CQEShift)
		clear(entries)
		for i := range min(chunk, r.count) {
			index := from + (slot+i-from)&(r.count-1)
			entries[i<<mlx4CQEShift+mlx4CQELast] = mlx4Ownership(index, r.count) ^ mlx4CQEOwner
		}
		if err := memory.WriteAt(r.space, r.slot(slot).addr, entries); err != nil {
			return r, fmt.Errorf("the provider's completion queue: %w", err)
		}
	}
	return r, nil
}

// WatchCQ has raise called for each event that is due on a queue that m made.
// Call what it returns whenever completions have been published.
func (m *MLX4) WatchCQ(queue work.CompletionQueue, raise func()) (notify func(bool)) {
	q := queue.(*mlx4CompletionQueue)
	q.raise = raise
	m.cqs.add(q)
	return func(bool) {
		if arm, ok := m.reach.word(q.record.plus(mlx4ArmRecord)); ok {
			q.answer(arm)
		}
	}
}

// RaiseEmpty gives a watched queue that is armed its event, with no completion behind it.
func (m *MLX4) RaiseEmpty(queue work.CompletionQueue) {
	q := queue.(*mlx4CompletionQueue)
	arm, ok := m.reach.word(q.record.plus(mlx4ArmRecord))
	if ok && arm>>mlx4ArmSerialAt&3 == q.armSerial&3 && arm&(mlx4ArmAny|mlx4ArmSolicited) != 0 {
		q.armSerial++
		q.raise()
	}
}

func (m *MLX4) scanArms() {
	m.places = m.places[:0]
	for _, q := range m.cqs.queues {
		m.places = append(m.places, q.record.plus(mlx4ArmRecord))
	}
	m.reach.readEach(m.places, 4, func(i int, arm []byte) { m.cqs.queues[i].answer(be.Uint32(arm)) })
}

// answer raises an event if the request is a new one, and a completion of its kind
// lies past the index that it names. So arming behind the producer fires at once.
func (q *mlx4CompletionQueue) answer(arm uint32) {
	if arm>>mlx4ArmSerialAt&3 != q.armSerial&3 {
		return
	}
	since := q.published - (q.published-arm)&mlx4IndexMask
	if arm&mlx4ArmAny != 0 && int32(q.newest-since) > 0 || arm&mlx4ArmSolicited != 0 && int32(q.newestSolicited-since) > 0 {
		q.armSerial++
		q.raise()
	}
}

func (q *mlx4CompletionQueue) Depth() int { return int(q.count) - 1 }

func (q *mlx4CompletionQueue) Close() { q.maker.cqs.remove(q) }

func (q *mlx4CompletionQueue) Unpolled() int {
	if index, ok := q.maker.reach.word(q.record); ok {
		if taken := (index - q.polled) & mlx4IndexMask; taken <= q.published-q.polled {
			q.polled += taken
		}
	}
	return int(q.pushed - q.polled)
}

// add returns a new entry, zero but for its last byte.
func (q *mlx4CompletionQueue) add(opcode byte) []byte {
	q.window = append(q.window, make([]byte, mlx4CQESize)...)
	entry := q.window[len(q.window)-mlx4CQESize:]
	entry[mlx4CQELast] = opcode | mlx4Ownership(q.pushed, q.count)
	q.pushed++
	return entry
}

func (q *mlx4CompletionQueue) Push(c *work.Completion) bool {
	if int(q.pushed-q.polled) >= q.Depth() && q.Unpolled() >= q.Depth() {
		return false
	}
	e := q.add(mlx4CompletionOpcode(c))
	be.PutUint32(e, uint32(c.QP))
	be.PutUint16(e[24:], uint16(c.ID))
	if c.Solicited || c.Status != work.Success {
		q.newestSolicited = q.pushed
	}
	if q.newest = q.pushed; int32(q.polled-q.newestSolicited) > mlx4IndexMask { // or it would come round again
		q.newestSolicited = q.polled - mlx4IndexMask
	}
	if c.Status != work.Success {
		be.PutUint32(e[8:], uint32(c.SrcQP)) // for XRC, the SRQ
		e[26], e[27] = mlx4Errors[c.Status].vendor, mlx4Errors[c.Status].syndrome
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
		return byte(c.ID>>mlx4IDOpcodeShift) | mlx4CQEIsSend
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

// Publish writes the first entry's ownership bit last. The program reads in
// order, so until then it sees none of the batch.
func (q *mlx4CompletionQueue) Publish() {
	if len(q.window) == 0 {
		return
	}
	by, first := &q.maker.reach, q.slot(q.published).addr
	q.last[0] = q.window[mlx4CQELast]
	q.window[mlx4CQELast] ^= mlx4CQEOwner
	beforeEnd := min(len(q.window), int(q.addr+q.size()-first))
	by.pieces = append(by.pieces[:0], memory.Piece{Addr: first, Data: q.window[:beforeEnd]})
	if beforeEnd < len(q.window) {
		by.pieces = append(by.pieces, memory.Piece{Addr: q.addr, Data: q.window[beforeEnd:]})
	}
	by.pieces = append(by.pieces, memory.Piece{Addr: first + mlx4CQELast, Data: q.last[:]})
	if _, err := q.space.Write(by.pieces); err != nil && !errors.Is(err, memory.ErrGone) && !q.warned {
		q.warned = true
		q.maker.warn(fmt.Sprintf("completions were lost, since their queue's buffer cannot be written: %v", err))
	}
	q.window, q.published = q.window[:0], q.pushed
	q.maker.stir()
}

// Resize ends the old buffer with a marker. The provider copies what lies before
// that to the new buffer, each entry one index further on.
func (q *mlx4CompletionQueue) Resize(depth int) error {
	q.Unpolled()
	next, err := q.maker.claimCompletions(depth, q.polled+1)
	if err != nil {
		return err
	}
	q.add(mlx4CQEResize)
	q.Publish()
	for _, end := range []*uint32{&q.newest, &q.newestSolicited} {
		if int32(*end-q.polled) > 0 {
			*end++
		}
	}
	q.privateRing, q.polled = next, q.polled+1
	return nil
}
