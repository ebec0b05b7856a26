package timed

import (
	"fmt"
	"math"
	"time"

	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/why"
)

const (
	// maxLag is how much time the links make up for after the loop has been held up. What is more is lost.
	maxLag = 50 * time.Millisecond
	// timerSlack is how late a timer may be on a machine that keeps up.
	timerSlack = 2 * time.Millisecond
	// The machine has not kept up if it loses notableLoss within paceWindow.
	notableLoss = 150 * time.Millisecond
	paceWindow  = time.Second
	// Losses that are far apart, or that met only a few packets, come from pauses and say nothing of the machine's speed.
	longestWindow = 5 * paceWindow
	fewestEvents  = 10_000
	// headroom leaves the daemon's core half idle at the slowdown that is advised.
	headroom = 2
)

// pace measures whether the machine keeps up with the links, while they have packets.
type pace struct {
	began        loop.Time
	events       int
	simulated    picoseconds
	lost         time.Duration
	wasBusy      bool
	needed       float64
	latestSender *flow
}

func (p *pace) restart(now loop.Time) { p.began, p.events, p.lost, p.simulated = now, 0, 0, 0 }

// NeededSlowdown implements fabric.Timing.
func (n *Network) NeededSlowdown() float64 { return n.pace.needed }

// limitLag gives up the time that the links are too far behind to make up for.
func (n *Network) limitLag() {
	if n.packets.live == 0 || len(n.events) == 0 {
		return
	}
	if !n.pace.wasBusy && n.loop.Now().Sub(n.pace.began) > longestWindow {
		n.pace.restart(n.loop.Now())
	}
	n.pace.wasBusy = true
	excess := n.slowed(n.present()-n.events[0].at) - maxLag
	if excess > 0 {
		n.anchor = n.anchor.Add(excess)
		n.pace.lost += min(excess, maxLag) // one long pause says little of the machine's speed
	}
	if n.pace.lost+n.slowed(n.pace.simulated) >= paceWindow {
		n.judgePace()
	}
}

// noteCaughtUp counts the lag that is left when the last packet has arrived, since nothing makes up for that either.
func (n *Network) noteCaughtUp() {
	if n.packets.live > 0 || !n.pace.wasBusy {
		return
	}
	n.pace.wasBusy = false
	lag := n.slowed(n.present() - n.now)
	if lag > timerSlack {
		n.pace.lost += min(lag, maxLag)
	}
	if n.pace.lost >= notableLoss {
		n.judgePace()
	}
}

func (n *Network) judgePace() {
	p := &n.pace
	events, lost, simulated := p.events, p.lost, max(n.slowed(p.simulated), 1)
	p.restart(n.loop.Now())
	if lost < notableLoss || events < fewestEvents {
		return
	}
	share := float64(simulated) / float64(simulated+lost)
	needed := min(roundUp(headroom*n.fabric.Slowdown/share), MaxSlowdown)
	if needed <= p.needed {
		return
	}
	p.needed = needed
	text := fmt.Sprintf("the machine cannot keep up with the links: they ran at %.2g%% of the rate that a slowdown of %v asks for, so use --slowdown %.0f",
		100*share, n.fabric.Slowdown, needed)
	if p.latestSender != nil && p.latestSender.sender != nil {
		p.latestSender.sender.Warn(text)
	} else {
		n.fabric.Why.Record(nil, why.Warning, 0, text)
	}
}

// roundUp returns the next number of the series 1, 2, 5, 10.
func roundUp(value float64) float64 {
	decade := math.Pow10(int(math.Log10(value)))
	for _, step := range [...]float64{1, 2, 5} {
		if value <= step*decade {
			return step * decade
		}
	}
	return 10 * decade
}
