package connectx

import (
	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/provider/mellanox"
	"github.com/softib/softib/internal/wire"
)

const (
	cmdRST2INIT      opcode = 0x19
	cmdINIT2RTR      opcode = 0x1a
	cmdRTR2RTS       opcode = 0x1b
	cmdRTS2RTS       opcode = 0x1c
	cmdSQERR2RTS     opcode = 0x1d
	cmd2ERR          opcode = 0x1e
	cmdRTS2SQD       opcode = 0x1f
	cmdSQD2RTS       opcode = 0x20
	cmd2RST          opcode = 0x21
	cmdQueryQP       opcode = 0x22
	cmdConfSpecialQP opcode = 0x23
	cmdINIT2INIT     opcode = 0x2d
	cmdSQD2SQD       opcode = 0x38
)

var qpCommands = commandTable{
	cmdRST2INIT:      {"RST2INIT_QP", hcaOpen, qpMailboxSize, (*Device).startQP},
	cmdINIT2INIT:     {"INIT2INIT_QP", hcaOpen, qpMailboxSize, (*Device).modifyQP},
	cmdINIT2RTR:      {"INIT2RTR_QP", hcaOpen, qpMailboxSize, (*Device).modifyQP},
	cmdRTR2RTS:       {"RTR2RTS_QP", hcaOpen, qpMailboxSize, (*Device).modifyQP},
	cmdRTS2RTS:       {"RTS2RTS_QP", hcaOpen, qpMailboxSize, (*Device).modifyQP},
	cmdSQERR2RTS:     {"SQERR2RTS_QP", hcaOpen, qpMailboxSize, (*Device).modifyQP},
	cmdRTS2SQD:       {"RTS2SQD_QP", hcaOpen, qpMailboxSize, (*Device).modifyQP},
	cmdSQD2SQD:       {"SQD2SQD_QP", hcaOpen, qpMailboxSize, (*Device).modifyQP},
	cmdSQD2RTS:       {"SQD2RTS_QP", hcaOpen, qpMailboxSize, (*Device).modifyQP},
	cmd2ERR:          {"2ERR_QP", hcaOpen, 0, (*Device).failQP},
	cmd2RST:          {"2RST_QP", hcaOpen, 0, (*Device).resetQP},
	cmdQueryQP:       {"QUERY_QP", hcaOpen, 0, (*Device).queryQP},
	cmdConfSpecialQP: {"CONF_SPECIAL_QP", hcaOpen, 0, (*Device).configureSpecialQPs},
}

// sqdEvent, in the modifier of RTS2SQD_QP, asks for an event when the queue has drained.
const sqdEvent = 1 << 31

// transition is a command that changes a queue pair's state, with the attributes that it always sets and those that it may.
type transition struct {
	from, to           adapter.State
	required, optional adapter.AttrMask
}

const (
	keyAttrs       = adapter.AttrPKeyIndex | adapter.AttrQKey | adapter.AttrAccess
	requesterAttrs = adapter.AttrTimeout | adapter.AttrRetryCount | adapter.AttrRNRRetry | adapter.AttrMaxRdAtomic
	responderAttrs = adapter.AttrMaxDestRdAtomic | adapter.AttrMinRNRTimer
	rtsAttrs       = adapter.AttrQKey | adapter.AttrAccess | adapter.AttrAlternate | adapter.AttrMigration | adapter.AttrMinRNRTimer
)

// transitions differ from those of verbs in the port, which the driver keeps to itself until INIT2RTR_QP. Until then it is the first.
var transitions = map[opcode]transition{
	cmdRST2INIT:  {adapter.Reset, adapter.Init, keyAttrs | adapter.AttrPort, 0},
	cmdINIT2INIT: {adapter.Init, adapter.Init, 0, keyAttrs},
	cmdINIT2RTR: {
		adapter.Init, adapter.RTR,
		adapter.AttrPort | adapter.AttrPath | adapter.AttrPathMTU | adapter.AttrDestQP | adapter.AttrReceivePSN | responderAttrs,
		keyAttrs | adapter.AttrAlternate,
	},
	cmdRTR2RTS:   {adapter.RTR, adapter.RTS, adapter.AttrSendPSN | requesterAttrs, rtsAttrs},
	cmdRTS2RTS:   {adapter.RTS, adapter.RTS, 0, rtsAttrs},
	cmdSQERR2RTS: {adapter.SQE, adapter.RTS, 0, adapter.AttrQKey | adapter.AttrAccess},
	cmdRTS2SQD:   {adapter.RTS, adapter.SQD, adapter.AttrNotifySQD, 0},
	cmdSQD2SQD:   {adapter.SQD, adapter.SQD, 0, keyAttrs | requesterAttrs | responderAttrs | rtsAttrs | adapter.AttrPath | adapter.AttrPort},
	cmdSQD2RTS:   {adapter.SQD, adapter.RTS, 0, rtsAttrs},
}

