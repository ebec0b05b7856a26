package connectx

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/softib/softib/internal/cluster/clustertest"
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/mgmt/agent"
	"github.com/softib/softib/internal/mgmt/mgmttest"
	"github.com/softib/softib/internal/wire"
)

func activePort(t testing.TB, c clustertest.Cluster, node string) *madPort {
	g := newDriver(t, c, node)
	p := g.startMADs(1)
	g.openPort(1)
	return p
}

// ask sends a Get from an ordinary node, and returns the response.
func ask(t testing.TB, c clustertest.Cluster, from string, to *fabric.Port, class mad.Class, id mad.Attribute) (response mad.MAD, err error) {
	address := agent.GSI(to.LID)
	if class.IsSMP() {
		address = agent.SMI(to.LID)
	}
	line := mgmttest.Line{Loop: c.Fabric.Loop, Layer: c.MADs, A: c.At(from), T: t}
	return line.Ask(address, mgmttest.Request(class, mad.Get, id, 0, nil))
}

// askNeighbour returns the NodeInfo of the other end of the cable, by directed route.
func (p *madPort) askNeighbour() mad.MAD {
	p.g.t.Helper()
	smp := mgmttest.Request(mad.ClassSubnDirectedRoute, mad.Get, mad.AttrNodeInfo, 0, nil)
	mgmttest.Direct(smp, []uint8{uint8(p.Num)})
	mad.HopPointer.Set(smp, 1) // smi_handle_dr_smp_send
	in := p.exchange(agent.SMI(wire.PermissiveLID), smp)
	if mad.HopPointer.Get(in.mad) != 1 || in.slid() != wire.PermissiveLID {
		p.g.t.Errorf("the response has hop pointer %d and comes from LID %d", mad.HopPointer.Get(in.mad), in.slid())
	}
	return in.mad
}

// protect gives port 1 an M_Key, which a Get needs too.
func (g *driver) protect(key uint64) {
	g.t.Helper()
	info := slices.Clone(g.query(1, mad.AttrPortInfo, 1))
	mad.PortState.Set(info, 0)
	mad.PortPhysicalState.Set(info, 0)
	mad.PortMKey.Set(info, key)
	mad.PortMKeyProtectBits.Set(info, 2)
	g.do(cmdMADIFC, received(mgmttest.Request(mad.ClassSubnLIDRouted, mad.Set, mad.AttrPortInfo, 1, info), 1))
}

func pathQuery(from, to *fabric.Port) mad.MAD {
	m := make(mad.MAD, mad.Size).Init(mad.ClassSA, mad.SAVersion, mad.Get, mad.AttrPathRecord, 0)
	mad.SAComponentMask.Set(m, uint64(mad.PathSLID|mad.PathDLID))
	(&mad.PathRecord{SLID: from.LID, DLID: to.LID}).Encode(m.Data())
	return m
}

func TestADirectedRouteGoesUpToTheGuestAsItCame(t *testing.T) {
	c := newCluster(t)
	p, other := activePort(t, c, "node1"), c.At("node2:1")
	smp := mgmttest.Request(mad.ClassSubnDirectedRoute, mad.Get, mad.AttrNodeInfo, 0, nil)
	mgmttest.Direct(smp, []uint8{1, uint8(p.Peer.Num)})
	in := p.expect(wire.QP0, 0, func() { _ = c.MADs.Send(other, agent.SMI(wire.PermissiveLID), smp) })
	if mad.HopPointer.Get(in.mad) != 2 || in.mad.Method() != mad.Get || mad.ReturnPath.Of(in.mad)[1] != uint8(other.Peer.Num) {
		t.Fatalf("the guest got %x", in.mad)
	}
	response := mad.MAD(p.g.do(cmdMADIFC, received(in.mad, in.slid())).mailbox)
	if be.Uint16(response[4:]) != 0 || !response.Method().IsResponse() || mad.NodeGUID.Get(response.Data()) != p.Node.GUID {
		t.Errorf("the card answered %x", response[:mad.Size])
	}
}

