package timed

import "github.com/softib/softib/internal/fabric"

const (
	// blockBytes is the unit of credits.
	blockBytes = 64
	// bufferBlocks is the size of a port's receive buffer for each data lane.
	bufferBlocks = 64 << 10 / blockBytes
	// lookaheadBlocks is two full packets.
	lookaheadBlocks = 8 << 10 / blockBytes
)

// buffer is what the port at the far end of a lane has received on it. A switch routes its packets in order, and stops
// while lookaheadBlocks of them wait for their ports. That is head-of-line blocking, and it makes a busy port take its inputs in turn.
type buffer struct {
	lane     *lane
	credits  int // free blocks
	unrouted packetList
	waiting  int // blocks of routed packets that have not begun to leave
	isDue    bool

	// The packets that the provoker keeps from a lane. They count as waiting.
	held     packetList
	heldFrom *lane
}

// slot is the room that a packet takes in a buffer. The copies of a multicast packet share it.
type slot struct {
	buffer  *buffer
	blocks  int
	users   int
	waiting int // the users that are in a lane's queue
}

func (b *buffer) network() *Network { return b.lane.transmitter.network }

// reserve takes the credits for a packet that begins to cross the link.
func (b *buffer) reserve(p *packet) *slot {
	s := b.network().slots.get()
	*s = slot{buffer: b, blocks: p.blocks(), users: 1}
	b.credits -= s.blocks
	return s
}

// release returns the credits once the last copy has left. Like the next two, it does nothing to a nil slot.
func (s *slot) release() {
	if s == nil {
		return
	}
	s.users--
	if s.users > 0 {
		return
	}
	b := s.buffer
	b.credits += s.blocks
	b.network().slots.put(s)
	b.lane.transmitter.sendNext()
}

func (s *slot) noteQueued() {
	if s == nil {
		return
	}
	if s.waiting == 0 {
		s.buffer.waiting += s.blocks
	}
	s.users++
	s.waiting++
}

func (s *slot) noteDequeued() {
	if s == nil {
		return
	}
	s.waiting--
	if s.waiting > 0 {
		return
	}
	b := s.buffer
	b.waiting -= s.blocks
	if b.unrouted.head != nil && !b.isDue {
		b.isDue = true
		b.network().schedule(b.network().now, b)
	}
}

// fire routes the packets that had to wait.
func (b *buffer) fire() {
	b.isDue = false
	for b.unrouted.head != nil && b.waiting < lookaheadBlocks {
		b.unrouted.pop().route()
	}
}

// fire brings a packet to the end of its cable.
func (p *packet) fire() {
	b := &p.lane.buffer
	p.since = b.network().now
	if b.unrouted.head == nil && b.waiting < lookaheadBlocks {
		p.route()
	} else {
		b.unrouted.push(p)
	}
}

// arrival is the packet that the fabric is routing, which may come back to one or more of a switch's transmitters.
type arrival struct {
	packet  *packet
	in      *fabric.Port
	slot    *slot
	hops    int
	since   picoseconds
	isTaken bool // a transmitter has queued the packet itself
}

// route hands a packet to the port that it has come to.
func (p *packet) route() {
	x, s := p.lane.transmitter, p.slot
	n := x.network
	n.arrival = arrival{packet: p, in: x.port.Peer, slot: s, hops: p.hops + 1, since: p.since}
	x.Link.Transmit(&p.train)
	isTaken := n.arrival.isTaken
	n.arrival = arrival{}
	s.release()
	if !isTaken {
		n.mustYield = n.mustYield || !n.loop.Idle()
		n.free(p)
	}
}
