package umad

import (
	"time"

	"github.com/softib/softib/internal/loop"
)

const (
	longestHold   = 150 * time.Microsecond
	smallestBatch = 3 // a smaller window is better served at once
	largestBatch  = 16
	missesToDrop  = 3

	// How many batches pass before a larger one is tried: at first, and after many failures.
	firstProbe = 16
	lastProbe  = 1024
)

// pacer coalesces a program's wake-ups of the loop, which cost more than the MADs do.
//
// A manager that sweeps the subnet keeps a window of requests in flight, and sends
// another for each response. The pacer finds the size of that window by trial, and
// has the shim wake the loop only when a whole one is waiting. A timer collects what
// falls short. A program that sends only a few MADs is never held.
type pacer struct {
	loop   *loop.Loop
	wakeAt func(int)
	timer  loop.Timer

	window     int // a batch size that the program has reached
	asked      int // the batch size being waited for: window, or the next to try
	received   int // since the last responses
	misses     int // in a row
	untilProbe int
	probeEvery int
}

func (p *pacer) init(l *loop.Loop, wakeAt func(int)) {
	*p = pacer{loop: l, wakeAt: wakeAt, window: 1, asked: 1, untilProbe: firstProbe, probeEvery: firstProbe}
	p.timer.Fire = p.release
}

// answered is called before the program is given responses, which make it send again.
func (p *pacer) answered() {
	switch probing := p.asked > p.window; {
	case p.received >= p.asked && probing:
		p.window, p.probeEvery = p.asked, firstProbe
		p.untilProbe = p.probeEvery
	case p.received >= p.asked:
		p.misses = 0
	case probing:
		p.probeEvery = min(2*p.probeEvery, lastProbe)
		p.untilProbe = p.probeEvery
	default:
		if p.misses++; p.misses >= missesToDrop {
			if p.window, p.misses = p.window-1, 0; p.window < smallestBatch {
				p.window = 1
			}
		}
	}
	p.asked, p.received = p.window, 0
	if p.untilProbe--; p.untilProbe <= 0 && p.window < largestBatch {
		p.asked = max(smallestBatch, p.window+1)
	}
	p.wakeAt(p.asked)
	if p.asked > 1 {
		p.loop.Set(&p.timer, longestHold)
	} else {
		p.stop()
	}
}

func (p *pacer) stop() { p.loop.Stop(&p.timer) }

func (p *pacer) release() { p.wakeAt(1) }
