package connectx

import (
	"slices"
	"strings"
	"testing"

	"github.com/softib/softib/internal/pci"
)

func TestACommandEndsWithAnEvent(t *testing.T) {
	g := newDriver(t, newCluster(t), "node1")
	for token := uint16(1); token < 3*testEQSize; token++ {
		hash := g.do(cmdMGIDHash, args{mailbox: []byte{0xff, byte(token)}, token: token}).immediate
		got := g.async.poll()
		if !slices.Equal(got, []event{commandEvent(token, statusOK, hash)}) || g.signals[0] != int(token) {
			t.Fatalf("command %d gave %v, after %d interrupts", token, got, g.signals[0])
		}
	}
	g.try(0x777, args{token: 1})
	got := g.async.poll()
	if len(got) != 1 || status(got[0].data[11]) != statusBadOp {
		t.Errorf("a refusal gave %v", got)
	}
}

func TestAnEventQueueInterruptsOnceForEachArming(t *testing.T) {
	g := newDriver(t, newCluster(t), "node1")
	step := func(what string, want int) {
		t.Helper()
		if g.signals[1] != want || g.signals[0] != 0 {
			t.Fatalf("after %s there were %v interrupts, want %d on vector 1", what, g.signals[:2], want)
		}
	}
	g.dev.postCompletion(completionEQN, 0x80)
	g.dev.postCompletion(completionEQN, 0x81)
	step("two events", 1)
	g.completions.arm()
	step("arming with events unread", 2)
	got := g.completions.poll()
	step("arming with none unread", 2)
	if !slices.Equal(got, []event{eventAbout(eventCompletion, 0x80), eventAbout(eventCompletion, 0x81)}) {
		t.Errorf("got %v", got)
	}
	g.dev.postCompletion(completionEQN, 0x82)
	step("a third event", 3)
}

func TestWithoutMSIXThePinIsAssertedUntilCleared(t *testing.T) {
	g := powerOn(t, newCluster(t), "node1")
	g.enable(false)
	g.open(defaultProfile())
	g.do(cmdNop, args{token: 1})
	if !g.intx || g.signals[0] != 0 {
		t.Fatalf("the pin is %v, after %d messages", g.intx, g.signals[0])
	}
	g.dev.Write(pci.Config, 0x04, []byte{0x06, 0x04})
	if g.intx {
		t.Error("the pin is asserted though it is disabled")
	}
	g.enable(false)
	if !g.intx {
		t.Error("the interrupt was lost while the pin was disabled")
	}
	g.write32(pci.BAR0, clearIntOffset+4, 1<<intaPin)
	if g.intx {
		t.Error("the pin cannot be cleared")
	}
}

func TestAFullEventQueueOverflows(t *testing.T) {
	g := newDriver(t, newCluster(t), "node1")
	for cqn := range uint32(testEQSize + 5) {
		g.dev.postCompletion(completionEQN, cqn)
	}
	kept, told := g.completions.poll(), g.async.poll()
	if len(kept) != testEQSize || kept[0] != eventAbout(eventCompletion, 0) {
		t.Errorf("the queue has %d events, from %v", len(kept), kept[0])
	}
	if !slices.Equal(told, []event{eventAbout(eventEQOverflow, completionEQN)}) || !strings.Contains(g.explanations(), "event queue 0x5 has overflowed") {
		t.Errorf("the driver was told %v:\n%s", told, g.explanations())
	}
	context := g.do(cmdQueryEQ, args{modifier: completionEQN}).mailbox
	if context[0]>>4 != eqOverflowed {
		t.Errorf("the context is %x", context[:eqContextSize])
	}
}

func TestBadEventQueuesAreRefused(t *testing.T) {
	g := newDriver(t, newCluster(t), "node1")
	const free = completionEQN + 1
	_, mtt := g.allocTranslated(pageSize)
	create := func(number uint32, size int, mtt uint64) args {
		return args{mailbox: eqContext(free, size, mtt), modifier: number}
	}
	g.refused(cmdSW2HWEQ, create(maxEQs, 2, mtt), statusBadIndex, "there is no event queue 0x40")
	g.refused(cmdSW2HWEQ, create(asyncEQN, 2, mtt), statusBadResourceState, "already owns event queue 0x4")
	g.refused(cmdSW2HWEQ, create(free, 1<<30, mtt), statusExceedsLimit, "2^30 entries")
	g.refused(cmdSW2HWEQ, create(free, 256, mtt), statusBadParam, "is not present")
	g.refused(cmdSW2HWEQ, create(free, 2, testMTTSize), statusBadParam, "no MAP_ICM has given")
	g.refused(cmdSW2HWEQ, create(free, 2, g.writeMTT(1<<40)), statusBadParam, "the guest has no memory at 0x10000000000")
	g.refused(cmdHW2SWEQ, args{modifier: free}, statusBadResourceState, "has not given the card event queue 0x6")

	g.do(cmdHW2SWEQ, args{modifier: asyncEQN})
	g.do(cmdNop, args{token: 1})
	if g.async.poll() != nil {
		t.Error("the card has written to a queue that it gave back")
	}
}