func TestAReceiveSaysHowItsMADWasAddressed(t *testing.T) {
	c := mlx4Cluster(t, "hosts: {a: {lid: 4, lmc: 2}, b: {lid: 9}}\nswitches: {s: {ports: 2}}\ncables: [a s, b s]\npartitions: [{key: 5, full: [a, b]}]")
	p, other := activePort(t, c, "a"), c.At("b:1")
	to := agent.GSI(6)
	to.SL, to.PKeyIndex, to.Global, to.HopLimit = 3, other.FindPKey(0x8005), true, 7
	to.GID, _ = p.GID(0)
	request := mgmttest.Request(mad.ClassCM, mad.Send, 0x10, 0, []byte("hello"))
	in := p.expect(wire.QP1, 0, func() { _ = c.MADs.Send(other, to, request) })
	wantBytes(t, "the MAD", in.mad, request)
	wantBytes(t, "the completion", in.cqe[4:16], words(uint32(p.FindPKey(0x8005)), 1<<31|2<<24|1, 3<<28|9))
	source, _ := other.GID(0)
	wantBytes(t, "the GRH", in.grh[7:], slices.Concat([]byte{7}, source[:], to.GID[:]))
	if sent := c.CM.Counters(p.Port); sent != c.CM.Counters(nil) {
		t.Errorf("softib's own CM has counted %v", sent)
	}

	to.PathBits = 1 // and so back to the port itself, from LID 5
	to.PKeyIndex = p.FindPKey(0x8005)
	in = p.exchange(to, request)
	wantBytes(t, "the completion", in.cqe[4:16], words(uint32(to.PKeyIndex), 1<<31|2<<24|1, 3<<28|5))
}

func TestAMADWithAWrongKeyIsCountedAndTrapped(t *testing.T) {
	c := newCluster(t)
	p := activePort(t, c, "node1")
	to := agent.GSI(p.LID)
	to.QKey = 5
	trap := p.expect(wire.QP0, 0, func() {
		_ = c.MADs.Send(c.At("node2:1"), to, mgmttest.Request(mad.ClassPerformance, mad.Get, mad.AttrClassPortInfo, 0, nil))
	})
	if trap.slid() != 0 || mad.NoticeTrap.Get(trap.mad.Data()) != mad.TrapBadQKey {
		t.Fatalf("from LID %d came %x", trap.slid(), trap.mad)
	}
	repress := p.exchange(agent.SMI(p.SMLID), trap.mad) // forward_trap
	p.g.do(cmdMADIFC, received(repress.mad, repress.slid()))
	p.qps[0].receive(wire.GRHLen + mad.Size)
	c.Fabric.Loop.Advance(time.Minute)
	p.qps[0].cq.want()

	for _, want := range []uint16{1, 0} {
		if got := mad.PortQKeyViolations.Get(p.g.query(1, mad.AttrPortInfo, 1)); got != want {
			t.Errorf("the port counts %d violations, want %d", got, want)
		}
		p.g.do(cmdSetPort, args{mailbox: words(1, 0), modifier: 1})
	}
}

func TestTheCardChecksTheMKeyOfAllButTheDriversOwnSMPs(t *testing.T) {
	p := activePort(t, newCluster(t), "node1")
	p.g.protect(0x1234)
	smp := mgmttest.Request(mad.ClassSubnLIDRouted, mad.Get, mad.AttrNodeInfo, 0, nil)
	trap := p.expect(wire.QP0, 0, func() { p.g.refused(cmdMADIFC, received(smp, 77), statusBadPacket, "protected by an M_Key") })
	if notice := trap.mad.Data(); mad.NoticeTrap.Get(notice) != mad.TrapBadMKey || mad.BadMKeyLID.Get(notice) != 77 {
		t.Errorf("the trap is %x", notice)
	}
	mad.MKey.Set(smp, 0x1234)
	p.g.do(cmdMADIFC, received(smp, 77))
	if got := mad.PortMKeyViolations.Get(p.g.query(1, mad.AttrPortInfo, 1)); got != 1 {
		t.Errorf("the port counts %d violations", got)
	}
}

func TestTheCardAnswersForItsCountersAndNoOtherClass(t *testing.T) {
	p := activePort(t, newCluster(t), "node1")
	p.askNeighbour()
	const portCounters, xmitPackets, vendorClass = 0x12, 32, 0x0a
	request := mgmttest.Request(mad.ClassPerformance, mad.Get, portCounters, 0, []byte{0, 1})
	if got := be.Uint32(mad.MAD(p.g.do(cmdMADIFC, received(request, 1)).mailbox).Data()[xmitPackets:]); got != 1 {
		t.Errorf("the port has sent %d packets", got)
	}
	request = mgmttest.Request(vendorClass, mad.Get, mad.AttrClassPortInfo, 0, nil)
	if got := mad.MAD(p.g.do(cmdMADIFC, received(request, 1)).mailbox).Status(); got != mad.StatusUnsupportedAttribute {
		t.Errorf("a vendor's class has status %#x", got)
	}
}

