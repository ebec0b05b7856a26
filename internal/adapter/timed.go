package adapter

import (
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/lateness"
	"github.com/softib/softib/internal/wire"
)

// timedFlow returns the queue pair's flow if its link takes time, and otherwise nil.
func (qp *QP) timedFlow() fabric.TimedFlow {
	if !qp.config.Timed {
		return nil
	}
	return qp.link.flow.(fabric.TimedFlow)
}

// stepInTime is step for a queue pair whose link takes time.
func (qp *QP) stepInTime(flow fabric.TimedFlow) (again bool) {
	if !qp.Service.IsReliable() {
		qp.requester.Departed(flow.Unsent())
	}
	room, mayRespond := flow.Grant()
	if mayRespond && qp.IsDCT() {
		qp.dct().step(room)
	} else if mayRespond && qp.responder.HasResponses() {
		qp.responder.StepWithin(room)
	}
	again = qp.requester.StepWithin(qp.allowance(), room)
	starved := qp.requester.Starved()
	flow.EndTurn(starved || qp.owesResponses())
	if again && starved && qp.state == RTS { // the link will wake it
		again = qp.requester.AwaitRoom()
	}
	if qp.Service != wire.DC { // the turn may have migrated the path, and a DCI's one flow serves all its targets
		qp.openFlow()
	}
	return again || qp.link.flow != flow
}

// needsNoTurnAfter reports whether a train has left the queue pair nothing to do, as most packets of a long message do.
func (qp *QP) needsNoTurnAfter(t *wire.Train) bool {
	return !t.Bursts[0].Op.IsResponse() && !qp.responder.HasResponses()
}

func (qp *QP) owesResponses() bool {
	if qp.IsDCT() {
		return len(qp.dct().due) > 0
	}
	return qp.responder.HasResponses()
}

// AwaitsLinks implements transport.Host.
func (h *host) AwaitsLinks() bool {
	qp := h.qp()
	flow := qp.timedFlow()
	if flow.InTransit() == 0 && !qp.requester.Starved() {
		peer := qp.findPeer(&qp.path, qp.destQP)
		if peer == nil || !peer.config.Timed || !peer.owesResponses() || peer.exiting || peer.Context.Adapter.frozen {
			return false
		}
		flow = peer.timedFlow()
	}
	isInTime, cause := flow.Holdup(qp.config.Timeout.Duration())
	if !isInTime {
		qp.requester.Lost(cause)
	}
	return isInTime
}

// messagesOnTheWay returns how many of its receiver's receives a UC or UD sender has used up already, at the most.
func (qp *QP) messagesOnTheWay() int {
	if !qp.config.Timed {
		return 0
	}
	return qp.timedFlow().InTransit()
}

// sendBeforeLeaving is CatchUp for a queue pair that is about to end on a slowed link. It puts in the port's
// queue what a link at its true rate would have taken by now.
func (qp *QP) sendBeforeLeaving() {
	flow, a := qp.timedFlow(), qp.Context.Adapter
	if flow == nil || qp.state != RTS || qp.exiting || a.frozen || !qp.Context.tracker().Forgives(lateness.PostedWork) {
		return
	}
	defer qp.recoverPanic()
	const turnBytes = 64 << 10
	for owed := a.bytesIn(lateness.Allowance); owed > 0 && qp.requester.Starved() && a.driver.fabric.Timing.HasSpareRoom(); owed -= turnBytes {
		qp.requester.StepWithin(qp.allowance(), turnBytes)
	}
}
