package timed

import (
	"fmt"

	"github.com/softib/softib/internal/wire"
)

const (
	// longestLifetime is the largest value of HOQLife and LifeTimeValue that is not infinite: see
	// head_of_queue_lifetime and packet_life_time in the configuration that OpenSM writes.
	longestLifetime = 19
	// stallLifetimes is how many head-of-queue lifetimes a stalled lane discards for.
	stallLifetimes = 8
)

// lifetime is a switch lane's state for discarding the packets that have waited too long.
type lifetime struct {
	headSince    picoseconds
	checkAt      picoseconds // of its earliest event, or 0
	discards     uint8       // at the head of the queue, in a row
	stalledUntil picoseconds
	whyStalled   string
}

func expiry(since picoseconds, life uint8) picoseconds {
	if life > longestLifetime {
		return never
	}
	return since + picosecondsOf(wire.Timeout(life).Duration())
}

// expiries returns when the first packet's two lifetimes end.
func (l *lane) expiries() (atHead, inSwitch picoseconds) {
	p := l.transmitter.port
	return expiry(l.headSince, p.QoS().HOQLife), expiry(l.head.since, p.Node.Tables.Lifetime)
}

func (l *lane) isMortal() bool { return l.head != nil && l.transmitter.isSwitch() }

// armLifetime sees to it that an event comes no later than the first packet expires.
func (l *lane) armLifetime() {
	if !l.isMortal() {
		return
	}
	n := l.transmitter.network
	at := max(min(l.expiries()), n.now+1)
	if at != never && (l.checkAt == 0 || at < l.checkAt) {
		l.checkAt = at
		n.schedule(at, l)
	}
}

func (l *lane) fire() {
	if l.transmitter.network.now >= l.checkAt {
		l.checkAt = 0
		l.expire()
	}
}

// expire discards the packets whose time is up.
func (l *lane) expire() {
	x := l.transmitter
	for l.isMortal() && min(l.expiries()) <= x.network.now {
		x.network.explainBeforeDiscard(l)
		atHead, _ := l.expiries()
		if atHead <= x.network.now {
			l.discardHead()
		} else {
			l.discard(&x.port.Counters.LifetimeDiscards, l.whyExpired("the switch's packet lifetime", x.port.Node.Tables.Lifetime))
		}
	}
	x.sendNext()
	l.armLifetime()
}

// discardHead discards the first packet. After VLStallCount in a row the lane stalls, and discards all for a while.
func (l *lane) discardHead() {
	x, qos := l.transmitter, l.transmitter.port.QoS()
	n, cause := x.network, l.whyExpired("its head-of-queue lifetime", qos.HOQLife)
	l.discards++
	isStalled := qos.VLStallCount > 0 && l.discards >= qos.VLStallCount
	l.discard(&x.port.Counters.HOQDiscards, cause)
	if !isStalled {
		return
	}
	length := stallLifetimes * expiry(0, qos.HOQLife)
	if n.isCurrent(l.blockage) {
		length = picoseconds(float64(length) / n.fabric.Slowdown)
	}
	l.discards, l.stalledUntil = 0, n.now+length
	l.whyStalled = fmt.Sprintf("its lane has stalled, since %d times in a row %s", qos.VLStallCount, cause)
	for l.head != nil {
		l.discard(&x.port.Counters.HOQDiscards, l.whyStalled)
	}
}

func (l *lane) whyExpired(which string, life uint8) string {
	text := fmt.Sprintf("%v discarded a packet that had waited for %s, %v", l.channel(), which, wire.Timeout(life).Duration())
	if l.transmitter.network.isCurrent(l.blockage) {
		return text + ": " + l.blockage.cause
	}
	return text
}

// age makes the packets of stuck lanes, and those behind them, older than the clock has.
func age(stuck []*lane, by picoseconds) {
	lists := map[*packetList]bool{}
	for _, l := range stuck {
		l.headSince -= by
		lists[&l.packetList] = true
		for _, b := range l.feeders() {
			lists[&b.unrouted] = true
		}
	}
	for list := range lists {
		for p := list.head; p != nil; p = p.next {
			p.since -= by
		}
	}
}
