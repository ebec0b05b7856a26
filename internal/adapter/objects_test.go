package adapter

import (
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

func TestModifyRefusals(t *testing.T) {
	toRTR := rules[transition{Init, RTR}].required | AttrState
	for _, c := range []struct {
		layer  fabric.LinkLayer
		mask   AttrMask
		change func(*QPAttr)
		errno  syscall.Errno
		text   string
	}{
		{fabric.InfiniBand, toRTR &^ AttrDestQP, func(*QPAttr) {}, syscall.EINVAL, "from INIT to RTR: the attribute mask lacks IBV_QP_DEST_QPN"},
		{fabric.InfiniBand, toRTR | AttrQKey, func(*QPAttr) {}, syscall.EINVAL, "has IBV_QP_QKEY"},
		{fabric.InfiniBand, AttrState, func(a *QPAttr) { a.State = RTS }, syscall.EINVAL, "no such transition"},
		{fabric.InfiniBand, AttrState, func(a *QPAttr) { a.State = 200 }, syscall.EINVAL, "no such transition"},
		{fabric.InfiniBand, toRTR, func(a *QPAttr) { a.MaxDestRdAtomic = 17 }, syscall.EINVAL, "max_dest_rd_atomic is 17, and the limit of softib0 is 16"},
		{fabric.InfiniBand, toRTR, func(a *QPAttr) { a.PathMTU = 0 }, syscall.EINVAL, "path_mtu is 0"},
		{fabric.InfiniBand, toRTR, func(a *QPAttr) { a.Path.Port = 2 }, syscall.EINVAL, "ah_attr.port_num is 2"},
		{fabric.InfiniBand, toRTR, func(a *QPAttr) { a.Path.Port = 0 }, syscall.EINVAL, "has no port 0"},
		{fabric.Ethernet, toRTR, func(a *QPAttr) { a.Path.Global = false }, syscall.EINVAL, "use GID index 1 (127.77.0.1)"},
		{fabric.Ethernet, toRTR, func(a *QPAttr) { a.Path.GIDIndex = 0 }, syscall.EINVAL, "use GID index 1 (127.77.0.1)"},
		{fabric.Ethernet, toRTR, func(a *QPAttr) { a.Path.GIDIndex = 3 }, syscall.ENODATA, "use GID index 1 (127.77.0.1)"},
		{fabric.Ethernet, toRTR, func(a *QPAttr) { a.Path.DGID[15] = 99 }, syscall.ETIMEDOUT, "no port has the address 127.77.0.99"},
	} {
		r := newRig(t, c.layer)
		r.a.create(wire.RC, nil)
		attr := defaultAttr()
		r.a.raiseTo(Init, attr)
		before := r.a.qp.Query()
		attr.State, attr.Path = RTR, r.b.address(1, 1)
		c.change(&attr)
		wantRefusal(t, r.a.qp.Modify(&attr, c.mask), c.errno, c.text)
		if r.a.qp.Query() != before {
			t.Errorf("the refused change %q left a trace", c.text)
		}
	}
}

func TestResetMakesAQueuePairNew(t *testing.T) {
	a, b := pair(t, wire.RC)
	a.post(a.request(work.Send, b, 8))
	a.postReceive(0)
	for _, s := range []*side{a, b} {
		s.modify(QPAttr{State: Reset}, AttrState)
	}
	wantRefusal(t, a.qp.CheckPost(), syscall.EINVAL, "it is in RESET")
	a.connect(wire.RC)
	a.post(a.request(work.Write, b, 8))
	a.wait()
	a.want(work.Success)
	if a.qp.postedReceives() != 0 {
		t.Error("a receive outlived RESET")
	}
}

func TestDrainFinishesWhatBeganAndHoldsTheRest(t *testing.T) {
	a, b := pair(t, wire.RC)
	a.post(a.request(work.Send, b, 5000), a.request(work.Write, b, 8))
	a.modify(QPAttr{State: SQD, NotifySQD: true}, AttrState|AttrNotifySQD)
	a.loop.Advance(10 * time.Millisecond)
	a.wantState(SQD)
	wantRefusal(t, a.qp.Modify(&QPAttr{State: RTS}, AttrState), syscall.EINVAL, "has not drained")
	b.postReceive(0, b.sge(0, 5000))
	a.wait()
	a.want(work.Success)
	a.wantState(SQD, SQDrained)
	a.modify(QPAttr{State: RTS}, AttrState)
	a.want(work.Success)
}

func TestSharedReceiveQueue(t *testing.T) {
	r := newRig(t, fabric.InfiniBand)
	srq := must(r.b.pd.CreateSRQ(4, 1, work.Local{}))
	r.b.create(wire.RC, srq)
	a, b := r.connect(wire.RC).a, r.b
	for id := range uint64(4) {
		b.postReceive(id, b.sge(0, 8))
	}
	wantRefusal(t, srq.Modify(SRQAttr{Depth: 3}, SRQDepth), syscall.EINVAL, "4 receives are posted")
	if err := srq.Modify(SRQAttr{Depth: 8, Limit: 3}, SRQDepth|SRQLimit); err != nil {
		t.Fatal(err)
	}
	wr := a.request(work.Send, b, 8)
	a.post(wr)
	b.wantState(RTS)
	a.post(wr, wr)
	b.wantState(RTS, SRQLimitReached)
	b.modify(QPAttr{State: Error}, AttrState)
	b.wait()
	b.wantState(Error, LastWQEReached)
	b.want(work.Success, work.Success, work.Success)
	if got := srq.Query(); got != (SRQAttr{8, 1, 0}) || srq.refresh() != 1 {
		t.Errorf("the queue is %+v with %d receives", got, srq.refresh())
	}
	wantRefusal(t, srq.Destroy(), syscall.EBUSY, "still use")
}

func TestCompletionQueueOverrun(t *testing.T) {
	a, b := pair(t, wire.RC)
	wr := a.request(work.Write, b, 8)
	a.post(wr, wr)
	wantRefusal(t, a.cq.Resize(1, a.cq.Queue.(*work.LocalCompletionQueue).Resize), syscall.EINVAL, "2 completions have not been polled")
	if err := a.cq.Resize(2, a.cq.Queue.(*work.LocalCompletionQueue).Resize); err != nil {
		t.Fatal(err)
	}
	a.post(wr, wr)
	a.wantState(Error, CQError, QPFatal)
	a.want(work.Success, work.Success)
}

func TestNotifySaysWhatWasSolicited(t *testing.T) {
	a, b := pair(t, wire.RC)
	var got []bool
	b.cq.Notify = func(solicited bool) { got = append(got, solicited) }
	for _, flags := range []work.SendFlags{0, work.Solicited, 0} {
		b.postReceive(0)
		a.post(work.SendRequest{Opcode: work.Send, Flags: flags})
	}
	b.postReceive(0)
	b.modify(QPAttr{State: Error}, AttrState)
	if want := []bool{false, true, false, true}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestRegionAtAnotherIOVA(t *testing.T) {
	a, b := pair(t, wire.RC)
	copy(a.bytes, "hello")
	wr := a.request(work.Write, b, 5)
	wr.RKey, wr.RemoteAddr = must(b.pd.RegisterMR(&b.heap, base+0x2010, 100, 0x7000010, allAccess)).Key(), 0x7000012
	a.post(wr)
	a.want(work.Success)
	if string(b.bytes[0x2012:][:5]) != "hello" {
		t.Error("the bytes went elsewhere")
	}
	_, err := b.pd.RegisterMR(&b.heap, base, 100, base, work.RemoteWrite)
	wantRefusal(t, err, syscall.EINVAL, "need LOCAL_WRITE too")
	_, err = b.pd.RegisterMR(&b.heap, base, 100, base, work.ZeroBased)
	wantRefusal(t, err, syscall.EOPNOTSUPP, "ZERO_BASED is only for windows")
}

func TestWindows(t *testing.T) {
	bound := func(kind WindowType) (a, b *side, w *MW, write work.SendRequest) {
		a, b = pair(t, wire.RC)
		w = must(b.pd.AllocMW(kind))
		b.post(work.SendRequest{Opcode: work.BindWindow, Flags: work.Signaled, Binding: work.Binding{
			Key: w.Key(), NewKey: w.Key() ^ 1, Region: b.mr.Key(), Addr: base + 100, Length: 8, Access: work.RemoteWrite}})
		b.want(work.Success)
		copy(a.bytes, "a window")
		write = a.request(work.Write, b, 8)
		write.RKey, write.RemoteAddr = w.Key(), base+100
		a.post(write)
		a.want(work.Success)
		if string(b.bytes[100:108]) != "a window" {
			t.Fatal("the bytes went elsewhere")
		}
		wantRefusal(t, b.mr.Deregister(), syscall.EBUSY, "still bound")
		return a, b, w, write
	}
	a, _, _, write := bound(WindowType1)
	write.RemoteAddr++
	a.post(write)
	a.wantFailure(work.RemoteAccessError, "ends 1 bytes past")

	_, b, w, _ := bound(WindowType1)
	b.post(work.SendRequest{Opcode: work.LocalInvalidate, Immediate: uint32(w.Key())})
	b.wantFailure(work.LocalOperationError, "cannot be invalidated")

	_, b, w, _ = bound(WindowType2)
	b.post(work.SendRequest{Opcode: work.BindWindow, Binding: work.Binding{Key: w.Key(), Region: b.mr.Key(), Addr: base, Length: 1}})
	b.wantFailure(work.WindowBindError, "invalidate it first")

	a, b, w, write = bound(WindowType2)
	b.postReceive(0)
	a.post(work.SendRequest{Opcode: work.SendInvalidate, Immediate: uint32(w.Key())}, write)
	if c := b.want(work.Success)[0]; c.Flags != work.HasInvalidated || c.Immediate != uint32(w.Key()) {
		t.Errorf("got %+v", c)
	}
	a.wantFailure(work.RemoteAccessError, "was invalidated")

	a, b, _, write = bound(WindowType2)
	a.qp, b.qp = nil, nil
	a.connect(wire.RC)
	a.post(write)
	a.wantFailure(work.RemoteAccessError, "bound through another queue pair")
}

func TestPathMigration(t *testing.T) {
	for _, byRequest := range []bool{true, false} {
		r := newRig(t, fabric.InfiniBand).connect(wire.RC)
		for s, peer := range map[*side]*side{r.a: r.b, r.b: r.a} {
			s.modify(QPAttr{AltPath: peer.address(2, 2), AltPort: 2, AltTimeout: 14, Migration: Rearm}, AttrAlternate|AttrMigration)
		}
		wr := r.a.request(work.Write, r.b, 5000)
		r.a.post(wr)
		if r.a.qp.migration != Armed || r.b.qp.migration != Armed {
			t.Fatal("traffic did not arm both ends")
		}
		if byRequest {
			r.a.modify(QPAttr{Migration: Migrated}, AttrMigration)
		} else {
			r.a.port(1).Tap = func(*wire.Train) {}
		}
		r.a.post(wr)
		r.wait()
		r.a.want(work.Success, work.Success)
		for _, s := range []*side{r.a, r.b} {
			s.wantState(RTS, PathMigrated)
			if s.qp.Query().Port != 2 || s.port(2).Counters.XmitPackets == 0 {
				t.Errorf("%v did not move to port 2", s.qp)
			}
		}
	}
}

func TestMigrationToAnotherPathIsRefused(t *testing.T) {
	a, b := pair(t, wire.RC, func(a, _ *QPAttr) { a.RetryCount = 0 })
	a.modify(QPAttr{AltPath: b.address(2, 2), AltPort: 2, AltTimeout: 14, Migration: Armed}, AttrAlternate|AttrMigration)
	b.modify(QPAttr{AltPath: a.address(2, 1), AltPort: 2, Migration: Armed}, AttrAlternate|AttrMigration)
	a.modify(QPAttr{Migration: Migrated}, AttrMigration)
	a.post(a.request(work.Write, b, 8))
	a.wait()
	a.wantFailure(work.RetryExceeded, "the peer migrated to a path from LID 2")
	b.wantState(RTS, PathMigrationError)
}

func TestCloseFreesEverything(t *testing.T) {
	a, b := pair(t, wire.RC)
	a.post(a.request(work.Send, b, 8)) // left retrying
	must(a.pd.AllocMW(WindowType1))
	must(a.pd.CreateAH(b.address(1, 1)))
	must(must(a.pd.AllocFMR(&a.heap, 0, FMRAttr{MaxPages: 1, MaxMaps: 1, PageSize: pageSize})).Map([]uint64{base}, 0))
	a.create(wire.UD, must(a.pd.CreateSRQ(1, 1, work.Local{})))
	_ = a.qp.AttachMulticast(wire.GID{0: 0xff}, 0xc000)
	wantRefusal(t, a.pd.Dealloc(), syscall.EBUSY, "still holds")
	wantRefusal(t, a.cq.Destroy(), syscall.EBUSY, "still report")
	a.ctx.Close()
	a.wait()
	if got := a.adapter.Counts(); got != (Counts{}) || len(a.adapter.keys.mkeys) != 0 || a.adapter.groups.find(wire.GID{0: 0xff}) != nil {
		t.Errorf("%+v are left", got)
	}
}

func TestCloseDestroysQueuePairsOldestFirst(t *testing.T) {
	s := newRig(t, fabric.InfiniBand).a
	var made, destroyed []wire.QPN
	for range 32 {
		s.create(wire.RC, nil)
		made = append(made, s.qp.Num)
	}
	s.ctx.Close()
	for _, g := range s.adapter.tombstones {
		destroyed = append(destroyed, g.num)
	}
	if !slices.Equal(destroyed, made) {
		t.Errorf("destroyed %v, want %v", destroyed, made)
	}
}
