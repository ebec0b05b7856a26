package adapter

import (
	"errors"
	"net/netip"
	"strings"
	"syscall"
	"time"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/memory"
	"github.com/softib/softib/internal/model"
	"github.com/softib/softib/internal/why"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

// tester is what testing.T and rapid.T share.
type tester interface {
	Helper()
	Fatalf(string, ...any)
}

const (
	base      = 0x10000
	heapSize  = 1 << 20
	allAccess = work.LocalWrite | work.RemoteWrite | work.RemoteRead | work.RemoteAtomic | work.WindowBind | work.FlushGlobal
	testQKey  = 0x1111
)

// heap is a Space of bytes from base on, with a hole that faults.
type heap struct {
	bytes            []byte
	holeFrom, holeTo uint64
	gone             bool
}

func (h *heap) each(pieces []memory.Piece, move func(ours, theirs []byte)) (int, error) {
	for i, p := range pieces {
		end := p.Addr + uint64(len(p.Data))
		if h.gone {
			return i, memory.ErrGone
		}
		if p.Addr < base || end > base+uint64(len(h.bytes)) || p.Addr < h.holeTo && end > h.holeFrom {
			return i, memory.Fault(p.Addr, len(p.Data))
		}
		move(p.Data, h.bytes[p.Addr-base:end-base])
	}
	return len(pieces), nil
}

func (h *heap) Read(p []memory.Piece) (int, error) {
	return h.each(p, func(ours, theirs []byte) { copy(ours, theirs) })
}

func (h *heap) Write(p []memory.Piece) (int, error) {
	return h.each(p, func(ours, theirs []byte) { copy(theirs, ours) })
}

func (h *heap) Register(addr, _ uint64, _ bool) (*memory.Region, error) {
	return memory.ByAddress(h, addr), nil
}

// rig is three two-port adapters on one switch, in virtual time.
type rig struct {
	t       tester
	loop    *loop.Loop
	fabric  *fabric.Fabric
	a, b, c *side
}

// side is a program on one adapter, with its whole heap registered.
type side struct {
	*rig
	heap
	adapter *Adapter
	ctx     *Context
	pd      *PD
	mr      *MR
	cq      *CQ
	qp      *QP
	events  []EventType
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func newRig(t tester, layer fabric.LinkLayer) *rig {
	r := &rig{t: t, loop: loop.NewVirtual()}
	r.fabric = fabric.New(r.loop, layer)
	sw := r.fabric.AddNode(fabric.NodeInfo{Kind: fabric.Switch, Name: "sw"}, 6)
	sw.Tables.Flood = true
	sw.Tables.LFT, sw.Tables.LFTTop = []fabric.PortNum{fabric.NoRoute, 1, 2, 3, 4, 5, 6}, 6
	driver := NewDriver(r.fabric)
	for i, s := range []**side{&r.a, &r.b, &r.c} {
		node := r.fabric.AddNode(fabric.NodeInfo{Kind: fabric.Adapter, GUID: wire.GUID(i+1) << 8, Name: string(rune('A' + i))}, 2)
		for num := 1; num <= 2; num++ {
			p, lid := &node.Ports[num], 2*i+num
			p.LID = wire.LID(lid)
			p.AddAddress(netip.AddrFrom4([4]byte{127, 77, 0, byte(lid)}))
			fabric.Connect(p, &sw.Ports[lid])
			p.SetState(fabric.Active)
			p.Peer.SetState(fabric.Active)
		}
		*s = r.newSide(driver.Attach(node, "softib0", model.Soft))
	}
	return r
}

// failOnBug keeps QP.recoverPanic from hiding a panic from the tests.
func failOnBug(e why.Entry) {
	if strings.Contains(e.Text, bugCause) {
		panic(e.Text)
	}
}

func (r *rig) newSide(a *Adapter) *side {
	s := &side{rig: r, adapter: a, heap: heap{bytes: make([]byte, heapSize)}}
	s.ctx = a.Open(Client{
		Program: &why.Program{Node: a.Node.Name, Name: "test", PID: 1, Notify: failOnBug},
		OnEvent: func(e Event) { s.events = append(s.events, e.Type) },
	})
	s.pd = must(s.ctx.AllocPD())
	s.mr = must(s.pd.RegisterMR(&s.heap, base, heapSize, base, allAccess))
	s.cq = must(s.ctx.CreateCQ(4096, 0, work.Local{}))
	return s
}

func (s *side) port(num fabric.PortNum) *fabric.Port { return s.adapter.Node.Port(num) }

func (s *side) address(from, to fabric.PortNum) AHAttr {
	p := s.port(to)
	if p.IsRoCE() {
		gid, _ := p.GID(1)
		return AHAttr{Port: from, Global: true, DGID: gid, GIDIndex: 1, HopLimit: 64}
	}
	return AHAttr{Port: from, DLID: p.LID}
}

func (s *side) create(service wire.Service, srq *SRQ) {
	s.qp = must(s.pd.CreateQP(QPInit{Service: service, SendCQ: s.cq, ReceiveCQ: s.cq, SRQ: srq,
		Capacity: Capacity{SendDepth: 1024, ReceiveDepth: 1024, SendSGEs: 4, ReceiveSGEs: 4, Inline: 256}}, work.Local{}))
}

func defaultAttr() QPAttr {
	return QPAttr{
		Access: allAccess, Port: 1, QKey: testQKey, PathMTU: wire.MTU1024, SendPSN: 0xfffff0, ReceivePSN: 0xfffff0,
		Timeout: 14, RetryCount: 7, RNRRetry: 7, MinRNRTimer: 12, MaxRdAtomic: 4, MaxDestRdAtomic: 4,
	}
}

// raiseTo takes the queue pair from RESET up to a state.
func (s *side) raiseTo(last State, attr QPAttr) {
	for state := Init; state <= last; state++ {
		attr.State = state
		s.modify(attr, rules[transition{state - 1, state}].required&attributesOf[s.qp.Service]|AttrState)
	}
}

func (s *side) modify(attr QPAttr, mask AttrMask) {
	s.t.Helper()
	var err error
	s.loop.Do(func() { err = s.qp.Modify(&attr, mask) })
	if err != nil {
		s.t.Fatalf("%v", err)
	}
}

// connect joins a and b. Each change gets the attributes of a, then of b.
func (r *rig) connect(service wire.Service, changes ...func(a, b *QPAttr)) *rig {
	for _, s := range []*side{r.a, r.b} {
		if s.qp == nil {
			s.create(service, nil)
		}
	}
	a, b := defaultAttr(), defaultAttr()
	a.DestQP, a.Path = r.b.qp.Num, r.b.address(1, 1)
	b.DestQP, b.Path = r.a.qp.Num, r.a.address(1, 1)
	for _, change := range changes {
		change(&a, &b)
	}
	r.a.raiseTo(RTS, a)
	r.b.raiseTo(RTS, b)
	return r
}

func pair(t tester, service wire.Service, changes ...func(a, b *QPAttr)) (a, b *side) {
	r := newRig(t, fabric.InfiniBand).connect(service, changes...)
	return r.a, r.b
}

func (s *side) sge(offset, length int) work.SGE {
	return work.SGE{Addr: base + uint64(offset), Length: uint32(length), Key: s.mr.Key()}
}

// request returns a signaled request for the start of both heaps.
func (s *side) request(op work.Opcode, peer *side, length int) work.SendRequest {
	wr := work.SendRequest{Opcode: op, Flags: work.Signaled, SGEs: []work.SGE{s.sge(0, length)}, RemoteAddr: base, RKey: peer.mr.Key()}
	if s.qp.Service == wire.UD {
		wr.To = work.Datagram{AH: must(s.pd.CreateAH(peer.address(1, 1))).Number, QP: peer.qp.Num, QKey: testQKey}
	}
	if s.qp.Service == wire.DC {
		return s.addressed(wr, peer)
	}
	return wr
}

func (s *side) post(requests ...work.SendRequest) {
	s.loop.Do(func() {
		for _, wr := range requests {
			slot := s.qp.SendQueue.(*work.LocalSendQueue).Post()
			sges, inline := append(slot.SGEs, wr.SGEs...), append(slot.Inline, wr.Inline...)
			*slot = wr
			slot.SGEs, slot.Inline = sges, inline
		}
		s.qp.Doorbell()
	})
}

func (s *side) postReceive(id uint64, sges ...work.SGE) {
	queue := s.qp.ReceiveQueue
	if queue == nil {
		queue = s.qp.SRQ.Queue
	}
	wr := queue.(*work.LocalReceiveQueue).Post()
	wr.WRID, wr.SGEs = id, append(wr.SGEs, sges...)
}

func (s *side) poll() (all []work.Completion) {
	queue := s.cq.Queue.(*work.LocalCompletionQueue)
	for c := queue.Poll(); c != nil; c = queue.Poll() {
		all = append(all, *c)
	}
	return all
}

// want takes the completions that are there, which must have just these statuses.
func (s *side) want(statuses ...work.Status) []work.Completion {
	s.t.Helper()
	got := s.poll()
	ok := len(got) == len(statuses)
	for i := 0; ok && i < len(got); i++ {
		ok = got[i].Status == statuses[i]
	}
	if !ok {
		s.t.Fatalf("%v completed %+v, want the statuses %v", s.adapter.Node, got, statuses)
	}
	return got
}

func (s *side) wantFailure(status work.Status, cause string) {
	s.t.Helper()
	if got := s.want(status)[0].Cause; !strings.Contains(got, cause) {
		s.t.Fatalf("the cause is %q, want %q in it", got, cause)
	}
}

func (s *side) wantState(state State, events ...EventType) {
	s.t.Helper()
	ok := s.qp.State() == state && len(events) == len(s.events)
	for i := 0; ok && i < len(events); i++ {
		ok = events[i] == s.events[i]
	}
	if !ok {
		s.t.Fatalf("%v is in %v after %v, want %v after %v", s.qp, s.qp.State(), s.events, state, events)
	}
	s.events = nil
}

func (r *rig) wantLogged(text string) {
	r.t.Helper()
	for _, e := range r.fabric.Why.Entries() {
		if strings.Contains(e.String(), text) {
			return
		}
	}
	r.t.Fatalf("the log lacks %q: %v", text, r.fabric.Why.Entries())
}

func wantRefusal(t tester, err error, errno syscall.Errno, text string) {
	t.Helper()
	if !errors.Is(err, errno) || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v (%v), want %v with %q", err, why.Errno(err), errno, text)
	}
}

func (r *rig) wait() { r.loop.Advance(time.Minute) }

func (s *side) fill() {
	for i := range s.bytes {
		s.bytes[i] = byte(i + i>>8 + s.adapter.Node.Index*31)
	}
}
