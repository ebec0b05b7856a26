package timed_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/softib/softib/internal/cluster"
	"github.com/softib/softib/internal/cm"
	"github.com/softib/softib/internal/fault"
	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/mgmt/agent"
	"github.com/softib/softib/internal/mgmt/mgmttest"
	"github.com/softib/softib/internal/timed"
	"github.com/softib/softib/internal/wire"
)

// askCounters sends a MAD on a data lane, and returns where its outcome will be.
func (r rig) askCounters(from, to string) *error {
	outcome := errors.New("it still waits")
	a := must(r.MADs.Register(r.At(from), agent.Registration{QP: wire.QP1}))
	wait := agent.Wait{Timeout: 20 * time.Millisecond, Done: func(_ *agent.Message, err error) { outcome = err }}
	must(a.Send(agent.GSI(r.At(to).LID), make(mad.MAD, mad.Size).Init(mad.ClassPerformance, 1, mad.Get, mad.AttrClassPortInfo, 0), wait))
	return &outcome
}

func TestMADsTimeOutOnlyIfTheyWouldAtFullSpeed(t *testing.T) {
	r := newRig(t, ring(5), cluster.Shape{Slowdown: 100_000})
	r.circle()
	r.run(3 * time.Microsecond)
	slow := r.askCounters("h0:1", "h2:1")
	r.run(500 * time.Microsecond)
	r.wantLogged(ringLoop)
	if *slow != nil {
		t.Errorf("a MAD behind other traffic: %v", *slow)
	}
}

func TestMADInADeadlockTimesOut(t *testing.T) {
	r := newRig(t, ring(5), cluster.Shape{Slowdown: 1000})
	r.circle()
	r.Fabric.Loop.Advance(500 * time.Millisecond)
	stuck := r.askCounters("h0:1", "h2:1")
	r.Fabric.Loop.Advance(100 * time.Millisecond)
	if !errors.Is(*stuck, agent.ErrTimeout) {
		t.Errorf("got %v, want a timeout", *stuck)
	}
}

func TestASwitchDropsTheSMPsThatItHasNoRoomFor(t *testing.T) {
	const each = 200
	for _, isDirected := range []bool{false, true} {
		r := newRig(t, star("4xEDR"), cluster.Shape{Slowdown: 1000})
		var answered, dropped uint64
		wait := agent.Wait{Timeout: 20 * time.Millisecond, Done: func(_ *agent.Message, err error) {
			switch {
			case err == nil:
				answered++
			case strings.Contains(err.Error(), `switch "s" port 5 had no room for it`):
				dropped++
			default:
				t.Errorf("an SMP ended with %v", err)
			}
		}}
		ask := func(from string, count int) {
			a := must(r.MADs.Register(r.At(from), agent.Registration{QP: wire.QP0}))
			for i := range count {
				to, smp := r.At("h5:1").LID, mgmttest.Request(mad.ClassSubnLIDRouted, mad.Get, mad.AttrNodeInfo, 0, nil)
				if isDirected {
					to, smp = wire.PermissiveLID, mgmttest.Request(mad.ClassSubnDirectedRoute, mad.Get, mad.AttrNodeInfo, 0, nil)
					mgmttest.Direct(smp, []uint8{1, 5})
				}
				smp.SetTID(mad.TID(i))
				must(a.Send(agent.SMI(to), smp, wait))
			}
		}
		for _, from := range []string{"h1:1", "h2:1", "h3:1", "h4:1"} {
			ask(from, each)
		}
		r.Fabric.Loop.Advance(time.Second)

		// The port sends a quarter of them while they come, and then the 64 KiB that it holds.
		wantNear(t, "the number of answers", float64(answered), each+64<<10/286, 0.02)
		counted := r.At("s:5").Counters.VL15Dropped
		if answered+dropped != 4*each || counted != dropped {
			t.Errorf("%d SMPs were answered and %d dropped, and VL15Dropped is %d", answered, dropped, counted)
		}
		r.wantNoDiscards()

		answered = 0
		ask("h6:1", 4*each)
		r.Fabric.Loop.Advance(time.Second)
		if answered != 4*each {
			t.Errorf("only %d of one sender's SMPs were answered", answered)
		}
	}
}

