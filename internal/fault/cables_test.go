package fault_test

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/softib/softib/fabrictest"
	"github.com/softib/softib/internal/fault"
	"github.com/softib/softib/internal/goapi"
	"github.com/softib/softib/verbs"
)

// wantAbout allows a count to be off by one, and by a share of itself.
func (s *scene) wantAbout(port, counter string, want, share float64) {
	s.Helper()
	got := float64(s.Counter(port, counter))
	if math.Abs(got-want) > 1+share*want {
		s.Errorf("%s of %s is %v, want about %v", counter, port, got, want)
	}
}

func (e *side) megabits() int { return must(e.device.Port(1)).Megabits }

func TestAnIdleDirtyCableCountsAtItsLineRate(t *testing.T) {
	playEach(t, map[string]func(*scene){
		"both ends, for as long as the rule says": func(s *scene) {
			s.Fault("dirty,port=node2:1,ber=1e-6,after=1s,for=100s")
			pause(time.Second)
			s.wantAbout("node2:1", "symbol_error", 0, 0)
			pause(time.Hour)
			for _, end := range []string{"node2:1", "switch1:2"} {
				s.equal("symbol errors, which stop at 16 bits", s.Counter(end, "symbol_error"), uint64(math.MaxUint16))
				s.equal("recoveries, which stop at 8", s.Counter(end, "link_error_recovery"), uint64(math.MaxUint8))
				s.equal("integrity errors, which stop at 4", s.Counter(end, "local_link_integrity_errors"), uint64(15))
				s.equal("overruns", s.Counter(end, "excessive_buffer_overrun_errors"), uint64(15))
			}
			s.equal("errors on another cable", s.Counter("node1:1", "symbol_error"), uint64(0))
		},
		"one direction": func(s *scene) {
			rule := s.Fault("dirty,port=node2:1,ber=1e-9,direction=in")
			pause(5 * time.Minute)
			rule.Remove()
			pause(time.Minute)
			s.wantAbout("node2:1", "symbol_error", 30000, 0)
			s.wantAbout("node2:1", "link_error_recovery", 3, 0)
			s.equal("errors at the other end", s.Counter("switch1:2", "symbol_error"), uint64(0))
		},
		"none while it is down, and fewer while it is narrow": func(s *scene) {
			s.Fault("dirty,port=node2:1,ber=1e-9")
			pause(time.Second)
			s.LinkDown("node2:1")
			pause(time.Minute)
			s.LinkUp("node2:1")
			s.Fault("retrain,port=node2:1,width=1x")
			pause(4 * time.Second)
			s.wantAbout("node2:1", "symbol_error", 200, 0)
		},
	})
}

func TestIdleErrorsDoNotDependOnWhenTheyAreRead(t *testing.T) {
	var counts []uint64
	for _, reads := range []int{1, 1000} {
		play(t, verbs.RC, func(s *scene) {
			s.Fault("dirty,port=node2:1,ber=3.3e-10")
			for range reads {
				pause(10500 * time.Millisecond / time.Duration(reads))
				s.Counter("node2:1", "symbol_error")
			}
			counts = append(counts, s.Counter("node2:1", "symbol_error"))
		})
	}
	if counts[0] != counts[1] {
		t.Errorf("the counts are %v", counts)
	}
}

