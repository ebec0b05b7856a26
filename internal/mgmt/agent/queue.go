package agent

import (
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/wire"
)

const (
	packetsPerTurn = 512     // then the loop's other work gets a turn
	maxSpare       = 256     // packets and requests kept for reuse
	maxQueued      = 1 << 16 // then what arrives is dropped
)

// packet is one MAD waiting to leave a port, or to be looked at where it arrived.
type packet struct {
	port    *fabric.Port
	arrived bool
	train   wire.Train // its bursts are set only while it is looked at
	data    mad.MAD
	next    *packet
}

// packetQueue is first in, first out, and keeps used packets for the next.
type packetQueue struct {
	head, tail *packet
	length     int
	spare      []*packet
}

func (q *packetQueue) get() *packet {
	if len(q.spare) == 0 {
		return &packet{data: make(mad.MAD, 0, mad.Size)}
	}
	p := q.spare[len(q.spare)-1]
	q.spare = q.spare[:len(q.spare)-1]
	return p
}

func (q *packetQueue) put(p *packet) {
	if len(q.spare) < maxSpare {
		p.data, p.arrived, p.next = p.data[:0], false, nil
		q.spare = append(q.spare, p)
	}
}

func (l *Layer) enqueue(p *packet) {
	if q := &l.queue; q.head == nil {
		q.head, q.tail = p, p
	} else {
		q.tail.next, q.tail = p, p
	}
	l.queue.length++
	if !l.running {
		l.Fabric.Loop.Schedule(&l.task)
	}
}

func (l *Layer) run() {
	q := &l.queue
	l.running = true
	defer l.endTurn()
	for n := 0; n < packetsPerTurn && q.head != nil; n++ {
		p := q.head
		q.head = p.next
		q.length--
		l.burst[0] = wire.Burst{Op: wire.Send, Flags: wire.Only, Payload: p.data}
		p.train.Bursts = l.burst[:]
		switch {
		case p.data.Class() == mad.ClassSubnDirectedRoute:
			l.routeDirected(p)
		case p.arrived:
			l.dispatch(p)
		case !l.isSilenced(p):
			p.port.Send(&p.train)
		}
		q.put(p)
	}
}

// endTurn ends a turn, even one that a handler's panic has cut short.
func (l *Layer) endTurn() {
	l.running, l.forwarding = false, nil
	if l.queue.head != nil {
		l.Fabric.Loop.Schedule(&l.task)
	}
}
