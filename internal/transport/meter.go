package transport

import "github.com/softib/softib/internal/wire"

// A peer on a real network may take its packets from a socket's buffer, which
// drops what does not fit. A metered requester therefore counts what it has on
// the way, and sends only what it is given room for. The responses to a READ
// count too, so it asks for a long one in parts.

// Cost is the most that Linux charges a socket's buffer for a packet: it rounds
// the packet up to a power of two, and adds its own records.
func Cost(payload int) int { return 2*payload + recordCost }

const (
	recordCost = 1024
	// MaxPacketCost is the Cost of a packet of the largest MTU.
	MaxPacketCost = 2*4096 + recordCost
	// ReadPartCost is what the response to one part of a READ may cost: 64 KiB at the largest MTU.
	ReadPartCost = 16 * MaxPacketCost
)

// meter is the state of a requester whose Config is Metered.
type meter struct {
	room     int
	starved  bool
	assigned int // the cost of every request fetched so far
}

// StepWithin is Step for a metered requester. It may overdraw the room by one
// packet, or by the first part of a READ.
func (r *Requester) StepWithin(receives, room int) bool {
	r.meter.room, r.meter.starved = room, false
	return r.Step(receives)
}

// Starved reports whether the last step would have sent more, given more room.
func (r *Requester) Starved() bool { return r.meter.starved }

// InFlight returns the cost of what has been sent or asked for, and not acknowledged.
func (r *Requester) InFlight() int {
	if r.state != sending && r.state != draining {
		return 0
	}
	return max(0, r.costUpTo(r.cursor, r.next)-r.costUpTo(r.finished, r.acked))
}

// costUpTo takes a packet and the index of its request.
func (r *Requester) costUpTo(index int, packet seq) int {
	if index == r.ring.tail {
		return r.meter.assigned
	}
	w := r.ring.at(index)
	return w.costBefore + int(packet-w.first)*r.packetCost(w)
}

func (r *Requester) packetCost(w *request) int { return Cost(min(w.length, r.Config.MTU.Bytes())) }

// price notes a fetched request's cost.
func (r *Requester) price(w *request) {
	w.costBefore = r.meter.assigned
	r.meter.assigned += int(w.end-w.first) * r.packetCost(w)
	if w.op == wire.Read {
		w.part = seq(ReadPartCost / Cost(r.Config.MTU.Bytes()))
	}
}

// mayAfford reports whether there is room for a request's next packet, or for the next part of a READ.
func (r *Requester) mayAfford(w *request, first bool) bool {
	if w.part != 0 && !first {
		return r.meter.room >= int(w.partEnd(r.next)-r.next)*r.packetCost(w)
	}
	return r.meter.room > 0
}

// afford returns how many of n bytes there is room for, which is at least a packet's.
func (r *Requester) afford(w *request, n int) int {
	return min(n, max(1, r.meter.room/r.packetCost(w))*r.Config.MTU.Bytes())
}

// partEnd returns where the answer that holds a packet ends. Parts lie at fixed
// places, since a responder repeats only an answer that it has given before.
func (w *request) partEnd(packet seq) seq {
	if w.part == 0 {
		return w.end
	}
	return min(w.end, packet+w.part-(packet-w.first)%w.part)
}

// partsAfter returns how many of the request's answers are still to come whole or in part, from a packet on.
func (w *request) partsAfter(packet seq) int {
	switch {
	case packet >= w.end:
		return 0
	case w.part == 0:
		return 1
	}
	return int((w.end-1-w.first)/w.part - (max(packet, w.first)-w.first)/w.part + 1)
}
