// Package timed makes a fabric's links take time. It is a simulation of discrete events, packet by packet, with
// buffers and credits for each virtual lane. Its clock is the loop's, divided by the slowdown.
//
// The clock stops whenever an event has given an adapter work, until the loop has done that work. So
// adapters take no time, and a loop that comes late to its events still gets the same result.
package timed

import (
	"fmt"
	"math"
	"time"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/loop"
)

// MaxSlowdown is the most by which links can be slowed. A full packet then takes seconds on the slowest.
const MaxSlowdown = 1_000_000

// CheckSlowdown returns an error unless links can be slowed by a factor.
func CheckSlowdown(factor float64) error {
	if factor >= 1 && factor <= MaxSlowdown {
		return nil
	}
	return fmt.Errorf("use a number from 1 to %d, by which the links' rates are divided", MaxSlowdown)
}

// picoseconds is a time on the links' clock, or a length of time.
type picoseconds int64

const (
	nanosecond  picoseconds = 1000
	microsecond             = 1000 * nanosecond
	never       picoseconds = math.MaxInt64

	// longestIdle is the most that the clock moves while it has no event, so that it does not overflow.
	longestIdle = 10_000_000 * microsecond
	// eventsPerTurn gives the loop's other work a turn.
	eventsPerTurn = 1024
)

func picosecondsOf(d time.Duration) picoseconds { return picoseconds(d) * nanosecond }

// Network is all of a fabric's links. It implements fabric.Timing.
type Network struct {
	fabric       *fabric.Fabric
	loop         *loop.Loop
	transmitters [][]transmitter // by node and port

	now picoseconds
	// The links' clock should read epoch when the loop's reads anchor.
	epoch  picoseconds
	anchor loop.Time
	events eventQueue
	task   loop.Task
	timer  loop.Timer

	isRunning bool
	mustYield bool    // an adapter has work to do at the present time
	calling   []*lane // those that have given a flow its turn since the clock last moved
	sending   *flow   // whose turn it is
	arrival   arrival

	packets      packetPool
	slots        pool[slot]
	transactions transactions
	watchdog     watchdog
	provoker     provoker
	pace         pace
}

// Install makes every cable of a fabric take time. The ports must have no queue pairs and no other links yet.
func Install(f *fabric.Fabric, slowdown float64) *Network {
	n := &Network{fabric: f, loop: f.Loop, anchor: f.Loop.Now(), transmitters: make([][]transmitter, len(f.Nodes))}
	n.provoker = provoker{network: n, octets: map[turn]int{}, named: map[fabric.Channel]bool{}}
	n.task.Run, n.timer.Fire, n.watchdog.timer.Fire = n.run, n.resume, n.scan
	for i, node := range f.Nodes {
		n.transmitters[i] = make([]transmitter, len(node.Ports))
		for num := range node.Ports {
			p, x := &node.Ports[num], &n.transmitters[i][num]
			*x = transmitter{Link: p.TopLink(), network: n, port: p}
			if p.Peer != nil {
				p.Link = x
			}
		}
	}
	f.Listen(func(p *fabric.Port, e fabric.Event) {
		if e == fabric.LinkDown {
			n.transmitterOf(p).discardAll()
		}
	})
	f.Timing, f.Slowdown = n, slowdown
	return n
}

func (n *Network) transmitterOf(p *fabric.Port) *transmitter {
	return &n.transmitters[p.Node.Index][p.Num]
}

func (n *Network) laneOf(c fabric.Channel) *lane { return n.transmitterOf(c.Port).lane(c.VL) }

// QueuedBytes implements fabric.Timing. It counts what waits behind the port's packets in the buffers that they came into.
func (n *Network) QueuedBytes(port *fabric.Port) (octets int) {
	for _, l := range n.transmitterOf(port).lanes {
		if l == nil {
			continue
		}
		octets += l.octets
		for _, b := range l.feeders() {
			octets += b.unrouted.octets
		}
	}
	return octets
}

// Lag implements fabric.Timing.
func (n *Network) Lag() time.Duration {
	n.sync()
	return max(0, n.slowed(n.present()-n.now))
}

// present returns what the links' clock would read if it had kept up.
func (n *Network) present() picoseconds {
	elapsed := min(float64(n.loop.Now().Sub(n.anchor))/n.fabric.Slowdown, float64(30*24*time.Hour))
	return n.epoch + picoseconds(elapsed*float64(nanosecond))
}

// slowed returns how long a time on the links' clock takes on the loop's.
func (n *Network) slowed(t picoseconds) time.Duration {
	return time.Duration(math.Ceil(float64(t) * n.fabric.Slowdown / float64(nanosecond)))
}

// sync moves a clock that is waiting for its next event on to the present. Every call from outside begins with it.
func (n *Network) sync() {
	if n.isRunning || n.task.Queued() {
		return
	}
	present := n.present()
	if len(n.events) > 0 {
		n.advanceTo(min(present, n.events[0].at))
		return
	}
	n.advanceTo(min(present, n.now+longestIdle))
	n.epoch, n.anchor = n.now, n.loop.Now()
}

func (n *Network) advanceTo(t picoseconds) {
	if t <= n.now {
		return
	}
	if n.packets.live > 0 {
		n.pace.simulated += t - n.now
	}
	n.now = t
}

func (n *Network) schedule(at picoseconds, h handler) {
	n.events.push(event{at, h})
	n.resume()
}

func (n *Network) resume() {
	if !n.isRunning {
		n.loop.Schedule(&n.task)
	}
}

// wake gives a sender a turn before the clock moves.
func (n *Network) wake(f *flow) {
	f.sender.Wake()
	n.mustYield = true
	n.resume()
}

// run fires the events that are due, until an adapter has work.
func (n *Network) run() {
	n.isRunning = true
	isDone := false
	defer func() { n.endRun(isDone) }() // even after a panic, or no link would move again
	n.limitLag()
	if !n.mustYield {
		n.callAgain()
	}
	present := n.present()
	for count := 0; len(n.events) > 0 && n.events[0].at <= present; count++ {
		if count == eventsPerTurn || n.mustYield && n.events[0].at > n.now {
			return
		}
		e := n.events.pop()
		n.advanceTo(e.at)
		e.fire()
		n.pace.events++
	}
	isDone = !n.mustYield
}

func (n *Network) endRun(isDone bool) {
	n.isRunning, n.mustYield, n.arrival = false, false, arrival{}
	if !isDone {
		n.loop.Schedule(&n.task)
		return
	}
	n.noteCaughtUp()
	if len(n.events) == 0 {
		n.loop.Stop(&n.timer)
		return
	}
	n.loop.Set(&n.timer, max(n.slowed(n.events[0].at-n.present()), time.Nanosecond))
}
