package timed_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/cluster"
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/fault"
	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/model"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

func TestOneFlowGetsItsLinksPayloadRate(t *testing.T) {
	for rate, gigabits := range map[string]float64{
		"1xSDR": 2, "4xDDR": 16, "4xQDR": 32, "4xFDR10": 40, "4xFDR": 54.545, "4xEDR": 100, "2xHDR": 100, "4xNDR": 400, "4xXDR": 800,
	} {
		r := newRig(t, star(rate), cluster.Shape{})
		period := time.Duration(2e7 / gigabits)
		wantNear(t, rate, r.rates(period, r.stream("h1", "h2"))[0], gigabits*edr/100, 0.005)
	}
}

func TestHeadersTakeTheirShare(t *testing.T) {
	const ib, roce = 8 + 12 + 4 + 2 + 2, 8 + 14 + 20 + 8 + 12 + 4 + 4 + 12
	for _, c := range []struct {
		layer            fabric.LinkLayer
		service          wire.Service
		op               work.Opcode
		mtu              wire.MTU
		length, overhead int
	}{
		{fabric.InfiniBand, wire.RC, work.Write, wire.MTU256, heapSize, ib},
		{fabric.InfiniBand, wire.RC, work.Write, wire.MTU4096, 256, ib + 16},
		{fabric.InfiniBand, wire.RC, work.Read, wire.MTU1024, heapSize, ib},
		{fabric.InfiniBand, wire.RC, work.Send, wire.MTU2048, 64 << 10, ib},
		{fabric.InfiniBand, wire.UC, work.Write, wire.MTU1024, heapSize, ib},
		{fabric.InfiniBand, wire.UD, work.Send, wire.MTU4096, 512, ib + 8},
		{fabric.Ethernet, wire.RC, work.Write, wire.MTU1024, heapSize, roce},
		{fabric.Ethernet, wire.RC, work.Read, wire.MTU4096, heapSize, roce},
	} {
		r := newRig(t, star("4xEDR"), cluster.Shape{LinkLayer: c.layer, Slowdown: 2.5})
		p := r.connect(c.service, "h1", "h2", func(a *adapter.QPAttr) { a.PathMTU = c.mtu }).post(c.op, depth, c.length)
		payload := min(c.length, c.mtu.Bytes())
		period := time.Duration(700 * (payload + c.overhead) * 8 / 100)
		wantNear(t, fmt.Sprint(c), r.rates(period, p)[0], 100*float64(payload)/float64(payload+c.overhead), 0.01)
	}
}

func TestLatencyIsCablesSwitchesAndOnePacket(t *testing.T) {
	r := newRig(t, ring(5), cluster.Shape{Slowdown: 1000})
	p := r.connect(wire.UC, "h0", "h2").post(work.Write, 1, 4096)
	const onWire, latency = 331, 4*50 + 3*101 + 331 // nanoseconds
	r.run(onWire - 1)
	p.wantSuccesses(0)
	r.run(2)
	p.wantSuccesses(1)
	r.run(latency - onWire - 3)
	early := p.peer.written
	r.run(4)
	if early != 0 || p.peer.written != 4096 {
		t.Errorf("%d bytes came early, and %d in time", early, p.peer.written)
	}
}

func TestFourFlowsIntoAPortGetAQuarterEach(t *testing.T) {
	for _, layer := range []fabric.LinkLayer{fabric.InfiniBand, fabric.Ethernet} {
		r := newRig(t, star("4xEDR"), cluster.Shape{LinkLayer: layer})
		flows := []*pair{r.stream("h1", "h5"), r.stream("h2", "h5"), r.stream("h3", "h5"), r.stream("h4", "h5")}
		r.wantRates(flows, edr/4, edr/4, edr/4, edr/4)
		r.wantNoDiscards()
		wantNear(t, "a sender's PortXmitWait in microseconds", float64(r.At("h1:1").Counters.XmitWait), 0.75*1250, 0.03)
		wait, queued := r.At("s:5").Counters.XmitWait, r.Fabric.Timing.QueuedBytes(r.At("s:5"))
		if wait != 0 || queued < 200<<10 || queued > 256<<10 {
			t.Errorf("the busy port has waited %d ticks and holds %d bytes, want 0 and four buffers", wait, queued)
		}
	}
}

