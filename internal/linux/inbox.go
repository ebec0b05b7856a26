package linux

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/why"
)

// Inbox is a file's queue of messages to read. The first few short ones also lie in
// shared memory, where the shim takes them with no call. It sets the file's
// readiness: one token for each of those, and one for all the rest.
type Inbox struct {
	base      *Base
	ring      *ring // nil until the file is installed
	queue     [][]byte
	bytes     int      // in the queue
	spare     [][]byte // messages that the shim has read
	reuses    bool     // Buffer has been called, so spares are worth keeping
	published int      // how many of the queue are in the ring
	tail      uint64   // the ring's, out of the program's reach
}

// NewInbox gives a file an inbox.
func NewInbox(b *Base) *Inbox {
	b.inbox = &Inbox{base: b}
	return b.inbox
}

// Push adds messages, and keeps them. Those of one call wake the reader once.
func (in *Inbox) Push(messages ...[]byte) {
	in.collect()
	in.queue, in.bytes = append(in.queue, messages...), in.bytes+totalLength(messages)
	if len(messages) > 0 {
		in.base.announce(in.fillRing())
	}
}

// Buffer returns an empty slice with room for size bytes, if possible one that has been read.
func (in *Inbox) Buffer(size int) []byte {
	in.reuses = true
	var buffer []byte
	last := len(in.spare) - 1
	if last >= 0 {
		buffer, in.spare = in.spare[last], in.spare[:last]
	}
	return slices.Grow(buffer[:0], size)
}

// Len returns how many messages are unread.
func (in *Inbox) Len() int {
	in.collect()
	return len(in.queue)
}

// Bytes returns the length of the unread messages together.
func (in *Inbox) Bytes() int {
	in.collect()
	return in.bytes
}

func totalLength(messages [][]byte) (n int) {
	for _, m := range messages {
		n += len(m)
	}
	return n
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

// endOfInbox is too long for the ring, so a read that comes to it comes to the daemon.
var endOfInbox = make([]byte, slotBytes+1)

// End leaves the file readable for good, once the messages before have been read.
func (in *Inbox) End() { in.Push(endOfInbox) }

// ReadEvent is File.Read for a file whose messages are events. Once reading has come to the End, it fails with EIO.
func (in *Inbox) ReadEvent(size int) ([]byte, error) {
	if in.hasEnded() {
		return nil, unix.EIO
	}
	event, taken := in.Take(size)
	if event == nil {
		return nil, ErrWouldBlock
	}
	if !taken {
		return nil, why.Errorf(unix.EINVAL, "reading an event takes %d bytes, and the buffer has %d", len(event), size)
	}
	return event, nil
}

func (in *Inbox) hasEnded() bool {
	return in.Len() > 0 && len(in.queue[0]) == len(endOfInbox) && &in.queue[0][0] == &endOfInbox[0]
}

// Withdraw removes the unread messages that match, and returns how many they were.
func (in *Inbox) Withdraw(matches func(message []byte) bool) int {
	in.retract()
	defer in.publish()
	before := len(in.queue)
	in.queue = slices.DeleteFunc(in.queue, matches)
	in.bytes = totalLength(in.queue)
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
	if in.reuses {
		in.spare = append(in.spare, in.queue[:min(read, ringSlots-len(in.spare))]...)
	}
	in.drop(read)
	in.published -= read
	in.base.tokens -= read // each reader takes its message's token
}

func (in *Inbox) drop(n int) {
	in.bytes -= totalLength(in.queue[:n])
	if len(in.queue)-n <= ringSlots {
		in.queue = slices.Delete(in.queue, 0, n) // which keeps its room
	} else {
		clear(in.queue[:n])
		in.queue = in.queue[n:]
	}
}

func (in *Inbox) publish() { in.base.setTokens(in.fillRing()) }

// fillRing returns how many tokens the messages need.
func (in *Inbox) fillRing() (tokens int) {
	if in.ring != nil {
		for in.published < min(len(in.queue), ringSlots) && len(in.queue[in.published]) <= slotBytes {
			slot := &in.ring.slots[in.tail%ringSlots]
			slot.length.Store(uint64(copy(slot.data[:], in.queue[in.published])))
			in.tail++
			in.published++
		}
		in.ring.tail.Store(in.tail)
	}
	return min(in.published+1, len(in.queue))
}