func TestADirtyCableLosesPacketsByTheirLength(t *testing.T) {
	const sent, headers, ber = 4000, 32, 2e-5
	for _, length := range []int{256, mtu} {
		play(t, verbs.UD, func(s *scene) {
			s.Fault("dirty,port=node1:1,ber=2e-5,direction=out")
			wr, arrived := s.a.datagram(length), 0
			s.b.receive(1, mtu+40)
			for range sent {
				s.a.ok(s.a.try(wr))
				pause(0)
				count := len(s.b.poll())
				s.b.receive(count, mtu+40)
				arrived += count
			}
			lost := uint64(sent - arrived)
			s.wantAbout("switch1:1", "port_rcv_errors", sent*(1-math.Pow(1-ber, float64(8*(length+headers)))), 0.2)
			s.equal("bad packets at the switch", s.Counter("switch1:1", "port_rcv_errors"), lost)
			s.equal("marked packets at the destination", s.Counter("node2:1", "port_rcv_remote_physical_errors"), lost)
			s.equal("bad packets at the destination", s.Counter("node2:1", "port_rcv_errors"), uint64(0))
			s.equal("runs of bad packets", s.Counter("switch1:1", "local_link_integrity_errors") > 0, length == mtu)
		})
	}
}

func TestRCCrossesDirtyCables(t *testing.T) {
	for name, options := range map[string][]fabrictest.Option{"ib": nil, "roce": {fabrictest.LinkLayer(verbs.RoCE)}} {
		t.Run(name, func(t *testing.T) {
			play(t, verbs.RC, func(s *scene) {
				s.Fault("dirty,node=switch1,ber=1e-6")
				copy(s.a.buffer, strings.Repeat("dirty", bufferSize))
				s.a.write(bufferSize)
				s.equal("the data", string(s.b.buffer) == string(s.a.buffer), true)
				s.equal("losses on both cables", min(s.Counter("switch1:1", "port_rcv_errors"), s.Counter("node2:1", "port_rcv_errors")) > 0, true)
				s.equal("marked packets", s.Counter("node2:1", "port_rcv_remote_physical_errors") > 0, name == "ib")
				s.wantWhy(`damaged a packet of \d+ bytes on the cable between`)
			}, options...)
		})
	}
}

func TestALinkRetrains(t *testing.T) {
	playEach(t, map[string]func(*scene){
		"and returns": func(s *scene) {
			s.Fault("retrain,port=switch1:2,width=1x,speed=QDR,for=1s")
			s.b.event(verbs.EventPortError)
			s.b.event(verbs.EventPortActive)
			s.equal("the rate", s.b.megabits(), 10000)
			s.equal("another link's rate", s.a.megabits(), 100000)
			s.a.write(mtu)
			s.wantWhy(`retrained the link between switch "switch1" port 2 and node2 port 1 at 1xQDR`)
			pause(time.Second)
			s.equal("the rate afterwards", s.b.megabits(), 100000)
			s.equal("times down", s.Counter("node2:1", "link_downed"), uint64(2))
		},
		"under rules that overlap": func(s *scene) {
			for _, by := range []string{"cable", "port"} {
				narrow, slow := s.Fault("retrain,node=node2,width=2x,by="+by), s.Fault("retrain,node=node2,width=2x,speed=fdr,by="+by)
				s.equal("under both", s.b.megabits(), 28000)
				slow.Remove()
				s.equal("under one", s.b.megabits(), 50000)
				narrow.Remove()
				s.equal("under none", s.b.megabits(), 100000)
			}
		},
		"when it is plugged in": func(s *scene) {
			s.LinkDown("node2:1")
			s.Fault("retrain,node=node2,width=1x")
			s.equal("the pulled port's state", s.b.portState(), verbs.PortDown)
			s.LinkUp("node2:1")
			s.equal("the rate", s.b.megabits(), 25000)
		},
		"at a packet": func(s *scene) {
			s.Fault("retrain,node=node2,speed=SDR,opcode=write,nth=3")
			s.a.write(8 * mtu)
			s.equal("the rate", s.b.megabits(), 10000)
		},
	})
}

