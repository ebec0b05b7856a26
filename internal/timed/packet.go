package timed

import (
	"github.com/softib/softib/internal/wire"
)

// packet is one packet on its way. It keeps its payload from its first port to its last.
type packet struct {
	next   *packet // in its list
	lane   *lane   // that it waits in, or is crossing
	slot   *slot   // the buffer that it has in the switch that it waits in, or is going to
	octets int     // on the wire, with its framing
	hops   int
	since  picoseconds // when it came to its switch

	sender      *flow // until it leaves its first port
	usesRoom    bool  // it was sent in a turn that had room, so it is not just an acknowledgement
	hasNoBuffer bool  // it has neither a sender nor a slot, so it counts towards maxUnbuffered
	requester   *flow // that sent it or waits for it
	transaction *transaction

	train wire.Train
	burst [1]wire.Burst
	data  []byte
}

func (p *packet) blocks() int { return (p.octets + blockBytes - 1) / blockBytes }

// pool keeps values for reuse, up to a limit.
type pool[T any] struct{ spare []*T }

const maxSpare = 4096

func (p *pool[T]) get() *T {
	last := len(p.spare) - 1
	if last < 0 {
		return new(T)
	}
	value := p.spare[last]
	p.spare = p.spare[:last]
	return value
}

func (p *pool[T]) put(value *T) {
	if len(p.spare) < maxSpare {
		p.spare = append(p.spare, value)
	}
}

// packetPool keeps small packets apart from large ones, so that a buffer full of small ones takes little memory.
type packetPool struct {
	small, large pool[packet]
	live         int
	unbuffered   int // bytes
}

const smallPayload = 256

func (pp *packetPool) poolFor(payload int) *pool[packet] {
	if payload <= smallPayload {
		return &pp.small
	}
	return &pp.large
}

// newPacket copies one of a train's packets.
func (n *Network) newPacket(t *wire.Train, b *wire.Burst) *packet {
	p := n.packets.poolFor(len(b.Payload)).get()
	p.train, p.burst[0], p.data = *t, *b, append(p.data, b.Payload...)
	p.train.Bursts, p.burst[0].Payload = p.burst[:], p.data
	n.packets.live++
	n.transactions.enter(p, n.now)
	n.startWatchdog()
	return p
}

func (p *packet) setRequester(f *flow) {
	p.requester = f
	if f != nil {
		f.inTransit++
	}
}

// free ends a packet that has been delivered or dropped.
func (n *Network) free(p *packet) {
	if p.requester != nil {
		p.requester.noteArrival()
	}
	if p.transaction != nil {
		p.transaction.leave(n.loop.Now())
	}
	n.packets.live--
	from := n.packets.poolFor(len(p.data))
	*p = packet{data: p.data[:0]}
	from.put(p)
}

// packetList is first in, first out.
type packetList struct {
	head, tail *packet
	octets     int
}

func (l *packetList) push(p *packet) {
	if l.head == nil {
		l.head = p
	} else {
		l.tail.next = p
	}
	l.tail = p
	l.octets += p.octets
}

func (l *packetList) pop() *packet {
	p := l.head
	l.head, p.next = p.next, nil
	l.octets -= p.octets
	return p
}
