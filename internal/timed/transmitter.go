package timed

import (
	"math/bits"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/wire"
)

const (
	// propagation is the delay of a cable of 10 m.
	propagation = 50 * nanosecond
	// switchLatency is how long a switch takes to begin forwarding a packet.
	switchLatency = 100 * nanosecond

	xmitWaitTick = picoseconds(fabric.XmitWaitTick) * nanosecond
)

// transmitter is the sending half of a port. It is the port's lowest fabric.Link.
type transmitter struct {
	fabric.Link // the cable
	network     *Network
	port        *fabric.Port

	lanes    [wire.ManagementVL + 1]*lane // made on first use
	occupied laneSet
	arbiter  arbiter

	rate      wire.Rate
	octetTime float64 // in picoseconds, at that rate

	// Of the packet that is being sent.
	isBusy bool
	slot   *slot
	sender *flow

	isWaiting   bool // it has packets, and can send none
	waitCounted picoseconds
}

// laneSet has a bit for each virtual lane.
type laneSet uint16

func (s laneSet) first() wire.VL { return wire.VL(bits.TrailingZeros16(uint16(s))) }

func (x *transmitter) isSwitch() bool { return x.port.Node.Kind == fabric.Switch }

func (x *transmitter) lane(vl wire.VL) *lane {
	if x.lanes[vl] == nil {
		l := &lane{transmitter: x, vl: vl}
		l.buffer, x.lanes[vl] = buffer{lane: l, credits: bufferBlocks}, l
	}
	return x.lanes[vl]
}

// timeFor returns how long the link takes over so many octets, at the rate that it has now.
func (x *transmitter) timeFor(octets int) picoseconds {
	if x.rate != x.port.Rate {
		x.rate = x.port.Rate
		x.octetTime = 8 * float64(microsecond) / x.rate.DataMegabits(x.port.IsRoCE())
	}
	return picoseconds(float64(octets)*x.octetTime + 0.5)
}

// sendNext starts on the packet that arbitration chooses, if the link is free.
func (x *transmitter) sendNext() {
	if x.isBusy {
		return
	}
	x.countWait()
	l := x.nextLane()
	x.isWaiting = l == nil && x.occupied != 0
	if l != nil {
		x.send(l)
	}
}

// nextLane puts subnet management first, which needs no credits.
func (x *transmitter) nextLane() *lane {
	if x.occupied&(1<<wire.ManagementVL) != 0 {
		return x.lanes[wire.ManagementVL]
	}
	var ready laneSet
	for rest := x.occupied; rest != 0; rest &= rest - 1 {
		if x.lanes[rest.first()].hasCredits() {
			ready |= 1 << rest.first()
		}
	}
	if ready == 0 || x.port.State == fabric.Down {
		return nil
	}
	x.arbiter.follow(x.port.QoS())
	table, vl := x.arbiter.choose(ready)
	if table == nil {
		return nil
	}
	l := x.lanes[vl]
	x.arbiter.charge(table, vl, l.head.octets)
	return l
}

func (x *transmitter) countWait() {
	now := x.network.now
	if x.isWaiting {
		x.port.Counters.XmitWait += uint64(now/xmitWaitTick - x.waitCounted/xmitWaitTick)
	}
	x.waitCounted = now
}

func (x *transmitter) send(l *lane) {
	n := x.network
	x.isBusy = true
	p := l.pop()
	x.slot, x.sender, p.slot, p.sender = p.slot, p.sender, nil, nil
	if l.vl != wire.ManagementVL {
		p.slot = l.buffer.reserve(p)
	}
	l.hasMoved, l.discards = true, 0
	l.armLifetime()
	length := x.timeFor(p.octets)
	n.schedule(n.now+length, x)
	n.schedule(n.now+x.delayOf(p, length), p)
}

// delayOf returns how long after its first bit a packet is acted on. A switch cuts through, unless the way on is faster.
func (x *transmitter) delayOf(p *packet, length picoseconds) picoseconds {
	next := x.port.Peer.Node
	if next.Kind != fabric.Switch {
		return length + propagation
	}
	out := next.Port(next.Tables.Route(p.train.DLID))
	if out != nil && out.Num != 0 && x.network.transmitterOf(out).timeFor(p.octets) >= length {
		length = x.timeFor(wire.LRHLen)
	}
	return length + propagation + switchLatency
}

// fire follows a packet's last bit.
func (x *transmitter) fire() {
	s, sender := x.slot, x.sender
	x.isBusy, x.slot, x.sender = false, nil, nil
	if sender != nil {
		sender.noteLeft()
	}
	x.sendNext()
	s.release()
}

// discardAll empties the lanes of a link that has gone down.
func (x *transmitter) discardAll() {
	x.network.sync()
	for x.occupied != 0 {
		x.lanes[x.occupied.first()].discard(&x.port.Counters.InactiveDiscards, x.port.WhyNotActive())
	}
	for _, l := range x.lanes {
		if l != nil {
			l.discards, l.stalledUntil = 0, 0
		}
	}
	x.sendNext()
}

// drop counts a train that the port discards. The detail, which may be nil, is the counter for the reason.
func (x *transmitter) drop(t *wire.Train, detail *uint64, cause string) {
	packets := t.Size().Packets
	x.port.Counters.XmitDiscards += packets
	if detail != nil {
		*detail += packets
	}
	t.ReportDrop(cause)
}
