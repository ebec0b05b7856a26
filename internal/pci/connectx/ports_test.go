package connectx

import (
	"slices"
	"strings"
	"testing"

	"github.com/softib/softib/internal/cluster"
	"github.com/softib/softib/internal/cluster/clustertest"
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/mgmt/mgmttest"
	"github.com/softib/softib/internal/model"
	"github.com/softib/softib/internal/wire"
)

func mlx4Cluster(t testing.TB, topology string) clustertest.Cluster {
	return clustertest.New(t, "version: 1\n"+topology, cluster.Shape{Model: &model.MLX4})
}

func (g *driver) wantState(num fabric.PortNum, want fabric.State) {
	g.t.Helper()
	g.settle()
	if got := g.dev.adapter.Node.Port(num).State; got != want {
		g.t.Fatalf("port %d is in %v, want %v:\n%s", num, got, want, g.explanations())
	}
}

// wantPortEvents takes the events, and compares all but those that look for a listener.
func (g *driver) wantPortEvents(want ...event) {
	g.t.Helper()
	g.settle()
	got := slices.DeleteFunc(g.async.poll(), func(e event) bool { return e.subtype == guidTableChanged })
	if !slices.Equal(got, want) {
		g.t.Errorf("the events are %x, want %x", got, want)
	}
}

func TestALinkIsUpOnlyWhileTheDriverHasItsPortOpen(t *testing.T) {
	c := newCluster(t)
	g, p := powerOn(t, c, "node1"), c.At("node1:1")
	g.wantState(1, fabric.Down)
	if cause := p.Peer.WhyNotActive(); !strings.Contains(cause, "the guest of node1 has not opened port 1") {
		t.Errorf("the switch's port is down because %s", cause)
	}
	g.load()
	for name, end := range map[string]func(){
		"CLOSE_PORT": func() { g.do(cmdClosePort, args{modifier: 1}) },
		"CLOSE_HCA":  func() { g.unload(); g.load() },
		"a reset":    g.load,
	} {
		g.openPort(1)
		g.wantState(1, fabric.Active)
		end()
		if p.Peer.State != fabric.Down {
			t.Errorf("the link is up after %s", name)
		}
	}
	if text := g.explanations(); text != "" {
		t.Errorf("closing a port was explained as a failure:\n%s", text)
	}
	g.refused(cmdInitPort, args{modifier: 3}, statusBadParam, "the card has no port 3")
}

func TestOnlyALinkThatTheGuestHadUpCountsAsDowned(t *testing.T) {
	p := activePort(t, newCluster(t), "node1")
	if p.Errors() != nil || p.Peer.Errors() != nil {
		t.Errorf("the guest's port starts with the errors %v, and the switch's with %v", p.Errors(), p.Peer.Errors())
	}
	p.g.reset()
	if p.Counters.LinkDowned != 1 || p.Peer.Counters.LinkDowned != 1 {
		t.Errorf("after a reset, the ends have counted %d and %d lost links", p.Counters.LinkDowned, p.Peer.Counters.LinkDowned)
	}
}

func TestALinkTrainsOnlyOnceTheDriverListens(t *testing.T) {
	g := newDriver(t, newCluster(t), "node1")
	g.do(cmdInitPort, args{modifier: 1})
	g.cluster.Fabric.Loop.Advance(5 * listenerPoll)
	g.query(1, mad.AttrPortInfo, 1)
	g.wantState(1, fabric.Down)
	if events := g.async.poll(); len(events) != 6 || events[5] != (event{0x1d, 0x14, [24]byte{3: 1}}) {
		t.Errorf("the events are %x", events)
	}
	g.query(1, mad.AttrGUIDInfo, 0)
	g.wantState(1, fabric.Active)

	g.do(cmdClosePort, args{modifier: 1})
	g.do(cmdInitPort, args{modifier: 1})
	for range maxListenerWait / listenerPoll {
		g.async.poll()
		g.cluster.Fabric.Loop.Advance(listenerPoll)
	}
	g.wantState(1, fabric.Active)
}

