package adapter

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

// ledger follows one queue's requests, whose IDs count up from 1.
type ledger struct {
	posted, completed uint64
	owed              []uint64 // those that must complete
}

func (l *ledger) post(mustComplete bool) uint64 {
	l.posted++
	if mustComplete {
		l.owed = append(l.owed, l.posted)
	}
	return l.posted
}

func (l *ledger) complete(id uint64) bool {
	ok := id > l.completed && id <= l.posted && (len(l.owed) == 0 || id <= l.owed[0])
	l.completed = id
	if len(l.owed) > 0 && l.owed[0] == id {
		l.owed = l.owed[1:]
	}
	return ok
}

// randomProgram is a program that does anything at any time.
type randomProgram struct {
	*side
	*rand.Rand
	peer            *randomProgram
	sends, receives ledger
	statuses        map[work.Status]int
}

func (m *randomProgram) rarely() bool { return m.IntN(25) == 0 }

func (m *randomProgram) list(length int) (sges []work.SGE) {
	for parts := 1 + m.IntN(3); parts > 0; parts-- {
		sge := m.sge(m.IntN(heapSize/2), length/parts)
		length -= int(sge.Length)
		if m.rarely() && m.IntN(3) == 0 {
			sge.Length = m.Uint32()
		}
		sges = append(sges, sge)
	}
	return sges
}

func (m *randomProgram) send() {
	opcodes := map[wire.Service][]work.Opcode{wire.RC: rcOpcodes, wire.DC: rcOpcodes, wire.UC: ucOpcodes, wire.UD: {work.Send, work.Nop}}[m.qp.Service]
	wr := m.request(opcodes[m.IntN(len(opcodes))], m.peer.side, 0)
	wr.SGEs, wr.Flags = m.list(8+m.IntN(4000)), work.SendFlags(m.IntN(int(work.Inline)))
	if m.rarely() {
		wr.Opcode, wr.Flags, wr.Inline = work.Opcode(m.IntN(int(work.ConfigureKey)+2)), work.SendFlags(m.Uint32()), make([]byte, m.IntN(10))
		wr.RemoteAddr, wr.Immediate, wr.Binding.Key = base+m.Uint64N(2*heapSize), uint32(m.mr.Key()), m.mr.Key()
	}
	if m.IntN(500) == 0 {
		wr.Malformed = "it is garbage"
	}
	if m.qp.CheckPost() == nil {
		wr.WRID = m.sends.post(wr.Flags&work.Signaled != 0)
		m.post(wr)
	}
}

// try makes a change that may be refused, and collects first what a reset would make ambiguous.
func (m *randomProgram) try(attr QPAttr, mask AttrMask) {
	m.collect()
	m.loop.Do(func() { _ = m.qp.Modify(&attr, mask) })
	if m.qp.state == Reset {
		m.sends = ledger{posted: m.sends.posted, completed: m.sends.posted}
		m.receives.owed = nil
	}
}

func (m *randomProgram) reconnect() {
	m.try(QPAttr{State: Reset}, AttrState)
	attr := defaultAttr()
	attr.DestQP, attr.Path = m.peer.qp.Num, m.peer.address(1, 1)
	attr.Timeout, attr.RNRRetry, attr.MinRNRTimer, attr.MaxRdAtomic = 5, uint8(m.IntN(8)), 5, uint8(m.IntN(6))
	m.raiseTo(RTS, attr)
}

func (m *randomProgram) act() {
	switch n := m.IntN(100); {
	case n < 35:
		m.send()
	case n < 60 && m.qp.state != Reset:
		m.postReceive(m.receives.post(m.qp.SRQ == nil), m.list(3900+m.IntN(4000))...)
	case n < 80:
		m.loop.Advance(time.Duration(1<<m.IntN(10)) * time.Microsecond)
	case n < 88:
		m.try(QPAttr{State: []State{RTS, RTS, RTS, SQD, State(m.IntN(8))}[m.IntN(5)]}, AttrState)
	case n < 90:
		m.try(QPAttr{AltPath: m.peer.address(2, 2), AltPort: 2, AltTimeout: 5, Migration: Migration(m.IntN(3))}, AttrAlternate|AttrMigration)
	case n < 91:
		m.try(QPAttr{MaxRdAtomic: uint8(m.IntN(6)), MaxDestRdAtomic: uint8(m.IntN(6))}, AttrMaxRdAtomic|AttrMaxDestRdAtomic)
	case n < 92:
		_ = m.mr.Deregister()
		m.mr = must(m.pd.RegisterMR(&m.heap, base, heapSize, base, allAccess))
	case n < 93:
		m.holeFrom = base + m.Uint64N(heapSize/2)
		m.holeTo = m.holeFrom + 30_000
	case n < 94:
		_ = m.cq.Resize(1<<m.IntN(16), m.cq.Queue.(*work.LocalCompletionQueue).Resize)
	case m.qp.state == Error || m.qp.state == Reset:
		m.reconnect()
		m.peer.reconnect()
	}
}

