package connectx

import (
	"slices"

	"github.com/softib/softib/internal/memory"
	"github.com/softib/softib/internal/why"
)

const (
	cmdMapEQ   opcode = 0x12
	cmdSW2HWEQ opcode = 0x13
	cmdHW2SWEQ opcode = 0x14
	cmdQueryEQ opcode = 0x15
)

var eqCommands = commandTable{
	cmdSW2HWEQ: {"SW2HW_EQ", hcaOpen, eqContextSize, (*Device).createEQ},
	cmdHW2SWEQ: {"HW2SW_EQ", hcaOpen, 0, (*Device).destroyEQ},
	cmdQueryEQ: {"QUERY_EQ", hcaOpen, 0, (*Device).queryEQ},
	cmdMapEQ:   {"MAP_EQ", hcaOpen, 0, (*Device).mapEQ},
}

const (
	eqeSize  = 32
	eqeOwner = 0x80 // in the last byte
	// logMaxEQEs keeps SW2HW_EQ short. Linux asks for an entry for each CQ, which is 2^16.
	logMaxEQEs = 17
	// indexMask has the bits of an index that doorbells and contexts carry.
	indexMask = 1<<24 - 1
)

// The fields of struct mlx4_eq_context.
const (
	eqContextSize = 0x40
	eqEntriesAt   = 0x18
)

var (
	eqStatus     = bitsOf[uint8](0x00, 28, 4)
	eqState      = bitsOf[uint8](0x00, 8, 4)
	eqPageOffset = bitsOf[uint16](0x08, 0, 16)
	eqLogSize    = bitsOf[uint8](0x0c, 24, 5)
	eqVector     = bitsOf[uint16](0x14, 0, 10)
	eqConsumed   = bitsOf[uint32](0x28, 0, 24)
	eqProduced   = bitsOf[uint32](0x2c, 0, 24)
)

// The values of eqState and eqStatus.
const (
	eqArmed       = 9
	eqFired       = 10
	eqAlwaysArmed = 11

	eqOverflowed  = 9
	eqWriteFailed = 10
)

type eventQueues struct {
	byNumber map[uint32]*eq
	byType   [eventTypes]*eq // as MAP_EQ has chosen
}

// eq is an event queue.
type eq struct {
	number             uint32
	context            []byte // as SW2HW_EQ had it
	entries            *translation
	size               uint32
	produced, consumed uint32
	vector             int
	state, status      uint8
	entry              [eqeSize]byte // room for the one being written
	pieces             [2]memory.Piece
}

func (q *eq) unread() uint32 { return (q.produced - q.consumed) & indexMask }

func (d *Device) findEQ(number uint32) (*eq, error) {
	return findOwned("event queue", number, d.profile.eqs, d.events.byNumber)
}

// createEQ reads what mlx4_create_eq writes.
func (d *Device) createEQ(c *call) error {
	number := c.inModifier
	if err := checkFree("event queue", number, reservedEQs, d.profile.eqs, d.events.byNumber); err != nil {
		return err
	}
	q, err := d.parseEQ(c.in)
	if err != nil {
		return err
	}
	if err := q.takeEntries(); err != nil {
		return refuse(statusBadParam, "its entries cannot be written: %v", err)
	}
	q.number = number
	d.events.byNumber[number] = q
	return nil
}

func (d *Device) parseEQ(context []byte) (*eq, error) {
	logSize, state, vector := eqLogSize.Get(context), eqState.Get(context), int(eqVector.Get(context))
	switch {
	case logSize > logMaxEQEs:
		return nil, refuse(statusExceedsLimit, "it asks for 2^%d entries, and the limit is 2^%d", logSize, logMaxEQEs)
	case state < eqArmed || state > eqAlwaysArmed:
		return nil, refuse(statusBadParam, "%d is no state of an event queue", state)
	case vector >= msixVectors:
		return nil, refuse(statusBadParam, "it names interrupt %d, and the card has %d", vector, msixVectors)
	case eqPageOffset.Get(context) != 0:
		return nil, refuse(statusBadParam, "its entries must start a page")
	}
	entries, err := d.translateQueue(context[eqEntriesAt:])
	if err != nil {
		return nil, err
	}
	return &eq{context: slices.Clone(context), entries: entries, size: 1 << logSize, vector: vector, state: state}, nil
}

// unwrittenEntries is a page of entries that belong to the card.
var unwrittenEntries = slices.Repeat([]byte{eqeSize - 1: eqeOwner}, pageSize/eqeSize)

