package agent_test

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/mgmt/agent"
	"github.com/softib/softib/internal/mgmt/mgmttest"
	"github.com/softib/softib/internal/wire"
)

func wholeMessage(method mad.Method, size int) mad.MAD {
	m := make(mad.MAD, mad.ClassSA.DataOffset()+size).Init(mad.ClassSA, mad.SAVersion, method, 0x35, 0)
	mad.RMPPActive.Set(m, true)
	_, _ = rand.NewChaCha8([32]byte{byte(method)}).Read(m.Data())
	return m
}

func registerSA(l *mgmttest.Line, p *fabric.Port, rmpp bool, receive func(*agent.Message)) *agent.Agent {
	return l.Register(p, agent.Registration{
		QP: 1, Class: mad.ClassSA, ClassVersion: mad.SAVersion, Methods: agent.Methods(mad.Get), RMPP: rmpp, Receive: receive,
	})
}

// exchange sends one RMPP message from A to B and another back, and checks that each arrives whole and once.
func exchange(l *mgmttest.Line, request, response mad.MAD) {
	l.T.Helper()
	var requests, responses int
	var server *agent.Agent
	server = registerSA(l, l.B, true, func(m *agent.Message) {
		if bytes.Equal(m.MAD.Data(), request.Data()) {
			requests++
		}
		response.SetTID(m.MAD.TID())
		if _, err := server.Send(m.From, response, agent.Wait{Retries: 10}); err != nil {
			l.T.Error(err)
		}
	})
	send(l, registerSA(l, l.A, true, nil), request, agent.Wait{Timeout: 3 * time.Second, Retries: 10, Done: func(m *agent.Message, err error) {
		if err == nil && bytes.Equal(m.MAD.Data(), response.Data()) {
			responses++
		}
	}})
	if l.Loop.Advance(5 * time.Minute); requests != 1 || responses != 1 {
		l.T.Errorf("%d requests of %d bytes and %d responses of %d arrived whole, want one each",
			requests, len(request.Data()), responses, len(response.Data()))
	}
}

func TestRMPPCarriesEveryLength(t *testing.T) {
	for _, size := range []int{0, 1, 199, 200, 201, 400, 65 * 200, 65*200 + 1, 1 << 20} {
		exchange(newLine(t), wholeMessage(mad.Get, size), wholeMessage(mad.GetResp, size))
	}
}

func TestRMPPUsesLargeSegmentsOnLargeDevices(t *testing.T) {
	l := newLine(t)
	l.A.Node.MaxMAD, l.B.Node.MaxMAD = mad.MaxSize, mad.MaxSize
	request, response := wholeMessage(mad.Get, 100_000), wholeMessage(mad.GetResp, 3000)
	request[0], response[0] = mad.VariableBaseVersion, mad.VariableBaseVersion
	if exchange(l, request, response); l.A.Counters.XmitPackets > 60 {
		t.Errorf("sent %d packets, want 51 segments and a few acknowledgements", l.A.Counters.XmitPackets)
	}
}

func TestRMPPSurvivesLossRepeatsAndReordering(t *testing.T) {
	for seed := range uint64(200) {
		l, random := newLine(t), rand.New(rand.NewPCG(seed, 0))
		for _, p := range []*fabric.Port{l.A, l.B} {
			p.Tap = func(train *wire.Train) {
				own := train.With(train.Bursts...)
				switch fate := random.IntN(20); fate {
				case 0:
				case 1:
					p.Peer.Arrive(own)
					fallthrough
				case 2:
					l.Loop.After(time.Millisecond, func() { p.Peer.Arrive(own) })
				default:
					p.Peer.Arrive(own)
				}
			}
		}
		if exchange(l, wholeMessage(mad.Get, random.IntN(20_000)), wholeMessage(mad.GetResp, random.IntN(40_000))); t.Failed() {
			t.Fatalf("with seed %d", seed)
		}
	}
}

