package queue

import (
	"fmt"

	"github.com/softib/softib/internal/work"
)

type rxeReceiveQueue struct {
	ring
	sges    uint32
	fetched uint32
}

func (q *rxeReceiveQueue) Pending() int {
	return int((q.header.ProducerIndex.Load() - q.fetched) & q.mask)
}

func (q *rxeReceiveQueue) Fetch(wr *work.ReceiveRequest) {
	slot := q.slot(q.fetched)
	w := view[rxeReceive](slot)
	wr.ID, wr.SGEs, wr.Malformed = w.WRID, wr.SGEs[:0], ""
	if n := w.DMA.NumSGE; n > q.sges {
		wr.Malformed = fmt.Sprintf("the receive has %d SGEs, and the queue takes %d", n, q.sges)
	} else {
		wr.SGEs = readSGEs(wr.SGEs, slot[rxeReceiveSize:], n)
	}
	q.consumeTo(q.fetched + 1)
}

func (q *rxeReceiveQueue) consumeTo(index uint32) {
	q.fetched = index & q.mask
	q.header.ConsumerIndex.Store(q.fetched)
}

func (q *rxeReceiveQueue) Clear() { q.consumeTo(q.header.ProducerIndex.Load()) }

func (q *rxeReceiveQueue) Resize(depth int) error {
	err := q.resize(depth, q.fetched, q.Pending())
	if err == nil {
		q.fetched = 0
	}
	return err
}
