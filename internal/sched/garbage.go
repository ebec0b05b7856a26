package sched

import (
	"time"

	"github.com/softib/softib/internal/loop"
)

// Calls make garbage, and a small heap is collected after every megabyte or two, on a core that a caller needs.
// So a long burst of calls gets more room for a while.
const (
	longBurst     = 2048 // calls
	burstGarbage  = 16 << 20
	allowanceTime = time.Second
)

type garbageAllowance struct {
	allow func(bytes uint64)
	loop  *loop.Loop
	calls int
	end   loop.Timer
}

func newGarbageAllowance(l *loop.Loop, allow func(bytes uint64)) *garbageAllowance {
	return &garbageAllowance{allow: allow, loop: l, end: loop.Timer{Fire: func() { allow(0) }}}
}

// called counts the calls of a burst. One that is not part of a burst ends it.
func (g *garbageAllowance) called(inBurst bool) {
	if !inBurst {
		g.calls = 0
		return
	}
	g.calls++
	if g.calls%longBurst == 0 {
		g.allow(burstGarbage)
		g.loop.Set(&g.end, allowanceTime)
	}
}
