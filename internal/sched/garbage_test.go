package sched

import (
	"testing"

	"github.com/softib/softib/internal/loop"
)

func TestOnlyALongBurstOfCallsMayLeaveMoreGarbageAndOnlyForAWhile(t *testing.T) {
	l, allowed := loop.NewVirtual(), uint64(0)
	g := newGarbageAllowance(l, func(bytes uint64) { allowed = bytes })
	for range 3 {
		g.called(false)
		for range longBurst - 1 {
			g.called(true)
		}
	}
	if allowed != 0 {
		t.Errorf("short bursts are allowed %d bytes", allowed)
	}
	g.called(true)
	l.Advance(allowanceTime / 2)
	if allowed != burstGarbage {
		t.Errorf("a long burst is allowed %d bytes, want %d", allowed, burstGarbage)
	}
	l.Advance(allowanceTime)
	if allowed != 0 {
		t.Errorf("%d bytes are still allowed after the burst", allowed)
	}
}
