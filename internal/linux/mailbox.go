package linux

import "slices"

// Inbox is a file's queue of messages to read. The first few short ones also lie in
// shared memory, where the shim takes them with no call. It sets the file's
// readiness: one token for each of those, and one for all the rest.
type Inbox struct {
	base      *Base
	ring      *ring // nil until the file is installed
	queue     [][]byte
	published int    // how many of the queue are in the ring
	tail      uint64 // the ring's, out of the program's reach
}

// NewInbox gives a file an inbox.
func NewInbox(b *Base) *Inbox {
	b.inbox = &Inbox{base: b}
	return b.inbox
}

// Push adds a message, and keeps it.
func (in *Inbox) Push(message []byte) {
	in.collect()
	in.queue = append(in.queue, message)
	in.publish()
}

// Len returns how many messages are unread.
func (in *Inbox) Len() int {
	in.collect()
	return len(in.queue)
}

// Take is for File.Read. It returns the next message or nil, and removes it unless
// it is longer than size.
func (in *Inbox) Take(size int) (message []byte, taken bool) {
	in.retract()
	defer in.publish()
	if len(in.queue) == 0 {
		return nil, false
	}
	message = in.queue[0]
	if len(message) > size {
		return message, false
	}
	in.drop(1)
	return message, true
}

// Withdraw removes the unread messages that match, and returns how many they were.
func (in *Inbox) Withdraw(matches func(message []byte) bool) int {
	in.retract()
	defer in.publish()
	before := len(in.queue)
	in.queue = slices.DeleteFunc(in.queue, matches)
	return before - len(in.queue)
}

// collect forgets what the shim has read.
func (in *Inbox) collect() {
	if in.published > 0 {
		in.readUpTo(in.ring.head.Load())
	}
}

// retract takes back all that the shim has not read.
func (in *Inbox) retract() {
	if in.published > 0 {
		in.readUpTo(in.ring.head.Swap(in.tail))
		in.published = 0
	}
}

func (in *Inbox) readUpTo(head uint64) {
	read := in.published - int(min(in.tail-head, uint64(in.published)))
	in.drop(read)
	in.published -= read
	in.base.tokens -= read // each reader takes its message's token
}

func (in *Inbox) drop(n int) {
	clear(in.queue[:n])
	in.queue = in.queue[n:]
}

func (in *Inbox) publish() {
	if in.ring != nil {
		for in.published < min(len(in.queue), ringSlots) && len(in.queue[in.published]) <= slotBytes {
			slot := &in.ring.slots[in.tail%ringSlots]
			slot.length.Store(uint64(copy(slot.data[:], in.queue[in.published])))
			in.tail++
			in.published++
		}
		in.ring.tail.Store(in.tail)
	}
	in.base.setTokens(min(in.published+1, len(in.queue)))
}

// Outbox lets the shim finish some of a file's writes by leaving them in shared
// memory. They are received in order with those that go to File.Write.
type Outbox struct {
	base     *Base
	page     *page // nil until the file is installed
	min, max int
	allowed  uint32
	receive  func(data []byte) error
	head     uint64
	message  [slotBytes]byte
}

// NewOutbox gives a file an outbox for writes of minLength to maxLength bytes.
// receive must check data as File.Write would, and not keep it. Its error comes
// too late for the program, and is only recorded.
func NewOutbox(b *Base, minLength, maxLength int, receive func(data []byte) error) *Outbox {
	b.outbox = &Outbox{base: b, min: minLength, max: min(maxLength, slotBytes), receive: receive}
	NewDoorbell(b, b.outbox.empty)
	return b.outbox
}

// Allow admits the writes whose first 32-bit word is the number of a bit in mask.
func (out *Outbox) Allow(mask uint32) {
	out.allowed = mask
	if out.page != nil {
		out.page.outboxAllowed.Store(mask)
	}
}

func (out *Outbox) attach(p *page) {
	out.page, p.outboxMin, p.outboxMax = p, uint32(out.min), uint32(out.max)
	out.Allow(out.allowed)
}

func (out *Outbox) empty(uint32) {
	ring := &out.page.outbox
	for n := min(ring.tail.Load()-out.head, ringSlots); n > 0; n-- {
		slot := &ring.slots[out.head%ringSlots]
		length := min(max(slot.length.Load(), uint64(out.min)), uint64(out.max))
		message := out.message[:copy(out.message[:], slot.data[:length])]
		out.head++
		ring.head.Store(out.head)
		if err := out.receive(message); err != nil {
			out.base.description.observer.Refused(err)
		}
	}
}
