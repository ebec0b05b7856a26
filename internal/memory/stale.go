package memory

import (
	"math"
	"slices"
	"sort"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/why"
)

// Loss is a range of pages that has left a process, while regions may still name its addresses.
type Loss struct {
	Addr, Length uint64
	Serial       uint64 // of the latest region that was registered before
	By           string // the function that did it
	PrivateOnly  bool   // shared pages stay what they were
}

// hole is a stale part of a region. A region's holes are in order, and do not overlap.
type hole struct {
	start, end uint64
	by         string
}

// Lose makes every later copy fail that touches the range through a region that it was part of.
func (p *Process) Lose(l Loss) {
	const longestName = 64
	if l.Length == 0 || l.Length > math.MaxUint64-l.Addr {
		return
	}
	by := l.By[:min(len(l.By), longestName)]
	for pin := range p.pins.within(l.Addr, l.Addr+l.Length) {
		if pin.serial <= l.Serial && !(l.PrivateOnly && pin.shared) {
			start, end := pin.pages()
			pin.region.punch(hole{max(start, l.Addr), min(end, l.Addr+l.Length), by})
		}
	}
}

// holeAfter returns the index of the first hole that ends after addr.
func (r *Region) holeAfter(addr uint64) int {
	return sort.Search(len(r.holes), func(i int) bool { return r.holes[i].end > addr })
}

// punch adds the parts of h that are not stale already, so each page keeps its first cause.
func (r *Region) punch(h hole) {
	for i := r.holeAfter(h.start); h.start < h.end; i++ {
		switch {
		case i == len(r.holes):
			r.holes = append(r.holes, h)
		case h.start < r.holes[i].start:
			r.holes = slices.Insert(r.holes, i, hole{h.start, min(h.end, r.holes[i].start), h.by})
		}
		h.start = r.holes[i].end
	}
}

// IsStale reports whether any of the span's pages has left the process.
func (s Span) IsStale() bool {
	r := s.region
	i := r.holeAfter(s.addr())
	return s.length > 0 && r.pin != nil && i < len(r.holes) && r.holes[i].start < s.addr()+uint64(s.length)
}

// refuseStale returns the error for a span that is stale.
func (s Span) refuseStale() error {
	r := s.region
	h := r.holes[r.holeAfter(s.addr())]
	err := why.Errorf(unix.EFAULT, "the registration of %d bytes at %#x is stale: the page that was mapped at %#x was taken away by %s, "+
		"and an adapter would go on using that old page; register the memory again",
		r.pin.length, r.addr, max(h.start, s.addr()&^(pageSize-1)), h.by)
	if tell := r.pin.owner.OnStale; tell != nil {
		tell(err)
	}
	return err
}

// SegmentLength returns how much is mapped of the System V segment that is attached at addr, or 0.
func (p *Process) SegmentLength(addr uint64) uint64 {
	if p.closed || p.maps < 0 {
		return 0
	}
	p.areas.forget()
	var first area
	for end := addr; ; {
		a, found := p.areas.find(p.maps, end)
		if end == addr {
			first = a
		}
		if !found || !strings.HasPrefix(a.path, "/SYSV") || a.file != first.file || a.start != end || a.offset != end-addr {
			return end - addr
		}
		end = a.end
	}
}
