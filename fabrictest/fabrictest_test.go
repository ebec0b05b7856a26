package fabrictest_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/softib/softib/fabrictest"
	"github.com/softib/softib/internal/goapi/goapitest"
	"github.com/softib/softib/verbs"
)

type end struct {
	cq  *verbs.CQ
	qp  *verbs.QP
	own verbs.Endpoint
}

func newEnd(d *verbs.Device) end {
	cq := goapitest.Must(d.CreateCQ(4))
	qp := goapitest.Must(goapitest.Must(d.AllocPD()).CreateQP(verbs.QPConfig{SendCQ: cq, SignalAll: true}))
	return end{cq, qp, goapitest.Must(qp.Bind(0))}
}

func connected(t *testing.T, f *fabrictest.Fabric, first, second string) (a, b end) {
	a, b = newEnd(f.Open(first)), newEnd(f.Open(second))
	if err := errors.Join(a.qp.Connect(a.own, b.own), b.qp.Connect(b.own, a.own)); err != nil {
		t.Fatal(err)
	}
	return a, b
}

// do returns how long a request took, and how it ended.
func (e end) do(op verbs.Opcode) (time.Duration, error) {
	start := time.Now()
	var done [1]verbs.Completion
	err := e.qp.PostSend(verbs.SendRequest{Op: op})
	if err == nil {
		_, err = e.cq.Wait(context.Background(), done[:])
	}
	return time.Since(start), errors.Join(err, done[0].Err)
}

func inBubbles(t *testing.T, test func(*testing.T, *fabrictest.Fabric)) {
	for _, layer := range []verbs.LinkLayer{verbs.InfiniBand, verbs.RoCE} {
		t.Run(layer.String(), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(t, fabrictest.New(t, fabrictest.LinkLayer(layer))) })
		})
	}
}

const ackTimeout = 4096 * time.Nanosecond << 14

func TestRetriesRunOutAtAnExactTime(t *testing.T) {
	inBubbles(t, func(t *testing.T, f *fabrictest.Fabric) {
		a, _ := connected(t, f, "node1", "node2")
		f.LinkDown("node2:1")
		if took, err := a.do(verbs.OpWrite); took != 8*ackTimeout || !errors.Is(err, verbs.RetryExceeded) {
			t.Errorf("got %v after %v, want RetryExceeded after %v", err, took, 8*ackTimeout)
		}
		if !slices.ContainsFunc(f.Why(), func(line string) bool { return strings.Contains(line, "node2") }) {
			t.Errorf("no explanation names node2: %q", f.Why())
		}
	})
}

func TestACableThatComesBackInTime(t *testing.T) {
	inBubbles(t, func(t *testing.T, f *fabrictest.Fabric) {
		a, _ := connected(t, f, "node1", "node2")
		f.LinkDown("node1:1")
		time.AfterFunc(2*ackTimeout+1, func() { f.LinkUp("node1:1") })
		if took, err := a.do(verbs.OpWrite); took != 3*ackTimeout || err != nil {
			t.Errorf("got %v after %v, want success after %v", err, took, 3*ackTimeout)
		}
	})
}

func TestASendWaitsForItsReceive(t *testing.T) {
	inBubbles(t, func(t *testing.T, f *fabrictest.Fabric) {
		a, b := connected(t, f, "node1", "node2")
		time.AfterFunc(time.Second, func() { _ = b.qp.PostReceive(verbs.ReceiveRequest{}) })
		if took, err := a.do(verbs.OpSend); took < time.Second || took > time.Second+ackTimeout || err != nil {
			t.Errorf("got %v after %v, want success soon after 1s", err, took)
		}
	})
}

func TestDialingANodeThatIsCutOff(t *testing.T) {
	inBubbles(t, func(t *testing.T, f *fabrictest.Fabric) {
		a := newEnd(f.Open("node1"))
		f.LinkDown("node2:1")
		if _, err := a.qp.Dial(t.Context(), "node2:1", nil); !errors.Is(err, syscall.ETIMEDOUT) {
			t.Errorf("got %v, want ETIMEDOUT", err)
		}
	})
}

