package fabric

import (
	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/wire"
)

// Link is what carries the trains that leave a port. It is the one place where
// they can take time, and where their sender can be held back or woken.
//
// Links stack. Each embeds the link that it was put on top of, which Port.TopLink
// returns, and overrides what it changes. A port with no Link delivers at once.
type Link interface {
	// Transmit takes a train, which is valid only during the call. The link
	// passes it, or copies of its parts, to the link below: at once or later.
	Transmit(t *wire.Train)
	// Open returns the flow through which a queue pair of the port must ask to
	// send, or nil if the link never holds it back. For UD, dlid is 0.
	Open(s Sender, service wire.Service, dlid wire.LID) Flow
}

// Flow is one queue pair's use of its port's link.
type Flow interface {
	// Pricing says how room is counted. It never changes.
	Pricing() Pricing
	// Grant begins a turn, and returns the room that the requester has for it. If ok is
	// false there is no turn: not even responses may go until the link calls Sender.Wake.
	Grant() (room int, ok bool)
	// EndTurn ends a turn. A requester that is starved would have sent more, given
	// more room, and the link calls Sender.Wake when it should ask again.
	EndTurn(starved bool)
	// Sent shows the flow a train of requests that is about to leave.
	Sent(t *wire.Train)
	// Received shows the flow a train of responses that the requester has taken.
	Received(t *wire.Train)
	// Close gives back all that the flow holds. The sender is not woken again.
	Close()
}

// Pricing says how much of a flow's room packets take. A READ is charged for its responses.
type Pricing struct {
	PerPacket, PerByte int
	// MaxRead is the most that the responses to one READ request may cost. A longer
	// READ is asked for in parts. With 0 there is no such limit.
	MaxRead int
}

// Cost returns the room that one packet takes.
func (p Pricing) Cost(payload int) int { return p.PerPacket + p.PerByte*payload }

// Sender is a queue pair as links see it.
type Sender interface {
	TimedSender
	// Flow returns the flow that its link gave it, or nil.
	Flow() Flow
	// InFlight returns the cost of what has been sent or asked for, and not acknowledged.
	InFlight() int
	// QueuedUntil says that a packet of the connection, going either way, waits
	// for a link until then. The RC timeout runs from no earlier than that.
	QueuedUntil(loop.Time)
}

// TopLink returns the port's Link, or if it has none the bare cable.
func (p *Port) TopLink() Link {
	if p.Link != nil {
		return p.Link
	}
	return cable{p}
}

// TopLoopback is TopLink for the trains that the port sends to itself.
func (p *Port) TopLoopback() Link {
	if p.Loopback != nil {
		return p.Loopback
	}
	return loopback{p}
}

// cable is the bottom of every stack of links. It delivers to the peer at once.
type cable struct{ from *Port }

func (c cable) Transmit(t *wire.Train) {
	if c.from.Tap != nil {
		c.from.Tap(t)
		return
	}
	c.from.Peer.Arrive(t)
}

func (cable) Open(Sender, wire.Service, wire.LID) Flow { return nil }

// loopback delivers to the port's own node at once.
type loopback struct{ port *Port }

func (l loopback) Transmit(t *wire.Train) { l.port.deliver(transit{Train: t}) }

func (loopback) Open(Sender, wire.Service, wire.LID) Flow { return nil }

// RequesterOf returns the queue pair that sent a train of requests, or that awaits a train
// of responses, for a link that the train has reached at p. It is nil for a management
// queue pair, and for one on another machine.
func (p *Port) RequesterOf(t *wire.Train) Sender {
	lid, num := t.SLID, t.SrcQP
	if t.Bursts[0].Op.IsResponse() {
		lid, num = t.DLID, t.DestQP
	}
	end := p.Trace(lid)
	if end == nil || end.Node.Sender == nil {
		return nil
	}
	return end.Node.Sender(num)
}
