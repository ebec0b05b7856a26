package adapter

import (
	"math"
	"time"

	"github.com/softib/softib/internal/lateness"
	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/wire"
)

// UC and UD have no flow control. On a cluster a receiver keeps up because it has a core; here it
// may be off its core for milliseconds, and would lose all that came meanwhile. So when the receiver
// that a sender has been feeding runs out of receives, the sender waits, for as long as the
// receiver has had less of its own time than the messages would have taken to come.
const (
	pacePoll = 100 * time.Microsecond
	// messageTime is how long after another a message comes at the soonest, as a receiver sees it.
	messageTime = 2 * time.Microsecond
	// ampleReceives is what one train can take. A receiver that has as many is keeping up.
	ampleReceives = 64
)

// pace is a UC or UD queue pair's state for that wait.
type pace struct {
	// As a sender.
	to       destination
	receiver *QP // the queue pair there, or nil unless it is being fed
	held     bool
	overrun  *overrun // nil while the receiver keeps up

	// As a receiver: a sender has found it with a receive, and none has given up on it since.
	fed bool
}

type destination struct {
	lid  wire.LID
	qpn  wire.QPN
	mgid wire.GID // for multicast
}

// overrun lasts from when a receiver first runs out of receives until it has caught up.
type overrun struct {
	grace *lateness.Grace
	// The requester's counts of requests and packets when it began, and of posts at the latest look.
	sent, packets, posted int
	// postingTime is the time over which the sender made its posts, less what it spent waiting for us.
	postingTime time.Duration
	lastChange  loop.Time
}

// allowance returns how many messages that take a receive may be sent now.
func (qp *QP) allowance() int {
	if qp.Service.IsReliable() {
		return math.MaxInt
	}
	if qp.state != RTS || !qp.Context.tracker().Forgives(lateness.NoReceive) {
		qp.endOverrun()
		return math.MaxInt
	}
	p := &qp.pace
	path, qpn := qp.nextDestination()
	if path == nil {
		qp.endOverrun()
		return 1 // one that takes a receive may be posted meanwhile
	}
	if !qp.findReceiver(path, qpn) {
		return math.MaxInt
	}
	posted := p.receiver.postedReceives()
	receives := posted - qp.messagesOnTheWay()
	if posted > 0 && receives <= 0 { // the link wakes it when they have arrived
		return 0
	}
	if receives > 0 && p.overrun == nil {
		return receives
	}
	unsent := qp.requester.Unsent()
	if p.overrun != nil {
		qp.extendGrace(unsent)
	}
	if receives > 0 {
		qp.resumeSending(receives, unsent)
		return receives
	}
	if !qp.waitForReceiver(unsent) {
		p.receiver.pace.fed = false
		qp.stopPacing()
		return math.MaxInt
	}
	return 0
}

// nextDestination returns where the next packet goes, or nil unless it begins a message that takes a receive.
func (qp *QP) nextDestination() (*path, wire.QPN) {
	to, takesReceive := qp.requester.NextTakesReceive()
	if !takesReceive {
		return nil, 0
	}
	if qp.Service != wire.UD {
		return &qp.path, qp.destQP
	}
	ah := qp.Context.Adapter.ahs[to.AH]
	if ah == nil {
		return nil, 0
	}
	return &ah.path, to.QP & wire.MulticastQPN
}

// findReceiver points pace.receiver at the queue pair that the next message feeds, and reports whether there is one.
func (qp *QP) findReceiver(path *path, qpn wire.QPN) bool {
	p, next := &qp.pace, destination{lid: path.dlid, qpn: qpn}
	if next.lid.IsMulticast() {
		next.mgid = path.DGID
	}
	if next == p.to && p.receiver.isReceiving() {
		return true
	}
	qp.stopPacing()
	var receiver *QP
	if next.lid.IsMulticast() {
		receiver = qp.findMember(path, (*QP).canBeFed)
	} else {
		receiver = qp.findPeer(path, qpn)
	}
	if !receiver.canBeFed() {
		return false
	}
	p.to, p.receiver, receiver.pace.fed = next, receiver, true
	return true
}

func (qp *QP) isReceiving() bool { return qp != nil && qp.state >= RTR && qp.state != Error }

// canBeFed is false for a receiver that has never had a receive, or none since it was last too late. Nobody waits for it.
func (qp *QP) canBeFed() bool { return qp.isReceiving() && (qp.pace.fed || qp.postedReceives() > 0) }

// waitForReceiver holds the sender back, and reports whether the receiver still has time.
func (qp *QP) waitForReceiver(unsent int) bool {
	p, l := &qp.pace, qp.Context.Adapter.loop
	if p.overrun == nil {
		sent := qp.requester.Sent()
		p.overrun = &overrun{
			grace: qp.Context.tracker().StartGrace(lateness.NoReceive, p.receiver.Context.Program, lateness.Allowance),
			sent:  sent, packets: qp.requester.Acknowledged(), posted: sent + unsent,
			postingTime: l.Lag(), // what a stalled loop finds all at once was posted bit by bit
		}
	}
	if !p.held {
		p.held, p.overrun.lastChange = true, l.Now()
	}
	return !p.overrun.grace.Done()
}

// extendGrace gives the receiver until the time at which the next message would have come.
func (qp *QP) extendGrace(unsent int) {
	o, now := qp.pace.overrun, qp.Context.Adapter.loop.Now()
	posted := qp.requester.Sent() + unsent
	if posted > o.posted && qp.pace.held {
		o.postingTime += now.Sub(o.lastChange)
		o.lastChange = now
	}
	o.posted = posted
	if o.grace.Done() {
		return
	}
	sent := time.Duration(qp.requester.Sent() - o.sent)
	gap := o.postingTime / time.Duration(max(posted-o.sent, 1))
	onWire := qp.wireTime(qp.requester.Acknowledged() - o.packets)
	o.grace.Allowed = lateness.Allowance + gap*(sent+1) + messageTime*sent + onWire
}

// wireTime returns how long the queue pair's link takes over full packets.
func (qp *QP) wireTime(packets int) time.Duration {
	bits := packets * qp.config.MTU.Bytes() * 8
	return time.Duration(bits) * time.Microsecond / time.Duration(max(qp.port.Rate.Megabits(), 1))
}

// resumeSending lets a sender go on, and ends the overrun if the receiver is now the one that waits.
func (qp *QP) resumeSending(receives, unsent int) {
	p := &qp.pace
	to := p.receiver
	if p.held {
		qp.Context.tracker().RecordForgiven(lateness.NoReceive, to.Context.Program, to.Num)
	}
	p.held = false
	if receives >= min(unsent, ampleReceives) || to.ReceiveCQ.Queue.Unpolled() == 0 {
		qp.endOverrun()
	}
}

func (qp *QP) postedReceives() int {
	if qp.SRQ != nil {
		return qp.SRQ.refresh()
	}
	return qp.receives.refresh()
}

func (qp *QP) endOverrun() {
	if qp.pace.overrun != nil {
		qp.pace.overrun.grace.Cancel()
	}
	qp.pace.held, qp.pace.overrun = false, nil
}

// stopPacing forgets the receiver.
func (qp *QP) stopPacing() {
	qp.endOverrun()
	qp.pace.receiver = nil
}
