package fault_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/softib/softib/fabrictest"
	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/verbs"
)

// calls returns a way to call each verb, in an order in which each finds what it needs.
func calls(s *scene) (names []string, call map[string]func() error) {
	e, group := s.a, verbs.Address{Port: 1, LID: 0xc001, GID: verbs.GID{0xff, 0x12, 15: 1}}
	var pd *verbs.PD
	var mr *verbs.MR
	var mw *verbs.MW
	var ah *verbs.AH
	var cq *verbs.CQ
	var srq *verbs.SRQ
	var qp *verbs.QP
	return strings.Fields(`alloc_pd reg_mr alloc_mw create_ah create_cq resize_cq create_srq modify_srq create_qp modify_qp
		attach_mcast detach_mcast destroy_qp destroy_srq destroy_cq destroy_ah dealloc_mw dereg_mr dealloc_pd`), map[string]func() error{
			"alloc_pd":     func() (err error) { pd, err = e.device.AllocPD(); return },
			"reg_mr":       func() (err error) { mr, err = pd.Register(e.buffer, 0); return },
			"alloc_mw":     func() (err error) { mw, err = pd.AllocMW(verbs.WindowType1); return },
			"create_ah":    func() (err error) { ah, err = pd.CreateAH(s.b.own.Address(1)); return },
			"create_cq":    func() (err error) { cq, err = e.device.CreateCQ(4); return },
			"resize_cq":    func() error { return cq.Resize(8) },
			"create_srq":   func() (err error) { srq, err = pd.CreateSRQ(verbs.SRQConfig{Depth: 4}); return },
			"modify_srq":   func() error { return srq.SetLimit(1) },
			"create_qp":    func() (err error) { qp, err = pd.CreateQP(verbs.QPConfig{Type: verbs.UD, SendCQ: cq}); return },
			"modify_qp":    func() error { return errorOf(qp.Bind(0)) },
			"attach_mcast": func() error { return qp.Attach(group) },
			"detach_mcast": func() error { return qp.Detach(group) },
			"destroy_qp":   func() error { return qp.Close() },
			"destroy_srq":  func() error { return srq.Close() },
			"destroy_cq":   func() error { return cq.Close() },
			"destroy_ah":   func() error { return ah.Close() },
			"dealloc_mw":   func() error { return mw.Close() },
			"dereg_mr":     func() error { return mr.Close() },
			"dealloc_pd":   func() error { return pd.Close() },
		}
}

func TestEachVerbFailsOnceAndThenWorks(t *testing.T) {
	play(t, verbs.RC, func(s *scene) {
		names, call := calls(s)
		s.equal("verbs, with open_device and alloc_dm, which C programs test", len(names)+2, len(adapter.Verbs))
		for _, name := range names {
			s.Fault("fail,nth=1,errno=EAGAIN,verb=" + name)
			s.wantError(call[name](), syscall.EAGAIN, "made ibv_"+name+" fail with EAGAIN")
			s.a.ok(call[name]())
		}
	})
}

func TestRequests(t *testing.T) {
	playEach(t, map[string]func(*scene){
		"the third registration on one node": func(s *scene) {
			s.Fault("fail,verb=reg_mr,nth=3,node=node1")
			for i := 1; i <= 4; i++ {
				s.b.ok(errorOf(s.b.pd.Register(s.b.buffer, 0)))
				s.equal(fmt.Sprint("registration ", i, " failed"), errorOf(s.a.pd.Register(s.a.buffer, 0)) != nil, i == 3)
			}
		},
		"a spoilt send is not sent, and flushes the rest": func(s *scene) {
			s.Fault("complete,status=rem_access_err,opcode=write,nth=2")
			s.a.write(0)
			s.a.buffer[0] = 1
			s.a.ok(s.a.qp.PostSend(s.a.request(verbs.OpWrite, 1), s.a.request(verbs.OpWrite, 1)))
			s.wantError(s.a.next().Err, verbs.RemoteAccessError, "the fault rule complete")
			s.wantError(s.a.next().Err, verbs.Flushed, "")
			s.equal("the peer's memory", s.b.buffer[0], byte(0))
			s.equal("state", s.a.state(), verbs.StateError)
		},
		"a spoilt receive flushes the rest in order": func(s *scene) {
			s.Fault("complete,status=loc_len_err,opcode=recv,nth=2")
			s.b.receive(4, 8)
			wr := s.a.request(verbs.OpSend, 8)
			s.a.ok(s.a.qp.PostSend(wr, wr, wr))
			s.b.ok(s.b.next().Err)
			for i, want := range []error{verbs.LocalLengthError, verbs.Flushed, verbs.Flushed} {
				c := s.b.next()
				s.wantError(c.Err, want, "")
				s.equal("id", c.ID, uint64(i+1))
			}
			s.equal("state", s.b.state(), verbs.StateError)
		},
		"a late completion keeps its queue's order, and holds up no other": func(s *scene) {
			s.Fault("hold,time=3s,node=node1,nth=1")
			s.b.receive(2, 8)
			first, second := s.a.request(verbs.OpSend, 8), s.a.request(verbs.OpSend, 8)
			first.ID, second.ID = 1, 2
			s.a.ok(s.a.qp.PostSend(first, second))
			pause(3*time.Second - 1)
			s.equal("receives", len(s.b.poll()), 2)
			s.equal("early completions", len(s.a.poll()), 0)
			s.equal("ids", [2]uint64{s.a.next().ID, s.a.next().ID}, [2]uint64{1, 2})
		},
		"a completion is held until the rule goes": func(s *scene) {
			rule := s.Fault(fmt.Sprintf("hold,qp=%d", uint32(s.a.own.QPN)))
			s.b.write(8)
			s.a.ok(s.a.qp.PostSend(s.a.request(verbs.OpWrite, 8)))
			pause(time.Minute)
			s.equal("early completions", len(s.a.poll()), 0)
			rule.Remove()
			s.equal("completions", len(s.a.poll()), 1)
		},
		"a held completion dies with its queue pair": func(s *scene) {
			s.Fault("hold,time=1s")
			s.a.ok(s.a.qp.PostSend(s.a.request(verbs.OpWrite, 8)))
			s.a.ok(s.a.qp.Close())
			pause(time.Minute)
			s.equal("completions", len(s.a.poll()), 0)
		},
	})
}

