package sa_test

import (
	"errors"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/softib/softib/internal/cluster"
	"github.com/softib/softib/internal/cluster/clustertest"
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/mgmt/agent"
	"github.com/softib/softib/internal/mgmt/saclient"
	"github.com/softib/softib/internal/wire"
)

const lab = `version: 1
hosts: {a: {lid: 1}, b: {lid: 2}, c: {lid: 4, lmc: 2}, apart: {lid: 3}}
switches: {near: {ports: 4}, far: {ports: 2}, island: {ports: 2}}
cables: [a near, b near, near far 4xFDR, c far, apart island]
partitions: [{key: 5, full: a, limited: [b, c]}]`

type fixture struct {
	clustertest.Cluster
	t testing.TB
}

func newFixture(t testing.TB) fixture { return fixture{clustertest.New(t, lab, cluster.Shape{}), t} }

func (f fixture) gid(name string) wire.GID {
	gid, _ := f.At(name).GID(0)
	return gid
}

type record interface{ Encode([]byte) }

// exchange sends a request from a port, and returns the answer or nil.
func (f fixture) exchange(from string, request mad.MAD) (answer mad.MAD) {
	p := f.At(from)
	a, err := f.MADs.Register(p, agent.Registration{QP: wire.QP1, Class: mad.ClassSA, ClassVersion: mad.SAVersion, RMPP: true})
	if err != nil {
		f.t.Fatal(err)
	}
	defer a.Close()
	if _, err := a.Send(agent.GSI(p.SMLID), request, agent.Wait{Timeout: time.Second, Done: func(m *agent.Message, _ error) {
		answer = append(answer, m.MAD...)
	}}); err != nil {
		f.t.Fatal(err)
	}
	f.RunPending()
	return answer
}

// ask returns the records that answer a request, and fails unless it has the wanted status.
func (f fixture) ask(from string, method mad.Method, id mad.Attribute, r record, c mad.ComponentMask, want mad.Status) (records [][]byte) {
	f.t.Helper()
	request := make(mad.MAD, mad.Size).Init(mad.ClassSA, mad.SAVersion, method, id, 0)
	mad.SAComponentMask.Set(request, uint64(c))
	r.Encode(request.Data())
	answer := f.exchange(from, request)
	if answer == nil || answer.Status() != want {
		f.t.Fatalf("method %#x for %+v got %x, want status %#x", method, r, answer[:min(8, len(answer))], want)
	}
	stride := 8 * mad.SAAttributeOffset.Get(answer)
	for data := answer.Data(); stride > 0 && len(data) > 0 && (answer.IsRMPP() || records == nil); data = data[stride:] {
		records = append(records, data[:stride])
	}
	return records
}

