package sched

import (
	"testing"
	"time"

	"github.com/softib/softib/internal/loop"
)

const loopCPU, otherCPU = 0, 1

// caller is a thread whose calls take the loop 2 µs each.
type caller struct {
	callSpin
	stats        CallStats
	now          loop.Time
	askedToLeave int
}

func newCaller() *caller {
	c := new(caller)
	c.stats.AskToLeave = func(int) { c.askedToLeave++ }
	return c
}

func (c *caller) call(count, cpu int, gap time.Duration) {
	for range count {
		began := c.now.Add(gap)
		c.spin(began)
		c.now = began.Add(2 * time.Microsecond)
		c.called(&c.stats, cpu, loopCPU, began, c.now)
	}
}

func TestOnlyABurstFromTheLoopsCoreMovesACaller(t *testing.T) {
	for name, test := range map[string]struct {
		count, cpu int
		gap        time.Duration
		want       bool
	}{
		"a burst":           {2 * minBurst, loopCPU, 10 * time.Microsecond, true},
		"a few calls":       {minBurst - 1, loopCPU, 10 * time.Microsecond, false},
		"slow calls":        {10 * minBurst, loopCPU, time.Millisecond, false},
		"from another core": {10 * minBurst, otherCPU, 10 * time.Microsecond, false},
	} {
		c := newCaller()
		c.call(test.count, test.cpu, test.gap)
		moved, yields := c.askedToLeave > 0, c.spin(c.now) && c.yielding
		if moved != test.want || yields != test.want {
			t.Errorf("%s: the caller was asked to leave: %v; the loop yields: %v", name, moved, yields)
		}
	}
}

func TestALongYieldEndsABurst(t *testing.T) {
	c := newCaller()
	c.call(10*minBurst, loopCPU, 10*time.Microsecond)
	c.call(1, loopCPU, 3*time.Millisecond)
	c.call(minBurst-1, loopCPU, 10*time.Microsecond)
	if c.spin(c.now) {
		t.Error("the loop yields again")
	}
}

func TestTheLoopSleepsSoonAfterABurst(t *testing.T) {
	c := newCaller()
	c.call(10*minBurst, otherCPU, 10*time.Microsecond)
	if !c.spin(c.now.Add(100*time.Microsecond)) || c.spin(c.now.Add(300*time.Microsecond)) {
		t.Errorf("the loop spins for %v", c.spinTime())
	}
}
