package mellanox

import (
	"time"

	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/wire"
)

// While long sweeps find nothing that was lost, they take no more than a tenth of the daemon's time.
const (
	shortSweep = 2 * time.Microsecond
	sweepDelay = 16 * time.Microsecond // in which the named queue has its turns
	sweepPause = 10                    // times as long as a sweep
)

// Sweeper reads what shows the posts of a group's queues.
type Sweeper interface {
	// SweepTime estimates how long Sweep takes.
	SweepTime() time.Duration
	// Sweep wakes the queues that have new requests, and passes their numbers to found.
	Sweep(found func(wire.QPN))
}

// SendGroup is the send queues that ring at the same doorbells.
//
// A store can overwrite another before anybody sees it, and may be seen half written. So each store is followed by a sweep
// of all these queues. Where a sweep is long, the queue that the store names is served first.
type SendGroup struct {
	// Latest is the latest doorbell that was seen.
	Latest uint64

	doorbells *Doorbells
	sweeper   Sweeper
	onFound   func(wire.QPN)
	timer     loop.Timer
	nextSweep loop.Time // the earliest time for a long sweep
	sweeps    uint64
	foundLost bool // this sweep has found a post that no doorbell named
}

// sender is a send queue that a doorbell may name.
type sender struct {
	num         wire.QPN
	group       *SendGroup
	read        func()
	namedBefore uint64 // the number of the next sweep, when a doorbell last named it
}

// NewSendGroup returns a group with no queues.
func (d *Doorbells) NewSendGroup(s Sweeper) *SendGroup {
	g := &SendGroup{doorbells: d, sweeper: s, sweeps: 1}
	g.timer.Fire, g.onFound = g.sweep, g.found
	return g
}

// Add has read called when a doorbell names a queue pair, unless a sweep is as quick.
func (g *SendGroup) Add(num wire.QPN, read func()) {
	d := g.doorbells
	d.senders[d.shim.BellOf(uint32(num))] = &sender{num: num, group: g, read: read}
}

// Remove undoes Add.
func (g *SendGroup) Remove(num wire.QPN) {
	if g.sender(num) != nil {
		delete(g.doorbells.senders, g.doorbells.shim.BellOf(uint32(num)))
	}
}

// sender returns nil for a queue pair whose bell another has taken. Only sweeps find its posts.
func (g *SendGroup) sender(num wire.QPN) *sender {
	s := g.doorbells.senders[g.doorbells.shim.BellOf(uint32(num))]
	if s == nil || s.num != num {
		return nil
	}
	return s
}

func (g *SendGroup) rung(stored uint64) {
	l := g.doorbells.loop
	g.Latest = stored
	if g.sweeper.SweepTime() <= shortSweep {
		g.sweep()
	} else if !g.timer.Running() {
		l.Set(&g.timer, max(sweepDelay, g.nextSweep.Sub(l.Now())))
	}
}

func (s *sender) named() {
	s.namedBefore = s.group.sweeps
	if s.group.timer.Running() { // or else a sweep has followed the store
		s.read()
	}
}

func (g *SendGroup) sweep() {
	l := g.doorbells.loop
	l.Stop(&g.timer)
	g.foundLost = false
	g.sweeper.Sweep(g.onFound)
	g.sweeps++
	g.nextSweep = l.Now()
	if !g.foundLost {
		g.nextSweep = g.nextSweep.Add(sweepPause * g.sweeper.SweepTime())
	}
}

// found does not count a queue that doorbells keep naming: its latest is only yet to be seen.
func (g *SendGroup) found(num wire.QPN) {
	s := g.sender(num)
	g.foundLost = g.foundLost || s == nil || s.namedBefore != g.sweeps
}
