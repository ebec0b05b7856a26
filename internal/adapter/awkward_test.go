package adapter

import (
	"testing"

	"github.com/softib/softib/internal/memory"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

// A child that holds the descriptor keeps a dead program's queue pairs alive.
func TestGoneProgramLeavesNoTimer(t *testing.T) {
	a, b := pair(t, wire.RC)
	a.port(1).Tap = func(*wire.Train) {}
	a.post(a.request(work.Write, b, 8))
	a.gone = true
	a.post(a.request(work.Write, b, 8))
	if a.qp.timer.Running() {
		t.Fatal("a deadline that nothing will clear is still set, and would fire without end")
	}
}

func TestOverrunAndFaultInOneTrain(t *testing.T) {
	a, b := pair(t, wire.UC)
	_ = b.cq.Queue.(*work.LocalCompletionQueue).Resize(0)
	b.holeFrom, b.holeTo = base+100, base+200
	b.postReceive(1, b.sge(0, 8))
	b.postReceive(2, b.sge(100, 500_000))
	a.post(a.request(work.Send, b, 8), a.request(work.Send, b, 500_000))
	b.wantState(Error, CQError, QPFatal)
}

// inSQE returns a UC pair whose a has failed a send.
func inSQE(t *testing.T) (a, b *side) {
	a, b = pair(t, wire.UC)
	a.post(a.request(work.Read, b, 8))
	a.want(work.LocalOperationError)
	a.wantState(SQE)
	return a, b
}

func TestOverrunOnLeavingSQEIsFatal(t *testing.T) {
	a, _ := inSQE(t)
	_ = a.cq.Queue.(*work.LocalCompletionQueue).Resize(0)
	a.qp.SendQueue.(*work.LocalSendQueue).Post()
	a.modify(QPAttr{State: RTS}, AttrState)
	a.wantState(Error, CQError, QPFatal)
}

// hookedQueue calls look whenever the adapter looks at it.
type hookedQueue struct {
	*work.LocalSendQueue
	look func(*work.LocalSendQueue)
}

func (q hookedQueue) Pending() int {
	q.look(q.LocalSendQueue)
	return q.LocalSendQueue.Pending()
}

func TestLeavingSQEEndsThoughAThreadKeepsPosting(t *testing.T) {
	a, _ := inSQE(t)
	const patience = 1000
	looks := 0
	a.qp.requester.Init(&a.qp.env, hookedQueue{a.qp.SendQueue.(*work.LocalSendQueue), func(q *work.LocalSendQueue) {
		if a.qp.state == SQE && looks < patience {
			looks++
			q.Post()
		}
	}})
	a.qp.requester.Flush("a send failed")
	a.modify(QPAttr{State: RTS}, AttrState)
	if looks == patience {
		t.Fatal("the command lasted as long as the program posted")
	}
	a.want(work.Flushed)
}

func TestFetchedDatagramSurvivesASmallerPortMTU(t *testing.T) {
	a, b := pair(t, wire.UD)
	b.postReceive(1, b.sge(0, 5000))
	wr := a.request(work.Send, b, 4000)
	b.postReceive(2, b.sge(0, 5000))
	a.post(wr)
	a.post(wr, wr) // the last is fetched, and waits for b to post a receive
	a.port(1).MTU = wire.MTU256
	a.modify(QPAttr{QKey: testQKey}, AttrQKey)
	a.wait()
	a.want(work.Success, work.Success, work.Success)
}

func TestWrongMigrationRaisesOneEventForEachArming(t *testing.T) {
	a, b := pair(t, wire.RC)
	for range 2 {
		b.modify(QPAttr{AltPath: a.address(2, 2), AltPort: 2, Migration: Armed}, AttrAlternate|AttrMigration)
		a.post(a.request(work.Write, b, 8), a.request(work.Write, b, 8))
		a.loop.Advance(3 * defaultAttr().Timeout.Duration())
		b.wantState(RTS, PathMigrationError)
	}
}

// blank is a Space in which every access succeeds at no cost.
type blank struct{ memory.Space }

func (blank) Read(p []memory.Piece) (int, error) { return len(p), nil }

func TestRepeatedAtomicIsNotAnsweredFromBeforeThePSNWrapped(t *testing.T) {
	_, b := pair(t, wire.RC, func(_, b *QPAttr) { b.PathMTU, b.MaxDestRdAtomic = wire.MTU256, 8 })
	var original uint64
	b.port(1).Tap = func(t *wire.Train) { original = t.Bursts[0].Original }
	take := func(burst wire.Burst) {
		burst.Flags = wire.Only
		train := &wire.Train{MTU: wire.MTU256, PKey: wire.DefaultPKey, DestQP: b.qp.Num, Bursts: []wire.Burst{burst}}
		b.a.qp.path.route(&train.Route)
		b.loop.Do(func() { b.port(1).Arrive(train) })
	}
	add := wire.Burst{Op: wire.FetchAdd, PSN: b.qp.responder.PSN(), Addr: base, RKey: b.mr.Key(), Operands: wire.Operands{SwapOrAdd: 1}}
	take(add)
	key := must(b.pd.DMARegion(blank{}, work.RemoteRead)).Key()
	for _, packets := range []uint32{wire.PSNWindow, wire.PSNWindow - 1} {
		take(wire.Burst{Op: wire.Read, PSN: b.qp.responder.PSN(), RKey: key, Length: packets * 256})
	}
	take(add)
	take(add)
	if original != 1 {
		t.Fatalf("the repeat was told of the value %d, want 1", original)
	}
}

// broken is a Space with a bug.
type broken struct{ memory.Space }

func (broken) Read([]memory.Piece) (int, error)  { panic("a bug") }
func (broken) Write([]memory.Piece) (int, error) { panic("a bug") }

func TestPanicCostsOneQueuePair(t *testing.T) {
	for _, inSender := range []bool{true, false} {
		a, b := pair(t, wire.RC)
		wr, victim, other := a.request(work.Write, b, 8), b, a
		if inSender {
			victim, other = a, b
		}
		victim.ctx.Program.Notify = nil
		if key := must(victim.pd.DMARegion(broken{}, allAccess)).Key(); inSender {
			wr.SGEs[0].Key = key
		} else {
			wr.RKey = key
		}
		victim.postReceive(1)
		a.post(wr)
		victim.wantState(Error, QPFatal)
		victim.wantFailure(work.Flushed, bugCause)
		other.wantState(RTS)

		a.qp, b.qp = nil, nil
		a.connect(wire.RC)
		a.post(a.request(work.Write, b, 8))
		a.want(work.Success)
	}
}

func TestDatagramIsFlushedFromAQueuePairThatNeverHadAPort(t *testing.T) {
	a, b := pair(t, wire.UD)
	a.modify(QPAttr{State: Reset}, AttrState)
	a.loop.Do(func() { a.ctx.Inject(Event{Type: QPFatal, QP: a.qp, Cause: "the test wants it"}) })
	a.post(a.request(work.Send, b, 8))
	a.wantFailure(work.Flushed, "the test wants it")
}