// takeEntries sets every owner bit. mlx4_create_eq hands over zeros, which next_eqe_sw would read as events.
func (q *eq) takeEntries() error {
	length := uint64(q.size) * eqeSize
	for offset := uint64(0); offset < length; offset += pageSize {
		if err := memory.WriteAt(q.entries, offset, unwrittenEntries[:min(pageSize, length)]); err != nil {
			return err
		}
	}
	return nil
}

func (d *Device) queryEQ(c *call) error {
	q, err := d.findEQ(c.inModifier)
	if err != nil {
		return err
	}
	q.describe(c.outbox(eqContextSize))
	return nil
}

func (q *eq) describe(out []byte) {
	copy(out, q.context)
	eqStatus.Set(out, q.status)
	eqState.Set(out, q.state)
	eqConsumed.Set(out, q.consumed&indexMask)
	eqProduced.Set(out, q.produced&indexMask)
}

func (d *Device) destroyEQ(c *call) error {
	q, err := d.findEQ(c.inModifier)
	if err != nil {
		return err
	}
	if c.opModifier == 0 {
		q.describe(c.outbox(eqContextSize))
	}
	delete(d.events.byNumber, q.number)
	d.events.route(^uint64(0), q, false)
	return nil
}

func (d *Device) mapEQ(c *call) error {
	const unmap = 1 << 31
	q, err := d.findEQ(c.inModifier &^ unmap)
	if err != nil {
		return err
	}
	d.events.route(c.inParam, q, c.inModifier&unmap == 0)
	return nil
}

// route starts or stops sending a mask's types of event to a queue.
func (e *eventQueues) route(mask uint64, q *eq, on bool) {
	for kind := range e.byType {
		switch {
		case mask&(1<<kind) == 0:
		case on:
			e.byType[kind] = q
		case e.byType[kind] == q:
			e.byType[kind] = nil
		}
	}
}

// ringEQ takes the consumer index that eq_set_ci writes, and arms the queue if asked.
func (d *Device) ringEQ(page, offset int, data []byte) {
	const first, stride, perPage, arm = 0x800, 8, 4, 1 << 31
	slot := (offset - first) / stride
	if len(data) != 4 || offset < first || offset%stride != 0 || slot >= perPage {
		return
	}
	q := d.events.byNumber[uint32(page*perPage+slot)]
	if q == nil {
		return
	}
	value := be.Uint32(data)
	q.consumed = value & indexMask
	if value&arm != 0 && q.state == eqFired {
		q.state = eqArmed
		d.fireIfDue(q)
	}
}

func (d *Device) fireIfDue(q *eq) {
	if q.state == eqFired || q.unread() == 0 {
		return
	}
	if q.state == eqArmed {
		q.state = eqFired
	}
	d.interrupt(q.vector)
}

// postAsync gives an event to the queue that MAP_EQ chose for its type, if there is one.
func (d *Device) postAsync(e event) { d.post(d.events.byType[e.kind], e) }

// postCompletion tells an event queue that an armed CQ has a completion.
func (d *Device) postCompletion(eqn, cqn uint32) {
	d.post(d.events.byNumber[eqn], eventAbout(eventCompletion, cqn))
}

// post loses the event if the queue is nil or has failed.
func (d *Device) post(q *eq, e event) {
	if q == nil || q.status != 0 {
		return
	}
	if q.unread() >= q.size {
		q.status = eqOverflowed
		d.explain(why.Event, 0, "event queue %#x has overflowed, and takes no more events: the driver has left all its %d entries unread", q.number, q.size)
		d.postAsync(eventAbout(eventEQOverflow, q.number))
		return
	}
	if err := q.write(e); err != nil {
		q.status = eqWriteFailed
		d.explain(why.Event, 0, "event queue %#x cannot be written, and takes no more events: %v", q.number, err)
		return
	}
	q.produced++
	d.fireIfDue(q)
}

// write stores the owner bit last. It is 0 on the first pass through the ring, and then alternates.
func (q *eq) write(e event) error {
	const last = eqeSize - 1
	q.entry = [eqeSize]byte{1: uint8(e.kind), 3: e.subtype}
	copy(q.entry[4:], e.data[:])
	if q.produced&q.size != 0 {
		q.entry[last] = eqeOwner
	}
	addr := uint64(q.produced&(q.size-1)) * eqeSize
	q.pieces = [...]memory.Piece{{Addr: addr, Data: q.entry[:last]}, {Addr: addr + last, Data: q.entry[last:]}}
	_, err := q.entries.Write(q.pieces[:])
	return err
}