func TestPathHasTheNarrowestLinkAndASharedPartition(t *testing.T) {
	f := newFixture(t)
	f.At("near:3").MTU = wire.MTU2048
	byGID := mad.PathSGID | mad.PathDGID
	ends := mad.PathRecord{SGID: f.gid("a:1"), DGID: f.gid("c:1")}
	usual := mad.PathRecord{
		SGID: ends.SGID, DGID: ends.DGID, SLID: 1, DLID: 4, Reversible: true, PKey: 0xffff,
		MTUSelector: mad.Exactly, MTU: wire.MTU2048, RateSelector: mad.Exactly, Rate: mad.RateAtMost(56000),
		LifetimeSelector: mad.Exactly, Lifetime: 18,
	}
	type edit = func(query, answer *mad.PathRecord)
	for name, c := range map[string]struct {
		components mad.ComponentMask
		edit       edit
		status     mad.Status
	}{
		"by GID": {byGID, func(_, _ *mad.PathRecord) {}, 0},
		"by LID": {mad.PathSLID | mad.PathDLID, func(q, a *mad.PathRecord) { q.SLID, q.DLID, a.DLID = 1, 6, 6 }, 0},
		"echoes": {byGID | mad.PathServiceID | mad.PathSL | mad.PathPKey, func(q, a *mad.PathRecord) {
			q.ServiceID, q.SL, q.PKey = 7, 3, 0x8005
			a.ServiceID, a.SL, a.PKey = 7, 3, 0x8005
		}, 0},
		"smaller MTU": {byGID | mad.PathMTUSelector | mad.PathMTU, func(q, a *mad.PathRecord) {
			q.MTUSelector, q.MTU, a.MTU = mad.LessThan, wire.MTU1024, wire.MTU512
		}, 0},
		"slower": {byGID | mad.PathRateSelector | mad.PathRate, func(q, a *mad.PathRecord) {
			q.RateSelector, q.Rate, a.Rate = mad.LessThan, mad.RateAtMost(56000), mad.RateAtMost(50000)
		}, 0},
		"larger MTU": {byGID | mad.PathMTUSelector | mad.PathMTU,
			func(q, _ *mad.PathRecord) { q.MTUSelector, q.MTU = mad.GreaterThan, wire.MTU2048 }, mad.StatusNoRecords},
		"two limited members": {byGID | mad.PathPKey, func(q, _ *mad.PathRecord) { q.SGID, q.PKey = f.gid("b:1"), 0x8005 }, mad.StatusNoRecords},
		"another subnet":      {byGID, func(q, _ *mad.PathRecord) { q.DGID = f.gid("apart:1") }, mad.StatusInvalidGID},
		"unused LID":          {mad.PathSGID | mad.PathDLID, func(q, _ *mad.PathRecord) { q.DLID = 99 }, mad.StatusNoRecords},
		"no destination":      {mad.PathSGID, func(_, _ *mad.PathRecord) {}, mad.StatusTooManyRecords},
	} {
		query, want := ends, usual
		c.edit(&query, &want)
		if records := f.ask("a:1", mad.Get, mad.AttrPathRecord, &query, c.components, c.status); c.status == mad.StatusOK {
			if diff := cmp.Diff(want, mad.DecodePathRecord(records[0])); diff != "" {
				t.Errorf("%s (-want +got):\n%s", name, diff)
			}
		}
	}

	if n := len(f.ask("a:1", mad.GetTable, mad.AttrPathRecord, &ends, byGID, mad.StatusOK)); n != 4 {
		t.Errorf("a port with LMC 2 has %d paths", n)
	}
	f.At("far:1").Node.Tables.LFT[1] = fabric.NoRoute
	f.ask("a:1", mad.Get, mad.AttrPathRecord, &ends, byGID, mad.StatusNoRecords)
}

func TestTableBeyondTheLimitIsRefused(t *testing.T) {
	f := fixture{clustertest.New(t, "fat-tree:16,3", cluster.Shape{}), t}
	f.ask("node00001:1", mad.GetTable, mad.AttrPathRecord, &mad.PathRecord{}, 0, mad.StatusNoResources)
}

func TestLargeQueriesAreRationedAndSmallOnesNever(t *testing.T) {
	// No port is in the partition, so the tables cost their scans and stay empty.
	f := fixture{clustertest.New(t, `version: 1
hosts: [a1..200, b1..200, c1..200]
switches: {s1..3: {ports: 202}}
cables: [a1..200 s1, b1..200 s2, c1..200 s3, s1 s2..3]`, cluster.Shape{}), t}
	scan := func(want mad.Status) {
		t.Helper()
		f.ask("a1:1", mad.GetTable, mad.AttrPathRecord, &mad.PathRecord{PKey: 9}, mad.PathPKey, want)
	}
	for range (128 << 20) / (603 * 603 * mad.PathRecordLen) {
		scan(mad.StatusOK)
	}
	scan(mad.StatusNoResources)
	f.ask("a1:1", mad.Get, mad.AttrPathRecord, &mad.PathRecord{SLID: 1, DLID: 601}, mad.PathSLID|mad.PathDLID, mad.StatusOK)
	f.Fabric.Loop.Advance(time.Second)
	scan(mad.StatusOK)
}

const (
	toJoin   = mad.MemberMGID | mad.MemberPortGID | mad.MemberJoinState
	toCreate = toJoin | mad.MemberQKey | mad.MemberPKey | mad.MemberSL | mad.MemberFlowLabel | mad.MemberTrafficClass
)

var mgid = wire.GID{0xff, 0x12, 15: 1}

func (f fixture) membership(port string) *mad.MCMemberRecord {
	return &mad.MCMemberRecord{MGID: mgid, PortGID: f.gid(port), JoinState: mad.JoinFull, QKey: 0x11, PKey: 0xffff}
}

