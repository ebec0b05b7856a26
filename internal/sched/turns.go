package sched

import (
	"time"

	"github.com/softib/softib/internal/loop"
)

const (
	// minStreak is more than the replies that make a ping-pong, whose programs may never yield until they are paired.
	minStreak = 2 * minReplies
	maxStreak = 2 * minStreak
	// maxIdleTurns is how long after the latest post the loop goes on yielding.
	maxIdleTurns = 50 * time.Microsecond

	// A yield that takes this long met a thread that does not take turns.
	longYield = 500 * time.Microsecond
	// The loop then does not yield for a number of times as long, which grows unless enough short yields came between.
	yieldPauseFactor = 4
	maxYieldPause    = 1024
	enoughYields     = 256
)

// turnTaking is for programs that post one after another and yield while they poll, as MPI ranks do. The loop then
// yields too where it would sleep, which spares each post a wake-up, and lets several ranks post between two turns.
type turnTaking struct {
	lastPost    loop.Time
	streak      int // of posts that came soon after another
	pausedUntil loop.Time
	pause       time.Duration
	shortYields int // since the latest long one
}

func (t *turnTaking) posted(now loop.Time) {
	if now.Sub(t.lastPost) < quickReply {
		t.streak = min(t.streak+1, maxStreak)
	} else {
		t.streak -= t.streak / 8
	}
	t.lastPost = now
}

func (t *turnTaking) wantsYield(now loop.Time) bool {
	return t.streak >= minStreak && now >= t.pausedUntil && now.Sub(t.lastPost) < maxIdleTurns
}

func (t *turnTaking) yielded(began, ended loop.Time) {
	away := ended.Sub(began)
	if away < longYield {
		t.shortYields++
		return
	}
	if t.shortYields >= enoughYields {
		t.pause = 0
	}
	t.shortYields = 0
	t.pause = min(yieldPauseFactor*max(t.pause, 1), maxYieldPause)
	t.pausedUntil = ended.Add(t.pause * min(away, 4*longYield))
}

func (s *Scheduler) yieldForPost(now loop.Time) bool {
	if !s.turns.wantsYield(now) {
		return false
	}
	yield()
	s.turns.yielded(now, s.poller.ReadClock())
	return true
}
