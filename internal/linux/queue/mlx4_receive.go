package queue

import (
	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/why"
	"github.com/softib/softib/internal/work"
)

// mlx4ListEnd follows the last SGE of a receive that has room for more.
var mlx4ListEnd = work.SGE{Key: 0x100}

// mlx4ReceiveQueue is a QP's ring, or an SRQ's list, in which each entry starts with the index of the next.
// Its doorbell record counts the receives that have been posted.
type mlx4ReceiveQueue struct {
	privateRing
	maker           *MLX4
	record          place
	linked          bool
	next            uint32
	posted, fetched uint16
	fresh           uint16 // how many more receives had been posted when the window was read
}

func (q *mlx4ReceiveQueue) Depth() int {
	if q.linked { // the list's tail is never used
		return int(q.count) - 1
	}
	return int(q.count)
}

func (q *mlx4ReceiveQueue) Pending() int {
	if posted, ok := q.maker.reach.word(q.record); ok {
		q.posted = uint16(posted)
	}
	return min(int(q.posted-q.fetched), q.Depth())
}

func (q *mlx4ReceiveQueue) Fetch(wr *work.ReceiveRequest) {
	index := q.next & (q.count - 1)
	if q.fresh == 0 || q.entry(index) == nil {
		q.fresh = max(1, q.posted-q.fetched)
		q.load(&q.maker.reach, index, uint32(q.fresh))
	}
	q.next, q.fetched, q.fresh = index+1, q.fetched+1, q.fresh-1
	wr.ID, wr.SGEs, wr.Malformed = uint64(index), wr.SGEs[:0], ""
	entry := q.entry(index)
	if entry == nil {
		wr.Malformed = "the receive queue's buffer is no longer mapped"
	} else if q.linked {
		q.next, entry = uint32(be.Uint16(entry[2:])), entry[mlx4Unit:]
	}
	for ; len(entry) > 0 && readMLX4SGE(entry) != mlx4ListEnd; entry = entry[mlx4Unit:] {
		wr.SGEs = append(wr.SGEs, readMLX4SGE(entry))
	}
}

// Clear goes back to the start, as the provider does after a move to RESET.
func (q *mlx4ReceiveQueue) Clear() { q.next, q.posted, q.fetched, q.fresh = 0, 0, 0, 0 }

func (q *mlx4ReceiveQueue) Resize(int) error {
	return why.Errorf(unix.EINVAL, "the mlx4 provider cannot resize a shared receive queue")
}

func (q *mlx4ReceiveQueue) Close() {}
