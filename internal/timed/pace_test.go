package timed

import (
	"testing"
	"time"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/loop"
)

func TestOnlyALossAmidMuchTrafficAsksForAnotherSlowdown(t *testing.T) {
	for _, c := range []struct {
		name   string
		events int
		lost   time.Duration
		want   float64
	}{
		{"pauses that met a few MADs", 100, time.Second, 0},
		{"a small loss", fewestEvents, notableLoss / 2, 0},
		{"half of the rate", fewestEvents, time.Second, 5000},
	} {
		n := Install(fabric.New(loop.NewVirtual(), fabric.InfiniBand), 1000)
		n.pace = pace{events: c.events, lost: c.lost, simulated: picosecondsOf(time.Millisecond)}
		n.judgePace()
		if n.NeededSlowdown() != c.want {
			t.Errorf("%s: it asks for %v, want %v", c.name, n.NeededSlowdown(), c.want)
		}
	}
}