func TestACounterRuleRaisesEveryCounterOfEveryModel(t *testing.T) {
	for _, model := range []string{"soft", "qib", "mlx4", "mthca", "mlx5"} {
		fabric := must(verbs.NewFabric(verbs.FabricConfig{Topology: "star:2", Adapter: model}))
		local := goapi.LocalOf(fabric)
		local.Loop.Do(func() {
			in, port := fault.New(local.Cluster), must(local.Cluster.Port("node2:1"))
			read := func() map[string]uint64 {
				values := map[string]uint64{}
				for name, value := range local.Cluster.Counters(port) {
					values[name] = value
				}
				return values
			}
			for name := range read() {
				before := read()[name]
				must(in.Add("counter,port=node2:1,add=7,name=" + name))
				in.Clear()
				if got := read()[name]; got != before+7 {
					t.Errorf("%s of %s went from %d to %d", name, model, before, got)
				}
			}
		})
		fabric.Close()
	}
}

func TestRaisedCounters(t *testing.T) {
	playEach(t, map[string]func(*scene){
		"stop at their largest value": func(s *scene) {
			s.Fault("counter,port=node1:1,name=port_xmit_data,add=0xfffffffffffffff0")
			s.Fault("counter,port=node1:1,name=counters/vl15_dropped,add=70000")
			s.a.write(mtu)
			s.equal("data", s.Counter("node1:1", "port_xmit_data"), uint64(math.MaxUint64))
			s.equal("drops", s.Counter("node1:1", "VL15_dropped"), uint64(math.MaxUint16))
		},
		"rise by the clock": func(s *scene) {
			s.Fault("counter,port=switch1:3,name=symbol_error,add=10,every=1s,count=5")
			pause(time.Minute)
			s.equal("errors", s.Counter("switch1:3", "symbol_error"), uint64(50))
		},
		"lose no packet": func(s *scene) {
			s.Fault("counter,node=node2,name=port_rcv_errors,opcode=write")
			s.equal("the time of a WRITE", s.a.write(8) < ackTimeout, true)
			s.equal("errors", s.Counter("node2:1", "port_rcv_errors"), uint64(1))
		},
	})
}

func TestRulesOnCablesAreRefusedWithACause(t *testing.T) {
	fabric := must(verbs.NewFabric(verbs.FabricConfig{Topology: "star:2", Adapter: "mlx5"}))
	defer fabric.Close()
	local := goapi.LocalOf(fabric)
	local.Loop.Do(func() {
		in := fault.New(local.Cluster)
		for rule, want := range map[string]string{
			"dirty,node=node1":                          "dirty needs ber",
			"dirty,ber=0.5":                             "not a bit error rate",
			"dirty,ber=NaN":                             "not a bit error rate",
			"dirty,ber=1e-9,after=5":                    "at a time, and not at a packet",
			"retrain,node=node1":                        "retrain needs width or speed",
			"retrain,node=node1,speed=QRD":              `is no speed`,
			"retrain,node=node1,width=12x,speed=XDR":    "is 4xHDR at best",
			"counter,name=symbol_errors":                `did you mean "symbol_error"?`,
			"counter,name=hw_counters/out_of_buffers":   `did you mean "out_of_buffer"?`,
			"counter,node=switch1,name=out_of_buffer":   `is no counter of switch "switch1" port 1`,
			"counter,node=node1,name=link_downed,add=0": "not a whole number from 1",
		} {
			_, err := in.Add(rule)
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: got %v, want %q", rule, err, want)
			}
		}
	})
}

func TestTimedLinksFollowTheRulesOnCables(t *testing.T) {
	play(t, verbs.RC, func(s *scene) {
		full := s.a.write(bufferSize)
		s.Fault("retrain,node=node2,width=1x")
		narrow := s.a.write(bufferSize)
		if ratio := float64(narrow) / float64(full); ratio < 3.7 || ratio > 4.1 {
			s.Errorf("a WRITE took %v at 4x and %v at 1x", full, narrow)
		}
		s.Fault("dirty,node=node1,ber=1e-6")
		s.equal("a dirty cable is slower", s.a.write(bufferSize) > narrow, true)
		s.equal("packets were lost", s.Counter("switch1:1", "port_rcv_errors") > 0, true)
	}, fabrictest.TimedLinks())
}
