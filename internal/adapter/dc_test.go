package adapter

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/model"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

const testDCKey = 0x1122334455667788

func newDCRig(t tester, layer fabric.LinkLayer) *rig {
	r := newRig(t, layer)
	for _, s := range []*side{r.a, r.b, r.c} {
		s.adapter.Model = model.MLX5
	}
	return r
}

// sibling is another program on the same adapter.
func (s *side) sibling() *side {
	a, m := s.adapter, s.adapter.Model
	a.Model = model.Soft // which allows allAccess
	other := s.newSide(a)
	a.Model = m
	return other
}

func (s *side) createDCI() *side {
	s.qp = must(s.pd.CreateDCI(QPInit{SendCQ: s.cq, Capacity: Capacity{SendDepth: 1024, SendSGEs: 4, Inline: 256}}, work.Local{}))
	return s
}

func (s *side) createDCT() *side {
	s.qp = must(s.pd.CreateDCT(must(s.pd.CreateSRQ(1024, 4, work.Local{})), s.cq, testDCKey))
	return s
}

// raiseDC takes a DCI from RESET to RTS, or a DCT to RTR.
func (s *side) raiseDC(attr QPAttr) *side {
	attr.Path = s.address(1, 1)
	for attr.State = Init; attr.State <= RTS; attr.State++ {
		if r, ok := dcRules[s.qp.Role][transition{attr.State - 1, attr.State}]; ok {
			s.modify(attr, r.required|AttrState)
		}
	}
	return s
}

func dcPair(t tester) (dci, dct *side) {
	r := newDCRig(t, fabric.InfiniBand)
	return r.a.createDCI().raiseDC(defaultAttr()), r.b.createDCT().raiseDC(defaultAttr())
}

// addressed returns the request with a DCT as its destination.
func (s *side) addressed(wr work.SendRequest, to *side) work.SendRequest {
	wr.To, wr.DCKey = work.Datagram{AH: must(s.pd.CreateAH(to.address(1, 1))).Number, QP: to.qp.Num}, testDCKey
	return wr
}

func (s *side) wantConnections(n int) {
	s.t.Helper()
	got := len(s.qp.dct().connections)
	if got != n {
		s.t.Fatalf("%v has %d connections, want %d", s.qp, got, n)
	}
}

func badLinks(t *rapid.T, sides ...*side) {
	random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
	rate := func(name string) float64 { return rapid.SampledFrom([]float64{0.08, 0.02, 0}).Draw(t, name) }
	drop, repeat, reorder := rate("drop"), rate("repeat"), rate("reorder")
	for _, s := range sides {
		impair(s.port(1), random, drop, repeat, reorder)
	}
}

var bothLayers = rapid.SampledFrom([]fabric.LinkLayer{fabric.InfiniBand, fabric.Ethernet})

// One DCI runs RC's random programs, and between their requests turns to another target, so that it connects again and again.
func TestDCDeliversExactlyOnceOverABadLink(t *testing.T) {
	var retransmits, duplicates, rnr, connects uint64
	rapid.Check(t, func(t *rapid.T) {
		r := newDCRig(t, bothLayers.Draw(t, "layer"))
		p := drawProgram(t, r.a, r.b, rcOpcodes)
		initiator, target := defaultAttr(), defaultAttr()
		p.attributes(&initiator, &target)
		r.a.createDCI().raiseDC(initiator)
		r.b.createDCT().raiseDC(target)
		r.c.createDCT().raiseDC(target)
		badLinks(t, r.a, r.b, r.c)
		gap := rapid.SampledFrom([]time.Duration{0, time.Millisecond}).Draw(t, "between receives")
		for id, sges := range p.receives {
			r.loop.After(time.Duration(id)*gap, func() { r.b.postReceive(uint64(id), sges...) })
		}
		for _, wr := range p.requests {
			if rapid.IntRange(0, 3).Draw(t, "detour") == 0 {
				r.a.post(r.a.addressed(work.SendRequest{Opcode: work.Write}, r.c))
			}
			r.a.post(r.a.addressed(wr, r.b))
			r.loop.Advance(rapid.SampledFrom([]time.Duration{0, 0, time.Microsecond, idleTicks * dciTick}).Draw(t, "pause"))
		}
		r.wait()
		p.check(t, r.a, r.b)
		r.b.wantConnections(0)
		r.c.wantConnections(0)
		sender, receiver := &r.a.adapter.counters[1], &r.b.adapter.counters[1]
		retransmits, rnr = retransmits+sender.Retransmits, rnr+sender.RNRNaks
		duplicates, connects = duplicates+receiver.Duplicates, connects+receiver.DCConnects
	})
	if retransmits == 0 || duplicates == 0 || rnr == 0 || connects == 0 {
		t.Errorf("%d retransmits, %d duplicates, %d RNR NAKs and %d connects: too few to prove anything", retransmits, duplicates, rnr, connects)
	}
}

