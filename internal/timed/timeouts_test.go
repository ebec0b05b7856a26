package timed_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/cluster"
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/fault"
	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/model"
	"github.com/softib/softib/internal/timed"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

func TestSlowLinksCauseNoTimeout(t *testing.T) {
	r := newRig(t, star("1xSDR"), cluster.Shape{Slowdown: 20_000})
	impatient := func(a *adapter.QPAttr) { a.Timeout, a.RetryCount = 8, 0 }
	var pairs []*pair
	for _, host := range []string{"h2", "h3", "h4"} {
		pairs = append(pairs,
			r.connect(wire.RC, host, "h1", impatient).post(work.Write, 2, 50_000),
			r.connect(wire.RC, host, "h1", impatient).post(work.Send, 2, 50_000),
			r.connect(wire.RC, host, "h1", impatient).post(work.Read, 2, 50_000))
	}
	r.run(5 * time.Millisecond)
	for _, p := range pairs {
		p.wantSuccesses(2)
	}
}

func TestADCTWaitsForAnInitiatorOnSlowLinks(t *testing.T) {
	r := newRig(t, star("1xSDR"), cluster.Shape{Model: &model.MLX5, Slowdown: timed.MaxSlowdown}) // a packet takes 16 s
	target := r.openDCT("h1")
	writer := r.openDCI("h2", target).post(work.Write, 1, 3*4096)
	reader := r.openDCI("h3", target).post(work.Read, 1, 3*4096)
	r.run(200 * time.Microsecond)
	writer.wantSuccesses(1)
	reader.wantSuccesses(1)
}

func TestLossStillTimesOutPromptly(t *testing.T) {
	r := newRig(t, star("4xEDR"), cluster.Shape{Slowdown: 1000})
	p := r.stream("h1", "h2")
	r.stream("h3", "h2")
	r.run(100 * time.Microsecond)
	r.SetLinks([]*fabric.Port{r.At("h2:1")}, false)
	r.Fabric.Loop.Advance(2 * time.Second)
	p.wantTimeout("is down")
	if r.At("s:2").Counters.InactiveDiscards == 0 || r.Fabric.Timing.QueuedBytes(r.At("s:2")) != 0 {
		t.Errorf("the dead port kept its queue: %+v", r.At("s:2").Counters)
	}
	r.SetLinks([]*fabric.Port{r.At("h2:1")}, true)
	r.wantRates([]*pair{r.stream("h1", "h2")}, edr)
}

func TestDataSurvivesFaultRules(t *testing.T) {
	for _, op := range []work.Opcode{work.Write, work.Read, work.Send} {
		r := newRig(t, ring(4), cluster.Shape{Slowdown: 100})
		r.Fabric.Seed = 1
		faults := fault.New(r.Cluster.Cluster)
		for _, rule := range []string{"drop,rate=0.01", "corrupt,node=s1,rate=0.01", "duplicate,rate=0.01", "reorder,rate=0.01"} {
			must(faults.Add(rule))
		}
		p := r.connect(wire.RC, "h0", "h1", func(a *adapter.QPAttr) { a.PathMTU = wire.MTU1024 })
		random := rand.NewChaCha8([32]byte{})
		must(random.Read(p.bytes))
		must(random.Read(p.peer.bytes))
		p.post(op, 2, heapSize)
		r.Fabric.Loop.Advance(time.Minute)
		p.wantSuccesses(2)
		if !bytes.Equal(p.bytes, p.peer.bytes) {
			t.Errorf("%v moved the wrong data", op)
		}
		faults.Clear()
		r.wantRates([]*pair{r.stream("h0", "h1")}, edr) // no credit has leaked
	}
}

const ringLoop = `deadlocked on a credit loop: switch "s0" port 1 VL 0 -> switch "s1" port 1 VL 0 -> switch "s2" port 1 VL 0 -> ` +
	`switch "s3" port 1 VL 0 -> switch "s4" port 1 VL 0 -> back to switch "s0"`

// circle has each host of a ring of five write to the next but one.
func (r rig) circle(changes ...func(host int, a *adapter.QPAttr)) (pairs []*pair) {
	for i := range 5 {
		pairs = append(pairs, r.connect(wire.RC, fmt.Sprint("h", i), fmt.Sprint("h", (i+2)%5), func(a *adapter.QPAttr) {
			for _, change := range changes {
				change(i, a)
			}
		}).post(work.Write, 4, heapSize))
	}
	return pairs
}

func TestRingDeadlocksAndIsNamed(t *testing.T) {
	for _, shape := range []cluster.Shape{{Slowdown: 1}, {Slowdown: 1000}, {Slowdown: 1000, LinkLayer: fabric.Ethernet}} {
		r := newRig(t, ring(5), shape)
		pairs := r.circle()
		r.Fabric.Loop.Advance(time.Second)
		r.wantLogged("its packets cannot move: the fabric has " + ringLoop)
		for _, p := range pairs {
			p.wantTimeout(ringLoop)
		}
		wantNear(t, "a stuck port's PortXmitWait", float64(r.At("s0:1").Counters.XmitWait), 1e6/shape.Slowdown, 0.2)
		r.Fabric.Loop.Advance(15 * time.Second) // the lifetimes clear it
		if r.At("s0:1").Counters.XmitDiscards == 0 {
			t.Error("the stuck port discarded nothing")
		}
		r.wantRates([]*pair{r.stream("h0", "h2")}, edr)
	}
}

