package timed_test

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/cluster"
	"github.com/softib/softib/internal/cluster/clustertest"
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/memory"
	"github.com/softib/softib/internal/why"
	"github.com/softib/softib/internal/why/whytest"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

const (
	base, heapSize = 0x10000, 1 << 20
	allAccess      = work.LocalWrite | work.RemoteWrite | work.RemoteRead
	qkey           = 0x11
	depth          = 1024

	// edr is the payload rate of 4xEDR in Gb/s: a full packet has 4096 bytes, and 30 of headers, CRCs and delimiters.
	edr = 100 * 4096.0 / (4096 + 30)
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// rig is a cluster in virtual time.
type rig struct {
	clustertest.Cluster
	t *testing.T
}

func newRig(t *testing.T, spec string, shape cluster.Shape) rig {
	if shape.Slowdown == 0 {
		shape.Slowdown = 1
	}
	r := rig{clustertest.New(t, spec, shape), t}
	t.Cleanup(func() { whytest.WantNoBug(t, r.Fabric.Why.Entries()) })
	return r
}

// star has hosts h1 to h6 on ports 1 to 6 of the switch s.
func star(rate string) string {
	text := "version: 1\nrate: " + rate + "\nhosts: {h1: , h2: , h3: , h4: , h5: , h6: }\nswitches: {s: {ports: 6}}\ncables:\n"
	for i := 1; i <= 6; i++ {
		text += fmt.Sprintf("  - h%d s:%d\n", i, i)
	}
	return text
}

// ring has the host hN on port 3 of each switch sN, and port 1 of each leads to the next.
func ring(size int) string {
	var hosts, switches, cables string
	for i := range size {
		hosts += fmt.Sprintf("  h%d:\n", i)
		switches += fmt.Sprintf("  s%d: {ports: 3}\n", i)
		cables += fmt.Sprintf("  - s%d:1 s%d:2\n  - h%d s%d:3\n", i, (i+1)%size, i, i)
	}
	return "version: 1\nhosts:\n" + hosts + "switches:\n" + switches + "cables:\n" + cables
}

// run lets a time pass on the links' clock.
func (r rig) run(d time.Duration) {
	r.Fabric.Loop.Advance(time.Duration(float64(d) * r.Fabric.Slowdown))
}

func (r rig) setQoS(port string, change func(*fabric.QoS)) {
	p := r.At(port)
	qos := *p.QoS()
	change(&qos)
	p.SetQoS(qos)
}

func (r rig) logged(text string) bool {
	for _, e := range r.Fabric.Why.Entries() {
		if strings.Contains(e.Text, text) {
			return true
		}
	}
	return false
}

func (r rig) wantLogged(text string) {
	r.t.Helper()
	if !r.logged(text) {
		r.t.Errorf("softib why lacks %q: %v", text, r.Fabric.Why.Entries())
	}
}

func (r rig) wantNoDiscards() {
	r.t.Helper()
	for _, n := range r.Fabric.Nodes {
		for i := range n.Ports {
			if n.Ports[i].Counters.XmitDiscards != 0 {
				r.t.Errorf("%v discarded %d packets", &n.Ports[i], n.Ports[i].Counters.XmitDiscards)
			}
		}
	}
}

func wantNear(t *testing.T, what string, got, want, tolerance float64) {
	t.Helper()
	if math.Abs(got-want) > tolerance*want {
		t.Errorf("%s is %.4g, want %.4g", what, got, want)
	}
}

// heap is a program's memory. It counts the bytes that arrive.
type heap struct {
	bytes   []byte
	written int
}

func (h *heap) Read(pieces []memory.Piece) (int, error) {
	for _, p := range pieces {
		copy(p.Data, h.bytes[p.Addr-base:])
	}
	return len(pieces), nil
}

func (h *heap) Write(pieces []memory.Piece) (int, error) {
	for _, p := range pieces {
		h.written += copy(h.bytes[p.Addr-base:], p.Data)
	}
	return len(pieces), nil
}

func (h *heap) Register(addr, _ uint64, _ bool) (*memory.Region, error) {
	return memory.ByAddress(h, addr), nil
}

// end is a program with one queue pair.
type end struct {
	rig
	heap
	port *fabric.Port
	pd   *adapter.PD
	mr   *adapter.MR
	cq   *adapter.CQ
	qp   *adapter.QP
}

func (r rig) open(host string) *end {
	h := must(r.Host(host))
	e := &end{rig: r, port: h.Ports[0], heap: heap{bytes: make([]byte, heapSize)}}
	c := h.Adapters()[0].Open(adapter.Client{Program: &why.Program{Node: host, Name: "test", PID: 1}, OnEvent: func(adapter.Event) {}})
	e.pd = must(c.AllocPD())
	e.mr = must(e.pd.RegisterMR(&e.heap, base, heapSize, base, allAccess))
	e.cq = must(c.CreateCQ(2*depth, 0, work.Local{}))
	return e
}

func (e *end) init(service wire.Service) adapter.QPInit {
	return adapter.QPInit{Service: service, SendCQ: e.cq, ReceiveCQ: e.cq, Capacity: adapter.Capacity{SendDepth: depth, ReceiveDepth: depth, SendSGEs: 1, ReceiveSGEs: 1}}
}

func (e *end) address() adapter.AHAttr {
	if e.port.IsRoCE() {
		return adapter.AHAttr{Port: 1, Global: true, DGID: e.port.Address().As16(), GIDIndex: 1, HopLimit: 64}
	}
	return adapter.AHAttr{Port: 1, DLID: e.port.LID}
}

// raise makes a transition for each mask, from RESET on.
func (e *end) raise(attr adapter.QPAttr, masks ...adapter.AttrMask) {
	for i, mask := range masks {
		attr.State = adapter.Init + adapter.State(i)
		if err := e.qp.Modify(&attr, mask|adapter.AttrState); err != nil {
			e.t.Fatal(err)
		}
	}
}

const (
	toInit     = adapter.AttrPort | adapter.AttrPKeyIndex
	toPeer     = adapter.AttrPath | adapter.AttrPathMTU | adapter.AttrDestQP | adapter.AttrReceivePSN
	forRetries = adapter.AttrSendPSN | adapter.AttrTimeout | adapter.AttrRetryCount | adapter.AttrRNRRetry | adapter.AttrMaxRdAtomic
)

var transitions = map[wire.Service][]adapter.AttrMask{
	wire.RC: {toInit | adapter.AttrAccess, toPeer | adapter.AttrMinRNRTimer | adapter.AttrMaxDestRdAtomic, forRetries},
	wire.UC: {toInit | adapter.AttrAccess, toPeer, adapter.AttrSendPSN},
	wire.UD: {toInit | adapter.AttrQKey, 0, adapter.AttrSendPSN},
}

func defaultAttr(peer *end) adapter.QPAttr {
	return adapter.QPAttr{
		Port: 1, Access: allAccess, QKey: qkey, Path: peer.address(), PathMTU: wire.MTU4096, DestQP: peer.qp.Num,
		Timeout: 14, RetryCount: 7, RNRRetry: 7, MinRNRTimer: 12, MaxRdAtomic: 4, MaxDestRdAtomic: 4,
	}
}

// pair is two connected ends, of which one makes the requests.
type pair struct {
	*end
	peer *end
	to   work.Datagram
}

func onSL(sl wire.SL) func(*adapter.QPAttr) { return func(a *adapter.QPAttr) { a.Path.SL = sl } }

func (r rig) connect(service wire.Service, from, to string, changes ...func(*adapter.QPAttr)) *pair {
	p := &pair{end: r.open(from), peer: r.open(to)}
	for _, e := range []*end{p.end, p.peer} {
		e.qp = must(e.pd.CreateQP(e.init(service), work.Local{}))
	}
	for _, ends := range [][2]*end{{p.peer, p.end}, {p.end, p.peer}} {
		attr := defaultAttr(ends[1])
		for _, change := range changes {
			change(&attr)
		}
		ends[0].raise(attr, transitions[service]...)
		p.to = work.Datagram{AH: must(ends[0].pd.CreateAH(attr.Path)).Number, QP: attr.DestQP, QKey: qkey}
	}
	return p
}

func (r rig) openDCT(host string) *end {
	e := r.open(host)
	e.qp = must(e.pd.CreateDCT(must(e.pd.CreateSRQ(1, 1, work.Local{})), e.cq, 0))
	e.raise(defaultAttr(e), toInit|adapter.AttrAccess, adapter.AttrPath|adapter.AttrPathMTU|adapter.AttrMinRNRTimer)
	return e
}

func (r rig) openDCI(host string, target *end) *pair {
	p := &pair{end: r.open(host), peer: target}
	p.qp = must(p.pd.CreateDCI(adapter.QPInit{SendCQ: p.cq, Capacity: adapter.Capacity{SendDepth: depth, SendSGEs: 1}}, work.Local{}))
	p.raise(defaultAttr(target), toInit, adapter.AttrPathMTU, forRetries)
	p.to = work.Datagram{AH: must(p.pd.CreateAH(target.address())).Number, QP: target.qp.Num}
	return p
}

func (e *end) sges(length int) []work.SGE {
	return []work.SGE{{Addr: base, Length: uint32(length), Key: e.mr.Key()}}
}

func (e *end) postReceives(count int) {
	for range count {
		e.qp.ReceiveQueue.(*work.LocalReceiveQueue).Post().SGEs = e.sges(heapSize)
	}
}

// post posts signaled requests, and the receives that they need.
func (p *pair) post(op work.Opcode, count, length int) *pair {
	if op == work.Send && p.peer.qp != nil {
		p.peer.postReceives(count)
	}
	for range count {
		*p.qp.SendQueue.(*work.LocalSendQueue).Post() = work.SendRequest{
			Opcode: op, Flags: work.Signaled, SGEs: p.sges(length), RemoteAddr: base, RKey: p.peer.mr.Key(), To: p.to,
		}
	}
	p.qp.Doorbell()
	return p
}

// stream starts an RC connection that writes for longer than any test measures.
func (r rig) stream(from, to string, changes ...func(*adapter.QPAttr)) *pair {
	return r.connect(wire.RC, from, to, changes...).post(work.Write, 200, heapSize)
}

// rates lets the flows settle, and returns the Gb/s at which each moves payload, on the links' clock.
func (r rig) rates(period time.Duration, pairs ...*pair) []float64 {
	r.run(period / 4)
	for _, p := range pairs {
		p.written, p.peer.written = 0, 0
	}
	r.run(period)
	var rates []float64
	for _, p := range pairs {
		rates = append(rates, 8*float64(p.written+p.peer.written)/float64(period))
	}
	return rates
}

func (r rig) wantRates(pairs []*pair, want ...float64) {
	r.t.Helper()
	for i, got := range r.rates(time.Millisecond, pairs...) {
		wantNear(r.t, fmt.Sprintf("the rate of flow %d in Gb/s", i), got, want[i], 0.03)
	}
}

// completions takes the completions that are there, and returns how many succeeded, and the first that did not.
func (e *end) completions() (successes int, failure work.Completion) {
	queue := e.cq.Queue.(*work.LocalCompletionQueue)
	for c := queue.Poll(); c != nil; c = queue.Poll() {
		if c.Status == work.Success {
			successes++
		} else if failure.Status == work.Success {
			failure = *c
		}
	}
	return successes, failure
}

func (e *end) wantSuccesses(want int) {
	e.t.Helper()
	got, failure := e.completions()
	if got != want || failure.Status != work.Success {
		e.t.Fatalf("%v has %d successes, want %d; then %v %s", e.qp, got, want, failure.Status, failure.Cause)
	}
}

func (e *end) wantTimeout(cause string) {
	e.t.Helper()
	_, failure := e.completions()
	if failure.Status != work.RetryExceeded || !strings.Contains(failure.Cause, cause) {
		e.t.Errorf("%v ended with %v %q, want its retries to run out with %q", e.qp, failure.Status, failure.Cause, cause)
	}
}