// Each DCI adds 1 to each DCT's counter, and sends it messages of several packets, which arrive between those of the others.
func TestManyInitiatorsShareManyTargets(t *testing.T) {
	const length, counter, rounds = 3000, heapSize - 8, 12
	rapid.Check(t, func(t *rapid.T) {
		r := newDCRig(t, bothLayers.Draw(t, "layer"))
		initiators, targets := []*side{r.a, r.a.sibling(), r.c}, []*side{r.b, r.b.sibling(), r.c.sibling()}
		for _, s := range targets {
			s.createDCT().raiseDC(defaultAttr())
			for i := range rounds * len(initiators) {
				s.postReceive(uint64(i), s.sge(i*length, length))
			}
		}
		badLinks(t, r.a, r.b, r.c)
		visits, turns := map[*side][]*side{}, map[*side]int{}
		for n, s := range initiators {
			s.createDCI().raiseDC(defaultAttr())
			copy(s.bytes, bytes.Repeat([]byte{byte(n + 1)}, length))
			for round := range rounds {
				to := targets[rapid.IntRange(0, len(targets)-1).Draw(t, "target")]
				add, send := s.request(work.FetchAdd, to, 8), s.request(work.SendImmediate, to, length)
				add.SGEs[0], add.RemoteAddr, add.Operands.SwapOrAdd = s.sge(upperHalf+8*round, 8), base+counter, 1
				send.Immediate = uint32(n<<8 | round)
				s.post(add, send)
				visits[s], turns[to] = append(visits[s], to), turns[to]+1
			}
		}
		r.wait()
		tickets := map[*side][]uint64{}
		for _, s := range initiators {
			s.want(make([]work.Status, 2*rounds)...)
			for round, to := range visits[s] {
				tickets[to] = append(tickets[to], binary.NativeEndian.Uint64(s.bytes[upperHalf+8*round:]))
			}
		}
		for _, s := range targets {
			slices.Sort(tickets[s])
			total := binary.NativeEndian.Uint64(s.bytes[counter:])
			if total != uint64(turns[s]) || len(slices.Compact(tickets[s])) != turns[s] {
				t.Fatalf("%d additions left %d, and returned %v", turns[s], total, tickets[s])
			}
			next := map[int]int{}
			for _, c := range s.want(make([]work.Status, turns[s])...) {
				n, round := int(c.Immediate>>8), int(c.Immediate&0xff)
				from := initiators[n]
				if round < next[n] || visits[from][round] != s || c.SrcQP != from.qp.Num || c.QP != s.qp.Num {
					t.Fatalf("%+v is repeated, out of order, or from another sender", c)
				}
				if !bytes.Equal(s.bytes[c.WRID*length:][:length], from.bytes[:length]) {
					t.Fatalf("the message of %+v is mixed with another", c)
				}
				next[n] = round + 1
			}
			s.wantConnections(0)
		}
	})
}

func TestACopyOfAWholeDCConnectionChangesNothing(t *testing.T) {
	a, b := dcPair(t)
	var sent []*wire.Train
	a.port(1).Tap = func(t *wire.Train) {
		sent = append(sent, t.With(t.Bursts...))
		a.port(1).Peer.Arrive(t)
	}
	add := a.request(work.FetchAdd, b, 8)
	add.Operands.SwapOrAdd = 1
	a.post(add)
	a.wait()
	a.want(work.Success)
	for _, train := range sent[:len(sent)-1] { // all but the disconnect
		a.loop.Do(func() { a.port(1).Peer.Arrive(train) })
	}
	a.wait()
	total := binary.NativeEndian.Uint64(b.bytes)
	if len(sent) != 3 || total != 1 {
		t.Errorf("after %d trains and their copies the counter is %d, want 3 and 1", len(sent), total)
	}
	b.wantConnections(0)
}

