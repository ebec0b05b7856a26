package adapter

import (
	"fmt"
	"time"

	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/why"
	"github.com/softib/softib/internal/work"
)

// strictDelay is how long a strict adapter waits before it reads a request, and before it delivers a completion.
const strictDelay = 250 * time.Microsecond

// strictQueue is the send queue that the requester sees on a strict fabric. It delays
// each request, and follows it until the program can know that it has finished.
type strictQueue struct {
	work.SendQueue // the program's
	qp             *QP

	waiting  []*pendingSend // not yet fetched by the requester
	fetched  []*pendingSend // and not yet released by it
	last     *pendingSend   // the latest released, whose completion comes next
	released int            // slots that the requester has released since the last completion
	unpolled []*pendingSend // whose completions are in the CQ
}

func (qp *QP) isStrict() bool { return qp.interceptor != nil && qp.interceptor.strict != nil }

func (a *Adapter) isStrict() bool { return a.driver.fabric.Strict }

// misuseKind is the kind of entry for a program's mistake that is reported with or without strict mode.
func (a *Adapter) misuseKind() why.Kind {
	if a.isStrict() {
		return why.Violation
	}
	return why.Warning
}

// hasExactDepths is false for a provider that sizes its own rings, and tells the program their depths itself.
func (a *Adapter) hasExactDepths() bool { return a.isStrict() && a.Model.DriverRoundsDepths }

// makeStrict gives the queue pair the depths that were asked for, and returns the queue for its requester.
func (qp *QP) makeStrict(asked Capacity) work.SendQueue {
	q := &strictQueue{SendQueue: qp.SendQueue, qp: qp}
	qp.intercept().strict = q
	if !qp.Context.Adapter.hasExactDepths() {
		return q
	}
	qp.SendDepth = max(asked.SendDepth, 1)
	if qp.SRQ == nil {
		qp.ReceiveDepth = max(asked.ReceiveDepth, 1)
	}
	return q
}

func (q *strictQueue) loop() *loop.Loop { return q.qp.Context.Adapter.loop }

func (qp *QP) reportViolation(format string, args ...any) {
	qp.Context.record(why.Violation, qp.Num, fmt.Sprintf(format, args...))
}

// Pending fetches what was posted, and counts what has waited long enough.
func (q *strictQueue) Pending() int {
	q.fetchPosted()
	now, due := q.loop().Now(), 0
	for due < len(q.waiting) && (q.waiting[due].due <= now || !q.qp.interceptor.delays()) {
		due++
	}
	return due
}

func (q *strictQueue) fetchPosted() {
	count := q.SendQueue.Pending()
	if count == 0 {
		return
	}
	budget, due := maxPostChecksumBytes, q.loop().Now().Add(strictDelay)
	for range count {
		p := &pendingSend{due: due}
		q.SendQueue.Fetch(&p.SendRequest)
		if budget > 0 && q.qp.interceptor.delays() {
			budget -= p.recordChecksum(q.qp.PD)
		}
		q.waiting = append(q.waiting, p)
	}
	used := len(q.waiting) + len(q.fetched) + q.released
	for _, h := range q.qp.interceptor.held.entries {
		used += h.slots
	}
	q.qp.sends.check(used)
	q.qp.interceptor.armTimer()
}

func (q *strictQueue) Fetch(into *work.SendRequest) {
	p := q.waiting[0]
	q.waiting, q.fetched = q.waiting[1:], append(q.fetched, p)
	q.checkUnchanged(p)
	p.due = q.loop().Now().Add(strictDelay)
	sges, inline := append(into.SGEs, p.SGEs...), append(into.Inline, p.Inline...)
	*into = p.SendRequest
	into.SGEs, into.Inline = sges, inline
}

// Release keeps the slots until the completion that follows is delivered.
func (q *strictQueue) Release(n int) {
	if n == 0 {
		return
	}
	q.last, q.fetched, q.released = q.fetched[n-1], q.fetched[n:], q.released+n
	if q.last.due < q.loop().Now() { // it had to wait, and so may have been read again
		q.checkUnchanged(q.last)
	}
}

func (q *strictQueue) Clear() {
	q.SendQueue.Clear()
	q.waiting, q.fetched, q.unpolled, q.last, q.released = nil, nil, nil, nil, 0
	for _, h := range q.qp.interceptor.held.entries {
		h.slots = 0
	}
}

// takeReleased returns what Release has just kept for a send's completion.
func (q *strictQueue) takeReleased() (request *pendingSend, slots int) {
	request, slots = q.last, q.released
	q.last, q.released = nil, 0
	return request, slots
}

// onDelivery frees a completion's slots and checks for room, just before the completion goes to its CQ.
func (q *strictQueue) onDelivery(h *heldCompletion) {
	if h.slots > 0 {
		q.SendQueue.Release(h.slots)
	}
	if h.cq.destroyed {
		return
	}
	if h.cq.Queue.Unpolled() >= h.cq.Depth() {
		q.qp.reportViolation("a completion queue overran: it holds more completions than cqe, which is %d", h.cq.Depth())
	}
	if queueOf(&h.Completion) == receiveQueue { // a later receive shows the program that its sends have finished
		q.unpolled = nil
	} else if h.request != nil && h.Status == work.Success && !h.cq.overrun {
		h.request.cqeNumber = h.cq.produced + 1
		q.unpolled = append(q.stillUnpolled(), h.request)
	}
}

func (q *strictQueue) makeAllDue() {
	for _, p := range q.waiting {
		p.due = 0
	}
}

func (q *strictQueue) latestDue() loop.Time {
	if len(q.waiting) == 0 {
		return 0
	}
	return q.waiting[len(q.waiting)-1].due
}
