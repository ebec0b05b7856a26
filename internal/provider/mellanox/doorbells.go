package mellanox

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"sync/atomic"
	"time"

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

// Doorbells polls the doorbells in all of one context's UARs.
type Doorbells struct {
	// BeforePoll, if set, is called at each tick of the timer.
	BeforePoll func()

	loop       *loop.Loop
	watched    []doorbell
	timer      loop.Timer
	lastActive loop.Time
}

type doorbell struct {
	uar  *UAR
	word *atomic.Uint64
	ring func(stored uint64)
}

func newDoorbells(l *loop.Loop) *Doorbells {
	d := &Doorbells{loop: l}
	d.timer.Fire = d.tick
	return d
}

// Watch calls ring after anything but zero is stored in the eight bytes at an offset of a UAR.
// Stores overwrite one another, so what was stored is no more than a hint.
func (d *Doorbells) Watch(u *UAR, offset int, ring func(stored uint64)) {
	d.watched = append(d.watched, doorbell{u, arena.View[atomic.Uint64](u.Bytes[offset:]), ring})
}

// Unwatch forgets the doorbells of a UAR.
func (d *Doorbells) Unwatch(u *UAR) {
	d.watched = slices.DeleteFunc(d.watched, func(b doorbell) bool { return b.uar == u })
}

// poll takes the doorbells that have been rung.
func (d *Doorbells) poll() {
	for _, b := range d.watched {
		if b.word.Load() != 0 {
			var stored [8]byte
			binary.NativeEndian.PutUint64(stored[:], b.word.Swap(0))
			b.ring(be.Uint64(stored[:]))
			d.Expect()
		}
	}
}

// Expect starts the polling, or returns it to its shortest interval, since a doorbell is likely to follow.
func (d *Doorbells) Expect() {
	if d == nil {
		return
	}
	now := d.loop.Now()
	if !d.timer.Running() || now.Sub(d.lastActive) > quietTimeDivisor*minPollInterval {
		d.loop.Set(&d.timer, minPollInterval)
	}
	d.lastActive = now
}

// tick keeps to multiples of the interval, so that all idle contexts share one wake-up.
func (d *Doorbells) tick() {
	if d.BeforePoll != nil {
		d.BeforePoll()
	}
	d.poll()
	now := d.loop.Now()
	quiet := now.Sub(d.lastActive)
	steps := min(max(quiet/quietTimeDivisor, minPollInterval), maxPollInterval) / minPollInterval
	interval := minPollInterval << (bits.Len64(uint64(steps)) - 1)
	if quiet > idleTime {
		interval = idlePollInterval
	}
	d.loop.Set(&d.timer, interval-now.Sub(0)%interval)
}

// close ends the polling.
func (d *Doorbells) close() {
	d.watched, d.BeforePoll = nil, nil
	d.loop.Stop(&d.timer)
}
