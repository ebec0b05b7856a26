package timed

import (
	"fmt"
	"time"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/wire"
)

const (
	// quantum is what a flow sends in one turn: one packet of the largest MTU, or several smaller ones.
	quantum = 4096
	// maxUnsent stops a flow's acknowledgements too, while its lane is blocked.
	maxUnsent = 256
	// shortestTimeout is what a ConnectX makes of any shorter timeout.
	shortestTimeout = 500 * time.Millisecond
)

var pricing = fabric.Pricing{PerPacket: 32, PerByte: 1}

// flow is one sender's use of an adapter's port. It has at most one quantum in the port's queue. When that has left, and
// its inter-packet delay has passed, it waits in line with the lane's other flows. It implements fabric.TimedFlow.
type flow struct {
	transmitter *transmitter
	sender      fabric.TimedSender // nil once it is closed
	isReliable  bool
	lane        *lane
	next        *flow // in the lane's line

	wantsRoom, isPaused, isInLine, isCalled bool
	hasRoom, hasSent                        bool // in this turn

	queued, unsent, inTransit int // packets; queued leaves out acknowledgements, and the packet that is leaving

	staticRate mad.RateCode
	linkRate   wire.Rate
	stretch    float64     // the link's rate divided by the static rate
	notBefore  picoseconds // the end of its inter-packet delay

	movedAt  picoseconds // when a packet last arrived, or it began to wait
	blockage *blockage
}

// Open implements fabric.Link. What a port sends to itself takes no time.
func (x *transmitter) Open(s fabric.Sender, service wire.Service, dlid wire.LID) fabric.Flow {
	if service != wire.UD && service != wire.DC && x.port.HasLID(dlid) {
		return nil
	}
	return x.open(s, service.IsReliable())
}

// OpenFlow implements fabric.Timing.
func (n *Network) OpenFlow(p *fabric.Port, s fabric.TimedSender) fabric.TimedFlow {
	return n.transmitterOf(p).open(s, false)
}

func (x *transmitter) open(s fabric.TimedSender, isReliable bool) *flow {
	return &flow{transmitter: x, sender: s, isReliable: isReliable}
}

func (f *flow) Pricing() fabric.Pricing { return pricing }
func (f *flow) Sent(*wire.Train)        {}
func (f *flow) Received(*wire.Train)    {}
func (f *flow) Unsent() int             { return f.unsent }
func (f *flow) InTransit() int          { return f.inTransit }

// Close leaves the flow's packets on their way.
func (f *flow) Close() {
	n := f.transmitter.network
	if f.isInLine {
		f.lane.leave(f)
	}
	if n.sending == f {
		n.sending = nil
	}
	f.sender, f.wantsRoom = nil, false
}

func (f *flow) Grant() (room int, ok bool) {
	n := f.transmitter.network
	n.sync()
	n.sending, n.pace.latestSender = f, f
	if !f.wantsRoom && !f.isCalled && f.inTransit+f.unsent == 0 {
		f.movedAt = n.now
	}
	if !f.isInLine {
		f.readPath()
	}
	mayJumpLine := f.lane.first == nil && !f.lane.isCalling && f.lane.isShort()
	f.hasRoom = f.queued == 0 && n.now >= f.notBefore && (f.isCalled || mayJumpLine)
	f.hasSent, f.isCalled = false, false
	switch {
	case !f.hasRoom:
		return 0, f.unsent < maxUnsent
	case f.stretch > 1:
		return 1, true // one packet
	}
	return quantum, true
}

func (f *flow) readPath() {
	x := f.transmitter
	sl, rate := f.sender.NextPath()
	vl, _ := x.vlOf(0, sl)
	f.lane = x.lane(vl)
	if rate == f.staticRate && x.port.Rate == f.linkRate {
		return
	}
	f.staticRate, f.linkRate, f.stretch = rate, x.port.Rate, 1
	if rate.Megabits() > 0 {
		f.stretch = max(1, float64(f.linkRate.Megabits())/float64(rate.Megabits()))
	}
}

func (f *flow) EndTurn(starved bool) {
	n := f.transmitter.network
	n.sending = nil
	if f.sender == nil {
		return
	}
	if starved && f.hasRoom && !f.hasSent { // its packets stayed on the adapter, or a fault rule took them
		f.notBefore = n.now + f.transmitter.timeFor(quantum)
	}
	f.wantsRoom = starved
	if starved && !f.isInLine {
		f.readPath()
	}
	f.proceed()
}

// proceed takes a flow that wants room to the next thing that it must wait for.
func (f *flow) proceed() {
	n := f.transmitter.network
	switch {
	case !f.wantsRoom || f.queued > 0 || f.isPaused || f.isInLine:
	case n.now < f.notBefore:
		f.isPaused = true
		n.schedule(f.notBefore, f)
	default:
		f.lane.join(f)
	}
}

// fire ends an inter-packet delay.
func (f *flow) fire() {
	f.isPaused = false
	f.proceed()
}

func (f *flow) noteQueued(p *packet) {
	p.sender, p.usesRoom = f, f.hasRoom && p.burst[0].Op != wire.Ack
	f.unsent++
	if p.usesRoom {
		f.queued++
		f.hasSent = true
	}
}

func (f *flow) noteDequeued(p *packet) {
	x := f.transmitter
	f.movedAt = x.network.now
	if !p.usesRoom {
		return
	}
	f.queued--
	if f.stretch > 1 {
		f.notBefore = max(f.notBefore, x.network.now) + picoseconds(f.stretch*float64(x.timeFor(p.octets)))
	}
	if x.network.sending != f {
		f.proceed()
	}
}

// noteLeft follows a packet's last bit. That completes a request on UC and UD.
func (f *flow) noteLeft() {
	f.unsent--
	if !f.isReliable && f.sender != nil {
		f.transmitter.network.wake(f)
	}
}

// noteArrival follows the end of a packet's way. A UC or UD sender may have been waiting to see what its receiver has left.
func (f *flow) noteArrival() {
	n := f.transmitter.network
	f.inTransit--
	f.movedAt = n.now
	if !f.isReliable && f.sender != nil && f.inTransit == 0 {
		n.wake(f)
	}
}

func (f *flow) Holdup(timeout time.Duration) (isInTime bool, cause string) {
	n := f.transmitter.network
	n.sync()
	if n.isCurrent(f.blockage) {
		return false, "its packets cannot move: " + f.blockage.cause
	}
	timeout = max(timeout, shortestTimeout)
	if n.now-f.movedAt > picosecondsOf(timeout) {
		return false, fmt.Sprintf("other traffic has kept its packets waiting for %v of the links' own time", timeout)
	}
	return true, ""
}
