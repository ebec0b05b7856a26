package timed

import (
	"fmt"
	"slices"
	"time"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/why"
	"github.com/softib/softib/internal/wire"
)

const (
	scanInterval = 10 * time.Millisecond
	// searchInterval spaces the searches that discards cause, on the links' clock.
	searchInterval = 100 * microsecond
	maxLoops       = 256
)

// watchdog looks for the lanes that can never send again, unless a packet is discarded.
type watchdog struct {
	timer      loop.Timer
	lanes      []*lane // every lane that has packets, and some that had
	search     int     // counts them
	searchedAt picoseconds
	reported   map[string]bool // the causes that the latest search found
}

// watch is a lane's state for that.
type watch struct {
	isWatched bool
	hasMoved  bool // since the latest scan
	blockage  *blockage

	// During a search.
	isStuck bool
	pinned  float64 // the blocks of its buffer whose packets are in stuck lanes
}

// blockage is why some lanes, and all the lanes and flows behind them, cannot send.
type blockage struct {
	cause    string
	search   int
	warnings int // how many more senders may be told of it
}

// maxWarnings is how many senders are told of a new blockage.
const maxWarnings = 16

func (f *flow) block(b *blockage) {
	if f == nil {
		return
	}
	if f.blockage == nil && f.sender != nil && b.warnings > 0 {
		b.warnings--
		f.sender.Warn("its packets cannot move: " + b.cause)
	}
	f.blockage = b
}

func (n *Network) isCurrent(b *blockage) bool { return b != nil && b.search == n.watchdog.search }

func (n *Network) watchLane(l *lane) {
	if !l.isWatched {
		l.isWatched = true
		n.watchdog.lanes = append(n.watchdog.lanes, l)
	}
}

func (n *Network) startWatchdog() {
	if !n.watchdog.timer.Running() {
		n.loop.Set(&n.watchdog.timer, scanInterval)
	}
}

// scan keeps PortXmitWait moving on blocked ports, and searches for deadlocks. Slowing changes nothing for a lane that
// does not move, so its lifetimes run on the loop's clock, as the timeouts of its senders do.
func (n *Network) scan() {
	w := &n.watchdog
	n.sync()
	w.lanes = slices.DeleteFunc(w.lanes, func(l *lane) bool {
		l.isWatched = l.head != nil
		return !l.isWatched
	})
	stuck := n.findBlockages(func(l *lane) bool { return !l.hasMoved })
	for _, l := range w.lanes {
		l.hasMoved = false
		l.transmitter.sendNext() // a manager may have changed its tables too
		l.armLifetime()
	}
	age(stuck, picoseconds(float64(picosecondsOf(scanInterval))*(1-1/n.fabric.Slowdown)))
	for _, l := range stuck {
		l.expire()
	}
	if n.packets.live > 0 {
		n.startWatchdog()
	} else {
		n.packets, n.slots = packetPool{}, pool[slot]{} // an idle fabric keeps no spares
	}
}

// explainBeforeDiscard finds a deadlock that a short lifetime would end before any scan saw it.
func (n *Network) explainBeforeDiscard(l *lane) {
	w := &n.watchdog
	if !n.isCurrent(l.blockage) && (w.searchedAt == 0 || n.now-w.searchedAt >= searchInterval) {
		w.searchedAt = n.now
		n.findBlockages(func(*lane) bool { return true })
	}
}

func (l *lane) isServed() bool {
	x := l.transmitter
	x.arbiter.follow(x.port.QoS())
	return x.arbiter.serves(l.vl)
}

// findBlockages returns the suspect lanes that are stuck, and gives them and their flows the cause.
func (n *Network) findBlockages(isSuspect func(*lane) bool) []*lane {
	w := &n.watchdog
	w.search++
	var suspects []*lane
	for _, l := range w.lanes {
		if l.head != nil && l.vl != wire.ManagementVL && isSuspect(l) && (!l.hasCredits() || !l.isServed()) {
			suspects = append(suspects, l)
		}
	}
	stuck := keepStuck(suspects)
	if len(stuck) == 0 {
		w.reported = nil
		return nil
	}
	reported := map[string]bool{}
	for _, root := range n.findRoots(stuck) {
		reported[root.cause] = true
		b := &blockage{cause: root.cause, search: w.search}
		if !w.reported[root.cause] {
			n.fabric.Why.Record(nil, why.Warning, 0, root.cause)
			b.warnings = maxWarnings
		}
		root.lane.block(b)
	}
	w.reported = reported
	for _, l := range stuck {
		l.isStuck = false
	}
	return stuck
}

