package mellanox

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"sync/atomic"
	"time"

	"github.com/softib/softib/internal/linux"
	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/provider/arena"
)

// A hardware doorbell is a plain store, which wakes nobody. So the pages are
// polled on a timer, whose interval is a fraction of how long they have been quiet.
const (
	minPollInterval  = time.Microsecond << 3
	maxPollInterval  = time.Microsecond << 11
	quietTimeDivisor = 8

	// Nearly all of an idle daemon's time goes on waking up, so a context that has long been quiet is polled half as often.
	idleTime         = time.Second
	idlePollInterval = 2 * maxPollInterval
)

// The shim announces the posts of a provider that takes locks. The timer would only disturb such a program, so it
// slows down once announcements outweigh the posts that it has had to find.
const (
	announcedPollInterval = time.Microsecond << 8
	enoughAnnounced       = 16
	maxAnnounced          = 2 * enoughAnnounced
	unannouncedWeight     = 12
)

// Doorbells polls the doorbells in all of one context's UARs.
type Doorbells struct {
	// BeforePoll, if set, is called at each tick of the timer.
	BeforePoll func()

	loop    *loop.Loop
	shim    *linux.Doorbell
	watched []doorbell
	senders map[uint32]*sender // by bell

	timer                  loop.Timer
	interval               time.Duration
	lastActive, lastArming loop.Time
	announced              int
}

// doorbell is eight bytes of a UAR. It has either a group or arm.
type doorbell struct {
	uar   *UAR
	word  *atomic.Uint64
	taken *atomic.Uint64 // where the shim puts what it finds in the word, or nil
	group *SendGroup
	arm   func()
}

func newDoorbells(l *loop.Loop, shim *linux.Doorbell) *Doorbells {
	d := &Doorbells{loop: l, shim: shim, senders: map[uint32]*sender{}, lastArming: l.Now().Add(-idleTime)}
	d.timer.Fire = d.tick
	shim.Redirect(d.takeAnnounced)
	return d
}

// WatchSends has a group's queues looked at after anything but zero is stored at an offset of a UAR.
func (d *Doorbells) WatchSends(u *UAR, offset int, g *SendGroup) {
	taken := d.shim.AnnounceStores(u.Offset + int64(offset))
	d.watched = append(d.watched, doorbell{uar: u, word: arena.View[atomic.Uint64](u.Bytes[offset:]), taken: taken, group: g})
}

// WatchArming calls arm after anything but zero is stored in a UAR's CQ doorbell.
func (d *Doorbells) WatchArming(u *UAR, arm func()) {
	d.watched = append(d.watched, doorbell{uar: u, word: arena.View[atomic.Uint64](u.Bytes[CQDoorbell:]), arm: arm})
}

// Unwatch forgets the doorbells of a UAR. The shim goes on clearing them, so its pages may only become a UAR again.
func (d *Doorbells) Unwatch(u *UAR) {
	d.watched = slices.DeleteFunc(d.watched, func(b doorbell) bool {
		if b.uar == u && b.group != nil {
			d.loop.Stop(&b.group.timer)
		}
		return b.uar == u
	})
}

// take empties a doorbell, and returns what was stored there.
func take(word *atomic.Uint64) uint64 {
	if word == nil || word.Load() == 0 {
		return 0
	}
	var stored [8]byte
	binary.NativeEndian.PutUint64(stored[:], word.Swap(0))
	return be.Uint64(stored[:])
}

// poll takes the doorbells that have been rung.
func (d *Doorbells) poll() {
	d.pollTaken()
	for _, b := range d.watched {
		stored := take(b.word)
		switch {
		case stored == 0:
		case b.group == nil:
			b.arm()
			d.expectArming()
		default:
			b.group.rung(stored)
			d.serve(d.shim.BellOf(uint32(stored) >> 8))
			d.announced = max(0, d.announced-unannouncedWeight)
			d.Expect()
		}
	}
}

func (d *Doorbells) pollTaken() {
	for i := range d.watched {
		b := &d.watched[i]
		stored := take(b.taken)
		if stored != 0 {
			b.group.rung(stored)
		}
	}
}

// takeAnnounced serves a bell that the shim has rung.
func (d *Doorbells) takeAnnounced(bell uint32) {
	d.pollTaken()
	d.serve(bell)
	d.announced = min(d.announced+1, maxAnnounced)
	d.Expect()
}

func (d *Doorbells) serve(bell uint32) {
	s := d.senders[bell]
	if s != nil {
		s.named()
	}
}

// finish finds every post that has been made.
func (d *Doorbells) finish() {
	d.poll()
	d.pollTaken() // the shim may have moved a doorbell meanwhile
	for _, b := range d.watched {
		if b.group != nil && b.group.timer.Running() {
			b.group.sweep()
		}
	}
}

// Expect starts the polling, or returns it to its shortest interval, since a post is likely to follow.
func (d *Doorbells) Expect() {
	if d != nil {
		d.lastActive = d.loop.Now()
		d.hasten(d.shortestInterval())
	}
}

// expectArming is Expect for a CQ doorbell, which the shim does not announce.
func (d *Doorbells) expectArming() {
	if d != nil {
		d.lastArming = d.loop.Now()
		d.hasten(minPollInterval)
	}
}

func (d *Doorbells) shortestInterval() time.Duration {
	if d.announced >= enoughAnnounced {
		return announcedPollInterval
	}
	return minPollInterval
}

func (d *Doorbells) hasten(interval time.Duration) {
	if !d.timer.Running() || d.interval > interval {
		d.interval = interval
		d.loop.Set(&d.timer, interval)
	}
}

// tick keeps to multiples of the interval, so that all idle contexts share one wake-up.
func (d *Doorbells) tick() {
	if d.BeforePoll != nil {
		d.BeforePoll()
	}
	d.poll()
	now := d.loop.Now()
	d.interval = min(max(intervalAfter(now.Sub(d.lastActive)), d.shortestInterval()), intervalAfter(now.Sub(d.lastArming)))
	d.loop.Set(&d.timer, d.interval-now.Sub(0)%d.interval)
}

func intervalAfter(quiet time.Duration) time.Duration {
	if quiet > idleTime {
		return idlePollInterval
	}
	steps := min(max(quiet/quietTimeDivisor, minPollInterval), maxPollInterval) / minPollInterval
	return minPollInterval << (bits.Len64(uint64(steps)) - 1)
}

// close ends the polling.
func (d *Doorbells) close() {
	for len(d.watched) > 0 {
		d.Unwatch(d.watched[0].uar)
	}
	d.BeforePoll = nil
	d.shim.Redirect(func(uint32) {})
	d.loop.Stop(&d.timer)
}
