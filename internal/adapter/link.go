package adapter

import (
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/wire"
)

// linkUse is a queue pair's use of its port's fabric.Link.
type linkUse struct {
	flow fabric.Flow // nil unless the link may hold the queue pair back
	// The flow was asked for with these.
	port *fabric.Port
	dlid wire.LID

	backlogReported bool
}

// sender is a queue pair as links see it: a fabric.Sender.
type sender QP

func (s *sender) Wake() { (*QP)(s).Doorbell() }

func (s *sender) Flow() fabric.Flow { return s.link.flow }

func (s *sender) InFlight() int { return s.requester.InFlight() }

func (s *sender) QueuedUntil(t loop.Time) { s.requester.QueuedUntil(t) }

func (s *sender) NextPath() (wire.SL, mad.RateCode) {
	p := &s.path
	if s.Service == wire.UD {
		p, _ = (*QP)(s).nextDestination()
	}
	if p == nil {
		return 0, 0
	}
	return p.SL, mad.RateCode(p.StaticRate)
}

func (s *sender) Warn(text string) { (*host)(s).Warn(text) }

// senderByNumber is the node's Sender.
func (a *Adapter) senderByNumber(num wire.QPN) fabric.Sender {
	qp := a.qps[num]
	if qp == nil {
		return nil
	}
	return (*sender)(qp)
}

// openFlow asks the port's link for a flow, if the port or the destination has changed.
func (qp *QP) openFlow() {
	if qp.link.port == qp.port && qp.link.dlid == qp.path.dlid {
		return
	}
	qp.closeFlow()
	qp.link.port, qp.link.dlid = qp.port, qp.path.dlid
	flow := qp.port.TopLink().Open((*sender)(qp), qp.Service, qp.path.dlid)
	if flow != nil {
		qp.link.flow, qp.config.Metered = flow, true
		_, qp.config.Timed = flow.(fabric.TimedFlow)
		qp.requester.SetPricing(flow.Pricing())
	}
}

func (qp *QP) closeFlow() {
	if qp.link.flow != nil {
		qp.link.flow.Close()
		qp.reportLinkBacklog(0)
	}
	qp.link, qp.config.Metered, qp.config.Timed = linkUse{}, false, false
}

// stepWithinFlow is step for a queue pair that has a flow.
func (qp *QP) stepWithinFlow() (again bool) {
	if qp.config.Timed {
		return qp.stepInTime(qp.timedFlow())
	}
	flow := qp.link.flow
	room, ok := flow.Grant()
	if !ok {
		return qp.requester.StepWithin(0, 0) // for its timer and its flushes
	}
	if qp.responder.HasResponses() {
		qp.responder.Step()
	}
	again = qp.requester.StepWithin(qp.allowance(), room)
	flow.EndTurn(qp.requester.Starved())
	if qp.Service.IsReliable() {
		qp.noteLinkTurn(again)
	}
	qp.openFlow() // the turn may have migrated the path
	return again || qp.responder.HasResponses()
}