// optionalAttrs has the attribute of each bit of enum mlx4_qp_optpar. The driver sets the bits of the three rights together.
var optionalAttrs = [...]adapter.AttrMask{
	0: adapter.AttrAlternate, 1: adapter.AttrAccess, 2: adapter.AttrAccess, 3: adapter.AttrAccess, 4: adapter.AttrPKeyIndex,
	5: adapter.AttrQKey, 6: adapter.AttrMinRNRTimer, 7: adapter.AttrPath, 8: adapter.AttrMaxRdAtomic, 9: adapter.AttrMaxDestRdAtomic,
	10: adapter.AttrMigration, 12: adapter.AttrRetryCount, 13: adapter.AttrRNRRetry, 14: adapter.AttrTimeout, 16: adapter.AttrPort,
}

func (t transition) maskOf(mailbox []byte) (mask adapter.AttrMask) {
	options := be.Uint32(mailbox)
	for bit, attr := range optionalAttrs {
		if options&(1<<bit) != 0 {
			mask |= attr
		}
	}
	return t.required | mask&t.optional
}

func numberIn(c *call) wire.QPN { return wire.QPN(c.inModifier & indexMask) }

// findQP returns the queue pair that a command names, which must be in a state.
func (d *Device) findQP(c *call, wanted adapter.State) (*qp, error) {
	q, state := d.queues.qps[numberIn(c)], adapter.Reset
	if q != nil {
		state = q.State()
	}
	if state != wanted {
		return nil, refuse(statusBadQPState, "qp %v is in %v, and this command is for one in %v", numberIn(c), state, wanted)
	}
	return q, nil
}

func (d *Device) startQP(c *call) error {
	if _, err := d.findQP(c, adapter.Reset); err != nil {
		return err
	}
	q, err := d.createQP(numberIn(c), c.in[qpContextAt:])
	if err != nil {
		return err
	}
	err = d.applyContext(q, c)
	if err != nil {
		q.Discard()
		d.forgetQP(q)
	}
	return err
}

// modifyQP first does the work that a card would have done by now, since a doorbell and a command may come in one read.
func (d *Device) modifyQP(c *call) error {
	d.context.CatchUp()
	q, err := d.findQP(c, transitions[c.opcode].from)
	if err != nil {
		return err
	}
	return d.applyContext(q, c)
}

func (d *Device) applyContext(q *qp, c *call) error {
	t, context := transitions[c.opcode], c.in[qpContextAt:]
	attr := readQPAttr(context)
	attr.State, attr.NotifySQD = t.to, c.inModifier&sqdEvent != 0
	if port, _, ok := d.identifySpecialQP(q.Num); ok {
		attr.Port = port
	}
	if err := q.ApplyContext(&attr, t.maskOf(c.in)); err != nil {
		return err
	}
	if c.opcode == cmdINIT2RTR {
		q.LimitMessageSize(1 << qpLogMessageSize.Get(context))
	}
	return nil
}

func (d *Device) failQP(c *call) error {
	d.context.CatchUp()
	q := d.queues.qps[numberIn(c)]
	if q == nil {
		return refuse(statusBadQPState, "qp %v is in RESET", numberIn(c))
	}
	return q.ApplyContext(&adapter.QPAttr{State: adapter.Error}, 0)
}

// resetQP has no output mailbox: Linux always gives the modifier that says so.
func (d *Device) resetQP(c *call) error {
	d.context.CatchUp()
	q := d.queues.qps[numberIn(c)]
	if q == nil {
		return nil
	}
	if err := q.Retire(); err != nil {
		return err
	}
	d.forgetQP(q)
	return nil
}

// queryQP gives a context of zeros for a queue pair in RESET.
func (d *Device) queryQP(c *call) error {
	q, context := d.queues.qps[numberIn(c)], c.outbox(qpMailboxSize)[qpContextAt:]
	if q != nil {
		attr := q.Query()
		copy(context, q.context)
		writeQPAttr(context, &attr)
		qpLogMessageSize.Set(context, mellanox.CeilLog2(q.MaxMessageSize()))
	}
	return nil
}
