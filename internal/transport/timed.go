package transport

import (
	"time"

	"github.com/softib/softib/internal/wire"
)

// A queue pair whose Config is Timed is on a link that takes time, and sends a packet or a few in each turn.

const (
	// ackInterval is how many packets of a long message go between requests for an ACK. init_req_packet in rxe_req.c too
	// asks at a fixed count.
	ackInterval = 16
	// linkPoll is the least time between two looks at whether the links still hold a connection's packets.
	linkPoll = time.Millisecond
)

// canSkipAck reports whether a train that ends within a message, and began at a packet, can do without an ACK.
func (r *Requester) canSkipAck(from seq) bool {
	return r.Config.Timed && r.meter.starved && from/ackInterval == r.next/ackInterval
}

// Departed completes the UC and UD requests whose packets have left the port, given how many packets have not.
func (r *Requester) Departed(unsent int) {
	if r.state != sending && r.state != draining {
		return
	}
	r.acked = max(r.acked, r.next-seq(unsent))
	for r.finished < r.cursor && r.ring.at(r.finished).end <= r.acked {
		r.finished++
	}
	r.retire()
}

// AwaitRoom follows a turn that left the requester starved, and reports whether a timeout has given it something to do.
// Its timer runs while it waits, or a deadlock would never end.
func (r *Requester) AwaitRoom() bool { return r.checkTimer() }

// isWaiting reports whether there is anything for a timer to time.
func (r *Requester) isWaiting() bool {
	return r.Config.Service.IsReliable() && (r.acked != r.high || r.Config.Timed && r.meter.starved)
}

// outlastTimedLinks moves a deadline that has come only because links are slowed, and reports whether it did.
func (r *Requester) outlastTimedLinks() bool {
	if !r.isWaiting() && r.Config.Service != wire.DC { // it was drained while it waited for room; a DCI also times its connect
		r.timerArmed = false
		return true
	}
	if !r.Host.AwaitsLinks() {
		return false
	}
	wait := r.Config.Timeout.Duration()
	if r.Config.Timeout == 0 {
		wait = silenceWarningDelay
	}
	r.deadline = r.Host.Now().Add(max(wait, linkPoll))
	return true
}

// StepWithin is Step for a link that takes time. With no room it sends only an ACK or a NAK, and not ahead of other responses.
func (r *Responder) StepWithin(room int) {
	if room == 0 && r.due > 0 {
		return
	}
	out := &r.Scratch.out
	out.begin(false)
	out.limit = max(room, wire.MTU4096.Bytes())
	r.respond(out)
}
