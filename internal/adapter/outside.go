package adapter

import (
	"runtime"
	"slices"
	"time"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/transport"
	"github.com/softib/softib/internal/wire"
)

const (
	// window is what all RC queue pairs together may have on the way to other machines,
	// as a transport.Cost. A socket gets 416 KiB where Linux's limit is the long-standing
	// default, and gives back up to a quarter of that late.
	window = 2*portion + 2*transport.MaxPacketCost
	// portion is what a queue pair waits for, and sends at a time. The peer works on one while the next is filled.
	portion = transport.ReadPartCost
	// drainTime is how long a peer is taken to need for a window of UC or UD, which it never acknowledges.
	drainTime = time.Millisecond
	// stallTime is how long the window stays shut before a packet asks whether it need be.
	stallTime = 10 * time.Millisecond
	// fastestTrain is less than a full train takes through any socket.
	fastestTrain = 80 * time.Microsecond
)

// flow keeps what goes to other machines within what their sockets hold.
type flow struct {
	inFlight int
	era      int   // charges of an earlier one no longer count
	waiting  []*QP // for the window, first come first served
	stall    loop.Timer

	lastTrain loop.Time
	trainTime time.Duration // from one to the next, lately

	unacknowledged int // UC's and UD's cost at the time drained
	drained        loop.Time
}

// share is a queue pair's part in the flow.
type share struct {
	charged, forgiven int // together, what it has in flight
	era               int
	waiting           bool
	probe             probe
	roomy             bool // its peer's last answer said so
	reported          bool // its program has been told of a backlog
	polls             bool // it waits for time to pass, and nothing will ring
}

// discount is by how much a queue pair's packets count for less, which widens the window for it.
func (s *share) discount() int {
	if s.roomy {
		return fabric.RoomyFactor
	}
	return 1
}

type probe uint8

const (
	noProbe probe = iota
	probeDue
	probeSent
)

func (qp *QP) leavesMachine() bool {
	outside := qp.Context.Adapter.driver.fabric.Outside
	return outside != nil && (qp.Service == wire.UD || qp.path.dlid == outside.Gateway().LID)
}

// stepMetered is the turn of a queue pair that may send to other machines. It reports whether it wants another.
func (qp *QP) stepMetered() (again bool) {
	d := qp.Context.Adapter.driver
	if qp.share.polls = d.fabric.Outside.Busy(); qp.share.polls {
		return qp.requester.StepWithin(0, 0)
	}
	if qp.responder.Owes() {
		qp.responder.Step()
	}
	if qp.Service == wire.RC {
		if again = d.flow.stepReliable(qp); again && qp.share.reported {
			d.flow.timeTrain(d.fabric.Loop.Now())
		}
		qp.reportWait(qp.requester.TrainsWaiting())
		return again || qp.responder.Owes()
	}
	room := window - d.flow.drain(d.fabric.Loop.Now())
	if room < portion {
		room = 0
	}
	again = qp.requester.StepWithin(qp.allowance(), room)
	qp.share.polls = qp.requester.Starved()
	return again
}

// timeTrain follows a train that had to wait its turn. One pause changes the estimate little.
func (f *flow) timeTrain(now loop.Time) {
	estimate := max(f.trainTime, fastestTrain)
	f.trainTime, f.lastTrain = estimate+(min(now.Sub(f.lastTrain), 3*estimate)-estimate)/8, now
}

// reportWait is reportBacklog for trains that wait for the window. The kernel's
// network stack takes a core too, and so may a peer in another container.
func (qp *QP) reportWait(trains int) {
	c := qp.Context
	wait := time.Duration(trains) * max(c.Adapter.driver.flow.trainTime, fastestTrain)
	if wait < minBacklog || c.Adapter.driver.contexts+1 < runtime.NumCPU() {
		wait = 0
	}
	if c.OnBacklog != nil && (wait > 0 || qp.share.reported) {
		qp.share.reported = wait > 0
		c.OnBacklog(wait, wait > 0)
	}
}

