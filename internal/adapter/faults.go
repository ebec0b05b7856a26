package adapter

import (
	"github.com/softib/softib/internal/why"
	"github.com/softib/softib/internal/work"
)

// FaultInjector decides which of the adapters' work goes wrong. It must not call back before it returns.
type FaultInjector interface {
	// FailVerb returns the error of a verb that is to fail. The program may be nil, and the queue pair is nil unless the verb takes one.
	FailVerb(*Adapter, *why.Program, Verb, *QP) error
	// FailWR returns the status that a work request is to end with, and why.
	FailWR(*QP, work.WCOpcode) (work.Status, string)
	// HoldCompletion reports whether a completion must wait until release is called.
	HoldCompletion(qp *QP, opcode work.WCOpcode, release func()) bool
	// NoteFailure hears of each failed request that was not flushed, and reports whether its completion must wait for release.
	NoteFailure(qp *QP, c *work.Completion, release func()) bool
	// PostponesLastRetry reports whether a requester must wait before it tries for the last time.
	PostponesLastRetry(*QP) bool
}

// Verb is a function of libibverbs, less its "ibv_".
type Verb string

// Verbs lists those that a FaultInjector is asked about.
var Verbs = []Verb{
	"open_device", "alloc_pd", "dealloc_pd", "reg_mr", "dereg_mr", "alloc_mw", "dealloc_mw", "alloc_dm", "create_ah", "destroy_ah",
	"create_cq", "resize_cq", "destroy_cq", "create_srq", "modify_srq", "destroy_srq",
	"create_qp", "modify_qp", "destroy_qp", "attach_mcast", "detach_mcast",
}

// TakesQP reports whether the verb is called on a queue pair.
func (v Verb) TakesQP() bool {
	return v == "modify_qp" || v == "destroy_qp" || v == "attach_mcast" || v == "detach_mcast"
}

// SetFaultInjector gives all the driver's adapters an injector, or with nil takes it away.
func (d *Driver) SetFaultInjector(faults FaultInjector) {
	had := d.faults != nil
	d.faults = faults
	if had == (faults != nil) {
		return
	}
	for _, a := range d.adapters {
		for _, qp := range a.qps {
			if faults != nil {
				qp.intercept()
			} else {
				qp.stopIntercepting()
			}
		}
	}
}

// checkFault returns the error of a verb that a fault keeps from working.
func (c *Context) checkFault(verb Verb, qp *QP) error {
	faults := c.Adapter.driver.faults
	switch {
	case c.closed, qp != nil && qp.Role == Management:
	case c.fatal != nil && !verb.frees():
		return c.fatal
	case faults != nil:
		return faults.FailVerb(c.Adapter, c.Program, verb, qp)
	}
	return nil
}

// frees reports whether the verb is one of dealloc, dereg, destroy and detach.
func (v Verb) frees() bool { return v[:2] == "de" }
