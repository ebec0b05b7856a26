package loop

import "time"

// What the poller does after a turn.
type step int

const (
	carryOn step = iota // another turn at once
	glance              // look at the descriptors without waiting
	sleep
)

// glanceInterval is how long a busy loop leaves its descriptors unread.
const glanceInterval = 30 * time.Microsecond

// waitPolicy decides between spinning and sleeping.
type waitPolicy struct{ lastGlance Time }

func (w *waitPolicy) start() {}

func (w *waitPolicy) next(now Time, busy bool) step {
	switch {
	case !busy:
		return sleep
	case now.Sub(w.lastGlance) > glanceInterval:
		return glance
	}
	return carryOn
}

func (w *waitPolicy) woke(now Time, _ bool) { w.lastGlance = now }
