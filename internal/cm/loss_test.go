package cm

import (
	"fmt"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/mad"
)

// life runs a connection from start to end, with one alternate path loaded on
// the way, and checks that each end saw each step exactly once.
func (r *rig) life() {
	r.t.Helper()
	active, passive := r.active(), r.listen()
	passive.react = func(e Event) bool {
		if e == (TimeWaitExit{}) {
			passive.Close()
		}
		return false
	}
	step := func(act func() error, atActive, atPassive string) {
		r.t.Helper()
		r.do(act)
		r.loop.Advance(forever)
		active.want(atActive)
		passive.want(atPassive)
	}
	step(func() error { return active.SendREQ(r.request()) }, "REPReceived", "REQReceived Established")
	step(func() error { return active.SendLAP(r.path(2), nil) }, "APRReceived", "LAPReceived")
	if len(active.Paths()) != 2 || len(passive.Paths()) != 2 {
		r.t.Errorf("the ends have %d and %d paths, want 2 each", len(active.Paths()), len(passive.Paths()))
	}
	step(func() error { return active.Disconnect(nil) }, "DREPReceived TimeWaitExit", "DREQReceived TimeWaitExit")
	r.wantNothingLeft(active, passive)
}

func TestLosingEachMessageOfAConnection(t *testing.T) {
	// The active end is a. A lost answer makes the other end repeat its question.
	for _, c := range []struct {
		lost             Message
		retriedA, retryB []Message
	}{
		{REQ, []Message{REQ}, nil},
		{REP, nil, []Message{REP}}, // the passive end has the shorter timeout
		{RTU, []Message{RTU}, []Message{REP}},
		{LAP, []Message{LAP}, nil},
		{APR, []Message{LAP}, []Message{APR}},
		{DREQ, []Message{DREQ}, nil},
		{DREP, []Message{DREQ}, []Message{DREP}},
	} {
		t.Run(c.lost.String(), func(t *testing.T) {
			r := newRig(t)
			r.first(c.lost, 0)
			r.life()
			for node, retried := range map[*fabric.Node][]Message{r.a: c.retriedA, r.b: c.retryB} {
				var want [messageKinds]uint64
				for _, kind := range retried {
					want[kind] = 1
				}
				if got := r.Counters(node.Port(1))[Retried]; got != want {
					t.Errorf("%v retried %v, want %v", node, got, want)
				}
			}
		})
	}
}

func TestALostDREPIsNotRepeatedByAnIDThatOutlastsTimeWait(t *testing.T) {
	r := newRig(t)
	active, passive := r.connected()
	r.first(DREP, 0)
	r.do(func() error { return active.Disconnect(nil) })
	r.loop.Advance(forever)
	passive.want("DREQReceived TimeWaitExit")
	active.want("SendTimeout TimeWaitExit")
	r.wantCount(r.b, Sent, DREP, 1)
}

func TestRepeatingEachMessageOfAConnection(t *testing.T) {
	for _, kind := range []Message{REQ, REP, RTU, LAP, APR, DREQ, DREP} {
		t.Run(kind.String(), func(t *testing.T) {
			r := newRig(t)
			r.first(kind, 2)
			r.life()
			receiver := r.b
			if kind == REP || kind == APR || kind == DREP {
				receiver = r.a
			}
			r.wantCount(receiver, Received, kind, 2)
			if kind != APR && kind != DREP { // Linux counts no duplicates of these
				r.wantCount(receiver, Duplicates, kind, 1)
			}
		})
	}
}

func TestAConnectionSurvivesAnyFewFaults(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		r, losses := newRig(t), 0
		copies := rapid.SliceOfN(rapid.IntRange(0, 3), 40, 40).Draw(rt, "copies")
		r.copies = func(mad.MAD) int {
			n := copies[len(r.sent)%len(copies)]
			if n == 0 {
				if losses++; losses > int(testTiming.MaxRetries) {
					return 1
				}
			}
			return n
		}
		r.life()
	})
}

func TestLosingAndRepeatingAReject(t *testing.T) {
	// The passive end keeps nothing of a request that it rejected, so it sees a repeat as new.
	for copies, atPassive := range map[int]string{0: "REQReceived REQReceived", 2: "REQReceived"} {
		t.Run(fmt.Sprint(copies), func(t *testing.T) {
			r := newRig(t)
			r.first(REJ, copies)
			active, passive := r.active(), r.listen()
			passive.react = func(Event) bool {
				passive.Close()
				return true
			}
			r.do(func() error { return active.SendREQ(r.request()) })
			r.loop.Advance(forever)
			passive.want(atPassive)
			if got := active.want("REJReceived").(REJReceived).Reason; got != RejectConsumerDefined {
				t.Errorf("rejected for %v", got)
			}
			r.wantNothingLeft(active)
		})
	}
}

