package queue

import (
	"github.com/softib/softib/internal/adapter"
)

// sendFormat is what differs between the send queues of the two adapters.
type sendFormat interface {
	Depth() int
	// telltale returns the word that changes when a request is posted, and hasNews takes note of it after a doorbell.
	telltale() place
	hasNews(word []byte, doorbell uint64) bool
	// knows reports whether the adapter has an opcode.
	knows(code uint32) bool
	// amend corrects an address for the adapter's way of writing it.
	amend(adapter.Address) adapter.Address
}

// sendRing is a send queue, less the way in which it shows what has been posted.
type sendRing struct {
	privateRing
	maker     *Mellanox
	format    sendFormat
	qp        *adapter.QP
	addresses adapter.AddressSlots
	datagrams bool
	fetched   uint32 // counts on past the ring's end
	loaded    uint32 // requests in the window that are yet to be fetched
}

// serve has the doorbells reach the ring's queue pair.
func (q *sendRing) serve(qp *adapter.QP) {
	q.qp, q.addresses.Depth = qp, q.format.Depth()
	qp.OnStateChange = func() {
		if qp.State() == adapter.Init { // only now has the provider marked the ring as empty
			q.maker.senders.add(q)
		}
		q.maker.stir()
	}
}

// scanSends looks at the telltale of each send queue.
func (m *Mellanox) scanSends(doorbell uint64) {
	m.places = m.places[:0]
	for _, q := range m.senders.queues {
		m.places = append(m.places, q.format.telltale())
	}
	m.reach.readEach(m.places, 4, func(i int, word []byte) {
		if q := m.senders.queues[i]; q.format.hasNews(word, doorbell) {
			q.qp.Doorbell()
		}
	})
}

// take returns the next request in the window.
func (q *sendRing) take() (index uint32, entry []byte) {
	q.fetched, q.loaded = q.fetched+1, q.loaded-1
	return q.fetched - 1, q.entry(q.fetched - 1)
}

// Release has nothing to do: the provider frees slots as it polls.
func (q *sendRing) Release(int) {}

func (q *sendRing) Clear() {
	q.fetched, q.loaded = 0, 0
	q.maker.senders.remove(q)
}

func (q *sendRing) Close() {
	q.Clear()
	q.addresses.Close()
}