func TestTheBuiltInManagerStaysOnAGuestsPortWhereThereIsNoSwitch(t *testing.T) {
	c := mlx4Cluster(t, "hosts: {a: {}, b: {}}\ncables: [a b]")
	a, b := activePort(t, c, "a"), activePort(t, c, "b")
	a.g.modifyPort(mad.CapConnectionManager, 0)
	if a.SMLID != a.LID || b.SMLID != a.LID || a.CapabilityMask&mad.CapIsSM == 0 {
		t.Fatalf("the managers of LIDs %d and %d are %d and %d", a.LID, b.LID, a.SMLID, b.SMLID)
	}
	for _, p := range []*madPort{a, b} {
		answer := p.exchange(agent.GSI(p.SMLID), pathQuery(p.Port, p.Peer)).mad
		if !answer.Method().IsResponse() || answer.Status() != mad.StatusOK || mad.DecodePathRecord(answer.Data()).DLID != p.Peer.LID {
			t.Errorf("%v got %x", p.Port, answer)
		}
	}
}

func TestSoftibsOwnAgentsAreSilentOnAGuestsNode(t *testing.T) {
	c := newCluster(t)
	p := activePort(t, c, "node1")
	if _, err := ask(t, c, "node2:1", p.Port, mad.ClassPerformance, mad.AttrClassPortInfo); err == nil {
		t.Error("the counters were read with no receive posted")
	}
	_ = c.MADs.Send(p.Port, agent.GSI(p.SMLID), pathQuery(p.Port, p.Port))
	p.g.settle()
	if p.Counters.XmitPackets != 0 {
		t.Errorf("the port has sent %d packets", p.Counters.XmitPackets)
	}
}

func TestABadPacketIsExplained(t *testing.T) {
	p := activePort(t, newCluster(t), "node1")
	request := pathQuery(p.Port, p.Port)
	headers, flags := p.headersFor(agent.SMI(p.SMLID), mad.Size)
	p.post(wire.QP1, flags&^(1<<17), headers, request)
	p.qps[1].cq.want(succeeded)
	p.post(wire.QP0, flags, headers, request[:200])
	p.qps[0].cq.want(localOperationError)
	for _, cause := range []string{"VL15 is for packets between QP0s", "its length is not what its headers say"} {
		if !strings.Contains(p.g.explanations(), cause) {
			t.Errorf("the explanations lack %q:\n%s", cause, p.g.explanations())
		}
	}
}

// FuzzManagement has a guest send a packet, and pass its payload to MAD_IFC. The node must work again afterwards.
func FuzzManagement(f *testing.F) {
	p := activePort(f, newCluster(f), "node1")
	info := mgmttest.Request(mad.ClassSubnLIDRouted, mad.Get, mad.AttrPortInfo, 1, p.g.query(1, mad.AttrPortInfo, 1))
	directed := mgmttest.Request(mad.ClassSubnDirectedRoute, mad.Get, mad.AttrNodeInfo, 0, nil)
	mgmttest.Direct(directed, []uint8{1})
	global := agent.GSI(p.LID)
	global.Global = true
	for to, m := range map[agent.Address]mad.MAD{
		agent.GSI(p.SMLID): pathQuery(p.Port, p.Port), agent.SMI(p.LID): info, agent.SMI(wire.PermissiveLID): directed,
		global: mgmttest.Request(mad.ClassPerformance, mad.Set, 0x12, 0, nil),
	} {
		headers, flags := p.headersFor(to, len(m))
		f.Add(uint8(to.QPN), flags, headers, []byte(m), uint32(1), uint8(4))
	}
	f.Fuzz(func(t *testing.T, qp uint8, flags uint32, headers, payload []byte, modifier uint32, opModifier uint8) {
		c := newCluster(t)
		p := activePort(t, c, "node1")
		payload = payload[:min(len(payload), mailboxSize)]
		for _, q := range p.qps {
			q.receive(wire.GRHLen + mad.Size)
		}
		p.post(wire.QPN(qp&1), flags, headers[:min(len(headers), 200)], payload)
		p.g.settle()
		for _, op := range []opcode{cmdMADIFC, cmdSetPort, cmdSetNode, cmdQueryPort, cmdClosePort, cmdInitPort} {
			p.g.try(op, args{mailbox: payload, modifier: modifier, opModifier: opModifier})
			p.g.settle()
		}
		p.g.dev.Close()
		p.g.settle()
		if p.Phys == fabric.PhysDisabled || p.CapabilityMask&mad.CapIsSM != 0 || c.MADs.HasGuests() {
			t.Errorf("the guest has left its port as %+v", p.Port)
		}
	})
}
