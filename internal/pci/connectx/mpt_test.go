package connectx

import (
	"slices"
	"strings"
	"testing"

	"github.com/softib/softib/internal/provider/mlx4"
)

func TestARegionFollowsItsTranslationEntries(t *testing.T) {
	a, b := connectedPair(t, serviceRC)
	const iova, length = 0x7f00_0000_0f00, 0x100 + pageSize + 0x80
	first, source := a.g.filled(length)
	pages := b.g.alloc(3 * pageSize)
	key := b.g.register(0x20, permAll, iova, length, pages+2*pageSize, pages, pages+pageSize)
	a.post(opWrite, remote(iova, key), sge(first, length, reservedLKey))
	a.cq.want(succeeded)
	wantBytes(t, "the region", slices.Concat(b.g.bytes(pages+3*pageSize-0x100, 0x100), b.g.bytes(pages, pageSize+0x80)), source)

	copied := a.g.alloc(length)
	a.post(opRead, remote(iova, key), sge(copied, length, reservedLKey))
	a.cq.want(succeeded)
	wantBytes(t, "what was read", a.g.bytes(copied, length), source)

	a.post(opWrite, remote(iova+1, key), sge(first, length, reservedLKey))
	a.cq.want(remoteAccessError)
	b.g.wantEvents(b.number, eventWQAccessError)
}

func TestARegionReachesOnlyTheGuestsMemory(t *testing.T) {
	for cause, page := range map[string]uint64{"the guest has no memory at": ramBase + ramSize, "is not present": 0} {
		a, b := connectedPair(t, serviceRC)
		key := b.g.register(0x20, permAll, 0, pageSize, page)
		if page == 0 {
			clear(b.g.bytes(b.g.mtts+b.g.usedMTTs-mlx4.MTTSize, mlx4.MTTSize))
		}
		a.post(opWrite, remote(0, key), inline([]byte("data")))
		a.cq.want(remoteAccessError)
		if !strings.Contains(a.g.explanations(), cause) {
			t.Errorf("no explanation has %q:\n%s", cause, a.g.explanations())
		}
	}
}

func TestTheReservedKeyIsForTheKernelsOwnSGEs(t *testing.T) {
	a, b := connectedPair(t, serviceRC)
	a.post(opWrite, remote(b.g.alloc(4), reservedLKey), inline([]byte("data")))
	a.cq.want(remoteAccessError)

	a, b = newPair(t, serviceRC)
	a.context[0x0b] = 0
	a.connect(b)
	a.post(opSend, sge(a.g.alloc(4), 4, reservedLKey))
	a.cq.want(localProtectionError)
}

func (q *queuePair) fastRegister(key uint32, iova, length uint64, pages ...uint64) {
	list := q.g.alloc(pageSize)
	for i, page := range pages {
		be.PutUint64(q.g.bytes(list, pageSize)[8*i:], page|1)
	}
	q.post(opFastRegister, words(0xf<<27, key), long(list, iova, length), words(0, pageShift, 0, 0))
}

func TestFastRegistrationAndBothInvalidations(t *testing.T) {
	a, b := connectedPair(t, serviceRC)
	key, pages := b.g.allocFastRegion(0x20, 4), b.g.alloc(2*pageSize)
	source, data := a.g.filled(0x200)
	const iova = 0xffff_8000_0000_0f00
	b.fastRegister(key+1, iova, 0x200, pages+pageSize, pages)
	b.cq.want(succeeded)
	b.receive(16)
	a.post(opWrite, remote(iova, key+1), sge(source, 0x200, reservedLKey))
	a.write(opSendInvalidate, 0, key+1)
	a.ring()
	a.cq.want(succeeded, succeeded)
	wantBytes(t, "the region", slices.Concat(b.g.bytes(pages+2*pageSize-0x100, 0x100), b.g.bytes(pages, 0x100)), data)
	received := b.cq.want(succeeded)[0]
	entry := b.g.do(cmdQueryMPT, args{modifier: 0x20}).mailbox
	if received.opcode() != 3 || received.immediate() != key+1 || entry[0]>>4 != mptFree || be.Uint32(entry[8:]) != 1<<24|0x20 {
		t.Errorf("the receive is %x, and the entry %x", received, entry[:16])
	}

	b.fastRegister(key+2, iova, 0x100, pages)
	b.post(opLocalInvalidate, words(0, 0, key+2, 0, 0, 0, 0, 0))
	b.cq.want(succeeded, succeeded)
	a.post(opWrite, remote(iova, key+2), inline([]byte("late")))
	a.cq.want(remoteAccessError)
}

