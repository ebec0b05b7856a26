package fault_test

import (
	"testing"
	"time"

	"github.com/softib/softib/verbs"
)

func TestLimitKeepsItsPaceWhileOtherRulesChange(t *testing.T) {
	play(t, verbs.UD, func(s *scene) {
		s.Fault("limit,bandwidth=4KiB")
		s.b.receive(2, 2*mtu)
		s.a.ok(s.a.try(s.a.datagram(mtu)))
		s.Fault("isolate,node=node3").Remove()
		s.a.ok(s.a.try(s.a.datagram(mtu)))
		for range 2 {
			pause(1100 * time.Millisecond)
			s.equal("datagrams in a second", len(s.b.poll()), 1)
		}
	})
}

func TestWhatTwoAskForLastsUntilBothEnd(t *testing.T) {
	const rule = "isolate,node=node2,for=1s"
	downAfter := func(s *scene, d time.Duration) {
		s.Helper()
		pause(d)
		s.equal("state", s.b.portState(), verbs.PortDown)
	}
	up := func(s *scene) {
		s.Helper()
		pause(time.Second)
		s.equal("state", s.b.portState(), verbs.PortActive)
	}
	playEach(t, map[string]func(*scene){
		"an action, then a rule": func(s *scene) {
			s.Isolate("node2")
			s.Fault(rule)
			downAfter(s, time.Minute)
			s.Restore("node2")
			up(s)
		},
		"a rule, then an action": func(s *scene) {
			s.Fault(rule)
			s.Isolate("node2")
			downAfter(s, time.Minute)
			s.Restore("node2")
			up(s)
		},
		"two rules": func(s *scene) {
			s.Fault(rule)
			s.Fault("isolate,node=node2,for=3s")
			downAfter(s, 2500*time.Millisecond)
			up(s)
		},
		"a restore ends both": func(s *scene) {
			s.Fault("isolate,node=node2,for=1h")
			s.Isolate("node2")
			s.Restore("node2")
			up(s)
		},
	})
}