func (f fixture) wantGroups(want ...wire.GID) {
	f.t.Helper()
	var got []wire.GID
	for _, r := range f.ask("a:1", mad.GetTable, mad.AttrMCMemberRecord, &mad.MCMemberRecord{}, 0, mad.StatusOK) {
		got = append(got, mad.DecodeMCMemberRecord(r).MGID)
	}
	want = append([]wire.GID{mad.BroadcastMGID(0xffff), mad.BroadcastMGID(5)}, want...)
	if diff := cmp.Diff(want, got); diff != "" {
		f.t.Fatalf("groups (-want +got):\n%s", diff)
	}
}

func TestGroupLivesWithItsFullMembers(t *testing.T) {
	f := newFixture(t)
	set := func(from string, r *mad.MCMemberRecord, c mad.ComponentMask, want mad.Status) [][]byte {
		t.Helper()
		return f.ask(from, mad.Set, mad.AttrMCMemberRecord, r, c, want)
	}
	f.wantGroups()
	set("a:1", f.membership("a:1"), toJoin, mad.StatusInsufficientComponents)
	set("a:1", f.membership("b:1"), toCreate, mad.StatusInvalidRequest)
	stranger := f.membership("a:1")
	stranger.PKey = 0x8006
	set("a:1", stranger, toCreate, mad.StatusInvalidRequest)
	created := mad.DecodeMCMemberRecord(set("a:1", f.membership("a:1"), toCreate, mad.StatusOK)[0])
	if created.MLID != 0xc002 || created.QKey != 0x11 || created.Scope != 0 || created.Lifetime != 0 || created.JoinState != mad.JoinFull {
		t.Errorf("created %+v", created)
	}

	listener := f.membership("c:1")
	listener.JoinState, listener.QKey = mad.JoinNonMember, 0x22
	set("c:1", listener, toCreate, mad.StatusInvalidRequest)
	set("c:1", listener, toJoin, mad.StatusOK)
	f.wantGroups(mgid)
	far := f.At("far:1").Node.Tables
	if got := far.MFT[created.MLID]; got != (fabric.PortMask{1<<1 | 1<<2}) {
		t.Errorf("the far switch copies the group to ports %b", got)
	}

	tooMuch := f.membership("a:1")
	tooMuch.JoinState |= mad.JoinNonMember
	f.ask("a:1", mad.Delete, mad.AttrMCMemberRecord, tooMuch, toJoin, mad.StatusInvalidRequest)
	f.ask("b:1", mad.Delete, mad.AttrMCMemberRecord, f.membership("b:1"), toJoin, mad.StatusInvalidRequest)
	f.ask("a:1", mad.Delete, mad.AttrMCMemberRecord, f.membership("a:1"), toJoin, mad.StatusOK)
	f.wantGroups()
	if len(far.MFT) != 0 {
		t.Errorf("the far switch still has %v", far.MFT)
	}
}

func TestClientCountsJoinsAndJoinsAgain(t *testing.T) {
	f := newFixture(t)
	var outcomes []error
	join := func(r *mad.MCMemberRecord) *saclient.Membership {
		m := f.SA.Join(f.At("b:1"), *r, toCreate, func(_ mad.MCMemberRecord, err error) { outcomes = append(outcomes, err) })
		m.Rejoins = true
		f.RunPending()
		return m
	}
	first, second := join(f.membership("b:1")), join(f.membership("b:1"))
	wrongKey := f.membership("b:1")
	wrongKey.QKey++
	join(wrongKey)
	if len(outcomes) != 3 || outcomes[0] != nil || outcomes[1] != nil || !errors.Is(outcomes[2], saclient.StatusError(mad.StatusInvalidRequest)) {
		t.Fatalf("the joins gave %v", outcomes)
	}
	first.Leave()
	f.RunPending()
	f.wantGroups(mgid)

	f.At("b:1").Pull()
	f.RunPending()
	f.wantGroups()
	f.At("b:1").Plug()
	f.RunPending()
	f.wantGroups(mgid)

	second.Leave()
	f.RunPending()
	f.wantGroups()

	unnamed := f.membership("b:1")
	unnamed.MGID = wire.GID{}
	first, second = join(unnamed), join(unnamed)
	first.Leave()
	f.RunPending()
	f.wantGroups(wire.GID{0xff, 0x12, 0xa0, 0x1b, 0xfe, 0x80, 15: 2})
	if second.Leave(); len(outcomes) != 5 {
		t.Errorf("the consumers were told %v", outcomes)
	}
}

