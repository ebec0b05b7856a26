package connectx

import (
	"slices"

	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/provider/mellanox"
	"github.com/softib/softib/internal/wire"
)

const (
	cmdSW2HWSRQ opcode = 0x35
	cmdHW2SWSRQ opcode = 0x36
	cmdQuerySRQ opcode = 0x37
	cmdArmSRQ   opcode = 0x40
)

var srqCommands = commandTable{
	cmdSW2HWSRQ: {"SW2HW_SRQ", hcaOpen, srqContextSize, (*Device).createSRQ},
	cmdHW2SWSRQ: {"HW2SW_SRQ", hcaOpen, 0, (*Device).destroySRQ},
	cmdQuerySRQ: {"QUERY_SRQ", hcaOpen, 0, (*Device).querySRQ},
	cmdArmSRQ:   {"ARM_SRQ", hcaOpen, 0, (*Device).armSRQ},
}

// The fields of struct mlx4_srq_context.
const (
	srqContextSize = 0x30
	srqEntriesAt   = 0x10
	srqRecordAt    = 0x28
)

var (
	srqLogSize     = bitsOf[uint8](0x00, 24, 4)
	srqLogSegments = bitsOf[uint8](0x04, 24, 3) // of an entry, whose first is the link
	srqXRCD        = bitsOf[uint16](0x04, 0, 16)
	srqPageOffset  = bitsOf[uint8](0x08, 26, 6)
	srqCQ          = bitsOf[uint32](0x08, 0, 24)
	srqPD          = bitsOf[uint32](0x18, 0, 24)
	srqLimit       = bitsOf[uint16](0x1c, 16, 16)
)

// srq is a shared receive queue.
type srq struct {
	*adapter.SRQ
	srqn    uint32
	context []byte // as SW2HW_SRQ had it
}

func (s *srq) number() uint32 { return s.srqn }

func (d *Device) findSRQ(number uint32) (*srq, error) {
	return findOwned("shared receive queue", number, d.profile.srqs, d.queues.srqs)
}

// createSRQ reads what mlx4_srq_alloc writes.
func (d *Device) createSRQ(c *call) error {
	s := &srq{srqn: c.inModifier, context: slices.Clone(c.in)}
	if err := checkFree("shared receive queue", s.srqn, reservedSRQs, d.profile.srqs, d.queues.srqs); err != nil {
		return err
	}
	domain := srqXRCD.Get(c.in)
	if domain == noXRCD {
		return d.loadSRQ(s)
	}
	completions, err := d.findCQ(srqCQ.Get(c.in))
	if err != nil {
		return err
	}
	xrcd, err := d.useXRCD(domain)
	if err != nil {
		return err
	}
	defer d.releaseXRCD(domain)
	if err := d.loadSRQ(s); err != nil {
		return err
	}
	xrcd.AddNumbered(s.SRQ, completions.CQ, wire.SRQN(s.srqn))
	return nil
}

func (d *Device) loadSRQ(s *srq) error {
	depth, sges := 1<<srqLogSize.Get(s.context)-1, 1<<srqLogSegments.Get(s.context)-1
	if sges == 0 || srqPageOffset.Get(s.context) != 0 {
		return refuse(statusBadParam, "a shared receive queue must start a page, and its entries must have room for an SGE")
	}
	buffer, err := d.locateBuffer(s.context[srqEntriesAt:], s.context[srqRecordAt:])
	if err != nil {
		return err
	}
	pd, err := d.usePD(srqPD.Get(s.context))
	if err != nil {
		return err
	}
	defer d.releasePD(pd)
	// The rings round both up again.
	limits := &d.adapter.Model.Limits
	depth, sges = withinLimit(depth, limits.MaxSRQWR), withinLimit(sges, limits.MaxSRQSGE)
	if s.SRQ, err = pd.CreateSRQ(depth, sges, d.queues.rings.SRQRing(buffer)); err != nil {
		return err
	}
	s.Owner, d.queues.srqs[s.srqn] = s, s
	return nil
}

// withinLimit lowers a size to a model's limit, if it is over it only because the driver has rounded up to a power of two.
func withinLimit(size, limit int) int {
	if size <= 1<<mellanox.CeilLog2(limit) {
		return min(size, limit)
	}
	return size
}

func (d *Device) armSRQ(c *call) error {
	s, err := d.findSRQ(c.inModifier)
	if err != nil {
		return err
	}
	return s.Modify(adapter.SRQAttr{Limit: int(uint16(c.inParam))}, adapter.SRQLimit)
}

func (d *Device) querySRQ(c *call) error {
	s, err := d.findSRQ(c.inModifier)
	if err == nil {
		s.describe(c.outbox(srqContextSize))
	}
	return err
}

func (s *srq) describe(out []byte) {
	copy(out, s.context)
	srqLimit.Set(out, uint16(s.Query().Limit))
}

func (d *Device) destroySRQ(c *call) error {
	s, err := d.findSRQ(c.inModifier)
	if err != nil {
		return err
	}
	if err := s.Destroy(); err != nil {
		return err
	}
	if c.opModifier == 0 {
		s.describe(c.outbox(srqContextSize))
	}
	delete(d.queues.srqs, s.srqn)
	d.releasePD(s.PD())
	d.releaseXRCD(srqXRCD.Get(s.context))
	return nil
}
