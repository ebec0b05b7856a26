package fault

import (
	"fmt"
	"strconv"

	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/seed"
	"github.com/softib/softib/internal/why"
)

// maxSeries bounds each table of series.
const maxSeries = 1 << 16

// party is a node, one of its programs, or one of a program's queue pairs. Unlike a pid, it is the same on every run.
type party struct {
	node, program string
	instance      int
	qp            uint32 // its ordinal; or its number, if no program has it
	peer          string // the program that the queue pair is connected to, if any
}

func partyOf(node string, p *why.Program) party {
	if p == nil || p.Node == "" {
		return party{node: node}
	}
	return party{node: p.Node, program: p.Name, instance: p.Instance}
}

func partyOfQP(qp *adapter.QP) party {
	p := partyOf(qp.Context.Adapter.Node.Name, qp.Context.Program)
	p.peer, p.qp = qp.Ordinal()
	if p.program == "" {
		p.qp = uint32(qp.Num)
	}
	return p
}

// owner returns the program or node that a queue pair belongs to.
func (p party) owner() party {
	p.qp, p.peer = 0, ""
	return p
}

// String returns the name that replay files have, such as node1/app#2/qp3.
func (p party) String() string {
	name := p.node
	if p.program != "" {
		name = (&why.Program{Node: p.node, Name: p.program, Identity: why.Identity{Instance: p.instance}}).Label()
	}
	if p.qp != 0 {
		name += "/qp" + strconv.FormatUint(uint64(p.qp), 10)
	}
	return why.Printable(name)
}

// The kinds of series, apart from verbs and CM messages, which go by their own names.
const (
	sends     = "sends"
	receives  = "receives"
	packets   = "packets"
	responses = "responses"
	acks      = "acks"
	mads      = "MADs"
)

// seriesKey names a series.
type seriesKey struct {
	from, to  party // to is set for packets that belong to no reliable connection
	what      string
	class     mad.Class
	attribute mad.Attribute
	into      *fabric.Port // set for a rule that sees a packet on each cable that it crosses
}

func (k seriesKey) String() string {
	name := k.from.String() + " " + k.what
	if k.what == mads {
		name += fmt.Sprintf(" %#x:%#x", uint8(k.class), uint16(k.attribute))
	}
	switch {
	case k.to != party{}:
		name += " to " + k.to.String()
	case k.from.peer == "":
	case k.what == sends, k.what == packets:
		name += " to " + why.Printable(k.from.peer)
	default:
		name += " from " + why.Printable(k.from.peer)
	}
	if k.into != nil {
		name += fmt.Sprintf(" into %v:%d", k.into.Node.GUID, k.into.Num)
	}
	return name
}

// series is a run of like things that one rule chooses among: a program's calls of one verb, the requests
// of one queue, or the packets of one flow. Other programs and flows do not change how its members are numbered.
type series struct {
	name   string
	seed   seed.Seed
	latest uint64 // the number of the latest member

	// A reliable flow sends some packets more than once.
	next   uint64 // the first that the rule has not let through in order
	losses uint64 // of that one
	round  uint64 // how often the flow has gone back since then

	acted  *Acted       // nil until the rule acts on it while that is recorded
	script *actedScript // what the rule did to it in the run that is replayed, if anything
}

// site is one member of a series: a place where a rule can act.
type site struct {
	*series
	number uint64 // from 1
	// draw decides the rule's random choices here.
	draw seed.Seed
	// For a reliable packet that is next in order: how often it has been sent, this time included.
	tries uint64
	// octets is a packet's length, if the rule goes by that.
	octets uint64
}

func (r *rule) seriesOf(key seriesKey) *series {
	s := r.series[key]
	if s != nil {
		return s
	}
	if len(r.series) == maxSeries {
		clear(r.series)
		r.seed = r.seed.At(0) // or those that start again would repeat their choices
	}
	name := key.String()
	s = &series{name: name, seed: r.seed.Named(name), script: r.script.of(name)}
	r.series[key] = s
	return s
}

// nextSite returns the site of a series' next member.
func (s *series) nextSite() site {
	s.latest++
	return site{series: s, number: s.latest, draw: s.seed.At(s.latest)}
}

// packetSite returns the site of a reliable flow's packet, by its place in the flow. How many packets follow a
// lost one, and are then sent again, depends on timing. So only a packet that is next in order counts as a try,
// and each try has the same draw on every run. Any other packet has a draw that no packet had before.
func (s *series) packetSite(number uint64, coversEarlier bool) site {
	if number <= s.latest {
		s.round++
	}
	s.latest = number
	inOrder := number == s.next || number > s.next && (s.losses == 0 || coversEarlier)
	if !inOrder {
		return site{series: s, number: number, draw: s.seed.At(number).At(s.next).At(s.losses).At(s.round)}
	}
	tries := uint64(1)
	if number == s.next {
		tries += s.losses
	}
	s.next, s.losses, s.round = number+1, 0, 0
	return site{series: s, number: number, draw: s.seed.At(number).At(tries), tries: tries}
}

// noteLoss says that the rule has lost the packet.
func (at site) noteLoss() {
	if at.tries > 0 {
		at.next, at.losses = at.number, at.tries
	}
}
