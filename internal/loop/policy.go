package loop

import (
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// What the poller does after a turn.
type step int

const (
	carryOn step = iota // another turn at once
	glance              // look at the descriptors without waiting
	sleep
)

func knob(name string, def int) int {
	if v, err := strconv.Atoi(os.Getenv(name)); err == nil {
		return v
	}
	return def
}

var (
	glanceInterval = time.Duration(knob("K_GLANCE", 50)) * time.Microsecond
	maxSpin        = time.Duration(knob("K_SPIN", 10)) * time.Microsecond
	kMode          = knob("K_MODE", 2)
	kSlice         = knob("K_SLICE", 0)
)

const maxSkips = 63

// Habit is what the poller has learnt of one program that posts work and polls for the result.
type Habit struct {
	// Watch makes the program's source active, if it is not.
	Watch func()

	cpu      int
	follower *Habit // who posted next, last time
	skips    int    // spins to leave out after this program's work
	penalty  int
}

// Served says that a source has found work, which its program posted from a CPU.
func (p *Poller) Served(h *Habit, cpu int) {
	w := &p.policy
	if w.last != nil {
		if w.last.follower = h; w.spinning {
			w.last.penalty = 0
		}
	}
	h.cpu, w.last, w.served, w.spinning = cpu, h, true, false
}

type waitPolicy struct {
	lastGlance Time
	last       *Habit
	served     bool // last has been served since the latest decision
	spinning   bool
	spinEnd    Time
}

func (w *waitPolicy) start() {
	if kSlice > 0 {
		entries, _ := os.ReadDir("/proc/self/task")
		for _, e := range entries {
			tid, _ := strconv.Atoi(e.Name())
			if attr, err := unix.SchedGetAttr(tid, 0); err == nil {
				attr.Runtime = uint64(kSlice) * 1000
				_ = unix.SchedSetAttr(tid, attr, 0)
			}
		}
	}
}

func (w *waitPolicy) next(now Time, busy bool) step {
	switch {
	case !busy && !w.spin(now):
		return sleep
	case now.Sub(w.lastGlance) > glanceInterval:
		return glance
	}
	return carryOn
}

func (w *waitPolicy) spin(now Time) bool {
	h := w.last
	if w.served {
		w.served = false
		if kMode == 0 || kMode == 2 && (h.follower == nil || h.follower.cpu == currentCPU()) {
			return false
		}
		if h.skips > 0 && kMode != 1 {
			h.skips--
			return false
		}
		if h.follower != nil {
			h.follower.Watch()
		}
		w.spinning, w.spinEnd = true, now.Add(maxSpin)
	}
	if w.spinning && now > w.spinEnd {
		w.spinning, h.skips, h.penalty = false, h.penalty, min(2*h.penalty+1, maxSkips)
	}
	return w.spinning
}

func (w *waitPolicy) woke(now Time) { w.lastGlance = now }
