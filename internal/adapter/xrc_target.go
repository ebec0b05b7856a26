package adapter

import (
	"slices"

	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

// XRCTargetRef is one context's use of an XRC receiving queue pair, which lives until its last reference is released.
// Meanwhile it counts among the objects of the oldest reference's context.
type XRCTargetRef struct {
	object
	QP   *QP
	xrcd *XRCD
}

// CreateTarget makes a queue pair that serves the domain's shared receive queues.
func (x *XRCD) CreateTarget() (*XRCTargetRef, error) { return x.CreateNumberedTarget(0) }

// CreateNumberedTarget is CreateTarget for a driver that chooses the number.
func (x *XRCD) CreateNumberedTarget(num wire.QPN) (*XRCTargetRef, error) {
	c := x.context
	cq, pd := c.unusedCQ(), &PD{object: c.newObject()}
	qp, err := pd.CreateNumberedQP(num, QPInit{Service: wire.XRC, Role: Target, SendCQ: cq, ReceiveCQ: cq}, work.Local{})
	if err != nil {
		return nil, err
	}
	qp.target = &xrcTarget{domain: x.domain, node: c.Adapter.Node}
	qp.responder.Init(&qp.env, qp.target)
	return x.addRef(qp), nil
}

// OpenTarget takes a reference to one of the domain's receiving queue pairs.
func (x *XRCD) OpenTarget(num wire.QPN) (*XRCTargetRef, error) {
	c, a := x.context, x.context.Adapter
	qp := a.qps[num]
	if qp == nil || qp.target == nil || qp.target.domain != x.domain {
		return nil, invalid("the XRC domain on %s has no receiving qp %v", a.Name, num)
	}
	if err := a.checkLimit("opens of queue pairs in one context", len(c.targetRefs), a.Model.MaxQP); err != nil {
		return nil, err
	}
	return x.addRef(qp), nil
}

func (x *XRCD) addRef(qp *QP) *XRCTargetRef {
	ref := &XRCTargetRef{object: x.context.newObject(), QP: qp, xrcd: x}
	qp.target.refs = append(qp.target.refs, ref)
	x.context.targetRefs.add(ref)
	x.users++
	return ref
}

// Release is what destroying the queue pair means to one of its holders.
func (ref *XRCTargetRef) Release() error {
	if err := ref.Context.checkFault("destroy_qp", ref.QP); err != nil {
		return err
	}
	ref.release()
	return nil
}

func (ref *XRCTargetRef) release() {
	qp, t := ref.QP, ref.QP.target
	t.refs = slices.DeleteFunc(t.refs, func(other *XRCTargetRef) bool { return other == ref })
	delete(ref.Context.targetRefs, ref)
	ref.xrcd.users--
	if len(t.refs) == 0 {
		qp.destroy()
	} else {
		qp.moveTo(t.refs[0].Context)
	}
}

// moveTo serves only a receiving XRC queue pair, which has no queues in its program and never waits to send.
func (qp *QP) moveTo(c *Context) {
	if qp.task.Queued() {
		qp.Context.scheduled--
		c.scheduled++
	}
	if qp.interceptor != nil {
		qp.interceptor.endDelays()
		qp.interceptor.stopTimer()
	}
	delete(qp.Context.qps, qp)
	c.qps.add(qp)
	qp.Context, qp.PD.Context, qp.SendCQ.Context = c, c, c
}
