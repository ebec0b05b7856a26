package loop

import (
	"testing"
	"time"
)

// court has two programs, the first on the loop's core 0 and the second on core 1.
type court struct {
	rally
	players [2]Habit
	joined  [2]int
	posts   int
	now     Time
}

func newCourt() *court {
	c := &court{joined: [2]int{Apart, Apart}}
	for i := range c.players {
		c.players[i] = Habit{cpu: i, follower: &c.players[1-i], Join: func(cpu int) { c.joined[i] = cpu }}
	}
	return c
}

func (c *court) play(replies int, gap time.Duration) {
	for range replies {
		c.posts, c.now = c.posts+1, c.now.Add(gap)
		c.note(&c.players[c.posts%2], &c.players[1-c.posts%2], c.now, 0)
	}
}

func (c *court) want(t *testing.T, after string, cpu int) {
	t.Helper()
	if c.joined != [2]int{cpu, cpu} {
		t.Fatalf("after %s the programs are asked to use cores %v, want %d", after, c.joined, cpu)
	}
}

func TestARallyMovesBothProgramsOffTheLoopsCore(t *testing.T) {
	c := newCourt()
	c.play(10*firstRally, quickReply)
	c.want(t, "slow replies", Apart)
	c.play(firstRally+2, time.Microsecond)
	c.want(t, "a rally", 1)
	c.play(2, time.Millisecond)
	c.play(2*firstRally, time.Microsecond)
	c.want(t, "two slow replies", 1)
	c.play(3, time.Millisecond)
	c.want(t, "the rally's end", Apart)
	c.play(firstRally+2, time.Microsecond)
	c.want(t, "another rally", 1)
	c.forget(&c.players[0])
	c.want(t, "a program's end", Apart)
}

func TestARallyThatStallsIsTriedAgainLater(t *testing.T) {
	c := newCourt()
	c.play(firstRally+2, time.Microsecond)
	c.play(3, time.Millisecond)
	c.play(8*firstRally, time.Microsecond)
	c.want(t, "a stall", Apart)
	c.play(firstRally+2, time.Microsecond)
	c.want(t, "a far longer rally", 1)
}

func TestProgramsWithCoresOfTheirOwnAreLeftThere(t *testing.T) {
	c := newCourt()
	c.players[0].cpu = 2
	c.play(10*firstRally, time.Microsecond)
	c.want(t, "a rally", Apart)
}
