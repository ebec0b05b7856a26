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

// flow is the packets from one port to one queue pair, which a link keeps in order.
type flow struct {
	from, to wire.LID
	qp       wire.QPN
}

func flowOf(t *wire.Train) flow { return flow{t.SLID, t.DLID, t.DestQP} }

// lane is one flow on one way.
type lane struct {
	way
	flow flow
}

// queue holds a lane's packets back, and keeps their order.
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

// keep copies a packet for enqueue.
func (in *Injector) keep(t *wire.Train, packet wire.Burst) *wire.Train {
	in.heldBytes += len(packet.Payload) + heldOverhead
	return t.With(packet)
}

func (in *Injector) enqueue(at lane, t *wire.Train, wait time.Duration) {
	q := in.queues[at]
	if q == nil {
		q = new(queue)
		in.queues[at], q.timer.Fire = q, func() { in.release(at, q) }
		in.loop.Set(&q.timer, wait)
	}
	q.packets = append(q.packets, heldPacket{t, in.loop.Now().Add(wait)})
}

// release delivers what is due. Packets that come round a loop meanwhile wait for the next time.
func (in *Injector) release(at lane, q *queue) {
	now := in.loop.Now()
	defer in.awaitNext(at, q, now) // even after a panic, or the lane would never move again
	for n := len(q.packets); n > 0 && q.packets[0].due <= now; n-- {
		t := q.packets[0].train
		q.packets[0], q.packets = heldPacket{}, q.packets[1:]
		in.heldBytes -= len(t.Bursts[0].Payload) + heldOverhead
		at.deliver(t)
	}
}

func (in *Injector) awaitNext(at lane, q *queue, now loop.Time) {
	if len(q.packets) == 0 {
		delete(in.queues, at)
	} else {
		in.loop.Set(&q.timer, max(q.packets[0].due.Sub(now), time.Nanosecond))
	}
}
