package loop

import "time"

// Two programs that answer each other at once never run at the same time. If no core is free, one
// of them shares ours, and each of its turns costs us a sleep and a wake-up. So after a long rally
// the poller asks them to share the other's core, and each to yield it from its own post to the other's.
// If that stalls them, it takes a far longer rally next time.
const (
	quickReply   = 100 * time.Microsecond
	firstRally   = 256
	longestRally = 1 << 24
	// A slow reply weighs as much as so many quick ones. Moving may cost two.
	slowWeight = 32
	maxStrain  = 2 * slowWeight
)

type rally struct {
	pair     [2]*Habit // who share a core, or nil
	cpu      int
	lastPost Time
	replies  int
	strain   int
	extra    int // replies that a rally needs beyond firstRally
}

// note takes a post of h's, which came after one of previous's.
func (r *rally) note(h, previous *Habit, now Time, ownCPU int) {
	quick := previous != nil && previous != h && h.follower == previous && now.Sub(r.lastPost) < quickReply
	r.lastPost = now
	if r.has(h) && r.has(previous) && previous != h {
		previous.Join(r.cpu) // its turn has come
	}
	switch together := r.pair[0] != nil; {
	case together && (!quick || !r.has(h) || r.cpu == ownCPU):
		if r.strain += slowWeight; r.strain > maxStrain {
			r.end()
		}
	case !quick:
		r.replies = 0
	case together:
		r.replies, r.strain = r.replies+1, max(0, r.strain-1)
	default:
		if r.replies++; r.replies > firstRally+r.extra && previous.cpu != ownCPU && (h.cpu == ownCPU || h.cpu == previous.cpu) {
			r.pair, r.cpu, r.replies, r.strain = [2]*Habit{h, previous}, previous.cpu, 0, 0
			h.Join(r.cpu)
			previous.Join(r.cpu)
		}
	}
}

func (r *rally) end() {
	if r.extra = min(8*(firstRally+r.extra), longestRally); r.replies > firstRally {
		r.extra = 0
	}
	for _, h := range r.pair {
		h.Join(Apart)
	}
	r.pair, r.replies = [2]*Habit{}, 0
}

func (r *rally) has(h *Habit) bool { return h != nil && (r.pair[0] == h || r.pair[1] == h) }

func (r *rally) forget(h *Habit) {
	if r.has(h) {
		r.end()
	}
	r.extra = 0
}