func TestADialedConnectionOutlivesItsCable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := fabrictest.New(t, fabrictest.Topology("version: 1\nhosts: {a: {ports: 2}, b: {ports: 2}}\nswitches: [s]\ncables: [a s, a s, b s, b s]"))
		client, server := f.Open("a"), f.Open("b")
		a, b, listener := newEnd(client), newEnd(server), goapitest.Must(server.Listen(":1"))
		go func() { goapitest.Must(goapitest.Must(listener.Next(t.Context())).Accept(t.Context(), b.qp, nil)) }()
		conn := goapitest.Must(a.qp.Dial(t.Context(), "b:1", nil))
		loaded := conn.LoadAlternate(t.Context(), goapitest.Must(client.Port(2)).IP, goapitest.Must(server.Port(2)).IP)
		_, before := a.do(verbs.OpWrite)
		f.LinkDown("b:1")
		_, after := a.do(verbs.OpWrite)
		if err := errors.Join(loaded, before, after, conn.Close()); err != nil || goapitest.Must(b.qp.Query()).Port != 2 {
			t.Errorf("got %v, want the connection to have moved to port 2", err)
		}
	})
}

func TestPKeys(t *testing.T) {
	inBubbles(t, func(t *testing.T, f *fabrictest.Fabric) {
		a, _ := connected(t, f, "node1", "node2")
		f.SetPKeys("node1:1", 0x7fff)
		if _, err := a.do(verbs.OpWrite); err != nil {
			t.Errorf("a limited member to a full one: %v", err)
		}
		f.SetPKeys("node2:1", 0x7fff)
		if _, err := a.do(verbs.OpWrite); !errors.Is(err, verbs.RetryExceeded) || !strings.Contains(err.Error(), "P_Key") {
			t.Errorf("between limited members: got %v, want RetryExceeded and the P_Key", err)
		}
	})
}

func TestTrafficGoesRoundAPulledSpineCable(t *testing.T) {
	f := fabrictest.New(t, fabrictest.Topology(`version: 1
hosts: {a: {adapters: 2}, b: }
switches: [left, right]
cables: [a left, a left, b right, "left:5 right:5", "left:6 right:6"]`))
	a, _ := connected(t, f, "a/softib1", "b")
	for _, port := range []string{"left:5", "right:6"} {
		f.LinkDown(port)
		if _, err := a.do(verbs.OpWrite); err != nil {
			t.Errorf("without %s: %v", port, err)
		}
		f.LinkUp(port)
	}
}

// recorder notes how a helper fails its test.
type recorder struct {
	testing.TB
	failure string
}

func (r *recorder) Fatal(args ...any) {
	r.failure = fmt.Sprint(args...)
	runtime.Goexit()
}

func TestMistakesFailTheTest(t *testing.T) {
	for want, mistake := range map[string]func(testing.TB){
		"is not a file":   func(t testing.TB) { fabrictest.New(t, fabrictest.Topology("ring:3")) },
		"no node":         func(t testing.TB) { fabrictest.New(t).Open("node9") },
		"has no port 2":   func(t testing.TB) { fabrictest.New(t).LinkDown("node1:2") },
		"a table of 32":   func(t testing.TB) { fabrictest.New(t).SetPKeys("node1:1", make([]verbs.PKey, 33)...) },
		"no link layer 7": func(t testing.TB) { fabrictest.New(t, fabrictest.LinkLayer(7)) },
	} {
		r, done := &recorder{TB: t}, make(chan struct{})
		go func() {
			defer close(done)
			mistake(r)
		}()
		<-done
		if !strings.Contains(r.failure, want) {
			t.Errorf("got the failure %q, want %q", r.failure, want)
		}
	}
}
