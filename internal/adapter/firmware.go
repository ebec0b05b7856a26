package adapter

import (
	"github.com/softib/softib/internal/wire"
)

// This file has what a ConnectX's firmware commands can do, and verbs cannot.

// LimitMessageSize lowers the length of the longest message that the queue pair sends, until it is reset.
func (qp *QP) LimitMessageSize(bytes int) { qp.config.MessageSize = min(qp.config.MessageSize, bytes) }

// ArmLimit sets the limit of a new queue, which must be within its depth.
func (s *SRQ) ArmLimit(limit int) { s.limit = limit }

// CreateReadyDCT returns a DC target in RTR, or makes nothing.
func (pd *PD) CreateReadyDCT(srq *SRQ, cq *CQ, key uint64, attr QPAttr) (*QP, error) {
	qp, err := pd.CreateDCT(srq, cq, key)
	if err != nil {
		return nil, err
	}
	for _, step := range []transition{{Reset, Init}, {Init, RTR}} {
		attr.State = step.to
		if err := qp.Modify(&attr, dcRules[Target][step].required|AttrState); err != nil {
			qp.destroy()
			return nil, err
		}
	}
	return qp, nil
}

// checkChosenQPN refuses a number that a driver cannot have. 0 stands for no choice.
func (a *Adapter) checkChosenQPN(num wire.QPN) error {
	if num != 0 && (num == wire.QP1 || num >= wire.MulticastQPN || !a.isFreeQPN(num)) {
		return invalid("the number %v is taken, or is no queue pair's", num)
	}
	return nil
}

// ApplyContext is Modify for a firmware command. A context has every field for every service, so those that mean nothing to
// this queue pair are dropped. The caller answers for the transition and its mask, which need not be those of verbs.
func (qp *QP) ApplyContext(attr *QPAttr, mask AttrMask) error {
	if err := qp.Context.checkFault("modify_qp", qp); err != nil {
		return err
	}
	return qp.modify(attr, mask&attributesOf[qp.Service]&^ignoredBy[qp.Role]|AttrState, attr.State, nil)
}

// Retire is 2RST_QP, with which a driver both resets a queue pair and destroys it. The card then knows nothing of it.
func (qp *QP) Retire() error {
	if err := qp.Context.checkFault("destroy_qp", qp); err != nil {
		return err
	}
	qp.Discard()
	return nil
}

// Discard destroys a queue pair whatever it is doing, and takes it out of its groups.
func (qp *QP) Discard() {
	if qp.target != nil {
		qp.target.refs[0].release()
	} else {
		qp.destroy()
	}
}
