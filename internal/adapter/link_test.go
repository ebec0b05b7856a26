package adapter

import (
	"bytes"
	"math/rand/v2"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/roce"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

// fakeUplink makes one of a rig's ports stand for other machines.
type fakeUplink struct {
	fabric.Uplink
	gateway    *fabric.Port
	window     *roce.SendWindow
	socketFull bool
}

func (u *fakeUplink) Gateway() *fabric.Port { return u.gateway }

// newRemoteRig returns a rig in which b is on another machine than a.
func newRemoteRig(t tester) (*rig, *fakeUplink) {
	r := newRig(t, fabric.Ethernet)
	return r, r.installUplink(r.a, r.b)
}

func (r *rig) installUplink(local, remote *side) *fakeUplink {
	u := &fakeUplink{gateway: remote.port(1)}
	u.window = roce.InstallSendWindow(local.port(1), u.gateway.LID, func() bool { return u.socketFull })
	r.fabric.Uplink = u
	return u
}

// socketBuffer holds what a port sends, and passes it on every so often.
type socketBuffer struct{ cost, peak int }

func bufferAt(p *fabric.Port, every time.Duration) *socketBuffer {
	s := new(socketBuffer)
	p.Tap = func(t *wire.Train) {
		for _, packet := range packets(t) {
			cost := roce.SocketPricing.Cost(len(packet.Bursts[0].Payload))
			s.cost += cost
			s.peak = max(s.peak, s.cost)
			p.Node.Fabric.Loop.After(every, func() {
				s.cost -= cost
				p.Peer.Arrive(packet)
			})
		}
	}
	return s
}

// moreOf returns both ends of another connection between a and b.
func moreOf(r *rig) (a, b *side) {
	other := *r
	other.a, other.b = r.newSide(r.a.adapter), r.newSide(r.b.adapter)
	other.connect(wire.RC)
	return other.a, other.b
}

func TestWindowKeepsWithinASocketBuffer(t *testing.T) {
	const usable = 2 * 212992 * 3 / 4
	for _, c := range []struct {
		op     work.Opcode
		length int
	}{{work.Write, heapSize}, {work.Write, 1}, {work.Read, heapSize - 5}, {work.Read, 3000}} {
		r, uplink := newRemoteRig(t)
		out, back := bufferAt(r.a.port(1), time.Millisecond), bufferAt(r.b.port(1), time.Millisecond)
		var senders []*side
		count := min(100, 2*heapSize/c.length)
		for range 6 {
			a, b := moreOf(r)
			for range count {
				a.post(a.request(c.op, b, c.length))
			}
			senders = append(senders, a)
		}
		r.wait()
		for _, a := range senders {
			a.want(make([]work.Status, count)...)
		}
		if peak := max(out.peak, back.peak); peak > usable || peak < usable/4 {
			t.Errorf("%v of %d bytes: a buffer came to hold %d, want most of %d", c.op, c.length, peak, usable)
		}
		if !uplink.window.Idle() || r.a.adapter.counters[1].Retransmits != 0 {
			t.Errorf("%v of %d bytes: the window ends as %+v, after %d retransmits", c.op, c.length, uplink.window, r.a.adapter.counters[1].Retransmits)
		}
	}
}

func TestPeerWithALargeRcvBufGetsAWiderWindow(t *testing.T) {
	r, _ := newRemoteRig(t)
	r.connect(wire.RC)
	buffer, back := bufferAt(r.a.port(1), time.Millisecond), r.b.port(1)
	back.Tap = func(t *wire.Train) {
		answer := t.With(t.Bursts...)
		answer.LargeRcvBuf = true
		back.Peer.Arrive(answer)
	}
	r.a.post(r.a.request(work.Write, r.b, heapSize), r.a.request(work.Write, r.b, heapSize))
	r.wait()
	r.a.want(work.Success, work.Success)
	if buffer.peak <= 2*roce.WindowSize || buffer.peak > roce.LargeRcvBufFactor*roce.WindowSize {
		t.Errorf("the buffer came to hold %d, and the window is %d", buffer.peak, roce.WindowSize)
	}
}

func TestBacklogFollowsTheNetworksSpeed(t *testing.T) {
	const roundTrip = 2 * time.Millisecond // in which the window lets half a message go
	r, _ := newRemoteRig(t)
	r.connect(wire.RC)
	bufferAt(r.a.port(1), roundTrip)
	var longest time.Duration
	r.a.qp.Context.OnBacklog = func(wait time.Duration, _ bool) { longest = max(longest, wait) }
	const messages = 60
	for range messages {
		r.a.post(r.a.request(work.Write, r.b, 256<<10))
	}
	r.wait()
	r.a.want(make([]work.Status, messages)...)
	if whole := messages * 2 * roundTrip; longest < 4*messages*fastestTrain || longest > whole {
		t.Errorf("the longest backlog was %v, and all of it took %v", longest, whole)
	}
}

func TestLongMessagesCrossABadNetwork(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r, uplink := newRemoteRig(t)
		p := program{mtu: wire.MTU(rapid.IntRange(3, 5).Draw(t, "mtu")), reads: uint8(rapid.IntRange(1, 4).Draw(t, "reads"))}
		a, b := r.a, r.b
		r.connect(wire.RC, p.attributes)
		a.fill()
		b.fill()
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		impair(a.port(1), random, 0.01, 0.01, 0.01)
		impair(b.port(1), random, 0.01, 0.01, 0.01)
		const messages, place = 4, heapSize / 4
		var lengths [messages]int
		for i := range lengths {
			lengths[i] = rapid.IntRange(0, 3).Draw(t, "parts")<<16 + rapid.SampledFrom([]int{0, 1, 5000}).Draw(t, "rest")
			wr := a.request(rapid.SampledFrom([]work.Opcode{work.Read, work.Read, work.Write}).Draw(t, "opcode"), b, 0)
			wr.SGEs, wr.RemoteAddr = []work.SGE{a.sge(i*place, lengths[i])}, base+uint64(i*place)
			a.post(wr)
		}
		r.wait()
		a.want(make([]work.Status, messages)...)
		for i, n := range lengths {
			if at := i * place; !bytes.Equal(a.bytes[at:][:n], b.bytes[at:][:n]) || bytes.Equal(a.bytes[at+n:][:8], b.bytes[at+n:][:8]) {
				t.Fatalf("message %d did not move just its %d bytes", i, n)
			}
		}
		if !uplink.window.Idle() {
			t.Fatalf("the window ends as %+v", uplink.window)
		}
	})
}