func TestEveryStatus(t *testing.T) {
	for status := verbs.Status(1); status <= 21; status++ {
		play(t, verbs.RC, func(s *scene) {
			s.Fault(fmt.Sprintf("complete,status=%d", uint32(status)))
			s.wantError(s.a.try(s.a.request(verbs.OpRead, 8)), status, "")
			s.wantWhy(fmt.Sprintf(`^node1 qp 0x\w+ \(.*READ of 8 bytes failed with status %d \(IBV_WC_\w+_ERR\): the fault rule`, uint32(status)))
		})
	}
}

func TestEveryEvent(t *testing.T) {
	fatal := strings.Fields("cq_err qp_fatal qp_req_err qp_access_err device_fatal srq_err")
	for kind := verbs.EventCQError; kind <= verbs.EventGIDChange; kind++ {
		name := adapter.EventType(kind).String()
		t.Run(name, func(t *testing.T) {
			play(t, verbs.RC, func(s *scene) {
				s.a.renew(verbs.QPConfig{SRQ: must(s.a.pd.CreateSRQ(verbs.SRQConfig{Depth: 4}))})
				s.b.renew(verbs.QPConfig{})
				s.a.connect()
				s.Fault("event,node=node1,type=" + name)
				s.a.event(kind)
				s.wantWhy(`^node1 .*pid \d+\): ` + name + ": the fault rule event,node=node1")
				want := verbs.StateRTS
				for _, f := range fatal {
					if strings.HasSuffix(name, "EVENT_"+strings.ToUpper(f)) {
						want = verbs.StateError
					}
				}
				s.equal("state", s.a.state(), want)
				s.equal("the peer's state", s.b.state(), verbs.StateRTS)
			})
		})
	}
}

// The names are those of enum mlx4_event in Linux's include/linux/mlx4/device.h.
func TestEveryEventOfMLX4(t *testing.T) {
	for name, want := range map[string]string{
		"PATH_MIG": "IBV_EVENT_PATH_MIG:", "COMM_EST": "IBV_EVENT_COMM_EST", "SQ_DRAINED": "IBV_EVENT_SQ_DRAINED",
		"SRQ_QP_LAST_WQE": "IBV_EVENT_QP_LAST_WQE_REACHED", "SRQ_LIMIT": "IBV_EVENT_SRQ_LIMIT_REACHED",
		"CQ_ERROR": "IBV_EVENT_CQ_ERR", "WQ_CATAS_ERROR": "IBV_EVENT_QP_FATAL", "PATH_MIG_FAILED": "IBV_EVENT_PATH_MIG_ERR",
		"WQ_INVAL_REQ_ERROR": "IBV_EVENT_QP_REQ_ERR", "WQ_ACCESS_ERROR": "IBV_EVENT_QP_ACCESS_ERR",
		"SRQ_CATAS_ERROR": "IBV_EVENT_SRQ_ERR", "LOCAL_CATAS_ERROR": "IBV_EVENT_DEVICE_FATAL", "PORT_CHANGE": "IBV_EVENT_PORT_ERR",
		"EEC_CATAS_ERROR": "end-to-end context", "EQ_OVERFLOW": "queue overflow", "ECC_DETECT": "ECC error", "CMD": "firmware command",
	} {
		t.Run(name, func(t *testing.T) {
			play(t, verbs.RC, func(s *scene) {
				must(s.a.pd.CreateSRQ(verbs.SRQConfig{Depth: 4}))
				s.Fault("event,node=node1,type=MLX4_EVENT_TYPE_" + name)
				s.wantWhy("^node1 .*" + want)
			})
		})
	}
}

