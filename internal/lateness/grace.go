package lateness

import (
	"time"

	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/why"
)

// Grace is a wait for a program, which lasts until the program has used up some of its own time.
// A nil Grace is one that was never granted, and so is over.
type Grace struct {
	// Allowed is how much of its own time the program has. It may be raised until the grace is over.
	Allowed time.Duration
	// OnExpire, if set, is called when the time is up, unless Cancel came first.
	OnExpire func()

	clock    *clock // nil once it is over or has been cancelled
	began    loop.Time
	ownBegan time.Duration // on the clock
}

// StartGrace starts a wait for a program. It returns nil if such lateness is not forgiven.
func (tr *Tracker) StartGrace(cause Cause, program *why.Program, allowed time.Duration) *Grace {
	if !tr.Forgives(cause) {
		return nil
	}
	c := tr.clockOf(program)
	g := &Grace{Allowed: allowed, clock: c, began: tr.loop.Now(), ownBegan: c.own}
	c.add(g)
	return g
}

// Done reports whether the program's time is up, or the grace has been cancelled.
func (g *Grace) Done() bool { return g == nil || g.clock == nil }

// Cancel stops a wait that is no longer needed.
func (g *Grace) Cancel() {
	if !g.Done() {
		g.clock.drop(g)
	}
}

// left returns how much longer the wait can last at the least.
func (g *Grace) left(now loop.Time) time.Duration {
	own := g.clock.own - g.ownBegan
	return min(g.Allowed-own, g.Allowed+LongestWait-now.Sub(g.began))
}
