package adapter

import (
	"fmt"

	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

// State is a queue pair's state, numbered as in libibverbs.
type State uint8

// The states.
const (
	Reset State = iota
	Init
	RTR
	RTS
	SQD
	SQE
	Error
)

func (s State) String() string {
	if s > Error {
		return fmt.Sprintf("state %d", uint8(s))
	}
	return [...]string{"RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR"}[s]
}

// AttrMask says which of a queue pair's attributes Modify changes.
type AttrMask uint32

// The attributes.
const (
	AttrState AttrMask = 1 << iota
	AttrCurrentState
	AttrNotifySQD
	AttrAccess
	AttrPKeyIndex
	AttrPort
	AttrQKey
	AttrPath
	AttrPathMTU
	AttrTimeout
	AttrRetryCount
	AttrRNRRetry
	AttrReceivePSN
	AttrMaxRdAtomic
	AttrAlternate
	AttrMinRNRTimer
	AttrSendPSN
	AttrMaxDestRdAtomic
	AttrMigration
	AttrCapacity
	AttrDestQP
)

func (m AttrMask) String() string {
	return work.FlagNames(m, "IBV_QP_STATE", "IBV_QP_CUR_STATE", "IBV_QP_EN_SQD_ASYNC_NOTIFY", "IBV_QP_ACCESS_FLAGS",
		"IBV_QP_PKEY_INDEX", "IBV_QP_PORT", "IBV_QP_QKEY", "IBV_QP_AV", "IBV_QP_PATH_MTU", "IBV_QP_TIMEOUT",
		"IBV_QP_RETRY_CNT", "IBV_QP_RNR_RETRY", "IBV_QP_RQ_PSN", "IBV_QP_MAX_QP_RD_ATOMIC", "IBV_QP_ALT_PATH",
		"IBV_QP_MIN_RNR_TIMER", "IBV_QP_SQ_PSN", "IBV_QP_MAX_DEST_RD_ATOMIC", "IBV_QP_PATH_MIG_STATE", "IBV_QP_CAP",
		"IBV_QP_DEST_QPN")
}

type transition struct{ from, to State }

// rule lists the attributes of a transition for all transports together. Each takes those that it has.
type rule struct{ required, optional AttrMask }

const (
	anyService = AttrCurrentState | AttrNotifySQD | AttrPKeyIndex | AttrPort | AttrSendPSN
	connected  = anyService | AttrAccess | AttrPath | AttrPathMTU | AttrReceivePSN | AttrAlternate | AttrMigration | AttrDestQP
	reliable   = AttrTimeout | AttrRetryCount | AttrRNRRetry | AttrMaxRdAtomic | AttrMinRNRTimer | AttrMaxDestRdAtomic

	initAttrs = AttrPKeyIndex | AttrPort | AttrQKey | AttrAccess
	rtsAttrs  = AttrCurrentState | AttrQKey | AttrAccess | AttrAlternate | AttrMigration | AttrMinRNRTimer
)

var attributesOf = map[wire.Service]AttrMask{
	wire.UD: anyService | AttrQKey, wire.UC: connected, wire.RC: connected | reliable, wire.XRC: connected | reliable,
}

// ignoredBy holds the attributes of the half that a role lacks. Linux takes them and drops them: see modify_qp_mask in uverbs_cmd.c.
var ignoredBy = [...]AttrMask{
	Initiator:  AttrMaxDestRdAtomic | AttrMinRNRTimer,
	Target:     AttrMaxRdAtomic | AttrRetryCount | AttrRNRRetry,
	Management: 0,
}

// rules are those of Linux's ib_modify_qp_is_ok, less the moves to RESET and ERR, which take no attribute.
var rules = map[transition]rule{
	{Reset, Init}: {required: initAttrs},
	{Init, Init}:  {optional: initAttrs},
	{Init, RTR}: {
		required: AttrPath | AttrPathMTU | AttrDestQP | AttrReceivePSN | AttrMaxDestRdAtomic | AttrMinRNRTimer,
		optional: AttrAlternate | AttrAccess | AttrPKeyIndex | AttrQKey,
	},
	{RTR, RTS}: {required: AttrSendPSN | AttrTimeout | AttrRetryCount | AttrRNRRetry | AttrMaxRdAtomic, optional: rtsAttrs},
	{RTS, RTS}: {optional: rtsAttrs},
	{RTS, SQD}: {optional: AttrNotifySQD},
	{SQD, RTS}: {optional: rtsAttrs},
	{SQD, SQD}: {optional: initAttrs | reliable | AttrPath | AttrAlternate | AttrMigration},
	{SQE, RTS}: {optional: AttrCurrentState | AttrQKey | AttrAccess},
}

// checkTransition returns the attributes that the queue pair takes, of those in mask.
func (qp *QP) checkTransition(to State, mask AttrMask) (AttrMask, error) {
	if qp.Service == wire.DC {
		return mask, checkDCTransition(qp.Role, qp.state, to, mask)
	}
	ignored := ignoredBy[qp.Role]
	mask &^= ignored
	return mask, checkTransition(qp.Service, qp.state, to, mask|ignored&rules[transition{qp.state, to}].required)
}

// checkTransition follows Linux's ib_modify_qp_is_ok and its qp_state_table, in core/verbs.c.
func checkTransition(service wire.Service, from, to State, mask AttrMask) error {
	r, ok := rules[transition{from, to}]
	if !ok && to != Reset && (to != Error || from == Reset) {
		return invalid("there is no such transition")
	}
	if from == SQD && !service.IsReliable() { // qp_state_table lets only the reliable services change their port
		r.optional &^= AttrPort
	}
	has := attributesOf[service]
	return checkMask(mask, r.required&has, r.optional&has|AttrState, service.String())
}

func checkMask(mask, required, optional AttrMask, kind string) error {
	missing := required &^ mask
	if missing != 0 {
		return invalid("the attribute mask lacks %v", missing)
	}
	extra := mask &^ (required | optional)
	if extra != 0 {
		return invalid("the attribute mask has %v, which this transition of %s does not take", extra, kind)
	}
	return nil
}
