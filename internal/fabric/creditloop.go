package fabric

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/softib/softib/internal/wire"
)

// A Channel is one virtual lane of a link, in the direction away from Port.
type Channel struct {
	Port *Port
	VL   wire.VL
}

func (c Channel) String() string { return fmt.Sprintf("%v VL %d", c.Port, c.VL) }

func compareChannels(a, b Channel) int {
	return cmp.Or(cmp.Compare(a.Port.Node.Index, b.Port.Node.Index), cmp.Compare(a.Port.Num, b.Port.Num), cmp.Compare(a.VL, b.VL))
}

// A CreditLoop is a cycle of channels. The packets that have crossed each one wait for the next,
// and those of the last for the first, so that none moves once all their buffers are full.
type CreditLoop []Channel

// shownChannels bounds the text of a loop.
const shownChannels = 16

func (l CreditLoop) String() string {
	var text strings.Builder
	for _, c := range l[:min(len(l), shownChannels)] {
		fmt.Fprintf(&text, "%v -> ", c)
	}
	if len(l) > shownChannels {
		fmt.Fprintf(&text, "%d more links -> ", len(l)-shownChannels)
	}
	fmt.Fprintf(&text, "back to %v", l[0].Port.Node)
	return text.String()
}

// FindCreditLoops returns up to limit loops among the channels that waitsFor leads to from starts. It gives
// one for each set of channels that all wait for each other: a shortest one through the set's lowest channel.
func FindCreditLoops(starts []Channel, waitsFor func(Channel) []Channel, limit int) []CreditLoop {
	s := loopSearch{waitsFor: waitsFor, limit: limit, order: map[Channel]int{}}
	for _, c := range starts {
		if s.order[c] == 0 && len(s.loops) < limit {
			s.visit(c)
		}
	}
	slices.SortFunc(s.loops, func(a, b CreditLoop) int { return compareChannels(a[0], b[0]) })
	return s.loops
}

// loopSearch is Tarjan's search for strongly connected components.
type loopSearch struct {
	waitsFor func(Channel) []Channel
	limit    int
	order    map[Channel]int // of the visits, from 1; finished once a channel's component is known
	stack    []Channel
	loops    []CreditLoop
}

const finished = 1<<31 - 1

// visit returns the order of the earliest unfinished channel that c leads to.
func (s *loopSearch) visit(c Channel) int {
	own, base := len(s.order)+1, len(s.stack)
	s.order[c] = own
	s.stack = append(s.stack, c)
	earliest := own
	for _, next := range s.waitsFor(c) {
		reached := s.order[next]
		if reached == 0 {
			reached = s.visit(next)
		}
		earliest = min(earliest, reached)
	}
	if earliest < own {
		return earliest
	}
	component := s.stack[base:]
	isLoop := len(component) > 1 || slices.Contains(s.waitsFor(c), c)
	if isLoop && len(s.loops) < s.limit {
		s.loops = append(s.loops, s.shortestLoop(slices.MinFunc(component, compareChannels)))
	}
	for _, member := range component {
		s.order[member] = finished
	}
	s.stack = s.stack[:base]
	return finished
}

// shortestLoop searches breadth first in the component that has just been found, whose members are not yet finished.
func (s *loopSearch) shortestLoop(first Channel) CreditLoop {
	previous := map[Channel]Channel{}
	for queue := []Channel{first}; len(queue) > 0 && previous[first].Port == nil; queue = queue[1:] {
		for _, next := range s.waitsFor(queue[0]) {
			if previous[next].Port == nil && s.order[next] != finished {
				previous[next] = queue[0]
				queue = append(queue, next)
			}
		}
	}
	var loop CreditLoop
	for c := previous[first]; c != first; c = previous[c] {
		loop = append(loop, c)
	}
	loop = append(loop, first)
	slices.Reverse(loop)
	return loop
}
