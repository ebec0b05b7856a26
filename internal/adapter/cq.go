package adapter

import (
	"cmp"
	"fmt"

	"github.com/softib/softib/internal/work"
)

// CQ is a completion queue.
type CQ struct {
	object
	Queue work.CompletionQueue
	// Notify, if set, is called after completions become visible, and says whether any
	// was solicited or an error. The layer above keeps whether the CQ is armed.
	Notify func(solicited bool)
	// NotifyEmpty is set where Notify would find out that there is no completion, and raise no event.
	NotifyEmpty func()
	// Unseen is set where Queue.Unpolled also counts completions that the program has been given, and leaves those out.
	Unseen func() int

	requestedDepth int
	produced       uint64 // how many completions it has had
	users          int
	pushed         bool
	solicited      bool
	overrun        bool
	destroyed      bool
}

// CreateCQ returns a queue with room for at least depth completions.
func (c *Context) CreateCQ(depth, vector int, ring work.CQRing) (*CQ, error) {
	if err := c.checkFault("create_cq", nil); err != nil {
		return nil, err
	}
	a := c.Adapter
	if err := cmp.Or(a.checkCQDepth(depth), a.checkRange("comp_vector", vector, a.Model.NumCompVectors-1),
		a.checkLimit("completion queues", a.live.CQs, a.Model.MaxCQ)); err != nil {
		return nil, err
	}
	queue, err := ring.NewCompletionQueue(depth)
	if err != nil {
		return nil, err
	}
	cq := &CQ{object: c.newObject(), Queue: queue, requestedDepth: depth}
	c.cqs.add(cq)
	a.live.CQs++
	return cq, nil
}

// checkCQDepth follows rxe_cq_chk_attr.
func (a *Adapter) checkCQDepth(depth int) error {
	if depth == 0 {
		return invalid("cqe is 0, and a completion queue needs at least one entry")
	}
	return a.checkRange("cqe", depth, a.Model.MaxCQE)
}

// Depth returns how many completions are sure to fit.
func (cq *CQ) Depth() int {
	if cq.Context.Adapter.hasExactDepths() {
		return cq.requestedDepth
	}
	return min(cq.Queue.Depth(), cq.Context.Adapter.Model.MaxCQE)
}

// Users returns how many send and receive queues report here.
func (cq *CQ) Users() int { return cq.users }

// Resize changes the depth. Once it has accepted the depth, it calls moveRing, which moves the queue and its completions to
// a new ring. They must fit: see rxe_cq_chk_attr.
func (cq *CQ) Resize(depth int, moveRing func(depth int) error) error {
	if err := cq.Context.checkFault("resize_cq", nil); err != nil {
		return err
	}
	if err := cq.Context.Adapter.checkCQDepth(depth); err != nil {
		return err
	}
	n := cq.Queue.Unpolled()
	if depth < n {
		return invalid("cqe is %d, and %d completions have not been polled", depth, n)
	}
	if err := moveRing(depth); err != nil {
		return err
	}
	cq.requestedDepth = depth
	return nil
}

// Destroy frees a queue that nothing reports to: see ibv_create_cq(3).
func (cq *CQ) Destroy() error {
	if err := cq.Context.checkFault("destroy_cq", nil); err != nil {
		return err
	}
	if cq.users > 0 {
		return busy("%d send or receive queues still report to the completion queue", cq.users)
	}
	cq.destroyed = true
	cq.Queue.Close()
	delete(cq.Context.cqs, cq)
	cq.Context.Adapter.live.CQs--
	return nil
}

// add queues a completion. An overrun is final, and fatal to each queue pair that then reports here. rxe_cq_post raises the
// same event, and rxe_receiver then moves the queue pair to ERR.
func (cq *CQ) add(qp *QP, c *work.Completion) {
	if !cq.overrun && cq.Queue.Push(c) {
		cq.produced++
		qp.trackSlots(cq, c)
		cq.pushed = true
		cq.solicited = cq.solicited || c.Solicited || c.Status != work.Success
		return
	}
	if !cq.overrun {
		cq.overrun = true
		cq.Context.Adapter.cqOverruns++
		cq.Context.raise(Event{Type: CQError, CQ: cq, Cause: fmt.Sprintf(
			"the completion queue overran: its %d entries were all unpolled when qp %v had another", cq.Queue.Depth(), qp.Num)})
	}
	if qp.state != Error {
		const cause = "its completion queue overran"
		qp.Context.raise(Event{Type: QPFatal, QP: qp, Cause: cause})
		qp.enterError(cause)
	}
}

func (cq *CQ) publish() {
	if !cq.pushed {
		return
	}
	solicited := cq.solicited
	cq.pushed, cq.solicited = false, false
	cq.Queue.Publish()
	if cq.Notify != nil {
		cq.Notify(solicited)
	}
}
