package sched

import (
	"time"

	"github.com/softib/softib/internal/loop"
)

// RDMA programs poll, so on two cores a pair of them and the loop are three threads, and the loop
// runs in the place of one. Spinning for a program on another core saves a sleep and a wake-up;
// spinning for the one that the loop displaced only delays it. So the scheduler learns which
// program posts after which, and spins only if that program's latest post came from another core.
const (
	maxPostSpin  = 10 * time.Microsecond
	maxPostSkips = 63
)

// PostStats is what the scheduler has learnt of a file through which a program posts work.
// The exported fields describe that program, and are how the scheduler reaches it.
type PostStats struct {
	// Watch has the loop poll the file's doorbell, if it does not yet.
	Watch func()
	// SetSharedCPU asks the program to move to a CPU at its next post, and to yield it until the next
	// call of SetSharedCPU. NoCPU ends this.
	SetSharedCPU func(cpu int)
	// SleepsForReplies is set for a file of MADs. Its program takes no turns, so yielding to it would only be spinning.
	SleepsForReplies bool

	cpu      int
	follower *PostStats // who posted next, last time
	spins    backoff
}

type postSpin struct {
	last     *PostStats
	posted   bool // last has posted since the latest decision
	spinning bool
	end      loop.Time
}

// Posted reports that the loop has found work, which a program posted from a CPU.
func (s *Scheduler) Posted(p *PostStats, cpu int) {
	if s == nil {
		return
	}
	w := &s.posts
	if w.last != nil {
		w.last.follower = p
		if w.spinning {
			w.last.spins.succeed()
		}
	}
	p.cpu = cpu
	if !p.SleepsForReplies {
		s.turns.posted(s.poller.Now())
	}
	s.pingPong.posted(p, w.last, s.poller.Now(), s.cpu)
	w.last, w.posted, w.spinning = p, true, false
	if p.follower != nil { // its reply may come before this turn ends, and then needs no wake-up
		p.follower.Watch()
	}
}

// Closed reports that a file has been closed.
func (s *Scheduler) Closed(p *PostStats) {
	if s == nil {
		return
	}
	if s.posts.last == p {
		s.posts = postSpin{}
	}
	s.pingPong.closed(p)
	*p = PostStats{Watch: func() {}} // it may still be another's follower
}

func (s *Scheduler) spinForPost(now loop.Time) bool {
	w, p := &s.posts, s.posts.last
	if w.posted {
		w.posted = false
		if p.follower == nil || p.follower.cpu == s.cpu {
			return false
		}
		if p.spins.skip() {
			return false
		}
		w.spinning, w.end = true, now.Add(maxPostSpin)
	}
	if w.spinning && now > w.end {
		w.spinning = false
		p.spins.fail(maxPostSkips)
	}
	return w.spinning
}