func TestADCTOutlivesItsInitiatorsErrors(t *testing.T) {
	for _, c := range []struct {
		spoil   func(wr *work.SendRequest, dct *side)
		status  work.Status
		cause   string
		receive []work.Status
	}{
		{func(wr *work.SendRequest, _ *side) { wr.DCKey++ }, work.RemoteAccessError, "does not have the DC access key 0x1122334455667789", nil},
		{func(wr *work.SendRequest, _ *side) { wr.RKey ^= 1 }, work.RemoteAccessError, "is not current", nil},
		{func(wr *work.SendRequest, _ *side) { wr.To.QP++ }, work.RetryExceeded, "has no qp", nil},
		{func(wr *work.SendRequest, _ *side) { wr.To.AH++ }, work.LocalOperationError, "address handle does not exist", nil},
		{func(wr *work.SendRequest, _ *side) { wr.Opcode = work.Send }, work.RNRRetryExceeded, "has no receive posted", nil},
		{func(wr *work.SendRequest, dct *side) {
			wr.Opcode = work.Send
			dct.postReceive(1, dct.sge(0, 4))
		}, work.RemoteInvalidRequest, "longer than the receive", []work.Status{work.LocalLengthError}},
	} {
		r, attr := newDCRig(t, fabric.InfiniBand), defaultAttr()
		attr.RNRRetry = 2
		a, b := r.a.createDCI().raiseDC(attr), r.b.createDCT().raiseDC(attr)
		wr := a.request(work.Write, b, 100)
		c.spoil(&wr, b)
		a.post(wr)
		r.wait()
		a.wantFailure(c.status, c.cause)
		a.wantState(Error)
		b.want(c.receive...)
		b.wantState(RTR)
		b.wantConnections(0)

		a.modify(QPAttr{State: Reset}, AttrState)
		a.raiseDC(attr).post(a.request(work.Write, b, 100))
		a.want(work.Success)
	}
}

// beginMessage leaves a receive of the DCT half filled.
func beginMessage(dci, dct *side) {
	dci.port(1).Tap = func(t *wire.Train) {
		for _, packet := range packets(t) {
			if packet.Bursts[0].Op != wire.Send || packet.Bursts[0].Has(wire.First) {
				dci.port(1).Peer.Arrive(packet)
			}
		}
	}
	dct.postReceive(7, dct.sge(0, 4000))
	dci.post(dci.request(work.Send, dct, 4000))
	dct.wantConnections(1)
	dct.want()
}

func TestADCTFreesWhatAnInitiatorLeaves(t *testing.T) {
	for cause, leave := range map[string]func(dci *side){
		"left in the middle": func(dci *side) { dci.loop.Do(dci.ctx.Close) },
		"fell silent": func(dci *side) {
			dci.port(1).Tap = func(*wire.Train) {}
			dci.wait()
		},
		"began a new connection": func(dci *side) {
			dci.port(1).Tap = func(*wire.Train) {}
			dci.modify(QPAttr{State: Reset}, AttrState)
			dci.port(1).Tap = nil
			dci.raiseDC(defaultAttr()).post(dci.request(work.Write, dci.b, 0))
			dci.loop.Advance(idleTicks * dciTick)
		},
	} {
		a, b := dcPair(t)
		beginMessage(a, b)
		leave(a)
		b.wantFailure(work.RemoteAborted, cause)
		b.wantConnections(0)
		b.wantState(RTR)
	}
}

func TestADCConnectionOutlastsItsInitiatorsRetries(t *testing.T) {
	r, attr := newDCRig(t, fabric.InfiniBand), defaultAttr()
	attr.Timeout = 22 // 17 s
	a, b := r.a.createDCI().raiseDC(attr), r.b.createDCT().raiseDC(attr)
	beginMessage(a, b)
	a.port(1).Tap = func(*wire.Train) {}
	r.wait()
	a.port(1).Tap = nil
	r.wait()
	a.want(work.Success)
	b.want(work.Success)
}

func TestADCTServesABoundedNumberOfInitiators(t *testing.T) {
	a, b := dcPair(t)
	b.port(1).Tap = func(*wire.Train) {}
	connect := wire.Train{
		Route: wire.Route{SLID: a.port(1).LID, DLID: b.port(1).LID}, Service: wire.DC, MTU: wire.MTU1024, PKey: wire.DefaultPKey,
		DestQP: b.qp.Num, DC: wire.DCETH{Key: testDCKey, Initiator: 1}, Bursts: []wire.Burst{{Op: wire.Connect, Flags: wire.Only}},
	}
	b.loop.Do(func() {
		for connect.SrcQP = range maxDCConnections + 10 {
			b.port(1).Arrive(&connect)
		}
	})
	b.wantConnections(maxDCConnections)
	b.wait()
	b.wantConnections(0)
	if len(b.qp.dct().spare) > spareDCConnections || b.qp.dct().ticker.Running() {
		t.Error("an idle DCT keeps its connections' memory, or its timer")
	}
}

