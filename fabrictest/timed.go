package fabrictest

import (
	"time"
)

// TimedLinks makes every link carry its true rate, with buffers, credits and congestion, as softib's --slowdown 1 does.
// New must then be called within synctest.Test, whose clock is the links'. That clock moves only
// while all goroutines are blocked, so wait for completions with [verbs.CQ.Wait] and do not poll.
func TimedLinks() Option {
	return Option{func(c *config) { c.Slowdown = 1 }}
}

func (f *Fabric) checkClock(c *config) {
	f.t.Helper()
	if c.Slowdown != 0 && !f.local.Loop.IsVirtual() {
		f.t.Fatal("fabrictest.TimedLinks needs virtual time: call fabrictest.New within synctest.Test")
	}
}

// Elapsed returns how long the fabric has existed, by its own clock. Within synctest.Test that is the bubble's.
func (f *Fabric) Elapsed() (elapsed time.Duration) {
	f.local.Loop.Do(func() { elapsed = time.Duration(f.local.Loop.Now()) })
	return elapsed
}
