package mthca

import (
	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/memory"
	"github.com/softib/softib/internal/provider/mellanox"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

// An entry starts with a link: the position, opcode and size of the request after it.
const (
	linkSize     = 8
	positionMask = ^uint32(minEntry - 1)
	linked       = 1 << 7 // in its last byte

	doorbellFence = 1 << 5
	gidsPerPort   = 32
)

// sendQueue is a ring whose doorbell record counts the requests that have been posted.
type sendQueue struct {
	mellanox.SendQueue
	record   mellanox.Location
	offset   uint32 // of the ring in its buffer, from whose start positions count
	posted   uint32
	link     [linkSize]byte // in the entry before the next to be fetched
	doorbell uint64         // the latest that was seen for this queue
	unlinked [1]byte
}

func (q *sendQueue) Depth() int { return int(q.Count) }

func (q *sendQueue) PostIndicator() mellanox.Location { return q.record }

func (q *sendQueue) NotePosts(word []byte, doorbell uint64) bool {
	if wire.QPN(uint32(doorbell)>>8) == q.QP.Num {
		q.doorbell = doorbell
	}
	before := q.posted
	q.posted = q.Fetched + min(uint32(uint16(be.Uint32(word)-q.Fetched)), q.Count)
	return q.posted != before
}

// Pending clears the links that it has read, so that one of an earlier lap is never taken for new.
func (q *sendQueue) Pending() int {
	copier, n := &q.Context.Copier, q.posted-q.Fetched
	if q.Loaded > 0 || int32(n) <= 0 {
		return int(q.Loaded)
	}
	ok := q.Load(copier, q.Fetched, n) && copier.Read(q.Slot(q.Fetched-1), q.link[:])
	if !ok {
		return 0
	}
	q.Loaded, copier.Pieces = q.Contiguous(q.Fetched, n), copier.Pieces[:0]
	for i := range q.Loaded {
		copier.Pieces = append(copier.Pieces, memory.Piece{Addr: q.Slot(q.Fetched+i-1).Addr + linkSize - 1, Data: q.unlinked[:]})
	}
	_, _ = q.Space.Write(copier.Pieces) // a ring that is read-only can take no more requests
	return int(q.Loaded)
}

func (q *sendQueue) Fetch(wr *work.SendRequest) {
	index, entry := q.Take()
	position := q.offset + index&(q.Count-1)<<q.Shift
	d, ok := q.describe(index, position, entry)
	copy(q.link[:], entry)
	wr.WRID = mellanox.RequestID(position, d.Code)
	if ok {
		q.Decode(wr, entry, d)
	} else {
		wr.Malformed = "the send queue has no link to it, as happens to the request after one that ibv_post_send has refused"
	}
}

// describe finds a request's opcode and size. They are normally in the link of the entry before it.
// After the provider has refused a request, it writes the next request's link into that request's own entry, where a further
// post overwrites it. Then only the doorbell has the opcode and size, unless that was overwritten too.
func (q *sendQueue) describe(index, position uint32, entry []byte) (mellanox.Descriptor, bool) {
	for _, link := range [...][]byte{q.link[:], entry} {
		to, size := be.Uint32(link), be.Uint32(link[4:])
		if to&positionMask == position && size&linked != 0 {
			return mellanox.Descriptor{Code: to & mellanox.WQEOpcodeMask, Segments: int(size & mellanox.WQESizeMask), Fence: size&mellanox.WQEFence != 0}, true
		}
	}
	first, size := uint32(q.doorbell>>32), int(q.doorbell&mellanox.WQESizeMask)
	return mellanox.Descriptor{Code: first & mellanox.WQEOpcodeMask, Segments: size, Fence: first&doorbellFence != 0}, size != 0 && uint16(first>>8) == uint16(index)
}

func (q *sendQueue) Supports(code uint32) bool {
	opcode, ok := mellanox.OpcodeOf(code)
	return ok && opcode <= work.FetchAdd && code != mellanox.WQELargeSend
}

func (q *sendQueue) AdjustAddress(address adapter.AHAttr) adapter.AHAttr {
	address.GIDIndex %= gidsPerPort
	return address
}

func (q *sendQueue) Clear() {
	q.SendQueue.Clear()
	q.posted, q.doorbell = 0, 0
}
