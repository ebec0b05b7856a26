package fault

import (
	"time"

	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/wire"
)

const (
	// maxHeldBytes bounds what all of a fabric's rules hold back.
	maxHeldBytes = 64 << 20
	// heldOverhead is about what holding a packet costs beside its payload.
	heldOverhead = 512
)

// queueKey names the packets from one port to one queue pair, which a link keeps in order.
type queueKey struct {
	slid, dlid wire.LID
	destQP     wire.QPN
}

func queueKeyOf(t *wire.Train) queueKey { return queueKey{t.SLID, t.DLID, t.DestQP} }

// queue holds one flow's packets back on one link.
type queue struct {
	packets []heldPacket
	timer   loop.Timer
}

type heldPacket struct {
	train *wire.Train
	due   loop.Time
}

func (in *Injector) hasRoom(packet *wire.Burst) bool {
	return in.heldBytes+len(packet.Payload)+heldOverhead <= maxHeldBytes
}

// hold copies a packet for enqueue.
func (in *Injector) hold(t *wire.Train, packet wire.Burst) *wire.Train {
	in.heldBytes += len(packet.Payload) + heldOverhead
	return t.With(packet)
}

// serialize returns how long a packet takes to cross the link at a limit's bandwidth, behind those before it.
func (l *link) serialize(r *rule, t *wire.Train, packet wire.Burst) time.Duration {
	now := l.injector.loop.Now()
	seconds := float64(octetsOf(t, packet)*8) / r.bitsPerSecond
	done := max(l.idleAt[r], now).Add(time.Duration(seconds * float64(time.Second)))
	if l.injector.hasRoom(&packet) {
		l.idleAt[r] = done
	}
	return done.Sub(now)
}

// enqueue sends a held packet on after a time, and after the earlier ones of its flow.
func (l *link) enqueue(t *wire.Train, wait time.Duration) {
	flow := queueKeyOf(t)
	q := l.queues[flow]
	if q == nil {
		q = new(queue)
		q.timer.Fire = func() { l.dequeue(flow, q) }
		l.queues[flow] = q
		l.injector.loop.Set(&q.timer, wait)
	}
	q.packets = append(q.packets, heldPacket{t, l.injector.loop.Now().Add(wait)})
}

// dequeue sends on what is due. Packets that come round a loop meanwhile wait for the next time.
func (l *link) dequeue(flow queueKey, q *queue) {
	now := l.injector.loop.Now()
	defer l.rearm(flow, q, now) // even after a panic, or the flow would never move again
	for n := len(q.packets); n > 0 && q.packets[0].due <= now; n-- {
		t := q.packets[0].train
		q.packets[0], q.packets = heldPacket{}, q.packets[1:]
		l.injector.heldBytes -= len(t.Bursts[0].Payload) + heldOverhead
		l.Link.Transmit(t)
	}
}

func (l *link) rearm(flow queueKey, q *queue, now loop.Time) {
	if len(q.packets) == 0 {
		delete(l.queues, flow)
	} else {
		l.injector.loop.Set(&q.timer, max(q.packets[0].due.Sub(now), time.Nanosecond))
	}
}
