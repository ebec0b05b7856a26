package fabric

import (
	"strings"
	"testing"

	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/wire"
)

// ring is three switches in a circle (out by port 2, in by port 3), each with a host on port 1 whose LID is its number.
type ring struct {
	switches [3]*Node
	hosts    [3]*Port
	got      [3]int
	cause    string
}

func (r *ring) Receive(in *Port, _ *wire.Train) { r.got[in.LID-1]++ }
func (r *ring) ReportDrop(d wire.Drop)          { r.cause = d.Cause }

func newRing() *ring {
	r, f := new(ring), New(loop.NewVirtual(), InfiniBand)
	for i, name := range []string{"a", "b", "c"} {
		r.switches[i] = f.AddNode(NodeInfo{Kind: Switch, Name: name}, 3)
		host := f.AddNode(NodeInfo{Kind: Adapter, Name: "host " + name}, 1)
		host.Adapter, r.hosts[i] = r, host.Port(1)
		r.hosts[i].LID = wire.LID(i + 1)
		Connect(r.hosts[i], r.switches[i].Port(1))
	}
	for i, sw := range r.switches {
		Connect(sw.Port(2), r.switches[(i+1)%3].Port(3))
		sw.Tables.LFT, sw.Tables.LFTTop = make([]PortNum, 4), 3
		for step := range 3 {
			sw.Tables.LFT[1+(i+step)%3] = PortNum(1 + step)
		}
	}
	for _, n := range f.Nodes {
		for i := 1; i < len(n.Ports); i++ {
			n.Ports[i].SetState(Active)
		}
	}
	return r
}

func (r *ring) send(to wire.LID) {
	r.hosts[0].Send(&wire.Train{Route: wire.Route{SLID: 1, DLID: to}, Service: wire.UD, DestQP: 5, MTU: wire.MTU1024, PKey: wire.DefaultPKey,
		Bursts: []wire.Burst{{Flags: wire.Only, Payload: make([]byte, 1024)}}, Origin: r})
}

func TestEveryDropNamesItsPlace(t *testing.T) {
	for cause, spoil := range map[string]func(r *ring, a, b *Node){
		`switch "b" has no route to LID 2, which belongs to host b`: func(_ *ring, _, b *Node) { b.Tables.LFT[2] = NoRoute },
		`the table of switch "b" sends LID 2 to port 3`:             func(_ *ring, _, b *Node) { b.Tables.LFT[2] = 3 },
		`round a loop`:                                    func(r *ring, _, b *Node) { b.Tables.LFT[2], r.switches[2].Tables.LFT[2] = 2, 2 },
		`switch "c" sent LID 2 to host c`:                 func(r *ring, a, _ *Node) { a.Tables.LFT[2], r.switches[2].Tables.LFT[2] = 3, 1 },
		`between switch "a" port 2 and switch "b" port 3`: func(_ *ring, a, _ *Node) { a.Port(2).Pull() },
		`switch "b" port 3 is in INIT`:                    func(_ *ring, _, b *Node) { b.Port(3).SetState(Init) },
		`above the MTU of switch "a" port 2`:              func(_ *ring, a, _ *Node) { a.Port(2).MTU = wire.MTU512 },
		`switch "a" port 2 maps SL 0 to VL 15`:            func(_ *ring, a, _ *Node) { a.Tables.SetSL2VL(1, 2, 15<<60) },
		`switch "b" port 1 enforces partitions`:           func(_ *ring, _, b *Node) { b.Port(1).EnforceOut, b.Port(1).PKeys = true, nil },
	} {
		r := newRing()
		r.send(2)
		if r.got != [3]int{0, 1, 0} {
			t.Fatalf("a sound fabric delivered %v: %s", r.got, r.cause)
		}
		spoil(r, r.switches[0], r.switches[1])
		r.send(2)
		if r.got != [3]int{0, 1, 0} || !strings.Contains(r.cause, cause) {
			t.Errorf("delivered %v with the cause %q, want %q", r.got, r.cause, cause)
		}
	}
}

func TestAFloodReachesEachNodeOnceDespiteLoops(t *testing.T) {
	r := newRing()
	for _, sw := range r.switches {
		sw.Tables.Flood = true
	}
	r.send(wire.FirstMulticastLID)
	if r.got != [3]int{1, 1, 1} {
		t.Errorf("delivered %v", r.got)
	}
}

func TestMulticastTablesThatLoopMakeFewCopies(t *testing.T) {
	for _, tapped := range []bool{false, true} {
		r := newRing()
		copies := 0
		for _, sw := range r.switches {
			sw.Tables.MFT = map[wire.LID]PortMask{wire.FirstMulticastLID: {0b1110}}
			if out := sw.Port(2); tapped { // a tap starts the count of hops afresh
				out.Tap = func(t *wire.Train) {
					copies++
					if copies < 1000 {
						out.Peer.Arrive(t)
					}
				}
			}
		}
		for sent := 1; sent <= 2; sent++ {
			r.send(wire.FirstMulticastLID)
			if r.got[1] != sent*maxVisits || !strings.Contains(r.cause, "round a loop") {
				t.Errorf("tapped %v: %d packets were delivered %v times, with the cause %q", tapped, sent, r.got, r.cause)
			}
		}
	}
}
