package connectx

import (
	"hash/crc32"
	"slices"

	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/quota"
	"github.com/softib/softib/internal/wire"
)

const (
	cmdReadMCG  opcode = 0x25
	cmdWriteMCG opcode = 0x26
	cmdMGIDHash opcode = 0x27
)

var multicastCommands = commandTable{
	cmdMGIDHash: {"MGID_HASH", hcaOpen, len(wire.GID{}), (*Device).hashMGID},
	cmdReadMCG:  {"READ_MCG", hcaOpen, 0, (*Device).readMCG},
	cmdWriteMCG: {"WRITE_MCG", hcaOpen, mailboxSize, (*Device).writeMCG},
}

// logMaxMCGs is the size of the table in Linux's default profile.
const logMaxMCGs = 13

// multicastTable is the MGM, to whose entries groups hash, and then the AMGM, through which those that collide are chained.
// The driver makes the chains, and each packet follows them, so a group that the driver has cut off gets nothing.
type multicastTable struct {
	entries map[uint32]mgm // those that are not all zeros
	members []*adapter.QP  // room for the result of a lookup
}

// mgm is a struct mlx4_mgm, up to its last member.
type mgm []byte

const (
	mgmHeaderSize     = 32
	mgmBlocksLoopback = 1 << 30 // in a member
)

func (e mgm) next() uint32        { return be.Uint32(e) >> 6 }
func (e mgm) count() int          { return int(be.Uint32(e[4:]) & indexMask) }
func (e mgm) isInfiniBand() bool  { return e[4]>>6 == 0 }
func (e mgm) gid() wire.GID       { return wire.GID(e[16:]) }
func (e mgm) member(i int) uint32 { return be.Uint32(e[mgmHeaderSize+4*i:]) }

var emptyMGM = make(mgm, mgmHeaderSize)

func (t *multicastTable) at(index uint32) mgm {
	if e, ok := t.entries[index]; ok {
		return e
	}
	return emptyMGM
}

func (d *Device) slotOf(gid wire.GID) uint32 {
	return crc32.ChecksumIEEE(gid[:]) % d.profile.mcgHashSize
}

func (d *Device) hashMGID(c *call) error {
	c.immediate = uint64(d.slotOf(wire.GID(c.in)))
	return nil
}

func (d *Device) readMCG(c *call) error {
	if err := checkIndex("multicast entry", c.inModifier, d.profile.mcgs); err != nil {
		return err
	}
	copy(c.outbox(d.profile.mcgEntrySize), d.multicast.at(c.inModifier))
	return nil
}

func (d *Device) writeMCG(c *call) error {
	index, e, t := c.inModifier, mgm(c.in), &d.multicast
	if err := checkIndex("multicast entry", index, d.profile.mcgs); err != nil {
		return err
	}
	limit := min((d.profile.mcgEntrySize-mgmHeaderSize)/4, d.adapter.Model.MaxMcastQPAttach)
	if e.count() > limit {
		return refuse(statusExceedsLimit, "the multicast group %v would have %d queue pairs, and the limit is %d", e.gid(), e.count(), limit)
	}
	e = e[:mgmHeaderSize+4*e.count()]
	if err := d.checkMembers(t.at(index), e); err != nil {
		return err
	}
	if t.entries == nil {
		t.entries = map[uint32]mgm{}
	}
	t.entries[index] = slices.Clone(e)
	if slices.Equal(e, emptyMGM) {
		delete(t.entries, index)
	}
	return nil
}

// checkMembers lets a fault rule or a lack of memory refuse the member that mlx4_qp_attach_common has appended.
func (d *Device) checkMembers(before, after mgm) error {
	isSameGroup := before.count() == 0 || before.gid() == after.gid()
	if after.count() != before.count()+1 || !isSameGroup {
		return nil
	}
	qp := d.datagramQP(after.member(before.count()) & indexMask)
	if qp == nil {
		return quota.CheckHeap()
	}
	return qp.CheckMulticastAttach()
}

// findGroup follows a chain as find_entry does. A chain that is longer than the table has a cycle.
func (d *Device) findGroup(gid wire.GID) mgm {
	index := d.slotOf(gid)
	for range len(d.multicast.entries) {
		e := d.multicast.at(index)
		if e.gid() == gid && e.isInfiniBand() {
			return e
		}
		index = e.next()
		if index == 0 || e.count() == 0 {
			break
		}
	}
	return emptyMGM
}

// multicastMembers returns the queue pairs that get a group's packets. The result lasts until the next call.
func (d *Device) multicastMembers(gid wire.GID) []*adapter.QP {
	group, members := d.findGroup(gid), d.multicast.members[:0]
	for i := range group.count() {
		qp := d.datagramQP(group.member(i) & indexMask)
		if qp != nil {
			qp.NoOwnMulticast = group.member(i)&mgmBlocksLoopback != 0
			members = append(members, qp)
		}
	}
	d.multicast.members = members
	return members
}

// datagramQP returns the guest's UD queue pair of a number, or nil. The table may name one that is in RESET, or of any service.
func (d *Device) datagramQP(number uint32) *adapter.QP {
	qp := d.adapter.QP(wire.QPN(number))
	if qp == nil || qp.Context != d.context || qp.Service != wire.UD {
		return nil
	}
	return qp
}
