package timed

import (
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/wire"
)

const (
	// blockBytes is the unit of credits, and of arbitration weights.
	blockBytes = 64
	// bufferBlocks is a port's receive buffer for each data lane.
	bufferBlocks = 64 << 10 / blockBytes
)

// lane is the packets that wait to leave a port on one virtual lane, oldest first.
type lane struct {
	transmitter *transmitter
	vl          wire.VL
	head, tail  *packet
	octets      int
	credits     int // free blocks in the peer's buffer

	// On an adapter, the flows that wait for the queue to get short.
	first, last *flow
	isCalling   bool

	lifetime
	watch
}

func (l *lane) channel() fabric.Channel { return fabric.Channel{Port: l.transmitter.port, VL: l.vl} }

func (l *lane) hasCredits() bool { return l.head.blocks() <= l.credits }

func (l *lane) push(p *packet) {
	n := l.transmitter.network
	p.lane, p.since = l, n.now
	if l.head == nil {
		l.head, l.headSince = p, n.now
	} else {
		l.tail.next = p
	}
	l.tail = p
	l.octets += p.octets
	l.transmitter.occupied |= 1 << l.vl
	if p.hasNoBuffer {
		n.packets.unbuffered += p.octets + packetOverhead
	}
}

// pop takes the first packet, to send or to discard it, and lets the next flow send.
func (l *lane) pop() *packet {
	n, p := l.transmitter.network, l.head
	l.head, l.headSince, p.next = p.next, n.now, nil
	l.octets -= p.octets
	if l.head == nil {
		l.transmitter.occupied &^= 1 << l.vl
	}
	if p.hasNoBuffer {
		n.packets.unbuffered -= p.octets + packetOverhead
		p.hasNoBuffer = false
	}
	if p.sender != nil {
		p.sender.noteDequeued(p)
	}
	l.callNext()
	return p
}

// discard drops the first packet.
func (l *lane) discard(detail *uint64, cause string) {
	x, p := l.transmitter, l.pop()
	s, sender := p.slot, p.sender
	x.drop(&p.train, detail, cause)
	x.network.free(p)
	x.network.release(s)
	if sender != nil {
		sender.noteLeft()
	}
}

func (l *lane) isShort() bool { return l.octets < quantum }

func (l *lane) join(f *flow) {
	f.isInLine = true
	if l.first == nil {
		l.first = f
	} else {
		l.last.next = f
	}
	l.last = f
	l.callNext()
}

func (l *lane) leave(f *flow) {
	var previous *flow
	link := &l.first
	for *link != f {
		previous, link = *link, &(*link).next
	}
	*link, f.next, f.isInLine = f.next, nil, false
	if l.last == f {
		l.last = previous
	}
}

// callNext gives the first flow in line its turn, if the queue is short.
func (l *lane) callNext() {
	n, f := l.transmitter.network, l.first
	if f == nil || l.isCalling || !l.isShort() {
		return
	}
	l.leave(f)
	f.isCalled, f.wantsRoom, l.isCalling = true, false, true
	n.calling = append(n.calling, l)
	n.wake(f)
}

// callAgain follows the turns of the flows that were called. They may have sent little or nothing.
func (n *Network) callAgain() {
	count := len(n.calling)
	for _, l := range n.calling[:count] {
		l.isCalling = false
		l.callNext()
	}
	n.calling = append(n.calling[:0], n.calling[count:]...)
}