func TestBadFastRegistrationsFail(t *testing.T) {
	a, _ := connectedPair(t, serviceRC)
	a.fastRegister(a.g.allocFastRegion(0x20, 1), 0, 1<<63, ramBase)
	a.cq.want(bindError)

	a, b := newPair(t, serviceRC)
	a.context[0x72] = 0 // as a program's queue pair has it
	a.connect(b)
	a.fastRegister(a.g.allocFastRegion(0x20, 1), 0, 1, ramBase)
	a.cq.want(localOperationError)
}

func TestAWindowKeepsItsRegion(t *testing.T) {
	a, b := connectedPair(t, serviceRC)
	page := b.g.alloc(pageSize)
	region, window := b.g.register(0x20, permLocalWrite|permBind, 0, pageSize, page), keyOf(0x21)+1
	b.g.do(cmdSW2HWMPT, args{mailbox: words(3<<28, 1<<7, 0x21, testPD), modifier: 0x21})
	b.post(opBind, words(1<<30, 1<<31, window, region), long(8, 4))
	b.cq.want(succeeded)
	a.post(opWrite, remote(8, window), inline([]byte("data")))
	a.cq.want(succeeded)
	wantBytes(t, "the window", b.g.bytes(page+8, 4), []byte("data"))

	b.g.refused(cmdHW2SWMPT, args{modifier: 0x20, opModifier: 1}, statusRegionBound, "1 windows are still bound")
	b.g.do(cmdHW2SWMPT, args{modifier: 0x21, opModifier: 1})
	b.g.do(cmdHW2SWMPT, args{modifier: 0x20, opModifier: 1})
}

func TestARegionIsRegisteredAgainInContextMemory(t *testing.T) {
	a, b := connectedPair(t, serviceRC)
	page := b.g.alloc(pageSize)
	key, freed := b.g.register(0x20, permLocalWrite, 0, pageSize, page), b.g.register(0x21, permAll, 0, pageSize, page)
	b.g.do(cmdHW2SWMPT, args{modifier: 0x20, opModifier: 1})
	b.g.do(cmdHW2SWMPT, args{modifier: 0x21, opModifier: 1})
	entry := b.g.bytes(b.g.mpts+0x20*mptEntrySize, mptEntrySize)
	be.PutUint32(entry, be.Uint32(entry)&0xffffff|permRemoteWrite)
	b.g.do(cmdSyncTPT, args{})
	a.post(opWrite, remote(0, key), inline([]byte("data")))
	a.post(opWrite, remote(0, freed), inline([]byte("late")))
	a.cq.want(succeeded, remoteAccessError)
	wantBytes(t, "the region", b.g.bytes(page, 4), []byte("data"))
}

func TestBadProtectionEntriesAreRefused(t *testing.T) {
	g := newDriver(t, newCluster(t), "node1")
	g.registerAll(0x20)
	entry := func(index, rights uint32) args {
		return args{mailbox: regionEntry(index, rights, 0, 1, 0), modifier: index}
	}
	g.refused(cmdSW2HWMPT, entry(0x20, 0), statusBadResourceState, "already owns protection entry 0x20")
	g.refused(cmdSW2HWMPT, entry(reservedLKey>>8, 0), statusBadResourceState, "already owns protection entry 0x2")
	g.refused(cmdSW2HWMPT, entry(1<<19, 0), statusBadIndex, "there is no protection entry 0x80000")
	g.refused(cmdSW2HWMPT, entry(1<<18, 0), statusICMError, "no MAP_ICM has given")
	g.refused(cmdSW2HWMPT, entry(0x21, permRemoteWrite), statusBadParam, "need LOCAL_WRITE")
	g.refused(cmdSW2HWMPT, args{mailbox: entry(0x20, 0).mailbox, modifier: 0x21}, statusBadParam, "is not one of entry 0x21")
	tiny := entry(0x21, permRemoteRead)
	tiny.mailbox[0x3b] = 3
	g.refused(cmdSW2HWMPT, tiny, statusBadParam, "pages of 2^3 bytes")
	g.refused(cmdHW2SWMPT, args{modifier: 0x21}, statusBadResourceState, "has not given the card protection entry 0x21")
	g.do(cmdHW2SWMPT, args{modifier: 0x20})
	counts := g.dev.adapter.Counts()
	if counts.PDs+counts.MRs != 0 {
		t.Errorf("the adapter still has %+v", counts)
	}
}
