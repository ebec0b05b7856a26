package connectx

import (
	"slices"
	"time"

	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/provider/mlx4"
)

const (
	cmdSW2HWCQ  opcode = 0x16
	cmdHW2SWCQ  opcode = 0x17
	cmdQueryCQ  opcode = 0x18
	cmdModifyCQ opcode = 0x2c
)

var cqCommands = commandTable{
	cmdSW2HWCQ:  {"SW2HW_CQ", hcaOpen, cqContextSize, (*Device).createCQ},
	cmdHW2SWCQ:  {"HW2SW_CQ", hcaOpen, 0, (*Device).destroyCQ},
	cmdQueryCQ:  {"QUERY_CQ", hcaOpen, 0, (*Device).queryCQ},
	cmdModifyCQ: {"MODIFY_CQ", hcaOpen, cqContextSize, (*Device).modifyCQ},
}

// The fields of struct mlx4_cq_context.
const (
	cqContextSize = 0x40
	cqEntriesAt   = 0x18
	cqRecordAt    = 0x38
)

var (
	cqHasStamps  = flagOf(0x00, 19)
	cqOptions    = bitsOf[uint8](0x00, 17, 2) // to collapse, and to ignore overruns
	cqPageOffset = bitsOf[uint16](0x08, 0, 12)
	cqLogSize    = bitsOf[uint8](0x0c, 24, 5)
	cqUAR        = bitsOf[uint32](0x0c, 0, 24)
	cqPeriod     = bitsOf[uint16](0x10, 16, 16)
	cqMaxCount   = bitsOf[uint16](0x10, 0, 16)
	cqEQ         = bitsOf[uint32](0x14, 0, 8)
)

// The modifiers of MODIFY_CQ.
const (
	modifyCQSize       = 0
	modifyCQModeration = 1
)

// cq is a completion queue.
type cq struct {
	*adapter.CQ
	device     *Device
	cqn, uar   uint32
	eqn        uint32
	context    []byte // as SW2HW_CQ and MODIFY_CQ have left it
	moderation moderation
}

// moderation holds an event back until there are count completions, or for the period.
type moderation struct {
	count  int
	period time.Duration
	timer  loop.Timer // runs while an event is held back
}

func (q *cq) number() uint32 { return q.cqn }

func (d *Device) findCQ(number uint32) (*cq, error) {
	return findOwned("completion queue", number, d.profile.cqs, d.queues.cqs)
}

func cqDepth(context []byte) int { return 1<<cqLogSize.Get(context) - 1 }

// createCQ reads what mlx4_cq_alloc writes.
func (d *Device) createCQ(c *call) error {
	number := c.inModifier
	if err := checkFree("completion queue", number, reservedCQs, d.profile.cqs, d.queues.cqs); err != nil {
		return err
	}
	if cqOptions.Get(c.in) != 0 || cqPageOffset.Get(c.in) != 0 {
		return refuse(statusBadParam, "the card's completion queues start a page, and neither collapse nor ignore an overrun")
	}
	if err := checkIndex("event queue", cqEQ.Get(c.in), d.profile.eqs); err != nil {
		return err
	}
	buffer, err := d.locateBuffer(c.in[cqEntriesAt:], c.in[cqRecordAt:])
	if err != nil {
		return err
	}
	q := &cq{device: d, cqn: number, uar: cqUAR.Get(c.in), eqn: cqEQ.Get(c.in), context: slices.Clone(c.in)}
	if q.CQ, err = d.context.CreateCQ(cqDepth(c.in), 0, d.queues.rings.CQRing(buffer)); err != nil {
		return err
	}
	q.Owner, d.queues.cqs[number] = q, q
	if cqHasStamps.Get(c.in) {
		mlx4.StampCompletions(q.CQ)
	}
	q.watch()
	q.moderate(c.in)
	return nil
}

func (q *cq) watch() {
	q.moderation.timer.Fire = q.postEvent
	q.device.queues.rings.RaiseEvents(q.CQ, q.onEventDue)
	notify := q.Notify
	q.Notify = func(solicited bool) {
		notify(solicited)
		if q.moderation.timer.Running() && q.hasEnoughCompletions() {
			q.postEvent()
		}
	}
}

func (q *cq) moderate(context []byte) {
	count, period := cqMaxCount.Get(context), cqPeriod.Get(context)
	cqMaxCount.Set(q.context, count)
	cqPeriod.Set(q.context, period)
	q.moderation.count, q.moderation.period = int(count), time.Duration(period)*time.Microsecond
}

func (q *cq) hasEnoughCompletions() bool { return q.Queue.Unpolled() >= q.moderation.count }

func (q *cq) onEventDue() {
	m := &q.moderation
	if m.period == 0 || q.hasEnoughCompletions() {
		q.postEvent()
	} else {
		q.device.loop.Set(&m.timer, m.period)
	}
}

func (q *cq) postEvent() {
	q.device.loop.Stop(&q.moderation.timer)
	q.device.postCompletion(q.eqn, q.cqn)
}

func (d *Device) modifyCQ(c *call) error {
	d.context.CatchUp()
	q, err := d.findCQ(c.inModifier)
	switch {
	case err != nil:
		return err
	case c.opModifier == modifyCQSize:
		return q.resize(c.in)
	case c.opModifier == modifyCQModeration:
		q.moderate(c.in)
		return nil
	}
	return refuse(statusBadOp, "it has the modifier %d, and the card has 0 for the size and 1 for moderation", c.opModifier)
}

// resize reads what mlx4_cq_resize writes.
func (q *cq) resize(context []byte) error {
	entries, err := q.device.locateEntries(context[cqEntriesAt:])
	if err != nil {
		return err
	}
	if err := q.device.queues.rings.ResizeCQ(q.CQ, cqDepth(context), entries); err != nil {
		return err
	}
	cqLogSize.Set(q.context, cqLogSize.Get(context))
	copy(q.context[cqEntriesAt:][:8], context[cqEntriesAt:])
	return nil
}

func (d *Device) queryCQ(c *call) error {
	q, err := d.findCQ(c.inModifier)
	if err == nil {
		copy(c.outbox(cqContextSize), q.context)
	}
	return err
}

func (d *Device) destroyCQ(c *call) error {
	q, err := d.findCQ(c.inModifier)
	if err != nil {
		return err
	}
	if err := q.Destroy(); err != nil {
		return err
	}
	if c.opModifier == 0 {
		copy(c.outbox(cqContextSize), q.context)
	}
	d.loop.Stop(&q.moderation.timer)
	delete(d.queues.cqs, q.cqn)
	return nil
}
