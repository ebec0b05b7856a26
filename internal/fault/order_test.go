package fault_test

import (
	"fmt"
	"testing"

	"github.com/softib/softib/verbs"
)

// A test under synctest must repeat exactly, so nothing may happen in the order of a map.

const manyQPs = 32

func (e *side) wantInOrder(completions []verbs.Completion) {
	e.t.Helper()
	var got, want []uint64
	for _, c := range completions {
		got = append(got, c.ID)
	}
	for id := range uint64(manyQPs) {
		want = append(want, id)
	}
	if fmt.Sprint(got) != fmt.Sprint(want) {
		e.t.Errorf("the completions came in the order %v", got)
	}
}

func TestRemovingARuleLetsCompletionsGoOldestFirst(t *testing.T) {
	play(t, verbs.RC, func(s *scene) {
		rule := s.Fault("hold")
		for id := range uint64(manyQPs) {
			s.a.renew(verbs.QPConfig{})
			s.b.renew(verbs.QPConfig{})
			s.a.connect()
			wr := s.a.request(verbs.OpWrite, 8)
			wr.ID = id
			s.a.ok(s.a.qp.PostSend(wr))
		}
		rule.Remove()
		s.a.wantInOrder(s.a.poll())
	})
}

func TestClosingADeviceDisconnectsOldestFirst(t *testing.T) {
	play(t, verbs.RC, func(s *scene) {
		listener := must(s.b.device.Listen(":1"))
		for id := range uint64(manyQPs) {
			s.a.renew(verbs.QPConfig{})
			s.b.renew(verbs.QPConfig{})
			s.b.ok(s.b.qp.PostReceive(verbs.ReceiveRequest{ID: id}))
			dialed := make(chan error)
			go func() { dialed <- errorOf(s.a.qp.Dial(s.Context(), "node2:1", nil)) }()
			must(must(listener.Next(s.b.patience())).Accept(s.b.patience(), s.b.qp, nil))
			s.a.ok(<-dialed)
		}
		s.a.ok(s.a.device.Close())
		s.b.wantInOrder(s.b.poll())
	})
}