// keepStuck returns the largest set of suspects in which each lane waits only for credits that the set's packets hold.
func keepStuck(suspects []*lane) []*lane {
	for _, l := range suspects {
		l.isStuck, l.pinned = true, 0
		for _, b := range l.feeders() {
			b.lane.pinned = 0
		}
	}
	for _, l := range suspects {
		l.pin(1, nil)
	}
	for doubtful := slices.Clone(suspects); len(doubtful) > 0; doubtful = doubtful[1:] {
		l := doubtful[0]
		if l.isStuck && l.isServed() && !l.lacksCreditsForGood() {
			l.isStuck = false
			l.pin(-1, &doubtful)
		}
	}
	return slices.DeleteFunc(suspects, func(l *lane) bool { return !l.isStuck })
}

// isBufferStuck reports whether the packets that have crossed the lane keep those behind them from being routed.
func (l *lane) isBufferStuck() bool { return l.pinned > lookaheadBlocks-0.5 }

func (l *lane) lacksCreditsForGood() bool {
	return l.isBufferStuck() && !l.hasCredits() && l.buffer.isSettled()
}

// isSettled reports whether every packet that has credits of the buffer waits in it, so that none is about to return some.
func (b *buffer) isSettled() bool {
	blocks := b.credits + int(b.lane.pinned+0.5)
	for p := b.unrouted.head; p != nil; p = p.next {
		blocks += p.blocks()
	}
	return blocks == bufferBlocks
}

// pin adds the lane's packets to what the lanes before it have pinned, or takes them off and lists those lanes.
func (l *lane) pin(sign float64, changed *[]*lane) {
	for p := l.head; p != nil; p = p.next {
		if p.slot == nil {
			continue
		}
		before := p.slot.buffer.lane
		before.pinned += sign * float64(p.slot.blocks) / float64(p.slot.users)
		if changed != nil {
			*changed = append(*changed, before)
		}
	}
}

// root is a lane at which a blockage begins.
type root struct {
	lane  *lane
	cause string
}

func (n *Network) findRoots(stuck []*lane) (roots []root) {
	var starts []fabric.Channel
	waitsFor := map[fabric.Channel][]fabric.Channel{}
	for _, l := range stuck {
		starts = append(starts, l.channel())
		if !l.isServed() {
			roots = append(roots, root{l, fmt.Sprintf("%v has packets, and no weight in either arbitration table", l.channel())})
		}
		for _, b := range l.feeders() {
			if b.lane.isStuck {
				waitsFor[b.lane.channel()] = append(waitsFor[b.lane.channel()], l.channel())
			}
		}
	}
	for _, found := range fabric.FindCreditLoops(starts, func(c fabric.Channel) []fabric.Channel { return waitsFor[c] }, maxLoops) {
		roots = append(roots, root{n.laneOf(found[0]), fmt.Sprintf("the fabric has deadlocked on a credit loop: %v", found)})
	}
	return roots
}

// block gives a cause to a stuck lane, and to all that waits for it.
func (l *lane) block(b *blockage) {
	if !l.isStuck || l.transmitter.network.isCurrent(l.blockage) {
		return
	}
	l.blockage = b
	for f := l.first; f != nil; f = f.next {
		f.block(b)
	}
	l.packetList.block(b)
	for _, feeder := range l.feeders() {
		if feeder.lane.isBufferStuck() {
			feeder.unrouted.block(b)
			feeder.lane.block(b)
		}
	}
}

func (l *packetList) block(b *blockage) {
	for p := l.head; p != nil; p = p.next {
		p.sender.block(b)
		p.requester.block(b)
		if p.transaction != nil {
			p.transaction.blockage = b
		}
	}
}