func TestAllToAllFillsEveryLink(t *testing.T) {
	r := newRig(t, "fat-tree:4,2", cluster.Shape{})
	var pairs []*pair
	for i, from := range r.Hosts {
		for shift := 1; shift < len(r.Hosts); shift++ {
			pairs = append(pairs, r.stream(from.Name, r.Hosts[(i+shift)%len(r.Hosts)].Name))
		}
	}
	r.wantRates(pairs, slices.Repeat([]float64{edr / float64(len(r.Hosts)-1)}, len(pairs))...)
	if r.logged("credit loop") {
		t.Error(r.Fabric.Why.Entries())
	}
}

func TestQueuePairsShareTheirPort(t *testing.T) {
	r := newRig(t, star("4xEDR"), cluster.Shape{})
	read := r.connect(wire.RC, "h4", "h1").post(work.Read, 100, heapSize)
	r.wantRates([]*pair{r.stream("h1", "h2"), r.stream("h1", "h3"), read, r.stream("h5", "h1")}, edr/3, edr/3, edr/3, edr)
}

const twoSwitches = `version: 1
hosts: {a: , victim: , b: , c: , d: , hot: , idle: }
switches: {left: {ports: 3}, right: {ports: 6}}
cables: ["left:1 right:1", a left, victim left, b right, c right, d right, hot right, idle right]
`

func TestVictimSlowsAndRecoversOnALaneOfItsOwn(t *testing.T) {
	for sl, want := range map[wire.SL]float64{0: edr / 4, 1: edr * 3 / 4} {
		r := newRig(t, twoSwitches, cluster.Shape{})
		for _, from := range []string{"a", "b", "c", "d"} {
			r.stream(from, "hot")
		}
		wantNear(t, fmt.Sprint("the victim's rate on SL ", sl), r.rates(2*time.Millisecond, r.stream("victim", "idle", onSL(sl)))[0], want, 0.08)
		r.wantNoDiscards()
	}
}

func TestArbitration(t *testing.T) {
	type table = fabric.VLArbTable
	for name, c := range map[string]struct {
		high, low    table
		limit, lanes uint8
		firstShare   float64
	}{
		"weights of whole packets": {low: table{{VL: 0, Weight: 192}, {VL: 1, Weight: 64}}, firstShare: 0.75},
		"weights below a packet":   {low: table{{VL: 0, Weight: 1}, {VL: 1, Weight: 3}}, firstShare: 0.25},
		"repeated entries":         {high: table{{VL: 0, Weight: 64}, {VL: 1, Weight: 64}, {VL: 0, Weight: 64}}, firstShare: 2.0 / 3},
		"a high limit of 0":        {high: table{{VL: 0, Weight: 1}}, low: table{{VL: 1, Weight: 255}}, firstShare: 0.5},
		"a high limit of 4":        {high: table{{VL: 0, Weight: 1}}, low: table{{VL: 1, Weight: 255}}, limit: 4, firstShare: 0.8},
		"no high limit":            {high: table{{VL: 0, Weight: 1}}, low: table{{VL: 1, Weight: 255}}, limit: 255, firstShare: 1},
		"one operational lane":     {low: table{{VL: 0, Weight: 1}, {VL: 1, Weight: 3}}, lanes: 1, firstShare: 0.5},
	} {
		for port, second := range map[string]string{"s:3": "h2", "h1:1": "h1"} {
			t.Run(name+" at "+port, func(t *testing.T) {
				r := newRig(t, star("4xEDR"), cluster.Shape{})
				r.setQoS(port, func(q *fabric.QoS) {
					q.High, q.Low, q.VLHighLimit = c.high, c.low, c.limit
					if c.lanes != 0 {
						q.OperationalVLs = c.lanes
					}
				})
				r.wantRates([]*pair{r.stream("h1", "h3"), r.stream(second, "h3", onSL(1))}, edr*c.firstShare, edr*(1-c.firstShare))
			})
		}
	}
}

