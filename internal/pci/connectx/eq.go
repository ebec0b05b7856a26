package connectx

import (
	"slices"

	"github.com/softib/softib/internal/memory"
	"github.com/softib/softib/internal/provider/mlx4"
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
	eqContextSize = 64
	eqeSize       = 32
	eqeOwner      = 0x80 // in the last byte
	// logMaxEQEs keeps SW2HW_EQ short. Linux asks for an entry for each CQ, which is 2^16.
	logMaxEQEs = 17
	// indexMask has the bits of an index that doorbells and contexts carry.
	indexMask = 1<<24 - 1
)

// The states and statuses of struct mlx4_eq_context.
const (
	eqArmed       = 9
	eqFired       = 10
	eqAlwaysArmed = 11

	eqOverflowed  = 9
	eqWriteFailed = 10
)

type eventQueues struct {
	byNumber [maxEQs]*eq
	byType   [eventTypes]*eq // as MAP_EQ has chosen
}

// eq is an event queue.
type eq struct {
	number             uint32
	context            []byte // as SW2HW_EQ had it
	pages              []uint64
	pageShift          uint8
	size               uint32
	produced, consumed uint32
	vector             int
	state, status      uint8
	entry              [eqeSize]byte // room for the one being written
	pieces             [2]memory.Piece
}

func (q *eq) addressOf(index uint32) uint64 {
	offset := uint64(index&(q.size-1)) * eqeSize
	return q.pages[offset>>q.pageShift] + offset&(1<<q.pageShift-1)
}

func (q *eq) unread() uint32 { return (q.produced - q.consumed) & indexMask }

// findEQ returns an event queue that the card owns.
func (d *Device) findEQ(number uint32) (*eq, error) {
	if err := checkIndex("event queue", number, d.profile.eqs); err != nil {
		return nil, err
	}
	q := d.events.byNumber[number]
	if q == nil {
		return nil, refuse(statusBadResourceState, "SW2HW_EQ has not given the card event queue %#x", number)
	}
	return q, nil
}

func (d *Device) createEQ(c *call) error {
	number := c.inModifier
	if err := checkIndex("event queue", number, d.profile.eqs); err != nil {
		return err
	}
	if number < reservedEQs || d.events.byNumber[number] != nil {
		return refuse(statusBadResourceState, "the card already owns event queue %#x", number)
	}
	q, err := d.parseEQ(c.in)
	if err != nil {
		return err
	}
	if err := d.takeEntries(q); err != nil {
		return refuse(statusBadParam, "its entries cannot be written: %v", err)
	}
	q.number = number
	d.events.byNumber[number] = q
	return nil
}

func (d *Device) parseEQ(in []byte) (*eq, error) {
	logSize, logPages := in[0x0c]&0x1f, in[0x18]&0x3f
	q := &eq{context: slices.Clone(in), state: in[2] & 0xf, vector: int(be.Uint16(in[0x16:]) & 0x3ff), size: 1 << logSize, pageShift: pageShift + logPages}
	switch {
	case logSize > logMaxEQEs:
		return nil, refuse(statusExceedsLimit, "it asks for 2^%d entries, and the limit is 2^%d", logSize, logMaxEQEs)
	case q.state < eqArmed || q.state > eqAlwaysArmed:
		return nil, refuse(statusBadParam, "%d is no state of an event queue", q.state)
	case q.vector >= msixVectors:
		return nil, refuse(statusBadParam, "it names interrupt %d, and the card has %d", q.vector, msixVectors)
	case q.pageShift > mlx4.MaxPageShift || be.Uint16(in[0x0a:]) != 0:
		return nil, refuse(statusBadParam, "its entries must start a page, of at most 2 GiB")
	}
	q.pages = make([]uint64, (uint64(q.size)*eqeSize-1)>>q.pageShift+1)
	return q, d.readMTT(be.Uint64(in[0x18:])&(1<<40-1)&^7, q.pages)
}

// unwrittenEntries is a page of entries that belong to the card.
var unwrittenEntries = slices.Repeat([]byte{eqeSize - 1: eqeOwner}, pageSize/eqeSize)

// takeEntries sets every owner bit. mlx4_create_eq hands over zeros, which next_eqe_sw would read as events.
func (d *Device) takeEntries(q *eq) error {
	for i := uint32(0); i < q.size; i += pageSize / eqeSize {
		if err := memory.WriteAt(d.memory, q.addressOf(i), unwrittenEntries[:min(pageSize, q.size*eqeSize)]); err != nil {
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
	out[0], out[2] = q.status<<4, q.state
	be.PutUint32(out[0x28:], q.consumed&indexMask)
	be.PutUint32(out[0x2c:], q.produced&indexMask)
}

func (d *Device) destroyEQ(c *call) error {
	q, err := d.findEQ(c.inModifier)
	if err != nil {
		return err
	}
	if c.opModifier == 0 {
		q.describe(c.outbox(eqContextSize))
	}
	d.events.byNumber[q.number] = nil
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
	if len(data) != 4 || offset < first || offset%stride != 0 || slot >= perPage || page*perPage+slot >= maxEQs {
		return
	}
	q := d.events.byNumber[page*perPage+slot]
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
	if eqn < maxEQs {
		d.post(d.events.byNumber[eqn], eventAbout(eventCompletion, cqn))
	}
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
	if err := q.write(d.memory, e); err != nil {
		q.status = eqWriteFailed
		d.explain(why.Event, 0, "event queue %#x cannot be written, and takes no more events: %v", q.number, err)
		return
	}
	q.produced++
	d.fireIfDue(q)
}

// write stores the owner bit last. It is 0 on the first pass through the ring, and then alternates.
func (q *eq) write(space memory.Space, e event) error {
	const last = eqeSize - 1
	q.entry = [eqeSize]byte{1: uint8(e.kind), 3: e.subtype}
	copy(q.entry[4:], e.data[:])
	if q.produced&q.size != 0 {
		q.entry[last] = eqeOwner
	}
	addr := q.addressOf(q.produced)
	q.pieces = [...]memory.Piece{{Addr: addr, Data: q.entry[:last]}, {Addr: addr + last, Data: q.entry[last:]}}
	_, err := space.Write(q.pieces[:])
	return err
}
