package fabric

import (
	"testing"

	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/wire"
)

// watchingLink calls a function for each train that it passes on.
type watchingLink struct {
	Link
	see func(*wire.Train)
}

func (l watchingLink) Transmit(t *wire.Train) {
	l.see(t)
	l.Link.Transmit(t)
}

func TestLinksStack(t *testing.T) {
	r, order := newRing(), ""
	p := r.switches[0].Port(2)
	for _, name := range []string{"lower ", "upper "} {
		p.Link = watchingLink{p.TopLink(), func(*wire.Train) { order += name }}
	}
	r.send(2)
	if order != "upper lower " || r.got != [3]int{0, 1, 0} {
		t.Errorf("the train passed %q, and was delivered %v", order, r.got)
	}
}

type namedSender string

func (namedSender) NextPath() (wire.SL, mad.RateCode) { return 0, 0 }
func (namedSender) Warn(string)                       {}
func (namedSender) Flow() Flow                        { return nil }
func (namedSender) Wake()                             {}
func (namedSender) InFlight() int                     { return 0 }
func (namedSender) QueuedUntil(loop.Time)             {}

func TestALinkOnTheWayFindsTheRequester(t *testing.T) {
	r := newRing()
	for _, host := range r.hosts[:2] {
		host.Node.Sender = func(num wire.QPN) Sender { return namedSender(host.Node.Name + " qp " + num.String()) }
	}
	for _, c := range []struct {
		op         wire.Op
		slid, dlid wire.LID
		want       Sender
	}{
		{wire.Write, 1, 2, namedSender("host a qp 0x11")},
		{wire.Ack, 1, 2, namedSender("host b qp 0x22")},
		{wire.Write, 3, 2, nil},
	} {
		train := &wire.Train{Route: wire.Route{SLID: c.slid, DLID: c.dlid}, SrcQP: 0x11, DestQP: 0x22, Bursts: []wire.Burst{{Op: c.op}}}
		if got := r.switches[1].Port(1).RequesterOf(train); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}
