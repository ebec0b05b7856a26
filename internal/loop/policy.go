package loop

import "time"

// The waiting policy. RDMA programs poll, so on two cores a pair of them and the
// loop are three threads, and the loop runs in the place of one. Spinning for a
// program on another core saves a sleep and a wake-up; spinning for the one that
// we displaced only delays it. So the poller learns who posts after whom, and
// spins just when that program's last post came from another core.
//
// With no spinning a READ takes half as long again, and with constant spinning a ping-pong takes
// twice as long; docs/performance.md has the figures. A rally halves a ping-pong once more.
const (
	maxSpin = 10 * time.Microsecond
	// After a spin in vain, twice as many chances as before are passed over, up to this.
	maxSkips = 63
	// glanceInterval is how long a busy loop leaves its descriptors unread.
	glanceInterval = 50 * time.Microsecond
	// cpuLife is how long the loop trusts what it knows of its own core.
	cpuLife = 100 * time.Microsecond
)

// What the poller does after a turn.
type step int

const (
	carryOn step = iota // another turn at once
	glance              // look at the descriptors without waiting
	sleep
)

// Apart is the CPU of a program that is asked to share none.
const Apart = -1

// Habit is what the poller has learnt of a program that posts work and polls for the result.
type Habit struct {
	// Watch makes the program's source active, if it is not.
	Watch func()
	// Gather asks the program to wake the loop only after so many posts, or with 0 after each.
	Gather func(posts int)
	// Join asks the program to move to a CPU at its next post, and to yield that until Join is called again. Apart ends this.
	Join func(cpu int)

	cpu       int
	follower  *Habit // who posted next, last time
	spins     backoff
	gathering gathering
}

// Served says that a source has found work, which its program posted from a CPU.
func (p *Poller) Served(h *Habit, cpu int) {
	w := &p.policy
	p.stopGathering(h)
	if w.last != nil {
		if w.last.follower = h; w.spinning {
			w.last.spins.succeed()
		}
	}
	h.cpu = cpu
	w.rally.note(h, w.last, p.Now(), w.cpu)
	w.last, w.served, w.spinning = h, true, false
	if h.follower != nil { // its answer may come before this turn ends, and then needs no wake-up
		h.follower.Watch()
	}
}

// Forget lets go of a habit whose program has gone.
func (p *Poller) Forget(h *Habit) {
	if w := &p.policy; w.last == h {
		w.last, w.served, w.spinning = nil, false, false
	}
	p.policy.rally.forget(h)
	p.Loop.Stop(&h.gathering.timer)
	*h = Habit{Watch: func() {}}
}

type waitPolicy struct {
	lastGlance Time
	last       *Habit
	served     bool // last has been served since the latest decision
	spinning   bool
	spinEnd    Time
	cpu        int
	cpuRead    Time
	rally      rally
}

// ownCPU asks the kernel only now and then: the call costs half a microsecond, and we seldom move.
func (w *waitPolicy) ownCPU(now Time) int {
	if now.Sub(w.cpuRead) > cpuLife {
		w.cpu, w.cpuRead = currentCPU(), now
	}
	return w.cpu
}

func (p *Poller) nextStep(now Time) step {
	switch {
	case p.Idle() && !p.spin(now) && !p.calls.spin(now):
		return sleep
	case now.Sub(p.policy.lastGlance) > glanceInterval:
		return glance
	}
	return carryOn
}

func (p *Poller) spin(now Time) bool {
	w, h := &p.policy, p.policy.last
	if w.served {
		w.served = false
		if h.follower == nil || h.follower.cpu == w.cpu {
			if h.follower == h {
				p.startGathering(h)
			}
			return false
		}
		if h.spins.skip() {
			return false
		}
		w.spinning, w.spinEnd = true, now.Add(maxSpin)
	}
	if w.spinning && now > w.spinEnd {
		w.spinning = false
		h.spins.fail(maxSkips)
	}
	return w.spinning
}