func TestTheDriverHearsWhatTheManagerChanges(t *testing.T) {
	c := mlx4Cluster(t, "hosts: {a: {lid: 7}}\nswitches: {s: {ports: 2, lid: 9}}\ncables: [a s]")
	g := newDriver(t, c, "a")
	portInfo := func(changed, lid, prefix byte) event {
		return event{0x1d, 0x15, [24]byte{3: 1, 5: 9, 7: lid, 11: changed, 16: 0xfe, 17: 0x80, 23: prefix}}
	}
	g.openPort(1)
	g.wantPortEvents(portInfo(0x11, 7, 0), event{9, 4, [24]byte{8: 0x10}})

	info := slices.Clone(g.query(1, mad.AttrPortInfo, 1))
	mad.PortState.Set(info, 0)
	mad.PortPhysicalState.Set(info, 0)
	mad.PortLID.Set(info, 8)
	mad.PortGIDPrefix.Set(info, wire.DefaultPrefix+1)
	mad.PortClientReregister.Set(info, true)
	g.do(cmdMADIFC, received(mgmttest.Request(mad.ClassSubnLIDRouted, mad.Set, mad.AttrPortInfo, 1, info), 9))
	g.wantPortEvents(portInfo(2, 7, 1), portInfo(4, 8, 1), portInfo(8, 8, 1))

	g.do(cmdMADIFC, received(mgmttest.Request(mad.ClassSubnLIDRouted, mad.Set, mad.AttrPKeyTable, 0, words(0xffff8005)), 9))
	c.At("a:1").Pull()
	g.wantPortEvents(event{0x1d, 0x16, [24]byte{3: 1}}, event{9, 1, [24]byte{8: 0x10}})
}

func TestEachOfTwoPortsHasItsOwnLinkAndQueuePairs(t *testing.T) {
	c := mlx4Cluster(t, "hosts: {a: {ports: 2}}\nswitches: {s: {ports: 2}, t: {ports: 2}}\ncables: [a:1 s, a:2 t]")
	g := newDriver(t, c, "a")
	second := g.startMADs(2)
	g.openPort(2)
	g.wantState(1, fabric.Down)
	g.wantState(2, fabric.Active)
	if got := mad.NodeGUID.Get(second.askNeighbour().Data()); got != second.Peer.Node.GUID {
		t.Errorf("port 2 leads to %v", got)
	}
}

func TestANodeIsItsOldSelfAfterItsGuest(t *testing.T) {
	c := newCluster(t)
	p := c.At("node1:1")
	before, description := *p, p.Node.Description
	g := newDriver(t, c, "node1")
	g.do(cmdSetPort, args{mailbox: words(1<<22|uint32(wire.MTU1024)<<12, 1<<19), modifier: 1})
	g.do(cmdSetNode, args{mailbox: []byte("my guest\n")})
	g.openPort(1)
	if p.MTU != wire.MTU1024 || p.CapabilityMask != before.CapabilityMask&^mad.CapConnectionManager|1<<19 || p.Node.Description != "my guest" {
		t.Errorf("the guest's port has MTU %v, capabilities %#x and the description %q", p.MTU, p.CapabilityMask, p.Node.Description)
	}
	g.modifyPort(mad.CapIsSM, 0)
	g.protect(0x1234)
	g.dev.Close()
	g.wantState(1, fabric.Active)
	if p.MTU != before.MTU || p.CapabilityMask != before.CapabilityMask || p.LID != before.LID || p.SMLID != before.SMLID || p.Node.Description != description {
		t.Errorf("the port is now %+v", p)
	}
	if _, err := ask(t, c, "node2:1", p, mad.ClassSubnLIDRouted, mad.AttrNodeInfo); err != nil {
		t.Errorf("its agent does not answer: %v", err)
	}
}

func TestTheBuiltInManagerYieldsToOneInTheGuest(t *testing.T) {
	c := newCluster(t)
	g, other := newDriver(t, c, "node1"), c.At("node2:1")
	g.openPort(1)
	g.modifyPort(mad.CapIsSM, 0)
	other.Enable()
	g.settle()
	if other.State != fabric.Init {
		t.Errorf("under a manager that does nothing, a new link is in %v", other.State)
	}
	g.modifyPort(0, mad.CapIsSM)
	if other.State != fabric.Active {
		t.Errorf("after that manager, the link is in %v", other.State)
	}
}
