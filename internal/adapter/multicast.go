package adapter

import (
	"hash/crc32"
	"slices"
	"syscall"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/quota"
	"github.com/softib/softib/internal/why"
	"github.com/softib/softib/internal/wire"
)

// multicastTable is InfiniHost's multicast table. A GID hashes to one of the first
// entries (the MGM); groups that collide are chained through those after (the AMGM).
type multicastTable struct {
	slots, overflow, members int
	maxGroups, used          int // groups
	hash                     func(wire.GID) uint32
	steer                    func(wire.GID) []*QP // nil unless a guest's driver keeps the table

	entries []group
	free    []int // overflow entries
}

// group is an entry, which is in use while it has members.
type group struct {
	gid  wire.GID
	qps  []*QP
	next int // an overflow entry; 0 is never one, and ends the chain
}

func hashGID(gid wire.GID) uint32 { return crc32.ChecksumIEEE(gid[:]) }

// search returns gid's entry and the one before it in the chain, or else -1 and the chain's last.
func (t *multicastTable) search(gid wire.GID) (index, previous int) {
	if t.entries == nil {
		return -1, -1
	}
	index, previous = t.slot(gid), -1
	for len(t.entries[index].qps) > 0 {
		if t.entries[index].gid == gid {
			return index, previous
		}
		previous, index = index, t.entries[index].next
		if index == 0 {
			break
		}
	}
	return -1, previous
}

func (t *multicastTable) slot(gid wire.GID) int { return int(t.hash(gid) % uint32(t.slots)) }

func (t *multicastTable) find(gid wire.GID) []*QP {
	if t.steer != nil {
		return t.steer(gid)
	}
	i, _ := t.search(gid)
	if i >= 0 {
		return t.entries[i].qps
	}
	return nil
}

// attach adds a queue pair that is not in the group yet.
func (t *multicastTable) attach(gid wire.GID, qp *QP) error {
	if t.maxGroups == 0 {
		return why.Errorf(syscall.ENOMEM, "the multicast table has room for no group")
	}
	if t.entries == nil {
		t.entries = make([]group, t.slots)
	}
	i, last := t.search(gid)
	switch {
	case i >= 0 && len(t.entries[i].qps) == t.members:
		return why.Errorf(syscall.ENOMEM, "the multicast group %v already has %d queue pairs, which is the limit", gid, t.members)
	case i >= 0:
	case last >= 0 && len(t.free) == 0 && len(t.entries) == t.slots+t.overflow:
		return why.Errorf(syscall.ENOMEM, "the multicast table is full: %v hashes to a slot in use, and all %d overflow entries are taken", gid, t.overflow)
	case t.used == t.maxGroups:
		return why.Errorf(syscall.ENOMEM, "the multicast table is full: it has %d groups, which is the limit", t.maxGroups)
	case last < 0:
		i = t.slot(gid)
	case len(t.free) == 0:
		i, t.entries = len(t.entries), append(t.entries, group{})
		t.entries[last].next = i
	default:
		i, t.free = t.free[len(t.free)-1], t.free[:len(t.free)-1]
		t.entries[last].next = i
	}
	if len(t.entries[i].qps) == 0 {
		t.used++
	}
	t.entries[i].gid, t.entries[i].qps = gid, append(t.entries[i].qps, qp)
	return nil
}

// detach removes a queue pair that is in the group, and frees the entry with its last member.
func (t *multicastTable) detach(gid wire.GID, qp *QP) {
	i, previous := t.search(gid)
	e := &t.entries[i]
	e.qps = slices.DeleteFunc(e.qps, func(member *QP) bool { return member == qp })
	if len(e.qps) > 0 {
		return
	}
	t.used--
	if t.used == 0 { // the slots are large beside the rest of an idle adapter
		t.entries, t.free = nil, nil
		return
	}
	if previous >= 0 {
		t.entries[previous].next = e.next
	} else if e.next != 0 { // the chain's head lies in the hashed slot, so its successor moves up
		i = e.next
		*e = t.entries[i]
	}
	t.entries[i] = group{}
	if i >= t.slots {
		t.free = append(t.free, i)
	}
}

// SteerMulticast has members say who gets each packet of a group, until it is called with nil.
// It is for a driver that has the adapter to itself, and writes the table's entries and chains.
func (a *Adapter) SteerMulticast(members func(wire.GID) []*QP) { a.groups.steer = members }

// CheckMulticastAttach returns the error with which a fault or a lack of memory refuses the queue pair a group.
func (qp *QP) CheckMulticastAttach() error {
	if err := qp.Context.checkFault("attach_mcast", qp); err != nil {
		return err
	}
	return quota.CheckHeap()
}

// membership is a group as a queue pair's first AttachMulticast named it.
type membership struct {
	gid wire.GID
	lid wire.LID
}

// AttachMulticast gives a UD queue pair one copy of each datagram to a group. Attaching twice is attaching once. The checks follow
// Linux's ib_attach_mcast and is_valid_mcast_lid.
func (qp *QP) AttachMulticast(gid wire.GID, lid wire.LID) error {
	if err := qp.Context.checkFault("attach_mcast", qp); err != nil {
		return err
	}
	a := qp.Context.Adapter
	switch {
	case qp.Service != wire.UD:
		return invalid("qp %v is %v, and only UD can join a multicast group", qp.Num, qp.Service)
	case !gid.IsMulticast():
		return invalid("%v is not a multicast GID", gid)
	case !lid.IsMulticast() && !qp.mayBeOnRoCE():
		return invalid("LID %#x is not a multicast LID, 0xc000 to 0xfffe", lid)
	case slices.ContainsFunc(qp.groups, func(m membership) bool { return m.gid == gid }):
		return nil
	}
	if err := quota.CheckHeap(); err != nil {
		return err
	}
	if err := a.groups.attach(gid, qp); err != nil {
		return err
	}
	uplink := a.driver.fabric.Uplink
	if uplink != nil {
		if err := uplink.Join(gid); err != nil {
			a.groups.detach(gid, qp)
			return err
		}
	}
	qp.groups = append(qp.groups, membership{gid, lid})
	return nil
}

// mayBeOnRoCE looks at the queue pair's port, or until it has one at them all.
func (qp *QP) mayBeOnRoCE() bool {
	if qp.port != nil {
		return qp.port.IsRoCE()
	}
	return qp.Context.Adapter.Node.Has(fabric.Ethernet)
}

// DetachMulticast undoes AttachMulticast.
func (qp *QP) DetachMulticast(gid wire.GID, lid wire.LID) error {
	if err := qp.Context.checkFault("detach_mcast", qp); err != nil {
		return err
	}
	i := slices.Index(qp.groups, membership{gid, lid})
	if i < 0 {
		return invalid("qp %v is not attached to the multicast group %v with LID %#x", qp.Num, gid, lid)
	}
	qp.leaveGroup(i)
	return nil
}

func (qp *QP) leaveGroup(i int) {
	gid := qp.groups[i].gid
	qp.groups = slices.Delete(qp.groups, i, i+1)
	a := qp.Context.Adapter
	a.groups.detach(gid, qp)
	uplink := a.driver.fabric.Uplink
	if uplink != nil {
		uplink.Leave(gid)
	}
}
