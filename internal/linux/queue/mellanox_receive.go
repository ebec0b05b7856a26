package queue

import (
	"cmp"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/why"
	"github.com/softib/softib/internal/work"
)

// listEnd follows the last SGE of a receive that has room for more.
var listEnd = work.SGE{Key: 0x100}

// receiveRing is a QP's ring, or an SRQ's list, in which each entry names the next.
// Its doorbell record counts the receives that have been posted.
type receiveRing struct {
	privateRing
	maker           *Mellanox
	record          place
	header          int                       // the bytes of an entry before its SGEs
	link            func(entry []byte) uint32 // returns the next index in a list; nil for a ring
	idShift         uint8                     // turns an index into what a completion must repeat
	next            uint32
	posted, fetched uint16
	fresh           uint16 // how many more receives had been posted when the window was read
}

func (q *receiveRing) check() error {
	return cmp.Or(q.maker.reach.check("doorbell record", q.record, 4), q.maker.reach.check("receive queue", q.place, q.size()))
}

func (q *receiveRing) Depth() int {
	if q.link != nil { // the list's tail is never used
		return int(q.count) - 1
	}
	return int(q.count)
}

func (q *receiveRing) Pending() int {
	if posted, ok := q.maker.reach.word(q.record); ok {
		q.posted = uint16(posted)
	}
	return min(int(q.posted-q.fetched), q.Depth())
}

func (q *receiveRing) Fetch(wr *work.ReceiveRequest) {
	index := q.next & (q.count - 1)
	if q.fresh == 0 || q.entry(index) == nil {
		q.fresh = max(1, q.posted-q.fetched)
		q.load(&q.maker.reach, index, uint32(q.fresh))
	}
	q.next, q.fetched, q.fresh = index+1, q.fetched+1, q.fresh-1
	wr.ID, wr.SGEs, wr.Malformed = uint64(index)<<q.idShift, wr.SGEs[:0], ""
	entry := q.entry(index)
	if entry == nil {
		wr.Malformed = "the receive queue's buffer is no longer mapped"
		return
	}
	if q.link != nil {
		q.next = q.link(entry)
	}
	for entry = entry[q.header:]; len(entry) > 0 && readSGE(entry) != listEnd; entry = entry[wqeUnit:] {
		wr.SGEs = append(wr.SGEs, readSGE(entry))
	}
}

// Clear goes back to the start, as the provider does after a move to RESET.
func (q *receiveRing) Clear() { q.next, q.posted, q.fetched, q.fresh = 0, 0, 0, 0 }

func (q *receiveRing) Resize(int) error {
	return why.Errorf(unix.EINVAL, "this provider cannot resize a shared receive queue")
}

func (q *receiveRing) Close() {}