func TestDisasters(t *testing.T) {
	playEach(t, map[string]func(*scene){
		"an event waits for its target": func(s *scene) {
			rule := s.Fault("event,type=qp_fatal,node=node3")
			pause(time.Second)
			s.equal("fired", rule.Fired(), 0)
			c, _ := s.pair("node3", "node2", verbs.RC)
			s.equal("the queue pair", c.event(verbs.EventQPFatal).QP, c.qp)
		},
		"an event follows traffic": func(s *scene) {
			s.Fault("event,type=qp_fatal,node=node2,opcode=write,nth=2")
			s.a.write(8)
			s.equal("state", s.b.state(), verbs.StateRTS)
			s.a.ok(s.a.qp.PostSend(s.a.request(verbs.OpWrite, 8)))
			s.equal("state", s.b.state(), verbs.StateError)
		},
		"the driver keeps some events to itself": func(s *scene) {
			s.Fault("event,type=ecc_detect,node=node1")
			s.wantWhy("report an ECC error")
			s.a.write(8)
		},
		"a fatal error lasts until the device is opened again": func(s *scene) {
			s.a.receive(1, 8)
			s.Fault("event,type=device_fatal,node=node1")
			s.wantError(s.a.next().Err, verbs.Flushed, "DEVICE_FATAL")
			s.wantError(errorOf(s.a.device.AllocPD()), syscall.EIO, "fatal error")
			s.a.ok(s.a.qp.Close())
			again, _ := s.pair("node1", "node2", verbs.RC)
			again.write(8)
		},
		"a removed device comes back": func(s *scene) {
			s.Fault("event,type=device_removal,node=node2,for=1s")
			s.b.event(verbs.EventDeviceFatal)
			s.wantError(errorOf(s.b.device.AllocPD()), syscall.EIO, "softib0 is gone")
			s.wantError(s.a.try(s.a.request(verbs.OpWrite, 8)), verbs.RetryExceeded, "removed it")
			pause(time.Second)
			again, _ := s.pair("node1", "node2", verbs.RC)
			again.write(8)
		},
		"a crash loses the queue pairs": func(s *scene) {
			second, _ := s.pair("node1", "node2", verbs.RC)
			s.Crash("node2")
			s.wantError(s.a.try(s.a.request(verbs.OpWrite, 8)), verbs.RetryExceeded, "node2 has crashed")
			s.Restore("node2")
			s.wantError(second.try(second.request(verbs.OpWrite, 8)), verbs.RetryExceeded, "is gone")
			again, _ := s.pair("node1", "node2", verbs.RC)
			again.write(8)
		},
		"a frozen node keeps its link, and goes on where it stopped": func(s *scene) {
			second, _ := s.pair("node1", "node2", verbs.RC)
			s.Freeze("node2")
			s.b.ok(s.b.qp.PostSend(s.b.request(verbs.OpWrite, 8)))
			s.wantError(second.try(second.request(verbs.OpWrite, 8)), verbs.RetryExceeded, "node2 is frozen")
			s.equal("state", s.b.portState(), verbs.PortActive)
			s.Restore("node2")
			s.b.ok(s.b.next().Err)
		},
		"an isolated node fails on both sides": func(s *scene) {
			s.Isolate("node2")
			s.wantError(s.a.try(s.a.request(verbs.OpWrite, 8)), verbs.RetryExceeded, "node2 is isolated")
			s.wantError(s.b.try(s.b.request(verbs.OpWrite, 8)), verbs.RetryExceeded, "node2 is isolated")
		},
	})
}

// verdict is a test that keeps its failures to itself.
type verdict struct {
	testing.TB
	words   string
	cleanup func()
}

func (v *verdict) Cleanup(fn func())            { v.cleanup = fn }
func (v *verdict) Error(args ...any)            { v.words += fmt.Sprint(args...) }
func (v *verdict) Logf(format string, a ...any) { v.words += fmt.Sprintf(format, a...) }
func (v *verdict) Failed() bool                 { return v.words != "" }

func TestUnfiredRuleFailsAGoTest(t *testing.T) {
	v := &verdict{TB: t}
	fabrictest.New(v, fabrictest.Seed(42)).Fault("drop,nth=9")
	v.cleanup()
	if !strings.Contains(v.words, "drop,nth=9 never fired") || !strings.Contains(v.words, "Seed(42)") {
		t.Errorf("the test was told %q", v.words)
	}
}
