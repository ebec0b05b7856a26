package queue

import (
	"encoding/binary"

	"github.com/softib/softib/internal/work"
)

// A struct mthca_cqe is the program's while its ownership bit is clear. The provider sets that again as it polls.
const (
	mthcaCQEOpcode = 28
	mthcaCQEIsSend = 0x80 // in the byte after that

	// A receive has the opcode of the message's last packet.
	mthcaReceivedSend      = 0x04
	mthcaReceivedImmediate = 0x05
	mthcaReceivedWrite     = 0x0b
	mthcaReceiveError      = 0xfe
	mthcaSendError         = 0xff
)

// An arm record is the consumer's index, and then a word that ends with these.
const (
	mthcaArmSolicited = 1
	mthcaArmAny       = 2
	mthcaArmSerialAt  = 3
)

func readMTHCAArming(record []byte) arming {
	word := be.Uint32(record[4:])
	return arming{serial: word >> mthcaArmSerialAt, index: be.Uint32(record), any: word&mthcaArmAny != 0, solicited: word&mthcaArmSolicited != 0}
}

type mthcaCompletionQueue struct {
	completionRing
	next *MTHCABuffers
}

// Push gives each flushed request an entry of its own, as the mem-free mode does, so an error's doorbell count is 0.
func (q *mthcaCompletionQueue) Push(c *work.Completion) bool {
	e := q.push(c)
	if e == nil {
		return false
	}
	be.PutUint32(e[20:], c.Bytes)
	be.PutUint32(e[24:], uint32(c.ID))
	e[mthcaCQEOpcode] = mthcaCompletionOpcode(c)
	switch {
	case c.Status != work.Success:
		e[16], e[17] = errorCodes[c.Status].syndrome, errorCodes[c.Status].vendor
	case c.Done < work.DoneReceive:
		e[mthcaCQEOpcode+1] = mthcaCQEIsSend
	default:
		describeMTHCASender(e, c)
	}
	return true
}

func mthcaCompletionOpcode(c *work.Completion) byte {
	switch sent := c.Done < work.DoneReceive; {
	case c.Status != work.Success && sent:
		return mthcaSendError
	case c.Status != work.Success:
		return mthcaReceiveError
	case sent:
		return opcodeOfRequest(c.ID)
	case c.Done == work.DoneReceiveWriteImmediate:
		return mthcaReceivedWrite
	case c.Flags&work.HasImmediate != 0:
		return mthcaReceivedImmediate
	}
	return mthcaReceivedSend
}

func describeMTHCASender(e []byte, c *work.Completion) {
	const hasGRH uint32 = 1 << 23
	be.PutUint32(e[8:], uint32(c.SrcQP))
	be.PutUint32(e[12:], uint32(c.SL)<<28|flagIf(uint32(c.Flags&work.HasGRH), hasGRH)|uint32(c.PathBits)<<16|uint32(c.SLID))
	if c.Flags&work.HasImmediate != 0 {
		binary.NativeEndian.PutUint32(e[16:], c.Immediate)
	} else {
		be.PutUint16(e[16:], c.PKeyIndex)
	}
}

// Resize only turns to the next buffer. The provider copies what it has not polled, each entry to the same index.
func (q *mthcaCompletionQueue) Resize(depth int) error {
	ring := q.next.ring(depth+1, cqeSize)
	if err := q.next.holds("completion queue", &ring); err != nil {
		return err
	}
	q.Publish()
	q.privateRing = ring
	return nil
}
