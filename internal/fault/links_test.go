package fault_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/softib/softib/fabrictest"
	"github.com/softib/softib/verbs"
)

// arrivals sends datagrams numbered from 1, and returns the numbers that came.
func (e *side) arrivals(count int) (numbers []uint32) {
	e.peer.receive(60, 64)
	wr := e.datagram(0)
	for wr.Op = verbs.OpSendImmediate; int(wr.Immediate) < count; {
		wr.Immediate++
		e.ok(e.try(wr))
	}
	pause(time.Second)
	for _, c := range e.peer.poll() {
		numbers = append(numbers, c.Immediate)
	}
	return numbers
}

func TestSelectors(t *testing.T) {
	for rule, want := range map[string]string{
		"drop":                            "[]",
		"drop,nth=3":                      "[1 2 4 5 6]",
		"drop,nth=2,count=2":              "[1 3 5 6]",
		"drop,after=4":                    "[1 2 3 4]",
		"drop,after=1,count=2":            "[1 4 5 6]",
		"corrupt,after=1,nth=2":           "[1 2 4 5 6]",
		"drop,node=node2,nth=1":           "[2 3 4 5 6]",
		"drop,port=node1:1,nth=1":         "[2 3 4 5 6]",
		"drop,node=node2,direction=in":    "[]",
		"drop,opcode=send,class=data":     "[]",
		"duplicate,nth=2":                 "[1 2 2 3 4 5 6]",
		"reorder,nth=2":                   "[1 3 2 4 5 6]",
		"reorder,nth=6":                   "[1 2 3 4 5 6]",
		"reorder":                         "[2 1 4 3 6 5]",
		"delay,time=5ms,jitter=5ms":       "[1 2 3 4 5 6]",
		"link-down,node=node2,nth=4":      "[1 2 3]",
		"isolate,node=node1,after=2":      "[1 2]",
		"freeze,node=node2,nth=2,for=1ms": "[1]",
	} {
		t.Run(rule, func(t *testing.T) {
			play(t, verbs.UD, func(s *scene) {
				s.Fault(rule)
				s.equal("arrived", fmt.Sprint(s.a.arrivals(6)), want)
			})
		})
	}
}

func TestRulesLeaveOtherTrafficAlone(t *testing.T) {
	for _, selector := range []string{"node=node3", "node=node2,direction=out,opcode=write", "qp=C", "opcode=read", "class=cm", "after=1s"} {
		t.Run(selector, func(t *testing.T) {
			play(t, verbs.RC, func(s *scene) {
				c, d := s.pair("node3", "node2", verbs.RC)
				if selector == "qp=C" {
					selector = fmt.Sprintf("qp=%d", uint32(c.own.QPN))
				}
				rule := s.Fault("drop," + selector)
				s.equal("a WRITE took", s.a.write(3*mtu), time.Duration(0))
				s.equal("fired", rule.Fired(), 0)

				pause(time.Second)
				if d.try(d.request(verbs.OpWrite, 8)) == nil && d.try(d.request(verbs.OpRead, 8)) == nil {
					d.qp = must(d.pd.CreateQP(verbs.QPConfig{SendCQ: d.cq}))
					_, err := d.qp.Dial(d.patience(), "127.77.0.3:7471", nil)
					s.equal("the connection failed", err != nil, true)
				}
			})
		})
	}
}

func TestSeedDecidesTheChoices(t *testing.T) {
	run := func(seed uint64, others ...string) (got []uint32) {
		play(t, verbs.UD, func(s *scene) {
			for _, rule := range append(others, "drop,rate=0.5") {
				s.Fault(rule)
			}
			got = s.a.arrivals(50)
		}, fabrictest.Seed(seed))
		return got
	}
	first := run(7)
	if again, other := run(7, "delay,time=1ms,jitter=1ms"), run(8); !slices.Equal(first, again) || slices.Equal(first, other) {
		t.Errorf("seed 7 let %v through, and then %v; seed 8 let %v through", first, again, other)
	}
}

func TestRateHoldsForTheWholePath(t *testing.T) {
	const tree = "version: 1\nhosts: [node1..2]\nswitches: [x, y, z]\ncables: [node1 x, x y, y z, z node2]\n"
	play(t, verbs.UC, func(s *scene) {
		rule := s.Fault("drop,rate=10%")
		for range 8 {
			s.a.write(250 * mtu)
		}
		if n := rule.Fired(); n < 160 || n > 240 {
			s.Errorf("%d of 2000 packets were dropped", n)
		}
	}, fabrictest.Topology(tree))
}