func TestSwitchMapsLevelsByInputPort(t *testing.T) {
	r := newRig(t, star("4xEDR"), cluster.Shape{})
	r.At("s:3").Node.Tables.SetSL2VL(2, 3, 0x5<<60)
	r.setQoS("s:3", func(q *fabric.QoS) { q.Low[5].Weight = 4 })
	r.wantRates([]*pair{r.stream("h1", "h3"), r.stream("h2", "h3")}, edr/5, edr*4/5)
}

func TestStaticRateSpacesPackets(t *testing.T) {
	r := newRig(t, star("4xEDR"), cluster.Shape{})
	at := func(megabits int) func(*adapter.QPAttr) {
		return func(a *adapter.QPAttr) { a.Path.StaticRate = uint8(mad.RateAtMost(megabits)) }
	}
	datagrams := r.connect(wire.UD, "h3", "h4", at(20_000)).post(work.Send, depth, 4096)
	r.wantRates([]*pair{r.stream("h1", "h2", at(10_000)), r.stream("h2", "h1", at(200_000)), datagrams}, edr/10, edr, edr/5)
}

func TestRateFollowsALinkThatRetrains(t *testing.T) {
	r := newRig(t, star("4xEDR"), cluster.Shape{})
	p := r.stream("h1", "h2")
	r.wantRates([]*pair{p}, edr)
	port := r.At("h2:1")
	port.DisabledRates.Widths = wire.Width4x | wire.Width2x
	r.SetLinks([]*fabric.Port{port}, false)
	r.SetLinks([]*fabric.Port{port}, true)
	r.wantRates([]*pair{p}, edr/4)
}

func TestMulticastGoesAtItsSlowestMembersPace(t *testing.T) {
	r := newRig(t, star("4xEDR"), cluster.Shape{LinkLayer: fabric.Ethernet})
	group := wire.GID{10: 0xff, 0xff, 239, 1, 1, 1}
	toGroup := func(a *adapter.QPAttr) { a.Path.DGID, a.DestQP = group, wire.MulticastQPN }
	p, other := r.connect(wire.UD, "h1", "h2", toGroup), r.connect(wire.UD, "h3", "h4")
	for _, member := range []*end{p.peer, other.end} {
		if err := member.qp.AttachMulticast(group, 0); err != nil {
			t.Fatal(err)
		}
	}
	other.postReceives(depth)
	r.stream("h5", "h3")
	p.post(work.Send, depth, 4096)
	for _, rate := range r.rates(400*time.Microsecond, p, other) {
		wantNear(t, "a member's rate", rate, edr/2, 0.04)
	}
	r.run(time.Millisecond)
	p.peer.wantSuccesses(depth)
	other.wantSuccesses(depth)
	r.wantNoDiscards()
}

func TestDCSharesItsTargetsLink(t *testing.T) {
	r := newRig(t, star("4xEDR"), cluster.Shape{Model: &model.MLX5, Slowdown: 10_000})
	target := r.openDCT("h1")
	readers := []*pair{r.openDCI("h2", target).post(work.Read, 10, heapSize), r.openDCI("h3", target).post(work.Read, 10, heapSize)}
	r.wantRates(readers, edr/2, edr/2)
	r.run(time.Millisecond)
	for _, p := range readers {
		p.wantSuccesses(10)
	}
}

func TestDelayRuleLeavesTheRate(t *testing.T) {
	r := newRig(t, star("4xEDR"), cluster.Shape{})
	must(fault.New(r.Cluster.Cluster).Add("delay,node=h1,time=10us"))
	r.wantRates([]*pair{r.connect(wire.UC, "h1", "h2").post(work.Write, 100, heapSize)}, edr)
	queued := r.Fabric.Timing.QueuedBytes(r.At("h1:1"))
	if queued > 256<<10 {
		t.Errorf("the port holds %d bytes", queued)
	}
}
