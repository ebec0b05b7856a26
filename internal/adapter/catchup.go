package adapter

import (
	"fmt"
	"time"

	"github.com/softib/softib/internal/lateness"
	"github.com/softib/softib/internal/loop"
)

// An adapter works on what is posted at the rate of its link, whatever the program does next. The daemon
// is slower, and shares its core. So before a call takes effect it catches up to where an adapter
// would be, and no further: work that an adapter could not have finished by then is overtaken.
const (
	// minCatchUpTurns is enough turns for a short request behind a long one on another queue pair.
	minCatchUpTurns = 3
	// Catching up delays other programs' calls, so it stops at any of these in any case.
	maxCatchUpTurns  = 1024
	maxCatchUpTrains = 16384
	maxCatchUpBytes  = 256 << 20
	// timedBacklog is how much the queues must carry without a pause before the program's time is measured.
	timedBacklog = 4 << 20
	// exitTime is how long the unfinished sends of a program that exits are paused.
	// They go on after that, since an exit handler may yet wait for them.
	exitTime = time.Second
)

// backlog follows a context's sends from when its queues were last empty. Amounts are in
// bytes, with each packet counted as a full one.
type backlog struct {
	moved    int
	due      int // what an adapter would have moved, as of the latest call
	lastTurn loop.Time
	watch    *lateness.Stopwatch // of the program's own time since then
	called   bool
}

// catchUpResult is what the latest catching up did.
type catchUpResult struct {
	moved    int
	overtook bool // it left work that was ready to go
}

func (c *Context) tracker() *lateness.Tracker { return c.Adapter.driver.fabric.Lateness }

// noteProgress follows each of a queue pair's turns.
func (qp *QP) noteProgress() {
	c, b := qp.Context, &qp.Context.backlog
	acknowledged := qp.requester.Acknowledged()
	packets := acknowledged - qp.acknowledged
	if packets > 0 {
		moved := packets * qp.config.MTU.Bytes()
		b.moved += moved
		c.moved += moved
		qp.forgetLatePeer()
	}
	qp.acknowledged = acknowledged
	if c.scheduled == 0 && qp.requester.Unfinished() == 0 {
		*b = backlog{}
		return
	}
	if b.moved < timedBacklog {
		return
	}
	b.lastTurn = c.Adapter.loop.Now()
	if b.watch == nil && c.tracker().Forgives(lateness.PostedWork) {
		b.due, b.watch = max(b.due, b.moved), c.tracker().StartStopwatch(c.Program)
	}
}

// bytesIn returns what the adapter's first link carries in a time.
func (a *Adapter) bytesIn(d time.Duration) int {
	return int(d.Microseconds()) * a.Node.Port(1).Rate.Megabits() / 8
}

// CatchUp does the posted work that an adapter would have done by now, so that a
// command comes after it. Tasks and timers must not call it, unless they have closed the context.
func (c *Context) CatchUp() {
	c.caughtUp = catchUpResult{}
	if c.closed || c.scheduled+len(c.deferred) == 0 {
		return
	}
	a, f, b := c.Adapter, c.Adapter.driver.fabric, &c.backlog
	allowance := a.bytesIn(lateness.Allowance)
	if b.watch != nil { // the call was made during the latest turn at the earliest, or it would have been served before
		b.due += a.bytesIn(b.watch.Until(b.lastTurn))
	}
	if !b.called || f.Strict {
		b.due, b.called = max(b.due, b.moved)+allowance, true
	}
	owed, began, delivered, trains := b.due-b.moved, c.moved, f.Delivered, 0
	for turn := 0; turn < maxCatchUpTurns && c.scheduled+len(c.deferred) > 0; turn++ {
		if turn >= minCatchUpTurns && (c.moved-began >= owed || trains >= maxCatchUpTrains || f.Delivered-delivered >= maxCatchUpBytes) {
			break
		}
		for qp := range c.deferred {
			qp.interceptor.flushNow()
		}
		trains += c.scheduled
		a.loop.Turn()
	}
	c.caughtUp = catchUpResult{moved: c.moved - began, overtook: c.scheduled > 0}
	if b.watch != nil { // the program has only been waiting
		b.watch = c.tracker().StartStopwatch(c.Program)
	}
	if c.caughtUp.moved > 2*allowance {
		c.tracker().RecordForgiven(lateness.PostedWork, c.Program, 0)
	}
}

// Exit says that the program is ending, just after the daemon has caught up with its work.
// Linux ends the queue pairs with the process, so what is unfinished goes no further.
func (c *Context) Exit() {
	for _, qp := range c.reportCutOff("the program is exiting") {
		qp.exiting = true
		c.Adapter.loop.After(exitTime, func() {
			qp.exiting = false
			qp.Doorbell()
		})
	}
}

// reportCutOff explains what becomes of all the context's sends, and returns the queue pairs that are cut off.
func (c *Context) reportCutOff(how string) (cutOff []*QP) {
	if c.Adapter.driver.fabric.Timing != nil {
		for _, qp := range c.QPs() {
			qp.sendBeforeLeaving()
		}
	}
	if !c.caughtUp.overtook {
		c.noteFinished()
		return nil
	}
	for _, qp := range c.QPs() {
		if qp.explainCutOff(how) {
			cutOff = append(cutOff, qp)
		}
	}
	c.caughtUp = catchUpResult{}
	return cutOff
}

// noteFinished is for a program that leaves its queue pairs. It had not waited for the work just caught up with.
func (c *Context) noteFinished() {
	if c.caughtUp.moved > 0 && c.tracker().Forgives(lateness.PostedWork) {
		c.tracker().RecordForgiven(lateness.PostedWork, c.Program, 0)
	}
}

// explainCutOff reports whether the queue pair has sends that are under way, and waiting for nobody.
func (qp *QP) explainCutOff(how string) bool {
	unfinished := qp.requester.Unfinished() + qp.SendQueue.Pending()
	if qp.state != RTS || !qp.task.Queued() || unfinished == 0 {
		return false
	}
	qp.Context.record(qp.Context.Adapter.misuseKind(), qp.Num, fmt.Sprintf(
		"%s while sends are still under way (%d requests), so they are cut off, as on an adapter: poll for their completions first",
		how, unfinished))
	return true
}