func (m *randomProgram) collect() {
	for _, c := range m.poll() {
		queue := &m.sends
		if c.Opcode&work.WCReceive != 0 {
			queue = &m.receives
		}
		m.statuses[c.Status]++
		if !queue.complete(c.WRID) {
			m.t.Fatalf("%v: %+v is repeated, or out of order before %v", m.qp, c, queue.owed)
		}
	}
}

func TestAnyProgramGetsEachCompletionOnceAndInOrder(t *testing.T) {
	statuses := map[work.Status]int{}
	for seed := range uint64(150) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			r, random := newRig(t, fabric.InfiniBand), rand.New(rand.NewPCG(seed, 0))
			both := []*randomProgram{{side: r.a, Rand: random, statuses: statuses}, {side: r.b, Rand: random, statuses: statuses}}
			for i, m := range both {
				var srq *SRQ
				m.peer = both[1-i]
				if random.IntN(4) == 0 {
					srq = must(m.pd.CreateSRQ(1024, 4, work.Local{}))
				}
				if m.create([]wire.Service{wire.RC, wire.RC, wire.UC, wire.UD}[seed%4], srq); seed%3 != 0 {
					impair(m.port(1), random, 0.03, 0.03, 0.03)
				}
			}
			both[0].reconnect()
			both[1].reconnect()
			for range 600 {
				m := both[random.IntN(2)]
				m.act()
				m.collect()
			}
			for _, m := range both {
				m.try(QPAttr{State: Error}, AttrState)
				m.loop.Advance(lastFlushPoll)
				m.collect()
				if len(m.sends.owed)+len(m.receives.owed) > 0 && !m.cq.overrun {
					t.Fatalf("%v never completed the sends %v and the receives %v", m.qp, m.sends.owed, m.receives.owed)
				}
				m.loop.Do(m.ctx.Close)
			}
			r.wait()
		})
	}
	for _, status := range []work.Status{work.Success, work.Flushed, work.LocalLengthError, work.LocalOperationError,
		work.LocalProtectionError, work.RemoteAccessError, work.RemoteInvalidRequest, work.RetryExceeded, work.RNRRetryExceeded} {
		if statuses[status] == 0 {
			t.Errorf("no request ended with %v: the programs were too tame to prove much", status)
		}
	}
}

// Two DCIs do anything to two DCTs. Each send completes once and in order, and each receive that a DCT took comes back once.
func TestAnyDCIGetsEachCompletionOnceAndCostsNoReceive(t *testing.T) {
	const receives = 200
	statuses := map[work.Status]int{}
	for seed := range uint64(40) {
		r, random := newDCRig(t, fabric.InfiniBand), rand.New(rand.NewPCG(seed, 0))
		var initiators, targets []*randomProgram
		for _, s := range []*side{r.a, r.c} {
			initiators = append(initiators, &randomProgram{side: s.createDCI(), Rand: random, statuses: statuses})
		}
		for _, s := range []*side{r.b, r.c.sibling()} {
			targets = append(targets, &randomProgram{side: s.createDCT().raiseDC(defaultAttr())})
			for id := range uint64(receives) {
				s.postReceive(id, s.sge(0, 3900))
			}
		}
		for _, s := range []*side{r.a, r.b, r.c} {
			impair(s.port(1), random, 0.05, 0.05, 0.05)
		}
		for range 600 {
			m := initiators[random.IntN(2)]
			m.peer = targets[random.IntN(2)]
			switch n := m.IntN(100); {
			case m.qp.state != RTS, n < 3:
				m.try(QPAttr{State: Reset}, AttrState)
				attr := defaultAttr()
				attr.Timeout, attr.RetryCount = 5, uint8(m.IntN(8))
				m.raiseDC(attr)
			case n < 5:
				m.try(QPAttr{State: Error}, AttrState)
			case n < 45:
				m.send()
			default:
				m.loop.Advance(time.Duration(1<<m.IntN(10)) * time.Microsecond)
			}
			m.collect()
		}
		r.wait()
		for _, m := range initiators {
			m.collect()
			if len(m.sends.owed) > 0 {
				t.Fatalf("seed %d: %v never completed the sends %v", seed, m.qp, m.sends.owed)
			}
		}
		for _, m := range targets {
			returned := map[uint64]int{}
			for _, c := range m.poll() {
				returned[c.WRID]++
				statuses[c.Status]++
			}
			for id := range uint64(receives - m.qp.SRQ.Queue.Pending()) {
				if returned[id] != 1 {
					t.Fatalf("seed %d: receive %d came back %d times", seed, id, returned[id])
				}
			}
			m.wantState(RTR)
			m.wantConnections(0)
		}
	}
	for _, status := range []work.Status{work.Success, work.Flushed, work.RemoteAborted, work.LocalLengthError, work.RetryExceeded} {
		if statuses[status] == 0 {
			t.Errorf("no request ended with %v: the programs were too tame to prove much", status)
		}
	}
}