// cmTiming gives up after two waits of 67 ms.
var cmTiming = cm.Timing{ResponseTimeout: 14, MaxRetries: 1}

// connection is both ends of a CM connection, which agree to everything at once.
type connection struct {
	rig
	active *cm.ID
	events []string
}

func (r rig) requestConnection(from, to string) *connection {
	const service = 7
	c, source, destination := &connection{rig: r}, r.At(from), r.At(to)
	r.CM.Listen(destination.Node, service, func(id *cm.ID, e cm.Event) {
		id.SetHandler(func(e cm.Event) { c.handle(id, e) })
		c.handle(id, e)
	})
	c.active = r.CM.NewID(source.Node, func(e cm.Event) { c.handle(c.active, e) })
	path := cm.Path{SLID: source.LID, DLID: destination.LID, PKey: wire.DefaultPKey, MTU: wire.MTU4096}
	path.SGID, _ = source.GID(0)
	path.DGID, _ = destination.GID(0)
	must(0, c.active.SendREQ(cm.REQParams{Service: service, QPType: cm.RC, Primary: path, Timing: cmTiming, Params: cm.Params{QPN: 0x11}}))
	return c
}

func (c *connection) handle(id *cm.ID, e cm.Event) {
	c.events = append(c.events, strings.TrimPrefix(fmt.Sprintf("%T", e), "cm."))
	switch e.(type) {
	case cm.REQReceived:
		must(0, id.SendREP(cm.Params{QPN: 0x22}))
	case cm.REPReceived:
		must(0, id.SendRTU(nil))
	case cm.DREQReceived:
		must(0, id.Disconnect(nil))
	}
}

// wantEvents lets a time pass on the loop's clock, and checks what the two ends heard meanwhile.
func (c *connection) wantEvents(within time.Duration, want ...string) {
	c.t.Helper()
	c.Fabric.Loop.Advance(within)
	if !slices.Equal(c.events, want) {
		c.t.Fatalf("the events are %v, want %v", c.events, want)
	}
	c.events = nil
}

func TestSlowLinksCauseNoCMRetry(t *testing.T) {
	r := newRig(t, star("1xSDR"), cluster.Shape{Slowdown: timed.MaxSlowdown}) // a MAD takes more than a second
	c := r.requestConnection("h1:1", "h2:1")
	c.wantEvents(time.Second)
	c.wantEvents(10*time.Second, "REQReceived", "REPReceived", "Established")
	must(0, c.active.Disconnect(nil))
	c.wantEvents(10*time.Second, "DREQReceived", "TimeWaitExit", "DREPReceived", "TimeWaitExit")

	sent := r.At("h1:1").Counters.XmitPackets + r.At("h2:1").Counters.XmitPackets
	if sent != 5 {
		t.Errorf("%d MADs were sent, want each of the five messages once", sent)
	}
}

func TestALostCMMessageIsRepeatedAtTheMachinesSpeed(t *testing.T) {
	r := newRig(t, star("4xEDR"), cluster.Shape{Slowdown: 1000})
	must(fault.New(r.Cluster.Cluster).Add("drop,node=h2,nth=1"))
	c := r.requestConnection("h1:1", "h2:1")
	c.wantEvents(cmTiming.ResponseTimeout.Duration()*3/2, "REQReceived", "REPReceived", "Established")
}

func TestACMRequestInADeadlockTimesOut(t *testing.T) {
	r := newRig(t, ring(5), cluster.Shape{Slowdown: 1000})
	r.circle()
	r.Fabric.Loop.Advance(500 * time.Millisecond)
	r.requestConnection("h0:1", "h2:1").wantEvents(3*cmTiming.ResponseTimeout.Duration(), "SendTimeout")
}