func (f *flow) drain(now loop.Time) (left int) {
	gone := int(window * min(now.Sub(f.drained), time.Second) / drainTime)
	f.unacknowledged, f.drained = max(0, f.unacknowledged-gone), now
	return f.unacknowledged
}

// noteUnreliable charges for a UC or UD train, unless it stays on the adapter.
func (f *flow) noteUnreliable(p *path, t *wire.Train) {
	for i := 0; i < len(t.Bursts) && !p.port.HasLID(p.dlid); i++ {
		b := &t.Bursts[i]
		f.unacknowledged += b.Packets(t.MTU) * transport.Cost(min(len(b.Payload), t.MTU.Bytes()))
	}
}

func (f *flow) stepReliable(qp *QP) (again bool) {
	s := &qp.share
	f.account(qp)
	room := portion * s.discount()
	if max(f.inFlight, s.charged+s.forgiven) > window-portion || len(f.waiting) > 0 && f.waiting[0] != qp {
		room = 0
	}
	if s.probe == probeDue {
		if s.probe = noProbe; room == 0 {
			s.probe, room = probeSent, 1
		}
	}
	again = qp.requester.StepWithin(qp.allowance(), room)
	f.account(qp)
	// One that has a whole window of its own on the way waits for its peer, not for the others.
	wants := qp.requester.Starved() && window-s.charged-s.forgiven >= portion
	if room > 0 || !wants {
		f.leaveQueue(qp)
	}
	if wants && !s.waiting {
		s.waiting, f.waiting = true, append(f.waiting, qp)
	}
	f.callNext(qp.Context.Adapter.loop)
	return again
}

// account brings a queue pair's charge up to date.
func (f *flow) account(qp *QP) {
	s := &qp.share
	if s.era != f.era {
		s.era, s.charged, s.forgiven = f.era, 0, s.forgiven+s.charged
	}
	change := qp.requester.InFlight()/s.discount() - s.charged - s.forgiven
	if change < 0 { // the oldest packets are the first to be acknowledged
		oldest := min(-change, s.forgiven)
		s.forgiven, change = s.forgiven-oldest, change+oldest
	}
	s.charged += change
	f.inFlight += change
}

func (f *flow) leaveQueue(qp *QP) {
	if qp.share.waiting {
		i := slices.Index(f.waiting, qp)
		qp.share.waiting, f.waiting = false, slices.Delete(f.waiting, i, i+1)
	}
}

func (f *flow) callNext(l *loop.Loop) {
	switch {
	case len(f.waiting) == 0:
		l.Stop(&f.stall)
	case window-f.inFlight >= portion:
		l.Stop(&f.stall)
		f.waiting[0].Doorbell()
	case !f.stall.Running():
		f.stall.Fire = f.sendProbe
		l.Set(&f.stall, stallTime)
	}
}

// sendProbe keeps a queue pair whose peer is gone from holding the window against the
// others. One of those sends a single packet; its answer shows that the way is clear.
func (f *flow) sendProbe() {
	for _, qp := range f.waiting {
		if qp.requester.InFlight() == 0 {
			qp.share.probe = probeDue
			qp.Doorbell()
			return
		}
	}
}

// answered follows a train of responses to a metered queue pair.
func (f *flow) answered(qp *QP, t *wire.Train) {
	if qp.share.roomy = t.Roomy; qp.share.probe == probeSent {
		qp.share.probe, f.inFlight = noProbe, 0
		f.era++
	}
}

// withdraw takes out a queue pair that is being reset or destroyed.
func (f *flow) withdraw(qp *QP) {
	if qp.share.era == f.era {
		f.inFlight -= qp.share.charged
	}
	f.leaveQueue(qp)
	qp.reportWait(0)
	qp.share = share{}
	f.callNext(qp.Context.Adapter.loop)
}
