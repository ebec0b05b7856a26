package timed

import (
	"slices"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/wire"
)

// lane is the packets that wait to leave a port on one virtual lane, oldest first.
type lane struct {
	transmitter *transmitter
	vl          wire.VL
	packetList
	buffer buffer

	// On an adapter, the flows that wait for the queue to get short.
	first, last *flow
	isCalling   bool

	lifetime
	watch
}

func (l *lane) channel() fabric.Channel { return fabric.Channel{Port: l.transmitter.port, VL: l.vl} }

func (l *lane) hasCredits() bool { return l.head.blocks() <= l.buffer.credits }

func (l *lane) push(p *packet) {
	n := l.transmitter.network
	if l.head == nil {
		l.headSince = n.now
	}
	p.lane = l
	l.packetList.push(p)
	l.transmitter.occupied |= 1 << l.vl
	if p.hasNoBuffer {
		n.packets.unbuffered += p.octets + packetOverhead
	}
}

// start follows push.
func (l *lane) start() {
	l.transmitter.sendNext()
	l.armLifetime()
	if l.head != nil {
		l.transmitter.network.watchLane(l)
	}
}

// pop takes the first packet, to send or to discard it, and lets the next flow send.
func (l *lane) pop() *packet {
	n, p := l.transmitter.network, l.packetList.pop()
	l.headSince = n.now
	p.slot.noteDequeued()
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
	s.release()
	if sender != nil {
		sender.noteLeft()
	}
}

// feeders returns the buffers that the lane's packets lie in.
func (l *lane) feeders() (buffers []*buffer) {
	for p := l.head; p != nil; p = p.next {
		if p.slot != nil && !slices.Contains(buffers, p.slot.buffer) {
			buffers = append(buffers, p.slot.buffer)
		}
	}
	return buffers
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