func TestLightTrafficRoundALoopIsLeftAlone(t *testing.T) {
	r := newRig(t, ring(5), cluster.Shape{})
	slow := func(_ int, a *adapter.QPAttr) { a.Path.StaticRate = uint8(mad.RateAtMost(2500)) }
	pairs := r.circle(slow)
	r.run(20 * time.Millisecond)
	for _, p := range pairs {
		p.wantSuccesses(4)
	}
	r.wantNoDiscards()
}

func TestRingFlowsWithADatelineLane(t *testing.T) {
	r := newRig(t, ring(5), cluster.Shape{Slowdown: 1000})
	pairs := r.circle(func(host int, a *adapter.QPAttr) { a.Path.SL = wire.SL(host / 4) })
	r.run(2 * time.Millisecond)
	for _, p := range pairs {
		p.wantSuccesses(4)
	}
	r.wantNoDiscards()
	if r.logged("credit loop") {
		t.Error(r.Fabric.Why.Entries())
	}
}

func TestShortLifetimeBreaksADeadlock(t *testing.T) {
	r := newRig(t, ring(5), cluster.Shape{Slowdown: 10})
	for i := range 5 {
		r.At(fmt.Sprintf("s%d:1", i)).Node.Tables.Lifetime = 5
	}
	pairs := r.circle()
	r.Fabric.Loop.Advance(10 * time.Second)
	r.wantLogged(ringLoop)
	var discards uint64
	for i, p := range pairs {
		p.wantSuccesses(4)
		discards += r.At(fmt.Sprintf("s%d:1", i)).Counters.LifetimeDiscards
	}
	if discards == 0 {
		t.Error("no packet outlived its switch's lifetime")
	}
}

func TestHeadOfQueueLifetimeAndStall(t *testing.T) {
	const life = 4096 * 4 * time.Nanosecond
	r := newRig(t, star("4xEDR"), cluster.Shape{Slowdown: 3})
	r.setQoS("s:2", func(q *fabric.QoS) { q.Low[0].Weight, q.HOQLife, q.VLStallCount = 0, 2, 3 })
	p := r.connect(wire.UD, "h1", "h2").post(work.Send, 10, 100)
	wantDiscards := func(after time.Duration, want uint64) {
		t.Helper()
		r.run(after)
		c := &r.At("s:2").Counters
		if c.HOQDiscards != want || c.XmitDiscards != want {
			t.Fatalf("the counters are %+v, want %d discards", c, want)
		}
	}
	wantDiscards(life, 0)
	wantDiscards(time.Microsecond, 1)
	wantDiscards(life, 2)
	wantDiscards(life, 10)
	r.setQoS("s:2", func(q *fabric.QoS) { q.Low[0].Weight = 1 })
	p.post(work.Send, 1, 100)
	wantDiscards(8*life, 11)
	p.post(work.Send, 1, 100)
	wantDiscards(time.Microsecond, 11)
	p.peer.wantSuccesses(1)
	r.wantLogged("its lane has stalled")
}

func TestUnusableLanesAreExplained(t *testing.T) {
	r := newRig(t, star("4xEDR"), cluster.Shape{Slowdown: 1000})
	r.setQoS("h1:1", func(q *fabric.QoS) { q.Low[1].Weight = 0 })
	r.setQoS("s:4", func(q *fabric.QoS) { q.OperationalVLs = 2 })
	unserved, inoperable := r.stream("h1", "h2", onSL(1)), r.stream("h3", "h4", onSL(2))
	r.Fabric.Loop.Advance(2 * time.Second)
	unserved.wantTimeout("h1 port 1 VL 1 has packets, and no weight in either arbitration table")
	inoperable.wantTimeout("not among its OperationalVLs")
}

func TestForwardingLoopEnds(t *testing.T) {
	r := newRig(t, ring(3), cluster.Shape{})
	p := r.connect(wire.RC, "h0", "h1")
	for i := range 3 {
		r.At(fmt.Sprintf("s%d:1", i)).Node.Tables.LFT[p.peer.port.LID] = 1
	}
	p.post(work.Write, 1, 8)
	r.run(time.Second)
	p.wantTimeout("round a loop")
}

func TestWorkThatIsNotWaitedForStillLeaves(t *testing.T) {
	r := newRig(t, star("4xEDR"), cluster.Shape{Slowdown: 1000})
	p := r.connect(wire.UC, "h1", "h2").post(work.Send, 2, 100_000)
	r.RunPending()
	if err := p.qp.Destroy(); err != nil {
		t.Fatal(err)
	}
	r.run(time.Millisecond)
	p.peer.wantSuccesses(2)
}

func TestBadSlowdownsAreRefused(t *testing.T) {
	zero := 0.0
	for _, factor := range []float64{0, 0.99, -2, timed.MaxSlowdown + 1, 1 / zero, zero / zero} {
		if timed.CheckSlowdown(factor) == nil {
			t.Errorf("%v is accepted", factor)
		}
	}
}
