package mellanox

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/softib/softib/internal/memory"
	"github.com/softib/softib/internal/work"
)

// The entries of mlx4 and mthca. In any format the last byte holds the ownership bit.
const (
	CQEShift    = 5
	CQESize     = 1 << CQEShift
	CQELastByte = CQESize - 1
	CQEOwner    = 0x80

	cqIndexMask   = 1<<24 - 1 // the bits of an index that a doorbell record is sure to have
	armRecordSize = 8
)

// ErrorCodes has each status's syndrome, and a vendor code of ConnectX's for its usual cause.
var ErrorCodes = map[work.Status]struct{ Syndrome, Vendor byte }{
	work.LocalLengthError: {0x01, 0x69}, work.LocalOperationError: {0x02, 0x6b}, work.LocalProtectionError: {0x04, 0x52},
	work.Flushed: {0x05, 0xf9}, work.WindowBindError: {0x06, 0x78}, work.BadResponse: {0x10, 0x84}, work.LocalAccessError: {0x11, 0x33},
	work.RemoteInvalidRequest: {0x12, 0x8a}, work.RemoteAccessError: {0x13, 0x88}, work.RemoteOperationError: {0x14, 0x89},
	work.RetryExceeded: {0x15, 0x81}, work.RNRRetryExceeded: {0x16, 0x87},
	work.RemoteAborted: {0x22, 0x99}, // UCT_IB_MLX5_CQE_VENDOR_SYND_PSN, which UCX takes as no error
}

// CQ is the part of a completion queue that does not depend on the format of its entries. A driver embeds it, and adds Push.
type CQ struct {
	Ring    // its window holds the entries that are pushed and not published
	Context *Context
	// IgnoresOverrun lets completions overwrite those that have not been polled. The program then need not tell how far it has read.
	IgnoresOverrun bool
	// The doorbell records of its consumer's index, and of its latest request for an event.
	record, armRecord Location
	// These count on past the ring's end: Polled <= published <= Pushed.
	Polled, published, Pushed uint32
	// One past the newest completion, and past the newest that was solicited or an error.
	newest, newestSolicited uint32
	armSerial               uint32 // of the request that the next event answers
	armedForAny             bool   // a request for any completion has been seen, and not answered
	raise                   func()
	last                    [1]byte
	warned                  bool
}

// Init takes the doorbell records of the consumer index and of the arm request. The driver then sets the Ring.
func (q *CQ) Init(m *Context, record, armRecord Location) error {
	q.Context, q.record, q.armRecord, q.armSerial = m, record, armRecord, m.config.FirstArmSerial
	return cmp.Or(m.Copier.Check("doorbell record", record, 4), m.Copier.Check("doorbell record", armRecord, armRecordSize))
}

// Depth implements work.Queue.
func (q *CQ) Depth() int { return int(q.Count) - 1 }

// Close implements work.Queue.
func (q *CQ) Close() { q.Context.cqs.Remove(q) }

// Unpolled implements work.CompletionQueue.
func (q *CQ) Unpolled() int {
	if q.IgnoresOverrun {
		return 0
	}
	q.ReadConsumerIndex()
	return int(q.Pushed - q.Polled)
}

// ReadConsumerIndex brings Polled up to date.
func (q *CQ) ReadConsumerIndex() {
	if index, ok := q.Context.Copier.Word(q.record); ok {
		taken := (index - q.Polled) & cqIndexMask
		if taken <= q.published-q.Polled {
			q.Polled += taken
		}
	}
}

// AddEntry returns a new entry, of zeros.
func (q *CQ) AddEntry() []byte {
	q.window = append(q.window, make([]byte, 1<<q.Shift)...)
	q.Pushed++
	return q.window[len(q.window)-1<<q.Shift:]
}

// makeRoom reports whether a queue that seems to be full can take another entry.
func (q *CQ) makeRoom() bool {
	if !q.IgnoresOverrun {
		return q.Unpolled() < q.Depth()
	}
	if q.Polled == q.published { // a batch must not lap itself
		q.Publish()
	}
	q.Polled++
	return true
}

// PushEntry returns the entry for a completion, of zeros, or nil if the queue is full.
func (q *CQ) PushEntry(c *work.Completion) []byte {
	if int(q.Pushed-q.Polled) >= q.Depth() && !q.makeRoom() {
		return nil
	}
	e := q.AddEntry()
	if c.Solicited || c.Status != work.Success {
		q.newestSolicited = q.Pushed
	}
	q.newest = q.Pushed
	if int32(q.Polled-q.newestSolicited) > cqIndexMask { // or the index would wrap and look new again
		q.newestSolicited = q.Polled - cqIndexMask
	}
	return e
}

// Publish writes the first entry's ownership bit last. The program reads in
// order, so until then it sees none of the batch.
func (q *CQ) Publish() {
	if len(q.window) == 0 {
		return
	}
	copier, first := &q.Context.Copier, q.Slot(q.published).Addr
	lastByte := uint64(1)<<q.Shift - 1
	q.last[0] = q.window[lastByte]
	q.window[lastByte] ^= q.Context.config.CQEOwner
	beforeEnd := min(len(q.window), int(q.Addr+q.Size()-first))
	copier.Pieces = append(copier.Pieces[:0], memory.Piece{Addr: first, Data: q.window[:beforeEnd]})
	if beforeEnd < len(q.window) {
		copier.Pieces = append(copier.Pieces, memory.Piece{Addr: q.Addr, Data: q.window[beforeEnd:]})
	}
	copier.Pieces = append(copier.Pieces, memory.Piece{Addr: first + lastByte, Data: q.last[:]})
	_, err := q.Space.Write(copier.Pieces)
	if err != nil && !errors.Is(err, memory.ErrGone) && !q.warned {
		q.warned = true
		q.Context.File.Warn(fmt.Sprintf("completions were lost, since their queue's buffer cannot be written: %v", err))
	}
	q.window, q.published = q.window[:0], q.Pushed
	q.Context.Doorbells.Expect()
	if q.raise != nil {
		q.Context.Doorbells.expectArming()
	}
}

// MoveAfterMarker publishes the last entry, which marks the end of the ring, and goes on in the next ring.
// The provider copies the completions before the marker to that ring, each one index further on.
func (q *CQ) MoveAfterMarker(next Ring) {
	q.Publish()
	for _, end := range []*uint32{&q.newest, &q.newestSolicited} {
		if int32(*end-q.Polled) > 0 {
			*end++
		}
	}
	q.Ring, q.Polled = next, q.Polled+1
}
