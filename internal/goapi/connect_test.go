package goapi

import (
	"net/netip"
	"testing"

	"github.com/softib/softib/internal/cluster"
	"github.com/softib/softib/internal/cluster/clustertest"
	"github.com/softib/softib/internal/fabric"
)

func TestTheSourceHasThePeersFamilyAndScope(t *testing.T) {
	port := clustertest.New(t, "star:1", cluster.Shape{LinkLayer: fabric.Ethernet}).At("node1:1")
	port.SetAddresses(port.GUID, []netip.Addr{netip.MustParseAddr("2001:db8::1"), netip.MustParseAddr("192.0.2.1")})
	for peer, want := range map[string]string{"192.0.2.2": "192.0.2.1", "2001:db8::2": "2001:db8::1", "fe80::2": port.LinkLocal().String()} {
		got := sourceFor(port, netip.MustParseAddr(peer)).IP
		if got.String() != want {
			t.Errorf("the source for %s is %v, want %s", peer, got, want)
		}
	}
}
