package adapter

import (
	"math"
	"runtime"
	"time"

	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/wire"
)

// UC and UD have no flow control. On hardware a receiver keeps up because it has
// a core; here it may be off its core for milliseconds, and would lose all that
// came meanwhile. An adapter may send as slowly as it likes, so the sender waits a
// little when the receiver that it has been feeding runs out of receives.
const (
	maxPace  = 100 * time.Millisecond
	pacePoll = 100 * time.Microsecond
)

type pace struct {
	downstream *QP // the last queue pair that had a receive for us
	held       bool
	since      loop.Time
}

// allowance returns how many messages that take a receive may be sent now.
func (qp *QP) allowance() int {
	to := qp.pace.downstream
	if to == nil {
		return math.MaxInt
	}
	if to.state < RTR || to.state == Error || qp.state != RTS {
		qp.stopPacing()
		return math.MaxInt
	}
	if n := to.postedReceives(); n > 0 || !qp.requester.Pending() {
		qp.release()
		return n
	}
	now := qp.Context.Adapter.loop.Now()
	if !qp.pace.held {
		qp.pace.held, qp.pace.since = true, now
		qp.Context.paced.add(qp)
	} else if now.Sub(qp.pace.since) >= maxPace {
		qp.stopPacing()
		return math.MaxInt
	}
	return 0
}

// notePace tells an unreliable train's sender, if it is on this fabric, whom it is feeding.
func (qp *QP) notePace(t *wire.Train) {
	if sender, ok := t.Origin.(*host); ok && qp.postedReceives() > 0 {
		sender.pace.downstream = qp
	}
}

func (qp *QP) postedReceives() int {
	if qp.SRQ != nil {
		return qp.SRQ.look()
	}
	return qp.receives.look()
}

func (qp *QP) release() {
	if qp.pace.held {
		qp.pace.held = false
		delete(qp.Context.paced, qp)
	}
}

func (qp *QP) stopPacing() {
	qp.release()
	qp.pace.downstream = nil
}

// minBacklog is the least that is worth a program's going to sleep.
const minBacklog = 200 * time.Microsecond

// reportBacklog lets a program that would only spin give its core to the loop.
func (qp *QP) reportBacklog() {
	c, a := qp.Context, qp.Context.Adapter
	if c.OnBacklog == nil {
		return
	}
	backlog := time.Duration(qp.requester.TrainsWaiting()) * a.loop.TurnTime()
	if backlog < minBacklog || a.driver.contexts < runtime.NumCPU() {
		backlog = 0
	}
	c.OnBacklog(backlog, false)
}
