package linux

import (
	"math/bits"
	"sync/atomic"
	"time"

	"github.com/softib/softib/internal/sched"
)

// Doorbell lets a program point at numbered queues with a store to memory, and a
// wake-up only if the loop is not polling. Its other half is the shim's doorbell.c.
// Its methods are for a file that has been installed.
type Doorbell struct {
	// FinishPosted, if set, finishes the work that was rung for, so that a call comes after it.
	FinishPosted func()

	page           *page
	scheduler      *sched.Scheduler
	backlog        uint32
	lastingBacklog bool
	ring           func(bell uint32)
	words          int // of the bitmap, that have ever had a bell allowed
	uars           watchedUARs
}

// NewDoorbell gives a file a doorbell. A program can ring any bell, allowed or not.
func NewDoorbell(b *Base, ring func(bell uint32)) *Doorbell {
	b.doorbell = &Doorbell{ring: ring, words: 1}
	return b.doorbell
}

// Allow says whether the shim may ring bell. If not, it forwards the call.
func (d *Doorbell) Allow(bell uint32, allowed bool) {
	if bell >= maxBells {
		return
	}
	word, bit := &d.page.mayRing[bell/64], uint64(1)<<(bell%64)
	if allowed {
		d.words = max(d.words, int(bell/64)+1)
		word.Or(bit)
	} else {
		word.And(^bit)
	}
}

// SetBacklog reports how long the program's queued sends will take, so that it can leave its core to the daemon.
// A lasting backlog waits for another machine. Any other is forgotten when the loop sleeps.
func (d *Doorbell) SetBacklog(backlog time.Duration, lasting bool) {
	d.lastingBacklog = lasting
	micros := uint32(d.scheduler.BacklogToSleepOn(backlog, lasting).Microseconds())
	if micros != d.backlog {
		d.backlog = micros
		d.page.backlog.Store(micros)
	}
}

func (d *Doorbell) poll() bool {
	if d.page.summary.Load() == 0 {
		return false
	}
	for summary := d.page.summary.Swap(0); summary != 0; summary &= summary - 1 {
		for word := bits.TrailingZeros64(summary); word < d.words; word += 64 {
			if d.page.rung[word].Load() == 0 { // cheaper than the swap, and a context may have many words
				continue
			}
			for rung := d.page.rung[word].Swap(0); rung != 0; rung &= rung - 1 {
				d.ring(uint32(word*64 + bits.TrailingZeros64(rung)))
			}
		}
	}
	return true
}

func (d *Doorbell) watch() { d.page.watched.Store(1) }

func (d *Doorbell) rest() bool {
	if !d.lastingBacklog {
		d.SetBacklog(0, false)
	}
	d.page.watched.Store(0)
	if d.page.summary.Load() == 0 {
		return true
	}
	d.watch()
	return false
}

// The bits of an Arm: enum softib_arm.
const (
	armValid = 1 << iota
	armSolicited
	armAny
)

// Arm is a CQ's request for an event, which the shim sets with no call.
type Arm struct{ word *atomic.Uint32 }

// NewArm returns the request of the CQ with this handle, cleared.
func (d *Doorbell) NewArm(handle uint32) Arm {
	if handle >= maxArms {
		return Arm{new(atomic.Uint32)}
	}
	d.page.arms[handle].Store(armValid)
	return Arm{&d.page.arms[handle]}
}

// Set does what the shim would.
func (a Arm) Set(solicitedOnly bool) {
	if solicitedOnly {
		a.word.Or(armSolicited)
	} else {
		a.word.Or(armAny)
	}
}

// Take reports whether completions that have just been published are due an event,
// and if so clears the request. The program arms and then polls, so it either
// finds them or gets the event.
func (a Arm) Take(solicited bool) bool {
	word := a.word.Load()
	if word&armAny == 0 && (!solicited || word&armSolicited == 0) {
		return false
	}
	a.word.Store(armValid)
	return true
}

// Free makes the shim forward requests for the handle again.
func (a Arm) Free() { a.word.Store(0) }
