package sched

import (
	"time"

	"github.com/softib/softib/internal/loop"
)

// Calls come in runs, and the next is far cheaper if the loop is still awake. So after a
// call from another core the loop spins, for a time that follows the machine's speed.
const (
	callSpinFactor = 24 // times as long as a call takes
	maxCallSpin    = time.Millisecond
	maxCallSkips   = 63
)

// In a burst of calls, as when a program makes many connections, two thread switches for each would cost more than
// the calls themselves. The loop then keeps a core to itself: it stays awake, and asks callers to leave that core.
const (
	minBurst = 64
	maxBurst = 2 * minBurst
	// In a burst the loop spins for longer, since callers that share a core have to switch between them.
	burstSpinFactor = 4 * callSpinFactor
	maxBurstSpin    = 2 * maxCallSpin
)

// CallStats is what the scheduler has learnt of a thread that makes calls and waits for their replies.
type CallStats struct {
	// AskToLeave asks the thread to move off a CPU at its next call.
	AskToLeave func(cpu int)

	spins backoff
}

type callSpin struct {
	awaited  *CallStats
	yielding bool // the awaited thread needs the loop's core to get to its next call
	end      loop.Time
	callTime time.Duration
	lastCall loop.Time
	burst    int // of calls that came soon after another
}

// BeginCall comes before the loop serves a call, which may have woken it. The reply often gives the loop's core
// to the caller before the next turn, and the caller must know by then not to spin there.
func (s *Scheduler) BeginCall(now loop.Time) {
	if s != nil {
		s.daemonCPU.publish(s.readCPU(now))
	}
}

// Called reports that the loop has served a call from a CPU, between two times.
func (s *Scheduler) Called(caller *CallStats, cpu int, began, ended loop.Time) {
	if s == nil {
		return
	}
	s.calls.called(caller, cpu, s.cpu, began, ended)
	s.garbage.called(s.calls.burst >= minBurst)
}

func (c *callSpin) called(caller *CallStats, cpu, loopCPU int, began, ended loop.Time) {
	c.callTime = loop.MovingAverage(c.callTime, ended.Sub(began))
	if began.Sub(c.lastCall) < c.spinTime() {
		c.burst = min(c.burst+1, maxBurst)
	} else {
		c.burst -= (c.burst + 7) / 8
	}
	if c.awaited != nil {
		c.awaited.spins.succeed()
	}
	sharesCPU := cpu == loopCPU
	c.awaited, c.lastCall = nil, ended
	if c.burst < minBurst && (sharesCPU || caller.spins.skip()) {
		return
	}
	if sharesCPU {
		caller.AskToLeave(cpu)
	}
	c.awaited, c.yielding, c.end = caller, sharesCPU, ended.Add(c.spinTime())
}

func (c *callSpin) spinTime() time.Duration {
	if c.burst < minBurst {
		return min(callSpinFactor*c.callTime, maxCallSpin)
	}
	return min(burstSpinFactor*c.callTime, maxBurstSpin)
}

func (s *Scheduler) spinForCall(now loop.Time) bool {
	if s.calls.awaited != nil && s.calls.yielding {
		yield()
		now = s.poller.ReadClock()
	}
	return s.calls.spin(now)
}

func (c *callSpin) spin(now loop.Time) bool {
	if c.awaited != nil && now > c.end {
		c.awaited.spins.fail(maxCallSkips)
		c.awaited = nil
		if c.yielding { // the core may have gone to a thread that keeps it for a whole time slice
			c.burst = 0
		}
	}
	return c.awaited != nil
}