func TestChangingTargetsAllocatesNothing(t *testing.T) {
	a, b := dcPair(t)
	c := a.c.createDCT().raiseDC(defaultAttr())
	requests := []work.SendRequest{a.request(work.Read, b, 100), a.request(work.Read, c, 100)}
	queue := a.cq.Queue.(*work.LocalCompletionQueue)
	allocations := testing.AllocsPerRun(200, func() {
		a.post(requests...)
		for range requests {
			if queue.Poll().Status != work.Success {
				t.Fatal("a READ failed")
			}
		}
	})
	connects := b.adapter.counters[1].DCConnects
	if allocations > 0 || connects != 201 {
		t.Errorf("%v allocations a round and %d connects, want 0 and 201", allocations, connects)
	}
}

func TestDCQueuePairsHaveTheirOwnAttributes(t *testing.T) {
	r := newDCRig(t, fabric.Ethernet)
	a, b := r.a.createDCI(), r.b.createDCT()
	try := func(s *side, state State, mask AttrMask) (err error) {
		attr := defaultAttr()
		attr.State, attr.Path = state, AHAttr{Port: 1, Global: true, GIDIndex: 1} // with no destination
		r.loop.Do(func() { err = s.qp.Modify(&attr, mask|AttrState) })
		return err
	}
	const initial = AttrPKeyIndex | AttrPort
	wantRefusal(t, try(a, Init, initial|AttrAccess), syscall.EINVAL, "has IBV_QP_ACCESS_FLAGS, which this transition of a DCI does not take")
	wantRefusal(t, try(b, Init, initial), syscall.EINVAL, "lacks IBV_QP_ACCESS_FLAGS")
	wantRefusal(t, try(a, Error, 0), syscall.EINVAL, "a DCI has no such transition")
	wantRefusal(t, b.qp.CheckQuery(AttrState), syscall.EINVAL, "only from RTR on")
	for _, err := range []error{
		try(a, Init, initial), try(a, RTR, AttrPathMTU|AttrPath), try(a, Error, 0), try(a, Reset, 0),
		try(b, Init, initial|AttrAccess), try(b, RTR, AttrPathMTU|AttrPath|AttrMinRNRTimer), b.qp.CheckQuery(AttrState | AttrPath),
	} {
		if err != nil {
			t.Error(err)
		}
	}
	for _, state := range []State{RTS, Error, Reset} {
		wantRefusal(t, try(b, state, 0), syscall.EINVAL, "a DCT goes only")
	}
	wantRefusal(t, b.qp.CheckQuery(AttrSendPSN), syscall.EINVAL, "a DCT has no IBV_QP_SQ_PSN")

	_, err := a.pd.CreateDCI(QPInit{SendCQ: a.cq, Capacity: Capacity{ReceiveDepth: 1}}, work.Local{})
	wantRefusal(t, err, syscall.EINVAL, "a DCI receives nothing")
	_, err = b.pd.CreateDCT(nil, b.cq, 0)
	wantRefusal(t, err, syscall.EINVAL, "needs a shared receive queue")
	r.c.adapter.Model = model.MLX4
	wantRefusal(t, r.c.adapter.CheckDC(), syscall.EOPNOTSUPP, "does not support DC")
	r.installUplink(r.a, r.b)
	wantRefusal(t, r.a.adapter.CheckDC(), syscall.EOPNOTSUPP, "no DC under --netdev")
}

func TestStrictFindsABufferThatADCIStillUses(t *testing.T) {
	r := newDCRig(t, fabric.InfiniBand)
	r.fabric.Strict = true
	a, b := r.a.createDCI().raiseDC(defaultAttr()), r.b.createDCT().raiseDC(defaultAttr())
	b.postReceive(1, b.sge(0, 100))
	a.post(a.request(work.Send, b, 100))
	a.bytes[0]++
	r.wait()
	a.want(work.Success)
	b.want(work.Success)
	r.wantLogged("changed while the SEND")
}

