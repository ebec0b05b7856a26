package fault

import (
	"math"
	"slices"
	"time"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/seed"
)

// A few of a dirty cable's errors begin a burst, from which the link recovers. A burst lasts from 1 to longestBurst
// periods of flow control, and does one of three kinds of harm if it outlasts the threshold for that.
const (
	burstsPerError = 1e-4
	longestBurst   = 16

	shareThatSpoilsPackets = 0.5
	shareThatSpoilsCredits = 0.25
	shareThatSilencesPeer  = 0.25

	watchdogPeriods = 6

	// shortestNoiseTimer is how often at most a cable wakes the loop. Counters need no timer: only traps do.
	shortestNoiseTimer = time.Second
)

// chanceOfDamage returns the chance that a packet has at least one wrong bit.
func chanceOfDamage(bitErrorRate float64, octets uint64) float64 {
	return -math.Expm1(float64(8*octets) * math.Log1p(-bitErrorRate))
}

// dirtyHops lists the directions of cables that a dirty rule covers.
func (r *rule) dirtyHops() (list []hop) {
	for _, p := range r.scope.ports {
		if p.Peer != nil && r.direction != inwards {
			list = append(list, hop{from: p})
		}
		if p.Peer != nil && r.direction != outwards {
			list = append(list, hop{from: p.Peer})
		}
	}
	return list
}

// arrivalProcess is one kind of error. The Nth comes at a seeded point between N-1 and N expected errors,
// so the count at any time is the same however often it is read.
type arrivalProcess struct {
	seed     seed.Seed
	expected float64
}

func (a *arrivalProcess) count() uint64 {
	whole := uint64(a.expected)
	if a.arrival(whole) < a.expected {
		return whole + 1
	}
	return whole
}

func (a *arrivalProcess) arrival(index uint64) float64 {
	return float64(index) + a.seed.At(index).Fraction()
}

// advance returns how many errors come while so many are expected.
func (a *arrivalProcess) advance(expected float64) uint64 {
	before := a.count()
	a.expected += expected
	return a.count() - before
}

// secondsToNext is infinite at a rate of 0.
func (a *arrivalProcess) secondsToNext(perSecond float64) float64 {
	if perSecond == 0 {
		return math.Inf(1)
	}
	return (a.arrival(a.count()) - a.expected) / perSecond
}

// noise is what one rule's bit errors do to the port that receives them, whether or not packets are coming.
type noise struct {
	rule *rule
	port *fabric.Port
	loop *loop.Loop

	errorsPerSecond float64 // 0 while the link is down
	countedAt       loop.Time
	timer           loop.Timer // of the next trap

	symbols, recoveries, integrity, overruns, watchdog arrivalProcess

	badPackets uint8 // less the good ones that came after them
}

// scheduleNoise makes a rule's cables dirty when its time has come.
func (in *Injector) scheduleNoise(r *rule) {
	r.timer.Fire = func() {
		r.noises = map[*fabric.Port]*noise{}
		for _, h := range r.dirtyHops() {
			if r.noises[h.to()] == nil {
				r.noises[h.to()] = in.startNoise(r, h.to())
			}
		}
		in.startEffect(r, r.duration, func() {
			for _, n := range r.noises {
				in.stopNoise(n)
			}
			r.noises = nil
		})
	}
	in.startTimer(r)
}

func (in *Injector) startNoise(r *rule, p *fabric.Port) *noise {
	n := &noise{rule: r, port: p, loop: in.loop}
	portSeed := r.seed.At(uint64(p.Node.GUID)).At(uint64(p.Num))
	for i, process := range [...]*arrivalProcess{&n.symbols, &n.recoveries, &n.integrity, &n.overruns, &n.watchdog} {
		process.seed = portSeed.At(uint64(i))
	}
	n.timer.Fire = n.update
	n.update()
	in.noises[p] = append(in.noises[p], n)
	p.CountIdleErrors = func() {
		for _, each := range in.noises[p] {
			each.count()
		}
	}
	return n
}