func TestClientSaysWhyThereIsNoAnswer(t *testing.T) {
	f := newFixture(t)
	var got error
	ask := func() error {
		_, err := f.SA.PathRecord(f.At("a:1"), mad.PathRecord{}, 0, time.Second, func(_ mad.PathRecord, err error) { got = err })
		return err
	}
	f.At("a:1").SMLID = 99
	if err := ask(); err != nil {
		t.Fatal(err)
	}
	if f.Fabric.Loop.Advance(1100 * time.Millisecond); !errors.Is(got, agent.ErrTimeout) {
		t.Errorf("asking a LID that nobody has gave %v", got)
	}
	f.At("a:1").Pull()
	if err := ask(); !errors.Is(err, saclient.ErrNoSM) {
		t.Errorf("asking from a port that is down gave %v", err)
	}
}

func TestServicesHaveLeasesAndKeys(t *testing.T) {
	f := newFixture(t)
	const identity = mad.ServiceID | mad.ServiceGID | mad.ServicePKey
	leased := &mad.ServiceRecord{ID: 1, GID: f.gid("b:1"), PKey: 0xffff, Lease: 10, Name: [64]byte{'x'}, Data: [64]byte{63: 9}}
	keyed := &mad.ServiceRecord{ID: 2, GID: f.gid("b:1"), PKey: 0xffff, Key: [16]byte{7}}
	f.ask("b:1", mad.Set, mad.AttrServiceRecord, leased, mad.ServiceID, mad.StatusInsufficientComponents)
	f.ask("b:1", mad.Set, mad.AttrServiceRecord, leased, identity|mad.ServiceLease, mad.StatusOK)
	f.ask("b:1", mad.Set, mad.AttrServiceRecord, keyed, identity|mad.ServiceKey, mad.StatusOK)
	wantServices := func(c mad.ComponentMask, want ...mad.ServiceRecord) {
		t.Helper()
		got := []mad.ServiceRecord{{}}
		if _, err := f.SA.ServiceRecords(f.At("a:1"), *leased, c, time.Second, func(r []mad.ServiceRecord, _ error) { got = r }); err != nil {
			t.Fatal(err)
		}
		f.RunPending()
		if diff := cmp.Diff(want, got); diff != "" {
			t.Fatalf("services (-want +got):\n%s", diff)
		}
	}
	f.Fabric.Loop.Advance(4 * time.Second)
	aged, shown := *leased, mad.ServiceRecord{ID: 2, GID: keyed.GID, PKey: 0xffff, Lease: mad.IndefiniteLease}
	aged.Lease = 6
	wantServices(0, aged, shown)
	wantServices(mad.ServiceName, aged)
	f.Fabric.Loop.Advance(6 * time.Second)
	wantServices(0, shown)

	f.ask("a:1", mad.Set, mad.AttrServiceRecord, &shown, identity, mad.StatusDenied)
	f.ask("a:1", mad.Delete, mad.AttrServiceRecord, &shown, identity, mad.StatusDenied)
	f.ask("b:1", mad.Delete, mad.AttrServiceRecord, keyed, identity, mad.StatusOK)
	wantServices(0)
}

// FuzzRequest holds that every query, join and leave gets an answer.
func FuzzRequest(f *testing.F) {
	methods := []mad.Method{mad.Get, mad.GetTable, mad.Set, mad.Delete, 0x14}
	for id := range uint8(0x40) {
		f.Add(id%4, id, uint32(0), uint64(0), []byte{})
		f.Add(id%2, id, ^uint32(0), ^uint64(0), []byte{0, 5, 0xff, 0xff, 0xff})
	}
	seed, template := newFixture(f), make([]byte, mad.MCMemberRecordLen)
	seed.membership("a:1").Encode(template)
	f.Add(uint8(2), uint8(mad.AttrMCMemberRecord), uint32(0), uint64(toCreate), template)
	f.Fuzz(func(t *testing.T, method, id uint8, modifier uint32, components uint64, template []byte) {
		request := make(mad.MAD, mad.Size).Init(mad.ClassSA, mad.SAVersion, methods[int(method)%len(methods)], mad.Attribute(id), modifier)
		mad.SAComponentMask.Set(request, components)
		copy(request.Data(), template)
		if answer := newFixture(t).exchange("a:1", request); answer == nil || answer.Method() != request.Method().Response() {
			t.Errorf("%v got the answer %x", request, answer)
		}
	})
}
