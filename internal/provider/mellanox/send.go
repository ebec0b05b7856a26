package mellanox

import (
	"github.com/softib/softib/internal/adapter"
)

// SendFormat is what differs between the drivers' send queues.
type SendFormat interface {
	Depth() int
	// PostIndicator returns the word that changes when a request is posted.
	PostIndicator() Location
	// NotePosts is given that word after a doorbell, and reports whether it shows new requests.
	NotePosts(indicator []byte, doorbell uint64) bool
	// Supports reports whether the adapter has an opcode.
	Supports(code uint32) bool
	// AdjustAddress corrects an address for the way in which the provider writes it.
	AdjustAddress(adapter.AHAttr) adapter.AHAttr
}

// SendQueue is the part of a send queue that does not depend on how the provider shows what it has posted.
// A driver embeds it, and adds Pending and Fetch.
type SendQueue struct {
	Ring
	Context *Context
	Format  SendFormat
	IsUD    bool
	QP      *adapter.QP // nil until Attach
	Fetched uint32      // counts on past the ring's end
	Loaded  uint32      // requests in the window that are yet to be fetched

	addresses adapter.AddressSlots
}

// Attach has the doorbells wake the queue pair. It sets the queue pair's OnStateChange.
func (q *SendQueue) Attach(qp *adapter.QP) {
	q.QP, q.addresses.Depth = qp, q.Format.Depth()
	qp.OnStateChange = func() {
		if qp.State() == adapter.Init { // only now has the provider marked the ring as empty
			q.Context.sendQueues.add(q)
		}
		q.Context.Doorbells.Expect()
	}
}

// Take returns the next request in the window.
func (q *SendQueue) Take() (index uint32, entry []byte) {
	q.Fetched, q.Loaded = q.Fetched+1, q.Loaded-1
	return q.Fetched - 1, q.entry(q.Fetched - 1)
}

// Release has nothing to do: the provider frees slots as it polls.
func (q *SendQueue) Release(int) {}

// Clear implements work.SendQueue.
func (q *SendQueue) Clear() {
	q.Fetched, q.Loaded = 0, 0
	q.Context.sendQueues.remove(q)
}

// Close implements work.Queue.
func (q *SendQueue) Close() {
	q.Clear()
	q.addresses.Close()
}
