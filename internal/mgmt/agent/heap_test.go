package agent_test

import (
	"errors"
	"syscall"
	"testing"
	"time"

	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/mgmt/agent"
	"github.com/softib/softib/internal/quota/quotatest"
	"github.com/softib/softib/internal/wire"
)

func TestAFullHeapRefusesOnlyLongMADs(t *testing.T) {
	l := newLine(t)
	serveGets(l, echo(l))
	sender := registerSA(l, l.A, true, nil)
	quotatest.FillHeap(t)
	if _, err := sender.Send(agent.GSI(l.B.LID), wholeMessage(mad.Get, 1000), agent.Wait{}); !errors.Is(err, syscall.ENOMEM) {
		t.Errorf("a long MAD gave %v, want ENOMEM", err)
	}
	if _, err := l.Ask(agent.GSI(l.B.LID), get()); err != nil {
		t.Errorf("a short MAD gave %v", err)
	}
}

func TestAFullHeapAbortsALongMADThatArrives(t *testing.T) {
	l := newLine(t)
	registerSA(l, l.B, true, func(*agent.Message) { t.Error("the message was delivered") })
	l.A.Tap = func(train *wire.Train) {
		own := train.With(train.Bursts...)
		l.Loop.After(time.Millisecond, func() { l.A.Peer.Arrive(own) })
	}
	var ended error
	send(l, registerSA(l, l.A, true, nil), wholeMessage(mad.Get, 100_000), agent.Wait{Done: func(_ *agent.Message, err error) { ended = err }})
	quotatest.FillHeap(t)
	if l.Loop.Advance(time.Second); !errors.Is(ended, agent.ErrAborted) {
		t.Errorf("the send ended with %v, want an abort", ended)
	}
}
