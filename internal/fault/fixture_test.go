package fault_test

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/softib/softib/fabrictest"
	"github.com/softib/softib/internal/goapi/goapitest"
	"github.com/softib/softib/verbs"
)

const (
	allAccess  = verbs.LocalWrite | verbs.RemoteWrite | verbs.RemoteRead | verbs.RemoteAtomic | verbs.WindowBind
	bufferSize = 1 << 20
	mtu        = 4096
	ackTimeout = 4096 * time.Nanosecond << 14
)

func must[T any](value T, err error) T { return goapitest.Must(value, err) }

func errorOf[T any](_ T, err error) error { return err }

// scene is a fabric in virtual time, with a on node1 connected to b on node2.
type scene struct {
	*testing.T
	*fabrictest.Fabric
	a, b *side
}

type side struct {
	t      *testing.T
	device *verbs.Device
	pd     *verbs.PD
	cq     *verbs.CQ
	qp     *verbs.QP
	buffer []byte
	mr     *verbs.MR
	own    verbs.Endpoint
	peer   *side
}

func play(t *testing.T, kind verbs.QPType, test func(*scene), options ...fabrictest.Option) {
	synctest.Test(t, func(t *testing.T) {
		s := &scene{T: t, Fabric: fabrictest.New(t, append([]fabrictest.Option{fabrictest.Seed(1)}, options...)...)}
		s.a, s.b = s.pair("node1", "node2", kind)
		test(s)
	})
}

// playEach runs a table of scenes between RC queue pairs.
func playEach(t *testing.T, tests map[string]func(*scene)) {
	for name, test := range tests {
		t.Run(name, func(t *testing.T) { play(t, verbs.RC, test) })
	}
}

func (s *scene) open(node string) *side { return openSide(s.T, s.Open(node)) }

func openSide(t *testing.T, device *verbs.Device) *side {
	e := &side{t: t, device: device, buffer: make([]byte, bufferSize)}
	e.pd, e.cq = must(e.device.AllocPD()), must(e.device.CreateCQ(256))
	e.mr = must(e.pd.Register(e.buffer, allAccess))
	return e
}

func (s *scene) pair(first, second string, kind verbs.QPType) (a, b *side) {
	a, b = s.open(first), s.open(second)
	a.renew(verbs.QPConfig{Type: kind})
	b.renew(verbs.QPConfig{Type: kind})
	a.peer, b.peer = b, a
	if kind != verbs.UD {
		a.connect()
	}
	return a, b
}

func (e *side) renew(config verbs.QPConfig) {
	config.SendCQ, config.SignalAll = e.cq, true
	e.qp = must(e.pd.CreateQP(config))
	e.own = must(e.qp.Bind(0))
}

func (e *side) connect() {
	e.ok(errors.Join(e.qp.Connect(e.own, e.peer.own), e.peer.qp.Connect(e.peer.own, e.own)))
}

func (e *side) ok(err error) {
	e.t.Helper()
	if err != nil {
		e.t.Fatal(err)
	}
}

func (e *side) request(op verbs.Opcode, length int) verbs.SendRequest {
	return verbs.SendRequest{Op: op, SGEs: []verbs.SGE{e.mr.SGE(0, length)}, Remote: e.peer.mr.Remote(0)}
}

func (e *side) datagram(length int) verbs.SendRequest {
	wr := e.request(verbs.OpSend, length)
	wr.To = verbs.Destination{AH: must(e.pd.CreateAH(e.peer.own.Address(1))), QPN: e.peer.own.QPN, QKey: e.peer.own.QKey}
	return wr
}

func (e *side) receive(count, length int) {
	for id := range count {
		e.ok(e.qp.PostReceive(verbs.ReceiveRequest{ID: uint64(id), SGEs: []verbs.SGE{e.mr.SGE(0, length)}}))
	}
}

func (e *side) patience() context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), time.Hour)
	e.t.Cleanup(cancel)
	return ctx
}

func (e *side) next() verbs.Completion {
	e.t.Helper()
	var c [1]verbs.Completion
	e.ok(errorOf(e.cq.Wait(e.patience(), c[:])))
	return c[0]
}

func (e *side) poll() []verbs.Completion {
	all := make([]verbs.Completion, 256)
	return all[:must(e.cq.Poll(all))]
}

// try returns how a request ended.
func (e *side) try(wr verbs.SendRequest) error {
	e.t.Helper()
	e.ok(e.qp.PostSend(wr))
	return e.next().Err
}

// write returns how long a WRITE took, which must succeed.
func (e *side) write(length int) time.Duration {
	e.t.Helper()
	start := time.Now()
	e.ok(e.try(e.request(verbs.OpWrite, length)))
	return time.Since(start)
}

// event skips those of other types.
func (e *side) event(kind verbs.EventType) verbs.Event {
	e.t.Helper()
	for {
		event, err := e.device.NextEvent(e.patience())
		e.ok(err)
		if event.Type == kind {
			return event
		}
	}
}

func (e *side) state() verbs.QPState { return must(e.qp.Query()).State }

func (e *side) portState() verbs.PortState { return must(e.device.Port(1)).State }

func (s *scene) equal(what string, got, want any) {
	s.Helper()
	if got != want {
		s.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func (s *scene) wantError(err, kind error, words string) {
	s.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), words) {
		s.Errorf("got the error %v, want %v with %q", err, kind, words)
	}
}

func (s *scene) wantWhy(pattern string) {
	s.Helper()
	if !slices.ContainsFunc(s.Why(), regexp.MustCompile(pattern).MatchString) {
		s.Errorf("no explanation matches %s", pattern)
	}
}

func pause(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}
