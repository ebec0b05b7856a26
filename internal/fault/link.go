package fault

import (
	"fmt"
	"maps"
	"slices"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/wire"
)

// maxTrain is the most bursts that an adapter takes in one train.
const maxTrain = 64

// hop is one direction of a cable, or the loopback by which an adapter's port sends to itself.
type hop struct {
	from     *fabric.Port
	loopback bool
}

func (h hop) to() *fabric.Port {
	if h.loopback {
		return h.from
	}
	return h.from.Peer
}

// slot returns the field that holds the hop's link.
func (h hop) slot() *fabric.Link {
	if h.loopback {
		return &h.from.Loopback
	}
	return &h.from.Link
}

func (h hop) topLink() fabric.Link {
	if h.loopback {
		return h.from.TopLoopback()
	}
	return h.from.TopLink()
}

func (h hop) String() string {
	if h.loopback {
		return fmt.Sprintf("within %v", h.from)
	}
	return fmt.Sprintf("between %v and %v", h.from, h.from.Peer)
}

// hops lists where a rule sees packets. Unless it is about cables, it sees each once, however many cables that crosses.
func (r *rule) hops() (list []hop) {
	if r.kind == dirty {
		return r.dirtyHops()
	}
	if r.isBetweenHosts() { // where they arrive, since a multicast packet has more than one destination
		return append(arrivals(r.scope.ports), arrivals(r.peers.ports)...)
	}
	out, in := r.direction != inwards || r.node == "", r.direction != outwards && r.node != ""
	for _, p := range r.scope.ports {
		isSwitch := p.Node.Kind == fabric.Switch
		if !isSwitch {
			list = append(list, hop{p, true})
		}
		if p.Peer == nil {
			continue
		}
		if out {
			list = append(list, hop{from: p})
		}
		seenOnTheWayOut := isSwitch && r.port == 0 && out
		if in && !seenOnTheWayOut {
			list = append(list, hop{from: p.Peer})
		}
	}
	return list
}

// arrivals lists the hops by which packets reach adapters' ports.
func arrivals(ports []*fabric.Port) (list []hop) {
	for _, p := range ports {
		list = append(list, hop{p, true})
		if p.Peer != nil {
			list = append(list, hop{from: p.Peer})
		}
	}
	return list
}

// link is a fabric.Link that applies rules to the packets of one hop, and queues
// those that they delay. Its queues go on draining after it is uninstalled.
type link struct {
	fabric.Link // the one below
	hop
	injector  *Injector
	installed bool
	replaced  fabric.Link // what the hop's slot held before, which may be nil
	rules     []*rule
	matching  []*rule // those that match the ends of the train that it is carrying

	queues    map[queueKey]*queue
	reordered map[queueKey]*effect // each ends when a later packet has passed the one that it holds
	idleAt    map[*rule]loop.Time  // when a limit will have sent all that it holds

	out          wire.Train // packets that go on at once
	transmitting bool
}

// rewire installs links where rules or frozen nodes need them, and nowhere else.
func (in *Injector) rewire() {
	for _, l := range in.links {
		l.uninstall()
	}
	for _, r := range in.rules {
		if !r.watchesLinks() {
			continue
		}
		for _, h := range r.hops() {
			l := in.install(h)
			if !slices.Contains(l.rules, r) {
				l.rules = append(l.rules, r)
			}
		}
	}
	if in.survey != nil || in.replay != nil {
		for _, h := range (&rule{scope: scopeOfHosts(in.cluster.Hosts)}).hops() {
			in.install(h)
		}
	}
	for n := range in.frozen {
		for i := range n.Ports {
			p := &n.Ports[i]
			if p.Peer != nil {
				in.install(hop{from: p})
				in.install(hop{from: p.Peer})
			}
		}
	}
	maps.DeleteFunc(in.links, func(_ hop, l *link) bool { return !l.installed && len(l.queues)+len(l.reordered) == 0 })
	in.hookHosts()
}

// install returns the hop's link, which it puts on top of any other.
func (in *Injector) install(h hop) *link {
	l := in.links[h]
	if l == nil {
		l = &link{hop: h, injector: in, queues: map[queueKey]*queue{}, reordered: map[queueKey]*effect{}, idleAt: map[*rule]loop.Time{}}
		in.links[h] = l
	}
	if !l.installed {
		l.Link, l.replaced, l.installed = h.topLink(), *h.slot(), true
		*h.slot() = l
	}
	return l
}

func (l *link) uninstall() {
	if l.installed {
		*l.slot() = l.replaced
		l.installed, l.rules = false, nil
		maps.DeleteFunc(l.idleAt, func(r *rule, _ loop.Time) bool { return r.removed })
	}
}

// Transmit implements fabric.Link.
func (l *link) Transmit(t *wire.Train) {
	for _, end := range [...]*fabric.Port{l.from, l.to()} {
		if l.injector.frozen[end.Node] {
			t.ReportDrop(fmt.Sprintf("%v is frozen", end.Node))
			return
		}
	}
	if l.transmitting { // the fabric's count of hops starts afresh at each link
		t.ReportDrop(fmt.Sprintf("the forwarding tables send LID %d round a loop %v", t.DLID, l.hop))
		return
	}
	l.transmitting = true
	defer func() { l.transmitting = false }() // a panic further on must not block the hop for good
	bursts := l.out.Bursts[:0]
	l.out, l.out.Bursts = *t, bursts
	f := l.flowOf(t)
	if l.injector.survey != nil && f.from == l.from {
		l.injector.survey.countTrain(&f)
	}
	l.carry(&f)
	l.flush()
}

// forward passes a packet on, or queues it if it is delayed or an earlier one of its flow still is.
func (l *link) forward(t *wire.Train, packet wire.Burst, v verdict) {
	in := l.injector
	switch {
	case !v.held && l.queues[queueKeyOf(t)] == nil:
		l.out.Bursts = append(l.out.Bursts, packet)
		if len(l.out.Bursts) == maxTrain {
			l.flush()
		}
	case !in.hasRoom(&packet):
		l.from.Counters.XmitDiscards++
		t.ReportBurstDrop(&packet, fmt.Sprintf("it found no room %v: fault rules already hold back %d MiB", l.hop, maxHeldBytes>>20))
	default:
		if v.serialization > 0 {
			l.tellRequester(t, in.loop.Now().Add(v.serialization))
		}
		l.enqueue(in.hold(t, packet), v.delay+v.serialization)
	}
}

// tellRequester keeps the time that a packet waits for a limit from counting towards an RC timeout.
func (l *link) tellRequester(t *wire.Train, until loop.Time) {
	requester := l.from.RequesterOf(t)
	if requester != nil {
		requester.QueuedUntil(until)
	}
}

func (l *link) flush() {
	if len(l.out.Bursts) > 0 {
		l.Link.Transmit(&l.out)
		l.out.Bursts = l.out.Bursts[:0]
	}
}
