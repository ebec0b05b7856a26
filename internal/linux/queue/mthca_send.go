package queue

import (
	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/memory"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

// An entry starts with a link: the position, opcode and size of the request after it.
const (
	mthcaLinkSize     = 8
	mthcaPositionMask = ^uint32(mthcaMinEntry - 1)
	mthcaLinked       = 1 << 7 // in its last byte

	mthcaDoorbellFence = 1 << 5
	mthcaGIDsPerPort   = 32
)

// mthcaSendQueue is a ring whose doorbell record counts the requests that have been posted.
type mthcaSendQueue struct {
	sendRing
	record   place
	offset   uint32 // of the ring in its buffer, from whose start positions count
	posted   uint32
	link     [mthcaLinkSize]byte // in the entry before the next to be fetched
	doorbell uint64              // the latest that was seen for this queue
	unlinked [1]byte
}

func (q *mthcaSendQueue) Depth() int { return int(q.count) }

func (q *mthcaSendQueue) telltale() place { return q.record }

func (q *mthcaSendQueue) hasNews(word []byte, doorbell uint64) bool {
	if wire.QPN(uint32(doorbell)>>8) == q.qp.Num {
		q.doorbell = doorbell
	}
	before := q.posted
	q.posted = q.fetched + min(uint32(uint16(be.Uint32(word)-q.fetched)), q.count)
	return q.posted != before
}

// Pending undoes the links that it has read, so that one of an earlier lap is never taken for new.
func (q *mthcaSendQueue) Pending() int {
	by, n := &q.maker.reach, q.posted-q.fetched
	if q.loaded > 0 || int32(n) <= 0 || !q.load(by, q.fetched, n) || !by.read(q.slot(q.fetched-1), q.link[:]) {
		return int(q.loaded)
	}
	q.loaded, by.pieces = q.run(q.fetched, n), by.pieces[:0]
	for i := range q.loaded {
		by.pieces = append(by.pieces, memory.Piece{Addr: q.slot(q.fetched+i-1).addr + mthcaLinkSize - 1, Data: q.unlinked[:]})
	}
	_, _ = q.space.Write(by.pieces) // a ring that is read-only can take no more requests
	return int(q.loaded)
}

func (q *mthcaSendQueue) Fetch(wr *work.SendRequest) {
	index, entry := q.take()
	position := q.offset + index&(q.count-1)<<q.shift
	d, ok := q.describe(index, position, entry)
	copy(q.link[:], entry)
	if wr.ID = requestID(position, d.code); ok {
		q.decode(wr, entry, d)
	} else {
		wr.Malformed = "the send queue has no link to it, as happens to the request after one that ibv_post_send has refused"
	}
}

// describe finds a request's opcode and size. After the provider has refused a request, it links the next from
// that one's own entry, until another is posted. Then only a doorbell has them, unless it was overwritten.
func (q *mthcaSendQueue) describe(index, position uint32, entry []byte) (descriptor, bool) {
	for _, link := range [...][]byte{q.link[:], entry} {
		if to, size := be.Uint32(link), be.Uint32(link[4:]); to&mthcaPositionMask == position && size&mthcaLinked != 0 {
			return descriptor{to & wqeOpcodeMask, int(size & wqeSizeMask), size&wqeFence != 0}, true
		}
	}
	first, size := uint32(q.doorbell>>32), int(q.doorbell&wqeSizeMask)
	return descriptor{first & wqeOpcodeMask, size, first&mthcaDoorbellFence != 0}, size != 0 && uint16(first>>8) == uint16(index)
}

func (q *mthcaSendQueue) knows(code uint32) bool {
	op := operations[code]
	return op.known && op.opcode <= work.FetchAdd
}

func (q *mthcaSendQueue) amend(address adapter.Address) adapter.Address {
	address.GIDIndex %= mthcaGIDsPerPort
	return address
}

func (q *mthcaSendQueue) Clear() {
	q.sendRing.Clear()
	q.posted, q.doorbell = 0, 0
}
