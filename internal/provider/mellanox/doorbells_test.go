package mellanox

import (
	"slices"
	"testing"
	"time"

	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/provider/providertest"
	"github.com/softib/softib/internal/wire"
)

// queues is a Sweeper of queues that are numbered from 0, and the program that posts to them.
type queues struct {
	*Doorbells
	loop   *loop.Loop
	uar    *UAR
	posted []bool // and not yet found

	polls, sweeps, reads int
}

func newQueues(t *testing.T, count int) *queues {
	u, err := NewUAR(providertest.NewArena(t), 1)
	if err != nil {
		t.Fatal(err)
	}
	q := &queues{loop: loop.NewVirtual(), uar: u, posted: make([]bool, count)}
	q.Doorbells = newDoorbells(q.loop, providertest.NewDoorbell(t))
	q.BeforePoll = func() { q.polls++ }
	group := q.NewSendGroup(q)
	q.WatchSends(u, SendDoorbell, group)
	for i := range count {
		group.Add(wire.QPN(i), func() { q.reads, q.posted[i] = q.reads+1, false })
	}
	q.Expect()
	return q
}

func (q *queues) SweepTime() time.Duration { return time.Duration(len(q.posted)) * indicatorReadTime }

func (q *queues) Sweep(found func(wire.QPN)) {
	q.sweeps++
	for i, posted := range q.posted {
		if posted {
			q.posted[i] = false
			found(wire.QPN(i))
		}
	}
}

func (q *queues) post(num int) {
	q.posted[num] = true
	be.PutUint64(q.uar.Bytes[SendDoorbell:], uint64(num)<<8|1)
}

// announce does what the shim does when the provider unlocks.
func (q *queues) announce(num int) {
	q.watched[0].taken.Store(q.watched[0].word.Swap(0))
	q.takeAnnounced(uint32(num))
}

func (q *queues) wantFoundWithin(t *testing.T, limit time.Duration) {
	t.Helper()
	for waited := time.Duration(0); slices.Contains(q.posted, true); waited += time.Microsecond {
		if waited > limit {
			t.Fatalf("the post to queue %d was not found within %v", slices.Index(q.posted, true), limit)
		}
		q.loop.Advance(time.Microsecond)
	}
}

func TestDoorbellsArePolledPromptlyOnlyWhileBusy(t *testing.T) {
	q := newQueues(t, 1)
	for _, most := range []int{600, 250} {
		q.polls = 0
		q.loop.Advance(time.Second)
		if q.polls > most {
			t.Errorf("an idle second took %d polls, want at most %d", q.polls, most)
		}
	}
	for _, limit := range []time.Duration{idlePollInterval, 2 * minPollInterval} {
		q.post(0)
		q.wantFoundWithin(t, limit)
	}
}

func TestTheTimerSlowsDownWhileTheShimAnnouncesPosts(t *testing.T) {
	const posts, interval = 1000, 20 * time.Microsecond
	q := newQueues(t, 1)
	for range posts {
		q.post(0)
		q.announce(0)
		q.wantFoundWithin(t, 0)
		q.loop.Advance(interval)
	}
	if most := 2 * int(posts*interval/announcedPollInterval); q.polls > most {
		t.Errorf("the timer polled %d times, want at most %d", q.polls, most)
	}
	for _, limit := range []time.Duration{announcedPollInterval, announcedPollInterval, minPollInterval} {
		q.post(0)
		q.wantFoundWithin(t, limit)
	}
}

func TestABusyQueueAmongIdleOnesCausesFewSweeps(t *testing.T) {
	const posts, interval = 1000, 32 * time.Microsecond
	q := newQueues(t, 1000)
	pause := sweepPause * q.SweepTime()
	for range posts {
		q.post(7)
		q.announce(7)
		q.wantFoundWithin(t, 0)
		q.posted[7] = true // a sweep finds the next post before its doorbell
		q.loop.Advance(interval)
	}
	if most := 1 + int(posts*interval/pause); q.sweeps > most {
		t.Errorf("%d posts led to %d sweeps, want at most %d", posts, q.sweeps, most)
	}

	// The first overwritten store waits for the pause to end, and then sweeps are prompt.
	for _, limit := range []time.Duration{pause, sweepDelay} {
		q.post(9)
		q.post(7)
		q.announce(7)
		q.wantFoundWithin(t, limit)
	}
}

func TestACommandComesAfterEveryPost(t *testing.T) {
	q := newQueues(t, 1000)
	q.post(9)
	q.post(7)
	q.finish()
	q.wantFoundWithin(t, 0)
}