func (in *Injector) stopNoise(n *noise) {
	n.count()
	in.loop.Stop(&n.timer)
	p := n.port
	in.noises[p] = slices.DeleteFunc(in.noises[p], func(other *noise) bool { return other == n })
	if len(in.noises[p]) == 0 {
		delete(in.noises, p)
		p.CountIdleErrors = nil
	}
}

func (in *Injector) followLineRate(p *fabric.Port, e fabric.Event) {
	if e == fabric.LinkUp || e == fabric.LinkDown {
		for _, n := range in.noises[p] {
			n.update()
		}
	}
}

// harmPerBurst returns the chances that a burst passes each of the port's thresholds.
func (n *noise) harmPerBurst() (integrity, overrun, watchdog float64) {
	outlasts := func(periods uint8) float64 { return float64(longestBurst-periods) / longestBurst }
	if n.port.IsRoCE() { // Ethernet has no credits and no thresholds
		return 0, 0, 0
	}
	return shareThatSpoilsPackets * outlasts(n.port.LocalPhyErrors), shareThatSpoilsCredits * outlasts(n.port.OverrunErrors),
		shareThatSilencesPeer * outlasts(watchdogPeriods)
}

// count gives the port the errors that it has had since the last count.
func (n *noise) count() {
	p, now := n.port, n.loop.Now()
	expected := n.errorsPerSecond * now.Sub(n.countedAt).Seconds()
	n.countedAt = now

	symbols := n.symbols.advance(expected)
	p.Counters.SymbolErrors += symbols
	n.rule.fired += symbols

	bursts := expected * burstsPerError
	integrity, overrun, watchdog := n.harmPerBurst()
	p.Counters.LinkRecoveries += n.recoveries.advance(bursts)
	p.AddErrors(&p.Counters.IntegrityErrors, n.integrity.advance(bursts*integrity))
	p.AddErrors(&p.Counters.BufferOverruns, n.overruns.advance(bursts*overrun))
	if n.watchdog.advance(bursts*watchdog) > 0 {
		p.DispatchEvent(fabric.FlowControlTimedOut)
	}
}

// update counts, takes the link's present rate, and sets the timer for the next trap.
func (n *noise) update() {
	n.count()
	n.errorsPerSecond = 0
	if n.port.Phys == fabric.PhysLinkUp {
		n.errorsPerSecond = n.rule.bitErrorRate * 1e6 * float64(n.port.Rate.Megabits()) / max(1, n.port.Node.Fabric.Slowdown)
	}
	bursts := n.errorsPerSecond * burstsPerError
	integrity, overrun, watchdog := n.harmPerBurst()
	seconds := min(n.integrity.secondsToNext(bursts*integrity), n.overruns.secondsToNext(bursts*overrun), n.watchdog.secondsToNext(bursts*watchdog))
	if math.IsInf(seconds, 1) {
		n.loop.Stop(&n.timer)
		return
	}
	wait := time.Duration(min(seconds, longestTime.Seconds()) * float64(time.Second))
	n.loop.Set(&n.timer, max(wait, shortestNoiseTimer))
}

// noteBadPacket counts an integrity error when bad packets lead good ones by more than the port's threshold, as
// lli_counter does in Linux's qib_iba6120.c. The noise may be nil.
func (n *noise) noteBadPacket() {
	if n == nil || n.port.IsRoCE() {
		return
	}
	n.badPackets++
	if n.badPackets > n.port.LocalPhyErrors {
		n.badPackets = 0
		n.port.AddErrors(&n.port.Counters.IntegrityErrors, 1)
	}
}

// noteGoodPacket takes a noise that may be nil.
func (n *noise) noteGoodPacket() {
	if n != nil && n.badPackets > 0 {
		n.badPackets--
	}
}