func TestLosingAndRepeatingASIDRRequest(t *testing.T) {
	for _, c := range []struct {
		kind      Message
		copies    int
		atPassive string
	}{
		{SIDRREQ, 0, "SIDRREQReceived"},
		{SIDRREQ, 2, "SIDRREQReceived"},
		{SIDRREP, 0, "SIDRREQReceived SIDRREQReceived"},
		{SIDRREP, 2, "SIDRREQReceived"},
	} {
		t.Run(fmt.Sprint(c.kind, c.copies), func(t *testing.T) {
			r := newRig(t)
			r.first(c.kind, c.copies)
			active, passive := r.active(), r.listen()
			passive.react = func(Event) bool {
				r.loop.After(time.Millisecond, func() {
					r.must(passive.SendSIDRREP(SIDRREPParams{QPN: 0x33, QKey: 0x44}))
					passive.Close()
				})
				return true
			}
			r.do(func() error { return active.SendSIDRREQ(testService, r.path(1), testTiming, nil) })
			r.loop.Advance(forever)
			passive.want(c.atPassive)
			if got := active.want("SIDRREPParams").(SIDRREPParams); got.Status != SIDRSuccess || got.QPN != 0x33 || got.QKey != 0x44 {
				t.Errorf("the answer is %+v", got)
			}
			r.wantNothingLeft(active)
		})
	}
}

// slow makes an end ask for more time, and answer only after the peer's own
// retries would have run out.
func (e *end) slow(about Event) {
	e.react = func(event Event) bool {
		if fmt.Sprintf("%T", event) != fmt.Sprintf("%T", about) {
			return false
		}
		e.rig.must(e.PrepareMRA(serviceTime, nil))
		e.rig.loop.After(10*retryAfter, func() {
			e.react, e.events = nil, e.events[:len(e.events)-1]
			e.handle(event)
		})
		return true
	}
}

func TestLosingAndRepeatingEachMRA(t *testing.T) {
	for copies := range 3 {
		t.Run(fmt.Sprint(copies), func(t *testing.T) {
			r := newRig(t)
			active, passive := r.active(), r.listen()

			r.first(MRA, copies)
			passive.slow(REQReceived{})
			active.slow(REPReceived{})
			r.do(func() error { return active.SendREQ(r.request()) })
			r.loop.Advance(9 * retryAfter)
			if got := active.want("MRAReceived").(MRAReceived).ServiceTimeout; got != serviceTime {
				t.Errorf("the service timeout is %d, want %d", got, serviceTime)
			}
			r.first(MRA, copies)
			r.loop.Advance(forever)
			active.want("REPReceived")
			passive.want("REQReceived MRAReceived Established")

			r.first(MRA, copies)
			passive.slow(LAPReceived{})
			r.do(func() error { return active.SendLAP(r.path(2), nil) })
			r.loop.Advance(forever)
			active.want("MRAReceived APRReceived")
			r.wantCount(r.a, Duplicates, MRA, 2*uint64(copies/2))
			r.wantCount(r.b, Duplicates, MRA, uint64(copies/2))
		})
	}
}

func TestEachMessageFailsAfterItsLastRetry(t *testing.T) {
	tries := int(testTiming.MaxRetries) + 1
	for kind, start := range map[Message]func(*rig) (*end, time.Duration){
		REQ: func(r *rig) (*end, time.Duration) {
			e := r.active()
			r.do(func() error { return e.SendREQ(r.request()) })
			return e, retryAfter
		},
		REP: func(r *rig) (*end, time.Duration) {
			e := r.listen()
			r.do(func() error { return r.active().SendREQ(r.request()) })
			e.want("REQReceived")
			return e, testTiming.ResponseTimeout.Duration()
		},
		DREQ: func(r *rig) (*end, time.Duration) {
			e, _ := r.connected()
			r.do(func() error { return e.Disconnect(nil) })
			return e, retryAfter
		},
		LAP: func(r *rig) (*end, time.Duration) {
			e, _ := r.connected()
			r.do(func() error { return e.SendLAP(r.path(2), nil) })
			return e, retryAfter
		},
		SIDRREQ: func(r *rig) (*end, time.Duration) {
			e := r.active()
			r.do(func() error { return e.SendSIDRREQ(testService, r.path(1), testTiming, nil) })
			return e, testTiming.ResponseTimeout.Duration()
		},
	} {
		t.Run(kind.String(), func(t *testing.T) {
			r := newRig(t)
			r.loseAll(kind)
			e, wait := start(r)
			r.loop.Advance(time.Duration(tries)*wait - 1)
			e.want("")
			r.loop.Advance(1)
			if got, want := e.want("SendTimeout"), (SendTimeout{Message: kind, Sent: tries}); got != want {
				t.Errorf("got %+v, want %+v", got, want)
			}
			r.wantCount(e.adapter, Sent, kind, uint64(tries))
			r.wantCount(e.adapter, Retried, kind, uint64(tries-1))
			if len(e.Paths()) != 1 {
				t.Errorf("a path that was never answered for is loaded")
			}
		})
	}
}
