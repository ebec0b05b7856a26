package sched

import (
	"testing"
	"time"

	"github.com/softib/softib/internal/loop"
)

// postEvery makes posts at an interval, and returns the time of the last.
func (t *turnTaking) postEvery(interval time.Duration, posts int) loop.Time {
	for range posts {
		t.posted(t.lastPost.Add(interval))
	}
	return t.lastPost
}

func TestTheLoopYieldsOnlySoonAfterAStreakOfPosts(t *testing.T) {
	var turns turnTaking
	if turns.wantsYield(turns.postEvery(quickReply, 10*minStreak)) {
		t.Error("it yields between slow posts")
	}
	if turns.wantsYield(turns.postEvery(time.Microsecond, minReplies+1)) {
		t.Error("it yields before a ping-pong could have been paired")
	}
	now := turns.postEvery(time.Microsecond, maxStreak)
	if !turns.wantsYield(now) || turns.wantsYield(now.Add(maxIdleTurns)) {
		t.Error("it should yield just after a streak, and then sleep")
	}
	if !turns.wantsYield(turns.postEvery(time.Millisecond, 1)) || turns.wantsYield(turns.postEvery(time.Millisecond, 8)) {
		t.Error("a streak should outlast one gap, and not eight")
	}
}

func TestPostsOfAProgramThatSleepsMakeNoStreak(t *testing.T) {
	poller, err := loop.NewPoller()
	if err != nil {
		t.Fatal(err)
	}
	defer poller.Close()
	for _, sleeps := range []bool{false, true} {
		s, p := &Scheduler{poller: poller}, &PostStats{Watch: func() {}, SleepsForReplies: sleeps}
		for range maxStreak {
			s.Posted(p, 0)
		}
		if yields := s.turns.wantsYield(poller.Now()); yields == sleeps {
			t.Errorf("where sleeping is %v, yielding is %v", sleeps, yields)
		}
	}
}

func TestAThreadThatKeepsTheCoreCostsEverFewerTimeSlices(t *testing.T) {
	const slice, run = 2 * time.Millisecond, 10 * time.Second
	var turns turnTaking
	lost := 0
	for now := loop.Time(0); now < loop.Time(run); now = turns.postEvery(10*time.Microsecond, 1) {
		if turns.wantsYield(now) {
			turns.yielded(now, now.Add(slice))
			lost++
		}
	}
	if lost == 0 || lost > 10 {
		t.Errorf("%d time slices were lost in %v, want 1 to 10", lost, run)
	}

	now := turns.pausedUntil
	for range enoughYields {
		turns.yielded(now, now)
	}
	turns.yielded(now, now.Add(slice))
	if pause := turns.pausedUntil.Sub(now.Add(slice)); pause != yieldPauseFactor*slice {
		t.Errorf("one long yield among short ones gave a pause of %v", pause)
	}
}
