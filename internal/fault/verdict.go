package fault

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/softib/softib/internal/why"
	"github.com/softib/softib/internal/wire"
)

const (
	// defaultReorderTime is how long a reordered packet waits for another to pass it.
	defaultReorderTime = time.Millisecond
	// recordInterval keeps a rule's losses from pushing all else out of the log.
	recordInterval = time.Second
)

// verdict is what the rules have decided for a packet.
type verdict struct {
	lostTo, reorderedBy *rule
	copies              int  // beyond the packet itself
	held                bool // by a delay or a limit, even if for no time
	delay               time.Duration
	serialization       time.Duration // until a limit has sent the packet, behind those before it
}

// carry applies the rules to each packet of a train.
func (l *link) carry(f *flow) {
	in := l.injector
	l.matching = l.matching[:0]
	var cutBy *rule // a rule that takes the link or a node down loses the rest of the train too
	for _, r := range l.rules {
		if !r.matchesFlow(f) {
			continue
		}
		l.matching = append(l.matching, r)
		if slices.Contains(in.partitions, r) {
			cutBy = r
		}
	}
	steering := in.replay.steeringOf(f)
	for packet := range f.Packets() {
		c := steering.steer(f, &packet)
		if c != nil {
			l.loseAgain(f.Train, packet, c.Rule)
			continue
		}
		v := verdict{lostTo: cutBy}
		if cutBy == nil {
			v = l.decide(f, &packet, steering.spared)
		}
		if v.lostTo != nil && v.lostTo.isTimedFault() {
			cutBy = v.lostTo
		}
		l.apply(f.Train, packet, v)
	}
}

// decide lets each rule in turn see a packet, until one loses it. A packet that is spared can only set off a timed fault.
func (l *link) decide(f *flow, packet *wire.Burst, spared bool) (v verdict) {
	in, t := l.injector, f.Train
	now := in.loop.Now()
	for _, r := range l.matching {
		if r.isTimedFault() && !r.awaitsPackets() || !r.matchesPacket(t, packet) {
			continue
		}
		at := r.siteOf(l.hop, f, packet)
		if r.busy || spared && !r.isTimedFault() && r.kind != limit || !r.picks(now, at) {
			r.noises[l.to()].noteGoodPacket()
			continue
		}
		in.recorder.noteAction(r, at)
		in.recorder.noteLastTry(r, f)
		switch r.kind {
		case drop, corrupt, dirty:
			v.lostTo = r
			at.noteLoss()
		case duplicate:
			v.copies++
		case delay:
			v.held = true
			v.delay += r.delayAt(at)
		case limit:
			v.held = true
			v.serialization = max(v.serialization, l.serialize(r, t, *packet))
		case reorder:
			if v.reorderedBy != nil || l.reordered[queueKeyOf(t)] != nil {
				continue // it is the one that overtakes
			}
			v.reorderedBy = r
		default:
			r.busy = true
			in.recorder.noteMoment(r, now)
			in.loop.Soon(func() { in.trigger(r) }) // nothing may change while a train is on its way
			if r.leavesLinksAlone() {
				continue
			}
			return verdict{lostTo: r}
		}
		r.fired++
		if v.lostTo != nil {
			break
		}
	}
	return v
}

func (l *link) apply(t *wire.Train, packet wire.Burst, v verdict) {
	in, flow := l.injector, queueKeyOf(t)
	if v.lostTo != nil {
		l.lose(t, packet, v.lostTo)
		return
	}
	sends := 1 + v.copies
	if v.reorderedBy != nil && in.hasRoom(&packet) {
		held := in.hold(t, packet)
		l.reordered[flow] = in.startEffect(nil, cmp.Or(v.reorderedBy.time, defaultReorderTime), func() {
			delete(l.reordered, flow)
			l.enqueue(held, v.delay+v.serialization)
		})
		sends--
		if sends == 0 {
			return
		}
	}
	for range sends {
		l.forward(t, packet, v)
	}
	l.reordered[flow].end()
}

// loseAgain loses a packet that did not arrive in the recorded run.
func (l *link) loseAgain(t *wire.Train, packet wire.Burst, rule string) {
	l.from.Counters.XmitDiscards++
	t.ReportBurstDrop(&packet, fmt.Sprintf("%s stopped the connection at this packet in the recorded run", nameRule(rule)))
}

func (l *link) lose(t *wire.Train, packet wire.Burst, r *rule) {
	var cause string
	switch r.kind {
	case corrupt:
		l.to().Counters.RcvErrors++
		cause = fmt.Sprintf("%v corrupted a packet %v, and %v discarded it for its CRC", r, l.hop, l.to())
	case dirty:
		l.to().CountCorrupt(t.DLID)
		r.noises[l.to()].noteBadPacket()
		cause = fmt.Sprintf("%v damaged a packet of %d bytes on the cable %v, so its CRC was wrong", r, octetsOf(t, packet), l.hop)
	default:
		l.from.Counters.XmitDiscards++
		cause = fmt.Sprintf("%v dropped a packet %v", r, l.hop)
	}
	t.ReportBurstDrop(&packet, cause)
	// An RC sender records a loss only if its retries run out.
	now := l.injector.loop.Now()
	if t.Service.IsReliable() && now >= r.quietUntil {
		r.quietUntil = now.Add(recordInterval)
		l.injector.cluster.Fabric.Why.Record(nil, why.Drop, 0, cause)
	}
}
