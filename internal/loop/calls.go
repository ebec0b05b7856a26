package loop

import "time"

// Calls come in runs, and the next is far cheaper if the loop is still awake. So after a
// call from another core it spins, for a time that follows the machine's speed.
const (
	callSpins    = 24 // times as long as a call takes
	maxCallSpin  = time.Millisecond
	maxCallSkips = 63
)

// CallHabit is what the poller has learnt of a thread that makes calls and waits for their replies.
type CallHabit struct{ spins backoff }

type callPolicy struct {
	awaited  *CallHabit
	spinEnd  Time
	callTime time.Duration
}

// Called says that a call from a CPU, taken up at a time, has been answered.
func (p *Poller) Called(h *CallHabit, cpu int, began Time) {
	c := &p.calls
	p.fresh = false
	now := p.Now()
	c.callTime = follow(c.callTime, now.Sub(began))
	if c.awaited != nil {
		c.awaited.spins.succeed()
	}
	if c.awaited = nil; cpu != p.policy.cpu && !h.spins.skip() {
		c.awaited, c.spinEnd = h, now.Add(min(callSpins*c.callTime, maxCallSpin))
	}
}

func (c *callPolicy) spin(now Time) bool {
	if c.awaited != nil && now > c.spinEnd {
		c.awaited.spins.fail(maxCallSkips)
		c.awaited = nil
	}
	return c.awaited != nil
}

// follow moves an average towards a sample, and is deaf to our being descheduled.
func follow(average, sample time.Duration) time.Duration {
	return average + (min(sample, 2*average+time.Microsecond)-average)/8
}