func TestAnRCMessageCutShortAbortsItsSharedReceive(t *testing.T) {
	for m, status := range map[*model.Model]work.Status{&model.MLX5: work.RemoteAborted, &model.Soft: work.Flushed} {
		r := newRig(t, fabric.InfiniBand)
		r.b.adapter.Model = *m
		r.b.create(wire.RC, must(r.b.pd.CreateSRQ(4, 1, work.Local{})))
		r.connect(wire.RC)
		r.a.port(1).Tap = func(t *wire.Train) { r.a.port(1).Peer.Arrive(packets(t)[0]) }
		r.b.postReceive(1, r.b.sge(0, 4000))
		r.a.post(r.a.request(work.Send, r.b, 4000))
		r.b.modify(QPAttr{State: Error}, AttrState)
		r.b.want(status)
	}
}

func TestReservedNumbersGoToNoQueuePair(t *testing.T) {
	a := newDCRig(t, fabric.InfiniBand).a
	reserved := must(a.ctx.ReserveQPNs(64))
	*a.ctx.lastQPN() = reserved.First - 1
	if a.createDCI().qp.Num != reserved.First+64 || reserved.First%64 != 0 {
		t.Errorf("64 numbers from %v are reserved, and the next queue pair is %v", reserved.First, a.qp.Num)
	}
	*a.ctx.lastQPN() = reserved.First - 1
	next := must(a.ctx.ReserveQPNs(64))
	if next.First != reserved.First+128 {
		t.Errorf("the range from %v overlaps a queue pair or another range", next.First)
	}
	_, err := a.ctx.ReserveQPNs(3)
	wantRefusal(t, err, syscall.EINVAL, "power of two")
	a.loop.Do(a.ctx.Close)
	if len(a.adapter.reservedQPNs) != 0 {
		t.Error("numbers stay reserved after their context has closed")
	}
}

// FuzzDCPeer plays a peer that sends any packets to a DCT, and to a DCI that awaits a READ. Its input is packets, each after its length.
func FuzzDCPeer(f *testing.F) {
	psn := defaultAttr().SendPSN
	encode := func(seed []byte, header wire.DCETH, b wire.Burst) []byte {
		t := wire.Train{Service: wire.DC, MTU: wire.MTU1024, DC: header, Bursts: []wire.Burst{b}}
		for p := range t.Packets() {
			data := t.AppendDatagram(nil, &p, wire.Envelope{})
			data = data[:len(data)-wire.ICRCLen]
			seed = append(binary.BigEndian.AppendUint16(seed, uint16(len(data))), data...)
		}
		return seed
	}
	for op := wire.Send; op <= wire.ConnectAck; op++ {
		header, opening := wire.DCETH{Key: testDCKey, Initiator: 1, Target: 2}, wire.Connect
		if op.IsResponse() {
			opening = wire.ConnectAck
		}
		b := wire.Burst{Op: op, Flags: wire.Only, PSN: psn, Addr: base, Length: 3000}
		if op <= wire.Write || op == wire.ReadResponse {
			b.Payload = make([]byte, 3000)
		}
		f.Add(encode(encode(nil, header, wire.Burst{Op: opening, Flags: wire.Only, PSN: psn}), header, b))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		r := newDCRig(t, fabric.InfiniBand)
		dct := r.b.createDCT().raiseDC(defaultAttr())
		dci := r.b.sibling().createDCI().raiseDC(defaultAttr())
		r.a.createDCT()
		r.b.port(1).Tap = func(*wire.Train) {}
		key := must(dct.pd.RegisterMR(&dct.heap, base, exposedLen, base, work.LocalWrite|work.RemoteRead|work.RemoteWrite|work.RemoteAtomic)).Key()
		dct.postReceive(1, dct.sge(0, 3000))
		dci.post(dci.request(work.Read, r.a, 3000))
		takePackets(input, func(t *wire.Train) {
			t.Route, t.PKey, t.DestQP = wire.Route{SLID: r.a.port(1).LID, DLID: r.b.port(1).LID}, wire.DefaultPKey, dct.qp.Num
			if t.Bursts[0].Op.IsResponse() {
				t.SrcQP, t.DestQP = r.a.qp.Num, dci.qp.Num
			}
			for i := range t.Bursts {
				t.Bursts[i].RKey = key
			}
			r.loop.Do(func() { r.b.port(1).Arrive(t) })
		})
		r.loop.Advance(2 * dctPatience)
		untouched := make([]byte, heapSize-exposedLen)
		if !bytes.Equal(dct.bytes[exposedLen:], untouched) || !bytes.Equal(dci.bytes[exposedLen:], untouched) {
			t.Fatalf("memory changed outside what the peer was given")
		}
		dct.wantState(RTR)
	})
}
