package umad

import (
	"time"

	"github.com/softib/softib/internal/loop"
)

const (
	// batchSize is one less than OpenSM's window, whose last request then comes while the loop wakes.
	batchSize    = 3
	longestHold  = 60 * time.Microsecond
	missesToStop = 3

	// How many responses pass before batches are tried: at first, and after many failures.
	shortestPause = 16
	longestPause  = 1024
)

// pacer coalesces a program's wake-ups of the loop, which cost more than the MADs do.
//
// A manager that sweeps the subnet keeps several requests in flight, and sends another
// for each response. The pacer has the shim wake the loop only when a batch of them is
// waiting, and a timer collects what falls short. For a program that does not fill
// batches it stops, and tries again ever more rarely.
type pacer struct {
	loop   *loop.Loop
	wakeAt func(int)
	timer  loop.Timer

	received  int // since the last responses
	misses    int // batches in a row that fell short
	pause     int // responses left until batches are tried; 0 while they are
	nextPause int
}

func (p *pacer) init(l *loop.Loop, wakeAt func(int)) {
	*p = pacer{loop: l, wakeAt: wakeAt, pause: shortestPause, nextPause: shortestPause}
	p.timer.Fire = p.release
}

// answered is called before the program is given responses, which make it send again.
func (p *pacer) answered() {
	switch {
	case p.pause > 0:
		p.pause--
	case p.received >= batchSize:
		p.misses, p.nextPause = 0, shortestPause
	default:
		if p.misses++; p.misses >= missesToStop {
			p.pause, p.nextPause = p.nextPause, min(2*p.nextPause, longestPause)
		}
	}
	p.received = 0
	if p.pause > 0 {
		p.release()
		return
	}
	p.wakeAt(batchSize)
	p.loop.Set(&p.timer, longestHold)
}

// release lets every request wake the loop, and takes those that are held.
func (p *pacer) release() {
	p.loop.Stop(&p.timer)
	p.wakeAt(1)
}