func TestReliableDataSurvivesEverythingTogether(t *testing.T) {
	for _, layer := range []verbs.LinkLayer{verbs.InfiniBand, verbs.RoCE} {
		for _, peer := range []string{"node1", "node2"} {
			t.Run(fmt.Sprint(layer, " to ", peer), func(t *testing.T) {
				play(t, verbs.RC, func(s *scene) {
					a, b := s.pair("node1", peer, verbs.RC)
					for _, rule := range []string{"drop,rate=0.05", "reorder,rate=0.05", "duplicate,rate=0.05", "corrupt,rate=0.02", "delay,time=1ms,rate=0.01"} {
						s.Fault(rule)
					}
					noise := rand.NewChaCha8([32]byte{})
					for i := range 90 {
						op, n := []verbs.Opcode{verbs.OpSend, verbs.OpWrite, verbs.OpRead}[i%3], i*1500
						noise.Read(a.buffer[:n])
						if op == verbs.OpSend {
							b.receive(1, n)
						}
						a.ok(a.try(a.request(op, n)))
						if !bytes.Equal(a.buffer[:n], b.buffer[:n]) {
							s.Fatalf("a %v of %d bytes left the wrong data", op, n)
						}
					}
					s.equal("receives", len(b.poll()), 30)
				}, fabrictest.LinkLayer(layer))
			})
		}
	}
}

func TestLinks(t *testing.T) {
	playEach(t, map[string]func(*scene){
		"a lost packet costs one timeout": func(s *scene) {
			s.Fault("drop,opcode=write,nth=1")
			s.equal("took", s.a.write(8), ackTimeout)
		},
		"total loss names the rule and the place": func(s *scene) {
			s.Fault("corrupt,node=node2")
			s.wantError(s.a.try(s.a.request(verbs.OpWrite, 8)), verbs.RetryExceeded, "the fault rule corrupt,node=node2 corrupted a packet between switch")
		},
		"delay adds up both ways": func(s *scene) {
			rule := s.Fault("delay,time=5ms")
			s.equal("took", s.a.write(8), 10*time.Millisecond)
			rule.Remove()
			s.equal("took", s.a.write(8), time.Duration(0))
		},
		"jitter stays within its bounds": func(s *scene) {
			s.Fault("delay,time=5ms,jitter=1ms,opcode=write")
			var took []time.Duration
			for range 50 {
				took = append(took, s.a.write(8))
			}
			if least, most := slices.Min(took), slices.Max(took); least < 4e6 || most > 6e6 || most-least < 1e6 {
				s.Errorf("WRITEs took from %v to %v", least, most)
			}
		},
		"a slow link causes no timeout": func(s *scene) {
			s.Fault("limit,bandwidth=256KiB")
			for _, op := range []verbs.Opcode{verbs.OpWrite, verbs.OpRead} {
				start := time.Now()
				s.a.ok(s.a.try(s.a.request(op, bufferSize)))
				if took := time.Since(start); took < 4*time.Second || took > 4100*time.Millisecond {
					s.Errorf("a %v of 1 MiB took %v", op, took)
				}
			}
		},
		"a link flaps": func(s *scene) {
			rule := s.Fault("link-down,node=node2,after=1s,for=100ms,every=1s,count=2")
			pause(time.Second)
			for range 2 {
				s.equal("state", s.b.portState(), verbs.PortDown)
				s.equal("took", s.a.write(8), 2*ackTimeout)
				pause(time.Second - 2*ackTimeout)
			}
			s.equal("state", s.b.portState(), verbs.PortActive)
			s.equal("fired", rule.Fired(), 2)
		},
		"a cable comes back with the last fault, unless it was pulled before": func(s *scene) {
			rule := s.Fault("link-down,node=node2")
			s.Isolate("node2")
			rule.Remove()
			s.equal("state", s.b.portState(), verbs.PortDown)
			s.Restore("node2")
			s.a.write(8)
			s.LinkDown("node2:1")
			s.Fault("link-down,node=node2").Remove()
			s.equal("state", s.b.portState(), verbs.PortDown)
		},
		"a lost last acknowledgement stays lost": func(s *scene) {
			s.Fault("drop,opcode=ack,rate=0.999")
			s.a.ok(s.a.qp.PostSend(s.a.request(verbs.OpWrite, 8)))
			s.b.ok(s.b.device.Close())
			s.wantError(s.a.next().Err, verbs.RetryExceeded, "no answer after 7 retries")
		},
	})
}

func TestWhatIsHeldBackIsBounded(t *testing.T) {
	play(t, verbs.UC, func(s *scene) {
		s.Fault("delay,time=1s")
		for range 65 {
			s.a.write(bufferSize)
		}
		s.wantWhy("no room between node1 port 1 and .*already hold back 64 MiB")
		pause(2 * time.Second)
		s.a.buffer[0] = 1
		s.a.write(1)
		pause(2 * time.Second)
		s.equal("the byte written later", s.b.buffer[0], byte(1))
	})
}

func TestRulesOfATopology(t *testing.T) {
	const text = "version: 1\nhosts: [node1..2]\ncables: [node1 node2]\nfaults:\n  - drop,nth=2\n  - duplicate,nth=2\n"
	play(t, verbs.UD, func(s *scene) { s.equal("arrived", fmt.Sprint(s.a.arrivals(4)), "[1 3 3 4]") }, fabrictest.Topology(text))
}
