package connectx

import (
	"slices"
	"testing"
	"time"

	"github.com/softib/softib/internal/pci"
)

// wantCompletionEvents takes the queue's events, and counts them as mlx4_cq_completion does.
func (r *cqRing) wantCompletionEvents(count int) {
	r.g.t.Helper()
	r.g.cluster.RunPending()
	events := r.g.completions.poll()
	r.armSerial += uint32(len(events))
	if len(events) != count || count > 0 && be.Uint32(events[0].data[:]) != r.number {
		r.g.t.Fatalf("the completion events are %v, want %d of queue %#x", events, count, r.number)
	}
}

func TestACQHasOneEventForEachArming(t *testing.T) {
	a, _ := connectedPair(t, serviceRC)
	for range 6 {
		a.cq.arm()
		a.cq.wantCompletionEvents(0)
		a.post(opNop)
		a.cq.wantCompletionEvents(1)
		a.post(opNop)
		a.cq.wantCompletionEvents(0)
		a.cq.arm() // behind the producer
		a.cq.wantCompletionEvents(1)
		a.cq.want(succeeded, succeeded)
	}
}

func TestModerationHoldsAnEventBack(t *testing.T) {
	a, _ := connectedPair(t, serviceRC)
	a.g.do(cmdModifyCQ, args{mailbox: words(0, 0, 0, 0, 100<<16|2), modifier: a.cq.number, opModifier: modifyCQModeration})
	a.cq.arm()
	a.post(opNop)
	a.cq.wantCompletionEvents(0)
	a.post(opNop)
	a.cq.wantCompletionEvents(1)
	a.cq.want(succeeded, succeeded)
	a.cq.wantCompletionEvents(0)

	a.cq.arm()
	a.post(opNop)
	a.g.cluster.Fabric.Loop.Advance(99 * time.Microsecond)
	a.cq.wantCompletionEvents(0)
	a.g.cluster.Fabric.Loop.Advance(time.Microsecond)
	a.cq.wantCompletionEvents(1)
}

// The kernel's poll may reach the marker before mlx4_ib_resize_cq has copied anything.
func TestAResizedCQIsPolledPastItsMarker(t *testing.T) {
	a, _ := connectedPair(t, serviceRC)
	for range 3 {
		a.post(opNop)
	}
	a.g.settle()
	addr, mtt := a.g.allocTranslated(pageSize)
	a.g.refused(cmdModifyCQ, args{mailbox: cqContext(2, mtt, 0), modifier: a.cq.number}, statusBadParam, "3 completions have not been polled")
	a.g.do(cmdModifyCQ, args{mailbox: cqContext(8, mtt, 0), modifier: a.cq.number})
	marker := a.cq.want(succeeded, succeeded, succeeded, succeeded)[3]
	if marker.opcode() != 0x16 {
		t.Fatalf("the old ring ends with %x", marker)
	}
	a.cq.entries = a.g.bytes(addr, 8*32)
	for i := range 3 * ringEntries {
		a.post(opNop)
		e := a.cq.want(succeeded)[0]
		if e.index() != 3+i || e.qp() != a.number {
			t.Fatalf("completion %d of the new ring is %x", i, e)
		}
	}
}

func TestACQOverrunIsFatalToItsQueuePair(t *testing.T) {
	a, _ := connectedPair(t, serviceRC)
	for range 2 * ringEntries {
		a.post(opNop)
		a.g.settle()
	}
	events := a.g.async.poll()
	if len(events) != 2 || events[0].kind != eventCQError || be.Uint32(events[0].data[:]) != a.cq.number || events[1].kind != eventWQCatastrophic {
		t.Errorf("the events are %v", events)
	}
}

func TestBadCQsAreRefused(t *testing.T) {
	a, _ := connectedPair(t, serviceRC)
	g, free := a.g, a.cq.number+1
	_, mtt := g.allocTranslated(pageSize)
	g.refused(cmdHW2SWCQ, args{modifier: a.cq.number}, statusResourceBusy, "still report to the completion queue")
	g.refused(cmdSW2HWCQ, args{mailbox: cqContext(8, mtt, ramBase), modifier: a.cq.number}, statusBadResourceState, "already owns completion queue")
	g.refused(cmdSW2HWCQ, args{mailbox: cqContext(8, mtt, 0), modifier: free}, statusBadSegment, "doorbell record")
	g.refused(cmdSW2HWCQ, args{mailbox: cqContext(256, mtt, ramBase), modifier: free}, statusBadSegment, "page 1 is not present")
	g.refused(cmdSW2HWCQ, args{mailbox: cqContext(1<<23, mtt, ramBase), modifier: free}, statusBadParam, "cqe is 8388607")
}

// Doorbells are posted, so the card may hear of a request only after the next has overwritten the record.
func TestASecondArmingDoesNotNarrowTheFirst(t *testing.T) {
	a, _ := connectedPair(t, serviceRC)
	const anyCompletion, solicited = 1<<28 | 2<<24, 1<<28 | 1<<24
	be.PutUint32(a.cq.record[4:], solicited)
	for _, request := range []uint32{anyCompletion, solicited} {
		a.g.write32(pci.BAR2, testUAR*pageSize+0x20, request|a.cq.number)
		a.g.write32(pci.BAR2, testUAR*pageSize+0x24, 0)
	}
	a.post(opNop)
	a.cq.wantCompletionEvents(1)
}

func TestTimeStampsCountNanoseconds(t *testing.T) {
	a, b := newPair(t, serviceRC)
	context := slices.Clone(a.g.do(cmdHW2SWCQ, args{modifier: a.cq.number}).mailbox)
	context[1] = 1 << 3
	a.g.do(cmdSW2HWCQ, args{mailbox: context, modifier: a.cq.number})
	a.connect(b)
	stamp := func() time.Duration {
		a.post(opNop)
		e := a.cq.want(succeeded)[0]
		return time.Duration(be.Uint32(e[12:]))<<16 | time.Duration(be.Uint16(e[29:]))
	}
	first, second := stamp(), stamp()
	if second-first != time.Millisecond {
		t.Errorf("completions a millisecond apart have the stamps %d and %d", first, second)
	}
}
