package ipoib

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/softib/softib/internal/inet"
	"github.com/softib/softib/internal/inet/inettest"
)

func (n *node) sendBurst(to netip.Addr, count int) {
	for k := range count {
		n.Transmit(inettest.UDP(n.v4, to, []byte{byte(k)}), inet.Offload{})
	}
}

func TestOnlyTheFirstThreePacketsWaitForAPath(t *testing.T) {
	r, a, b, _ := threeNodes(t)
	a.sendBurst(b.v4, 10)
	r.RunPending()
	got := b.ib0().Take()
	if len(got) != 3 || got[2][len(got[2])-1] != 2 {
		t.Errorf("of a first burst, these came: %x", got)
	}
	r.wantWhy("only 3 packets are kept")
	a.sendBurst(b.v4, 10)
	r.RunPending()
	if n := len(b.ib0().Take()); n != 10 {
		t.Errorf("%d packets of a second burst came", n)
	}
}

func TestOnlyThreePacketsWaitForAJoin(t *testing.T) {
	r, a, _, _ := threeNodes(t)
	a.sent = nil
	a.sendBurst(netip.MustParseAddr("239.1.2.3"), 10)
	r.RunPending()
	if len(a.sent) != 3 {
		t.Errorf("%d packets left", len(a.sent))
	}
}

func TestPacketsThatWaitedForANodeToStartAreNotLost(t *testing.T) {
	r, a, _, _ := threeNodes(t)
	a.OnWake = func(netip.Addr) bool { return true }
	v4, _ := addressesOf(3)
	a.sendBurst(v4, 5)
	r.advance(resolveTime)
	a.sendBurst(v4, 10)
	woken := r.attach()
	r.advance(wakeTime)
	if n := len(woken.ib0().Take()); n != 3+10 {
		t.Errorf("%d packets came", n)
	}
}

func TestOnlyAQuestionNamesASolicitedAddress(t *testing.T) {
	r, a, b, _ := threeNodes(t)
	a.sent, b.sent = nil, nil
	r.wantLinked(a, b)
	var asked []netip.Addr
	for _, train := range append(a.sent, b.sent...) {
		if address, ok := Solicited(train.Bursts[0].Payload); ok {
			asked = append(asked, address)
		}
	}
	if !slices.Equal(asked, []netip.Addr{b.v4, b.v6}) {
		t.Errorf("the nodes asked for %v", asked)
	}
}

func TestResolveAsksTheLink(t *testing.T) {
	r, a, b, _ := threeNodes(t)
	for _, address := range []netip.Addr{b.v4, b.v6} {
		if _, ok := a.Resolve("ib0", address); ok {
			t.Errorf("%v was known before it was asked for", address)
		}
		r.RunPending()
		if gid, ok := a.Resolve("ib0", address); !ok || gid != b.gid() {
			t.Errorf("%v is at %v", address, gid)
		}
		if _, ok := a.Resolve("ib1", address); ok {
			t.Errorf("%v was found on another interface", address)
		}
	}
}