// The numbers are those of Linux's send_next_seg, for 450 bytes of SA data.
func TestSegmentsAsAnAgentWithoutRMPPSeesThem(t *testing.T) {
	l := newLine(t)
	type segment struct {
		number, payload int
		first, last     bool
	}
	var got []segment
	var server *agent.Agent
	server = registerSA(l, l.B, false, func(m *agent.Message) {
		got = append(got, segment{mad.RMPPSegmentNumber.Get(m.MAD), mad.RMPPPayloadLength.Get(m.MAD), mad.RMPPFirst.Get(m.MAD), mad.RMPPLast.Get(m.MAD)})
		m.MAD.MakeResponse(mad.StatusOK)
		mad.RMPPType.Set(m.MAD, mad.RMPPAck)
		mad.RMPPNewWindowLast.Set(m.MAD, len(got)+1)
		if _, err := server.Send(m.From, m.MAD, agent.Wait{}); err != nil {
			t.Error(err)
		}
	})
	send(l, registerSA(l, l.A, true, nil), wholeMessage(mad.Get, 450), agent.Wait{Retries: 3})
	l.Loop.Advance(time.Minute)
	if want := []segment{{1, 510, true, false}, {2, 0, false, false}, {3, 70, false, true}}; !slices.Equal(got, want) {
		t.Errorf("got segments %v, want %v", got, want)
	}
}

func TestBadAcknowledgementAbortsTheTransfer(t *testing.T) {
	l := newLine(t)
	var server *agent.Agent
	var abortStatus uint8
	server = registerSA(l, l.B, false, func(m *agent.Message) {
		if mad.RMPPType.Get(m.MAD) == mad.RMPPAbort {
			abortStatus = mad.RMPPStatus.Get(m.MAD)
			return
		}
		m.MAD.MakeResponse(mad.StatusOK)
		mad.RMPPType.Set(m.MAD, mad.RMPPAck)
		mad.RMPPSegmentNumber.Set(m.MAD, 9)
		_, _ = server.Send(m.From, m.MAD, agent.Wait{})
	})
	var ended error
	send(l, registerSA(l, l.A, true, nil), wholeMessage(mad.Get, 450), agent.Wait{Done: func(_ *agent.Message, err error) { ended = err }})
	if !errors.Is(ended, agent.ErrAborted) || abortStatus != 123 {
		t.Errorf("the send ended with %v and the peer was told %d, want an abort with 123", ended, abortStatus)
	}
}

// slowedLinks has a transaction's MADs on their way for one more minute.
type slowedLinks struct {
	fabric.Timing
	fabric *fabric.Fabric
}

func (s slowedLinks) MADDelay(mad.TID, time.Duration) time.Duration {
	s.fabric.Timing = nil
	return time.Minute
}

func TestUnfinishedTransferIsAbortedAfterFortySecondsUnlessLinksAreSlowed(t *testing.T) {
	for isSlowed, limit := range map[bool]time.Duration{false: 40 * time.Second, true: 100 * time.Second} {
		l := newLine(t)
		registerSA(l, l.B, true, func(*agent.Message) { t.Error("half a message was delivered") })
		var last uint8
		client := registerSA(l, l.A, false, func(m *agent.Message) { last = mad.RMPPStatus.Get(m.MAD) })
		first := wholeMessage(mad.Get, 200)
		mad.RMPPVersion.Set(first, 1)
		mad.RMPPType.Set(first, mad.RMPPData)
		mad.RMPPFirst.Set(first, true)
		mad.RMPPSegmentNumber.Set(first, 1)
		send(l, client, first, agent.Wait{})
		if isSlowed {
			l.Layer.Fabric.Timing = slowedLinks{fabric: l.Layer.Fabric}
		}
		l.Loop.Advance(limit - time.Second)
		early := last
		l.Loop.Advance(time.Second)
		if early != 0 || last != 118 {
			t.Errorf("RMPP status %d just before %v and %d then, want 0 and 118", early, limit, last)
		}
	}
}
