package loop

import "time"

// A program that streams requests from the loop's own core hands that core over
// at every post, so its queue never holds two. The poller then has it gather
// several posts before it wakes the loop. A program that waits for each result
// cannot, which the timer shows, and is asked again ever more rarely.
const (
	gatherPatience = 100 * time.Microsecond
	maxGather      = 32
	maxGatherSkips = 1023
)

type gathering struct {
	posts   int
	timer   Timer
	backoff backoff
}

// backoff passes over twice as many chances after each failure in a row.
type backoff struct{ skips, penalty int }

func (b *backoff) skip() bool {
	if b.skips == 0 {
		return false
	}
	b.skips--
	return true
}

func (b *backoff) fail(most int) { b.skips, b.penalty = b.penalty, min(2*b.penalty+1, most) }

func (b *backoff) succeed() { b.penalty = 0 }

func (p *Poller) startGathering(h *Habit) {
	g := &h.gathering
	if g.backoff.skip() {
		return
	}
	if g.timer.Fire == nil {
		g.timer.Fire = func() {
			g.posts = 0
			g.backoff.fail(maxGatherSkips)
			h.Gather(0)
			h.Watch()
		}
	}
	g.posts = max(g.posts, 2)
	h.Gather(g.posts)
	p.Set(&g.timer, gatherPatience)
}

func (p *Poller) stopGathering(h *Habit) {
	if g := &h.gathering; g.timer.Running() {
		p.Loop.Stop(&g.timer)
		h.Gather(0)
		if g.posts = min(2*g.posts, maxGather); g.posts == maxGather { // a short run of posts is only a protocol's handshake
			g.backoff.succeed()
		}
	}
}
