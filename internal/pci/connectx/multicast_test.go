package connectx

import (
	"slices"
	"testing"

	"github.com/softib/softib/internal/wire"
)

const testMLID = 0xc100

func mgid(n uint32) wire.GID { return wire.GID(words(0xff12401b, 0xffff0000, 0, n)) }

func mgmEntry(gid wire.GID, next uint32, members ...uint32) []byte {
	return slices.Concat(words(next<<6, uint32(len(members)), 0, 0), gid[:], words(members...))
}

func (g *driver) hash(gid wire.GID) uint32 {
	return uint32(g.do(cmdMGIDHash, args{mailbox: gid[:]}).immediate)
}

func (g *driver) writeMCG(index uint32, entry []byte) {
	g.t.Helper()
	g.do(cmdWriteMCG, args{mailbox: entry, modifier: index})
}

// colliding returns groups that hash to one slot.
func (g *driver) colliding(n int) (slot uint32, groups []wire.GID) {
	slot = g.hash(mgid(0))
	for i := uint32(0); len(groups) < n; i++ {
		if g.dev.slotOf(mgid(i)) == slot {
			groups = append(groups, mgid(i))
		}
	}
	return slot, groups
}

// groupAddress returns the datagram segment that leads to a group. The packet comes back to the sender's own card.
func groupAddress(gid wire.GID) []byte {
	return slices.Concat(words(1<<24|testPD, 0x80<<16|testMLID, 1, 0), gid[:], words(uint32(wire.MulticastQPN), testQKey, 0, 0))
}

// groupMembers are a sender and two other queue pairs of one guest, in RESET.
type groupMembers [3]*queuePair

func newGroupMembers(t *testing.T) (*driver, groupMembers) {
	g := newActiveDriver(t, newCluster(t), "node1")
	return g, groupMembers{g.newQP(0x48, serviceUD), g.newQP(0x49, serviceUD), g.newQP(0x4a, serviceUD)}
}

func (m groupMembers) start() {
	for _, q := range m {
		q.connect(q)
		for range 16 {
			q.receive(64)
		}
	}
}

// want sends to a group, and checks how many copies each gets.
func (m groupMembers) want(gid wire.GID, copies [3]int) {
	g := m[0].g
	g.t.Helper()
	m[0].post(opSend, groupAddress(gid), inline([]byte("data")))
	copies[0]++ // the send's own completion
	for i, q := range m {
		q.cq.want(make([]byte, copies[i])...)
	}
}

func TestPacketsFollowTheDriversChains(t *testing.T) {
	g, m := newGroupMembers(t)
	slot, groups := g.colliding(4)
	const second, third = 1 << 12, 1<<12 + 7
	g.writeMCG(slot, mgmEntry(groups[0], second, 0x49))
	g.writeMCG(second, mgmEntry(groups[1], third, 0x48|mgmBlocksLoopback, 0x4a))
	g.writeMCG(third, mgmEntry(groups[2], 0, 0x48, 0x49, 0x4a, 0x777))
	m.start() // a queue pair may be attached in RESET
	m.want(groups[0], [3]int{0, 1, 0})
	m.want(groups[1], [3]int{0, 0, 1})
	m.want(groups[2], [3]int{1, 1, 1})
	m.want(groups[3], [3]int{})

	// mlx4_qp_detach_common moves the second entry up when the first has lost its last member.
	g.writeMCG(slot, slices.Clone(g.do(cmdReadMCG, args{modifier: second}).mailbox))
	m.want(groups[0], [3]int{})
	m.want(groups[1], [3]int{0, 0, 1})
	m.want(groups[2], [3]int{1, 1, 1})

	g.writeMCG(slot, mgmEntry(groups[1], 0, 0x4a))
	m.want(groups[2], [3]int{})
	g.writeMCG(slot, mgmEntry(wire.GID{}, third))
	m.want(groups[2], [3]int{})

	g.writeMCG(slot, mgmEntry(groups[1], third, 0x4a))
	g.writeMCG(third, mgmEntry(groups[2], third, 0x49))
	m.want(groups[2], [3]int{0, 1, 0})
	m.want(groups[3], [3]int{}) // the chain has no end
}

func TestTheMulticastTableIsBoundedAndEndsWithTheDriver(t *testing.T) {
	g, m := newGroupMembers(t)
	slot := g.hash(mgid(1))
	g.refused(cmdWriteMCG, args{mailbox: mgmEntry(mgid(1), 0, 0x49), modifier: 1 << 13}, statusBadIndex, "no multicast entry 0x2000")
	g.refused(cmdWriteMCG, args{mailbox: mgmEntry(mgid(1), 0, make([]uint32, 249)...), modifier: slot}, statusExceedsLimit, "the limit is 248")
	g.writeMCG(slot, mgmEntry(mgid(1), 0, 0x49))
	m.start()
	m.want(mgid(1), [3]int{0, 1, 0})
	g.load()
	wantBytes(t, "the entry", g.do(cmdReadMCG, args{modifier: slot}).mailbox[:64], make([]byte, 64))
}
