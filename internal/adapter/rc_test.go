package adapter

import (
	"bytes"
	"encoding/binary"
	"testing"
	"time"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/memory"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

func (s *side) received(op wire.Opcode) wire.PacketCount { return s.adapter.counters[1].opcodes[op] }

func TestWriteOneByteOverTheMTUIsTwoPackets(t *testing.T) {
	a, b := pair(t, wire.RC)
	a.post(a.request(work.Write, b, 1025))
	a.want(work.Success)
	if first, last := b.received(wire.WriteFirst), b.received(wire.WriteLast); first != (wire.PacketCount{Packets: 1, Bytes: 1024}) || last != (wire.PacketCount{Packets: 1, Bytes: 1}) {
		t.Errorf("got WRITE First %+v and Last %+v", first, last)
	}
	// LRH, BTH and ICRC twice; one RETH; the last byte padded to four.
	if got, want := a.port(1).Counters.XmitOctets, uint64(2*24+16+1024+4); got != want {
		t.Errorf("sent %d octets, want %d", got, want)
	}
}

// stripes is a Space of any size that stores nothing: each page starts with its own offset.
type stripes struct {
	heap
	next uint64 // what a write must bring next
	bad  bool
}

func (s *stripes) Read(pieces []memory.Piece) (int, error) {
	for _, p := range pieces {
		for i := 0; i < len(p.Data); i += 256 {
			binary.NativeEndian.PutUint64(p.Data[i:], p.Addr+uint64(i))
		}
	}
	return len(pieces), nil
}

func (s *stripes) Write(pieces []memory.Piece) (int, error) {
	for _, p := range pieces {
		s.bad = s.bad || p.Addr != s.next || p.Addr%256 == 0 && binary.NativeEndian.Uint64(p.Data) != p.Addr
		s.next += uint64(len(p.Data))
	}
	return len(pieces), nil
}

func TestTwoGiBAtTheSmallestMTU(t *testing.T) {
	for _, op := range []work.Opcode{work.Write, work.Read, work.Send} {
		r := newRig(t, fabric.InfiniBand)
		a, b := r.a, r.b
		a.adapter.Model.MaxMsgSize, b.adapter.Model.MaxMsgSize = wire.MaxMessage, wire.MaxMessage
		r.connect(wire.RC, func(a, b *QPAttr) { a.PathMTU, b.PathMTU = wire.MTU256, wire.MTU256 })
		space := new(stripes)
		local := must(a.pd.DMARegion(space, allAccess)).Key()
		remote := must(b.pd.DMARegion(space, allAccess)).Key()
		b.postReceive(0, work.SGE{Length: wire.MaxMessage, Key: remote})
		wr := work.SendRequest{Opcode: op, Flags: work.Signaled, SGEs: []work.SGE{{Length: wire.MaxMessage, Key: local}}, RKey: remote}
		tooLong := wr
		tooLong.SGEs = append(tooLong.SGEs, work.SGE{Length: 1, Key: local})
		a.post(wr, a.request(work.Write, b, 1), tooLong)
		a.want(work.Success, work.Success, work.LocalLengthError)
		if space.bad || space.next != wire.MaxMessage {
			t.Errorf("%v placed %d bytes; wrong or out of order: %v", op, space.next, space.bad)
		}
	}
}

func TestRetriesEndExactlyWhenTheTimeoutSays(t *testing.T) {
	a, b := pair(t, wire.RC, func(a, _ *QPAttr) { a.RetryCount = 3 })
	b.port(1).Pull()
	a.post(a.request(work.Write, b, 8), a.request(work.Write, b, 8))
	a.loop.Advance(4*(4096*time.Nanosecond<<14) - 1)
	a.want()
	a.loop.Advance(1)
	a.want(work.RetryExceeded, work.Flushed)
	a.wantState(Error)
}

func TestSilenceIsExplained(t *testing.T) {
	for cause, spoil := range map[string]func(a, b *side){
		"is in ERR, since its program moved it": func(_, b *side) { b.modify(QPAttr{State: Error}, AttrState) },
		"is gone: test (pid 1) ended":           func(_, b *side) { b.ctx.Close() },
		"is gone: test (pid 1) destroyed it":    func(_, b *side) { _ = b.qp.Destroy() },
		"no port has LID 99":                    func(a, _ *side) { a.qp.path.dlid = 99 },
		`port 3 and B port 1 is down`:           func(_, b *side) { b.port(1).Pull() },
		"is connected to LID 5":                 func(_, b *side) { b.qp.path.dlid = 5 },
		"expects its rq_psn":                    func(_, b *side) { b.qp.responder.Start(0xf00000) },
		"two limited members": func(a, b *side) {
			a.port(1).PKeys, b.port(1).PKeys = []wire.PKey{0x7fff}, []wire.PKey{0x7fff}
		},
		"acknowledgements were lost": func(_, b *side) { b.port(1).Tap = func(*wire.Train) {} },
	} {
		a, b := pair(t, wire.RC)
		wr := a.request(work.Write, b, 8)
		spoil(a, b)
		a.post(wr)
		a.wait()
		a.wantFailure(work.RetryExceeded, cause)
	}
}

func TestSilenceIsBlamedOnTheLatestQueuePairOfThatNumber(t *testing.T) {
	a, b := pair(t, wire.RC)
	wr := a.request(work.Write, b, 8)
	must(0, b.qp.Destroy())
	must(b.pd.CreateNumberedQP(b.qp.Num, b.qp.QPInit, work.Local{}))
	b.ctx.Close()
	a.post(wr)
	a.wait()
	a.wantFailure(work.RetryExceeded, "ended or closed the device")
}

func TestAPeerThatIsStillConnectingGetsTheTimeThatWasAskedFor(t *testing.T) {
	r := newRig(t, fabric.InfiniBand)
	r.a.create(wire.RC, nil)
	r.b.create(wire.RC, nil)
	attr := defaultAttr()
	attr.DestQP, attr.Path, attr.Timeout = r.b.qp.Num, r.b.address(1, 1), 8
	r.a.raiseTo(RTS, attr)
	r.b.raiseTo(Init, attr)
	r.a.post(r.a.request(work.Write, r.b, 8))
	r.loop.Advance(8*attr.Timeout.Duration() - 1)
	r.a.want()
	r.loop.Advance(1)
	r.a.wantFailure(work.RetryExceeded, "is in INIT")
}

func TestTheFirstPacketInRTRRaisesAnEvent(t *testing.T) {
	r := newRig(t, fabric.InfiniBand)
	r.a.create(wire.RC, nil)
	r.b.create(wire.RC, nil)
	attr := defaultAttr()
	attr.DestQP, attr.Path, attr.Timeout = r.b.qp.Num, r.b.address(1, 1), 8
	r.a.raiseTo(RTS, attr)
	r.b.raiseTo(Init, attr)
	r.a.post(r.a.request(work.Write, r.b, 8))
	r.loop.Advance(3 * attr.Timeout.Duration())
	attr.State, attr.DestQP, attr.Path = RTR, r.a.qp.Num, r.a.address(1, 1)
	r.b.modify(attr, rules[transition{Init, RTR}].required|AttrState)
	r.wait()
	r.a.want(work.Success)
	r.b.wantState(RTR, CommEstablished)
}

func TestReceiverNotReady(t *testing.T) {
	a, b := pair(t, wire.RC, func(a, _ *QPAttr) { a.RNRRetry = 2 })
	a.post(a.request(work.Send, b, 8))
	a.loop.Advance(2*640*time.Microsecond - 1)
	a.want()
	a.loop.Advance(1)
	a.wantFailure(work.RNRRetryExceeded, "has no receive posted")
	b.wantState(RTS)

	a, b = pair(t, wire.RC)
	a.post(a.request(work.Send, b, 5000))
	a.wait()
	a.want()
	a.wantLogged("with rnr_retry 7 will be for ever")
	b.postReceive(0, b.sge(0, 5000))
	a.wait()
	a.want(work.Success)
}

func TestCreditsHoldBackSendsThatHaveNoReceive(t *testing.T) {
	a, b := pair(t, wire.RC)
	b.postReceive(0, b.sge(0, 4096))
	b.postReceive(1, b.sge(0, 4096))
	wr := a.request(work.Send, b, 4096)
	a.post(wr, wr, wr, wr)
	a.want(work.Success, work.Success)
	if got := b.port(1).Counters.RcvPackets; got != 2*4+1 {
		t.Errorf("%d packets were sent, want two messages and one packet that asks", got)
	}
}

func TestRefusedRequests(t *testing.T) {
	type testCase struct {
		op     work.Opcode
		spoil  func(a, b *side, wr *work.SendRequest)
		status work.Status
		cause  string
		peer   []EventType // if the peer goes to ERR
	}
	access, request := []EventType{QPAccessError}, []EventType{QPRequestError}
	restricted := func(s *side) wire.Key { return must(s.pd.RegisterMR(&s.heap, base, heapSize, base, 0)).Key() }
	for _, c := range []testCase{
		{work.Write, func(_, _ *side, wr *work.SendRequest) { wr.RemoteAddr += heapSize - 4000 }, 10, "WRITE of 4096 bytes failed with status 10 (IBV_WC_REM_ACCESS_ERR): it ends 96 bytes past rkey", access},
		{work.Read, func(_, _ *side, wr *work.SendRequest) { wr.RemoteAddr-- }, 10, "it starts 1 bytes before rkey", access},
		{work.Read, func(_, _ *side, wr *work.SendRequest) { wr.RemoteAddr = 1<<64 - 1 }, 10, "past the end of rkey", access},
		{work.Write, func(_, _ *side, wr *work.SendRequest) { wr.RKey ^= 1 }, 10, "is not current", access},
		{work.Write, func(_, b *side, _ *work.SendRequest) { _ = b.mr.Deregister() }, 10, "is stale", access},
		{work.FetchAdd, func(_, b *side, wr *work.SendRequest) { wr.RKey = restricted(b) }, 10, "lacks REMOTE_ATOMIC", access},
		{work.Write, func(_, b *side, _ *work.SendRequest) { b.mr.pd = must(b.ctx.AllocPD()) }, 10, "another protection domain", access},
		{work.Write, func(_, b *side, _ *work.SendRequest) { b.holeTo = base + 1 }, 10, "no longer all mapped", access},
		{work.Read, func(_, b *side, _ *work.SendRequest) { b.holeTo = base + 1 }, 10, "no longer all mapped", access},
		{work.CompareSwap, func(_, b *side, _ *work.SendRequest) { b.holeTo = base + 1 }, 10, "no longer all mapped", access},
		{work.Read, func(_, b *side, _ *work.SendRequest) { b.qp.config.Access = 0 }, 9, "qp_access_flags of B", request},
		{work.Read, func(_, b *side, _ *work.SendRequest) { b.qp.config.MaxDestRdAtomic = 0 }, 9, "max_dest_rd_atomic", request},
		{work.FetchAdd, func(_, _ *side, wr *work.SendRequest) { wr.RemoteAddr++ }, 9, "not a multiple of 8", request},
		{work.Write, func(_, b *side, _ *work.SendRequest) { b.qp.config.MTU = wire.MTU512 }, 9, "path MTU of 1024", request},
		{work.Write, func(_, _ *side, wr *work.SendRequest) { wr.SGEs[0].Key = 0 }, 4, "lkey 0x0 is not registered", nil},
		{work.Write, func(a, _ *side, _ *work.SendRequest) { a.holeTo = base + 1 }, 4, "no longer all mapped", nil},
		{work.Read, func(a, _ *side, _ *work.SendRequest) { a.holeTo = base + 1 }, 4, "no longer all mapped", nil},
		{work.Read, func(a, _ *side, wr *work.SendRequest) { wr.SGEs[0].Key = restricted(a) }, 4, "lacks LOCAL_WRITE", nil},
		{work.FetchAdd, func(_, _ *side, wr *work.SendRequest) { wr.SGEs[0].Length = 4 }, 1, "takes 8 bytes", nil},
		{99, func(_, _ *side, _ *work.SendRequest) {}, 2, "no such operation", nil},
	} {
		t.Run(c.op.String()+" "+c.cause, func(t *testing.T) {
			a, b := pair(t, wire.RC)
			good := work.SendRequest{Opcode: work.Write, Flags: work.Signaled}
			bad := a.request(c.op, b, 4096)
			a.post(good)
			a.want(work.Success)
			c.spoil(a, b, &bad)
			bad.Flags = 0 // an error completes all the same
			a.post(bad)
			a.wantFailure(c.status, c.cause)
			a.wantLogged(c.cause)
			a.post(good)
			a.want(work.Flushed)
			b.wantState(map[bool]State{true: RTS, false: Error}[c.peer == nil], c.peer...)
		})
	}
}

func TestFaultsInTheMiddleOfABatch(t *testing.T) {
	setUp := func() (a, b *side, requests []work.SendRequest) {
		a, b = pair(t, wire.RC)
		a.fill()
		for i := range 3 {
			b.postReceive(uint64(i), b.sge(i*100, 100))
			requests = append(requests, work.SendRequest{Opcode: work.Send, Flags: work.Signaled, SGEs: []work.SGE{a.sge(i*100, 100)}})
		}
		a.post(work.SendRequest{Opcode: work.Write}) // brings credits, so that the three go as one train
		return a, b, requests
	}
	a, b, requests := setUp()
	a.holeFrom, a.holeTo = base+150, base+151
	a.post(requests...)
	a.want(work.Success, work.LocalProtectionError, work.Flushed)
	b.want(work.Success)
	b.wantState(RTS)
	if !bytes.Equal(b.bytes[:300], append(a.bytes[:100:100], make([]byte, 200)...)) || b.qp.postedReceives() != 2 {
		t.Error("a fault at the source changed the responder")
	}

	a, b, requests = setUp()
	b.holeFrom, b.holeTo = base+150, base+151
	a.post(requests...)
	a.want(work.Success, work.RemoteOperationError, work.Flushed)
	b.want(work.Success, work.LocalProtectionError, work.Flushed)
}

// A dying program loses its memory before its descriptors, and a child can keep those for ever.
func TestTargetWhoseMemoryHasGoneIsNamed(t *testing.T) {
	const cause = "the program that has B qp "
	for _, op := range []work.Opcode{work.Send, work.Write, work.Read, work.FetchAdd} {
		a, b := pair(t, wire.RC)
		b.postReceive(1, b.sge(0, 8))
		b.gone = true
		a.post(a.request(op, b, 8))
		a.wait()
		a.wantFailure(work.RetryExceeded, cause)
	}
	a, b := pair(t, wire.UC)
	b.gone = true
	a.post(a.request(work.Write, b, 8))
	a.wantLogged(cause)
}

func TestSendLongerThanTheReceive(t *testing.T) {
	a, b := pair(t, wire.RC)
	b.postReceive(1, b.sge(0, 2000))
	b.postReceive(2, b.sge(0, 2000))
	a.post(a.request(work.Send, b, 2001))
	a.wantFailure(work.RemoteInvalidRequest, "which holds 2000 bytes")
	b.want(work.LocalLengthError, work.Flushed)
	b.postReceive(3)
	b.wait()
	if b.want(work.Flushed)[0].WRID != 3 {
		t.Error("a receive posted in ERR was not flushed")
	}
}

func TestTooManyReadsForTheResponder(t *testing.T) {
	a, b := pair(t, wire.RC, func(_, b *QPAttr) { b.MaxDestRdAtomic = 2 })
	wr := a.request(work.Read, b, 100)
	a.post(wr, wr, wr)
	a.want(work.Success, work.Success, work.RemoteInvalidRequest)
}

func TestOrderOfReadsAndWrites(t *testing.T) {
	a, b := pair(t, wire.RC)
	a.fill()
	read := a.request(work.Read, b, 0)
	read.SGEs[0] = a.sge(upperHalf, 5000)
	echo := a.request(work.Write, b, 0)
	echo.SGEs, echo.RemoteAddr, echo.Flags = read.SGEs, base+upperHalf, work.Signaled|work.Fence
	a.post(a.request(work.Write, b, 5000), read, echo)
	a.want(work.Success, work.Success, work.Success)
	if !bytes.Equal(b.bytes[upperHalf:][:5000], a.bytes[:5000]) {
		t.Error("the READ missed the WRITE before it, or the fenced WRITE missed the READ")
	}
}

func TestUnsignaledRequestsKeepTheirSlots(t *testing.T) {
	a, b := pair(t, wire.RC)
	for range a.qp.SendDepth {
		a.post(work.SendRequest{Opcode: work.Write})
	}
	if a.qp.SendQueue.(*work.LocalSendQueue).Post() != nil || b.received(wire.WriteOnly).Packets != 1024 {
		t.Error("the queue has room, or not all arrived")
	}
	a.wantLogged("all its 1024 requests were unsignaled")
}

func TestAtomicWriteAndFlush(t *testing.T) {
	a, b := pair(t, wire.RC)
	write, flush := a.request(work.AtomicWrite, b, 0), a.request(work.Flush, b, 0)
	write.Inline, flush.FlushLength, flush.Placement.Visible = []byte("12345678"), 8, true
	a.post(write, flush)
	if got := a.want(work.Success, work.Success); got[0].Opcode != work.WCAtomicWrite || got[1].Opcode != work.WCFlush || string(b.bytes[:8]) != "12345678" {
		t.Errorf("got %+v and %q", got, b.bytes[:8])
	}
	flush.RemoteAddr += heapSize
	a.post(flush)
	a.want(work.RemoteAccessError)
}

func TestAQueuePairConnectedToItself(t *testing.T) {
	r := newRig(t, fabric.InfiniBand)
	a, attr := r.a, defaultAttr()
	a.create(wire.RC, nil)
	attr.DestQP, attr.Path = a.qp.Num, a.address(1, 1)
	a.raiseTo(RTS, attr)
	a.postReceive(0, a.sge(upperHalf, 300000))
	a.postReceive(1)
	a.post(a.request(work.Send, a, 300000), a.request(work.Read, a, 300000))
	a.want(work.Success, work.Success, work.Success)
	a.post(a.request(work.Send, a, 1))
	a.want(work.LocalLengthError, work.Flushed)
}

func TestNoAllocationPerMessage(t *testing.T) {
	a, b := pair(t, wire.RC)
	requests := []work.SendRequest{a.request(work.Send, b, 5000), a.request(work.Write, b, 8), a.request(work.Read, b, 5000), a.request(work.FetchAdd, b, 8)}
	receive := []work.SGE{b.sge(0, 5000)}
	exchange := func() {
		b.postReceive(0, receive...)
		a.post(requests...)
		for _, s := range [...]*side{a, b} {
			for s.cq.Queue.(*work.LocalCompletionQueue).Poll() != nil {
			}
		}
	}
	for range 20 {
		exchange()
	}
	if n := testing.AllocsPerRun(100, exchange); n != 0 || a.qp.State() != RTS {
		t.Errorf("%v allocations for four messages, in %v", n, a.qp.State())
	}
}
