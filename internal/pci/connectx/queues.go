package connectx

import (
	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/provider/mlx4"
	"github.com/softib/softib/internal/wire"
)

var queueCommands = merge(mptCommands, cqCommands, srqCommands, qpCommands)

// queues has the guest's keys, CQs, SRQs and queue pairs, by the driver's numbers.
type queues struct {
	rings mlx4.Card
	domains
	mpts        map[uint32]*mpt
	released    map[uint32]uint32 // the key of each region that HW2SW_MPT has left in context memory
	cqs         map[uint32]*cq
	srqs        map[uint32]*srq
	qps         map[wire.QPN]*qp // those that are not in RESET
	specialQPs  wire.QPN         // the first one's number, or 0
	armCommands [uarPages]uint32 // the first half of each CQ doorbell, which a 32-bit guest stores apart
	translator
}

// openQueues comes at the end of INIT_HCA.
func (d *Device) openQueues() {
	d.queues = queues{
		rings: mlx4.NewCard(d.context), domains: domains{pds: map[uint32]*adapter.PD{}, xrcds: map[uint16]*adapter.XRCD{}},
		mpts: map[uint32]*mpt{}, released: map[uint32]uint32{}, cqs: map[uint32]*cq{}, srqs: map[uint32]*srq{}, qps: map[wire.QPN]*qp{},
	}
}

// closeQueues closes the context, unless the adapter's removal just has.
func (d *Device) closeQueues() {
	for _, q := range d.queues.cqs {
		d.loop.Stop(&q.moderation.timer)
	}
	d.context.Close() // which empties the XRC domains, and does not close them
	for number := range d.queues.xrcds {
		d.releaseXRCD(number)
	}
}

// bitsOf describes a field by the offset of its 32-bit word in a context, and by its lowest bit there, as the driver's shifts do.
func bitsOf[T mad.Integer](word, shift, width int) mad.Field[T] {
	return mad.Bits[T](8*word+32-shift-width, width)
}

// flagOf is bitsOf for one bit.
func flagOf(word, bit int) mad.Flag { return mad.Bit(8*word + 31 - bit) }

// checkFree refuses a number that is not in its table, or that the card has already.
func checkFree[T any](what string, number, reserved, count uint32, owned map[uint32]*T) error {
	if err := checkIndex(what, number, count); err != nil {
		return err
	}
	if number < reserved || owned[number] != nil {
		return refuse(statusBadResourceState, "the card already owns %s %#x", what, number)
	}
	return nil
}

// findOwned returns an object that the driver has given the card.
func findOwned[T any](what string, number, count uint32, owned map[uint32]*T) (*T, error) {
	if err := checkIndex(what, number, count); err != nil {
		return nil, err
	}
	if owned[number] == nil {
		return nil, refuse(statusBadResourceState, "the driver has not given the card %s %#x", what, number)
	}
	return owned[number], nil
}
