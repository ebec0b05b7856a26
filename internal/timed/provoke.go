package timed

import (
	"fmt"
	"slices"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/why"
)

// Busy traffic round a credit loop deadlocks when one of its switches falls behind for a moment. On a cluster that happens
// sooner or later, but even links never fall behind, and a slowed run is short. So where traffic really uses all of
// a loop, one switch on it serves one input late, as a switch may. That cannot deadlock routes that have no loop.

const (
	// surveyBytes is the length of a survey, and of a hold, as what a link carries meanwhile.
	surveyBytes = 2 << 20
	// busyTurn is what a turn must carry during a survey to count as used.
	busyTurn = bufferBlocks * blockBytes / 2
)

// A turn is a way through a switch, from one switch's lane to a lane that leads to another switch.
type turn struct{ from, to *lane }

// provoker surveys the turns that traffic takes, and holds one turn of each loop until the next survey ends.
type provoker struct {
	network  *Network
	octets   map[turn]int
	busy     []turn
	holding  []*buffer
	isDue    bool
	attempts int
	named    map[fabric.Channel]bool // the first channels of the loops that have been reported
}

// takes counts a packet that is being relayed to a lane, and reports whether it has put the packet on hold.
func (v *provoker) takes(p *packet, to *lane) bool {
	if p.slot == nil || !p.slot.buffer.lane.transmitter.isSwitch() || to.transmitter.port.Peer.Node.Kind != fabric.Switch {
		return false
	}
	b := p.slot.buffer
	t := turn{b.lane, to}
	total := v.octets[t] + p.octets
	v.octets[t] = total
	if total >= busyTurn && total-p.octets < busyTurn {
		v.busy = append(v.busy, t)
	}
	v.endSurveyAfter(to)
	if b.heldFrom != to {
		return false
	}
	b.held.push(p)
	return true
}

func (v *provoker) endSurveyAfter(l *lane) {
	if !v.isDue {
		v.isDue = true
		v.network.schedule(v.network.now+l.transmitter.timeFor(surveyBytes), v)
	}
}

// fire ends a survey.
func (v *provoker) fire() {
	v.isDue = false
	if len(v.holding) == 0 {
		v.holdLoops()
	} else {
		v.release()
	}
	v.busy = v.busy[:0]
	clear(v.octets)
}

func (v *provoker) holdLoops() {
	n := v.network
	var starts []fabric.Channel
	next := map[fabric.Channel][]fabric.Channel{}
	for _, t := range v.busy {
		from := t.from.channel()
		starts, next[from] = append(starts, from), append(next[from], t.to.channel())
	}
	for _, found := range fabric.FindCreditLoops(starts, func(c fabric.Channel) []fabric.Channel { return next[c] }, maxLoops) {
		v.attempts++
		from, to := n.laneOf(found[v.attempts%len(found)]), n.laneOf(found[(v.attempts+1)%len(found)])
		from.buffer.heldFrom = to
		v.holding = append(v.holding, &from.buffer)
		v.endSurveyAfter(to)
		if !v.named[found[0]] {
			v.named[found[0]] = true
			n.fabric.Why.Record(nil, why.Warning, 0, fmt.Sprintf("traffic goes all the way round a credit loop, so softib now and then delays it at one switch, "+
				"to see whether it deadlocks: %v", found))
		}
	}
}

func (v *provoker) release() {
	for _, b := range v.holding {
		l := b.heldFrom
		b.heldFrom = nil
		for b.held.head != nil {
			l.push(b.held.pop())
		}
		if l.transmitter.port.State == fabric.Down {
			l.transmitter.discardAll()
		}
		l.start()
	}
	v.holding = slices.Delete(v.holding, 0, len(v.holding))
}
