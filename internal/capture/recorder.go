// Package capture writes a fabric's packets as pcapng.
//
// Packets are made within the fabric's loop, and written by a goroutine for each
// capture. All but Capture.Wait is for code within the loop.
package capture

import (
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/wire"
)

// maxCaptures bounds the memory and the threads that stalled readers can hold.
const maxCaptures = 8

// Recorder observes a fabric for as long as it has a capture.
type Recorder struct {
	fabric   *fabric.Fabric
	captures []*Capture
	writers  atomic.Int32 // a writer can outlive its capture, blocked on a pipe

	// The train in flight. It is written after delivery, when its drops are known.
	from  *fabric.Port
	train *wire.Train
	drops []drop
}

// drop is why a run of the train's packets went no further.
type drop struct {
	op      wire.Op
	psn     wire.PSN
	packets int
	comment string
}

func (d *drop) covers(b *wire.Burst) bool {
	offset := b.PSN.Sub(d.psn)
	return b.Op == d.op && offset >= 0 && offset < d.packets
}

// NewRecorder returns a fabric's recorder. It costs the fabric nothing until Start.
func NewRecorder(f *fabric.Fabric) *Recorder { return &Recorder{fabric: f} }

// Start writes the packets that pass the filter to a file or a pipe, which it
// takes over. A snap length of 0 keeps whole packets.
func (r *Recorder) Start(to *os.File, filter Filter, snapLen int) (*Capture, error) {
	if snapLen < 0 {
		return nil, fmt.Errorf("the snap length is %d: give a number of bytes, or 0 for whole packets", snapLen)
	}
	if r.writers.Load() >= maxCaptures {
		return nil, fmt.Errorf("the fabric already has %d captures, which is its limit", maxCaptures)
	}
	c := newCapture(r, to, filter, snapLen)
	r.captures, r.fabric.Observer = append(r.captures, c), r
	return c, nil
}

// EndAll ends every capture.
func (r *Recorder) EndAll() {
	for len(r.captures) > 0 {
		r.captures[0].End()
	}
}

func (r *Recorder) remove(c *Capture) {
	r.captures = slices.DeleteFunc(r.captures, func(other *Capture) bool { return other == c })
	if len(r.captures) == 0 {
		r.fabric.Observer = nil
	}
}

// Before implements fabric.Observer.
func (r *Recorder) Before(from *fabric.Port, t *wire.Train) {
	r.from, r.train, r.drops = from, t, r.drops[:0]
}

// After implements fabric.Observer.
func (r *Recorder) After() {
	now := r.now()
	for b := range r.train.Packets() {
		p := packet{from: r.from, Train: r.train, burst: b, time: now}
		i := slices.IndexFunc(r.drops, func(d drop) bool { return d.covers(&b) })
		if i >= 0 {
			p.dropped, p.comment = true, r.drops[i].comment
		} else if b.Op == wire.Ack && r.train.NakCause != "" {
			p.comment = "refusal: " + r.train.NakCause
		}
		r.record(&p)
	}
	r.train = nil
}

// now returns the time on the links' clock, which may be catching up with the machine's.
func (r *Recorder) now() time.Time {
	if r.fabric.Timing == nil {
		return time.Now()
	}
	return time.Now().Add(-r.fabric.Timing.Lag())
}

// Dropped implements wire.DropObserver. A packet that a link delayed has already been
// written, so its drop is recorded as a second frame.
func (r *Recorder) Dropped(t *wire.Train, b wire.Burst, cause string) {
	n := b.Packets(t.MTU)
	if r.isInFlight(t, &b) {
		r.drops = append(r.drops, drop{b.Op, b.PSN, n, "dropped: " + cause})
		return
	}
	p := packet{Train: t, time: r.now(), dropped: true, comment: "dropped, after it was first captured: " + cause}
	for k := range n {
		p.burst = b.Cut(t.MTU, k, k+1)
		r.record(&p)
	}
}

// isInFlight reports whether b is of the train that is being sent. A link may have made t from that train.
func (r *Recorder) isInFlight(t *wire.Train, b *wire.Burst) bool {
	if r.train == nil || t.Route != r.train.Route || t.DestQP != r.train.DestQP {
		return false
	}
	return slices.ContainsFunc(r.train.Bursts, func(sent wire.Burst) bool {
		return (&drop{op: sent.Op, psn: sent.PSN, packets: sent.Packets(r.train.MTU)}).covers(b)
	})
}

func (r *Recorder) record(p *packet) {
	for _, c := range r.captures {
		c.record(p)
	}
}

// packet is one packet and what is known of it.
type packet struct {
	*wire.Train
	burst   wire.Burst
	from    *fabric.Port // nil if the packet is dropped after it was first captured
	time    time.Time
	dropped bool
	comment string
}