func TestSilentPeerDoesNotHoldUpOthers(t *testing.T) {
	r, _ := newRemoteRig(t)
	r.connect(wire.RC, func(a, _ *QPAttr) { a.Timeout, a.DestQP = 0, a.DestQP^1 })
	r.a.post(r.a.request(work.Write, r.b, heapSize))
	r.loop.Advance(time.Millisecond)
	a, b := moreOf(r)
	a.post(a.request(work.Write, b, heapSize))
	r.loop.Advance(2 * roce.StallTime)
	a.want(work.Success)
	r.a.want()
}

func TestUnacknowledgedTrafficIsPaced(t *testing.T) {
	for service, length := range map[wire.Service]int{wire.UC: 100_000, wire.UD: 4096} {
		r, uplink := newRemoteRig(t)
		r.connect(service)
		buffer, count := bufferAt(r.a.port(1), roce.DrainTime/4), 2*heapSize/length
		uplink.socketFull = true
		for range count {
			r.b.postReceive(0, r.b.sge(0, heapSize))
			r.a.post(r.a.request(work.Send, r.b, length))
		}
		r.loop.Advance(time.Millisecond)
		r.a.want()
		uplink.socketFull = false
		r.wait()
		r.b.want(make([]work.Status, count)...)
		if buffer.peak > 2*212992 {
			t.Errorf("%v: the buffer came to hold %d", service, buffer.peak)
		}
	}
}

func TestQPNumbersTellNothingOfEachOther(t *testing.T) {
	r, _ := newRemoteRig(t)
	var varied wire.QPN
	r.a.create(wire.RC, nil)
	for range 60 {
		last := r.a.qp.Num
		r.a.create(wire.RC, nil)
		varied |= last ^ r.a.qp.Num
	}
	if varied != 1<<24-1 {
		t.Errorf("only the bits %v changed", varied)
	}
}
