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

// CallStats is what the scheduler has learnt of a thread that makes calls and waits for their replies.
type CallStats struct{ spins backoff }

type callSpin struct {
	awaited  *CallStats
	end      loop.Time
	callTime time.Duration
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
	c := &s.calls
	c.callTime = loop.MovingAverage(c.callTime, ended.Sub(began))
	if c.awaited != nil {
		c.awaited.spins.succeed()
	}
	c.awaited = nil
	if cpu == s.cpu || caller.spins.skip() {
		return
	}
	c.awaited, c.end = caller, ended.Add(min(callSpinFactor*c.callTime, maxCallSpin))
}

func (c *callSpin) spin(now loop.Time) bool {
	if c.awaited != nil && now > c.end {
		c.awaited.spins.fail(maxCallSkips)
		c.awaited = nil
	}
	return c.awaited != nil
}
