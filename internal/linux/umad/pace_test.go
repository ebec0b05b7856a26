package umad

import (
	"testing"

	"github.com/softib/softib/internal/loop"
)

func TestPacerFollowsTheProgramsWindow(t *testing.T) {
	l, wakeAt := loop.NewVirtual(), 1
	var p pacer
	p.init(l, func(n int) { wakeAt = n })
	// run plays a program that sends window requests for every batch of responses.
	run := func(window, batches int) (held int) {
		for range batches {
			if window < wakeAt {
				held++
				if l.Advance(longestHold); wakeAt != 1 {
					t.Fatalf("%d requests still wait for %d after %v", window, wakeAt, longestHold)
				}
			}
			p.received += window
			l.Do(p.answered)
		}
		return held
	}
	if held := run(1, firstProbe); held != 0 {
		t.Errorf("a short program was held %d times", held)
	}
	for _, c := range []struct{ window, batch int }{{4, 4}, {1, 1}, {8, 8}, {2, 1}} {
		run(c.window, 2*lastProbe)
		if held := run(c.window, 10*lastProbe); p.window != c.batch || held > 11 {
			t.Errorf("window %d gave batches of %d and was held %d times, want %d and at most 11", c.window, p.window, held, c.batch)
		}
	}
}
