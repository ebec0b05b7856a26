package queue

import (
	"encoding/binary"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/memory"
	"github.com/softib/softib/internal/why"
)

// Hardware providers keep their rings and doorbell records in the program's own
// memory, in network byte order. Each access is a system call, so entries are read a window at a time.

const maxWindow = 8 << 10

var be = binary.BigEndian

// place is an address in a program's memory.
type place struct {
	space memory.Space
	addr  uint64
}

func (p place) plus(offset uint64) place { return place{p.space, p.addr + offset} }

// reach holds the buffers by which one context's queues get at private memory, so that nothing is allocated.
type reach struct {
	pieces []memory.Piece
	bytes  []byte
}

// scratch returns bytes that are valid until the next use of r.
func (r *reach) scratch(n int) []byte {
	r.bytes = slices.Grow(r.bytes[:0], n)[:n]
	return r.bytes
}

func (r *reach) read(p place, into []byte) bool {
	r.pieces = append(r.pieces[:0], memory.Piece{Addr: p.addr, Data: into})
	_, err := p.space.Read(r.pieces)
	return err == nil
}

func (r *reach) word(p place) (uint32, bool) {
	b := r.scratch(4)
	ok := r.read(p, b)
	return be.Uint32(b), ok
}

// readEach reads size bytes at each place, in as few calls as it can, and passes on those that it could read.
// The visitor must not use r.
func (r *reach) readEach(places []place, size int, visit func(i int, data []byte)) {
	data := r.scratch(len(places) * size)
	r.pieces = r.pieces[:0]
	for i, p := range places {
		r.pieces = append(r.pieces, memory.Piece{Addr: p.addr, Data: data[i*size:][:size]})
	}
	for start := 0; start < len(places); {
		end := start + 1
		for end < len(places) && places[end].space == places[start].space {
			end++
		}
		n, err := places[start].space.Read(r.pieces[start:end])
		for ; n > 0; n, start = n-1, start+1 {
			visit(start, r.pieces[start].Data)
		}
		if err != nil {
			start++
		}
	}
}

// check refuses a ring or record whose ends cannot be read.
func (r *reach) check(what string, p place, size uint64) error {
	if b := r.scratch(1); size > 0 && (!r.read(p, b) || !r.read(p.plus(size-1), b)) {
		return why.Errorf(unix.EFAULT, "the provider's %s, %d bytes at %#x, is not in the program's memory", what, size, p.addr)
	}
	return nil
}

// privateRing is a power of two of entries, with our copy of a run of them.
type privateRing struct {
	place
	shift  uint8
	count  uint32
	window []byte
	first  uint32 // the window's first slot
}

func (r *privateRing) size() uint64 { return uint64(r.count) << r.shift }

func (r *privateRing) slot(index uint32) place { return r.plus(uint64(index&(r.count-1)) << r.shift) }

// run returns how many of n entries from an index on can be read at once.
func (r *privateRing) run(index, n uint32) uint32 {
	return min(n, r.count-index&(r.count-1), max(1, uint32(maxWindow)>>r.shift))
}

// load fills the window with up to n entries from an index on.
func (r *privateRing) load(by *reach, index, n uint32) bool {
	size := int(r.run(index, n)) << r.shift
	r.window, r.first = slices.Grow(r.window[:0], size)[:size], index&(r.count-1)
	if !by.read(r.slot(index), r.window) {
		r.window = r.window[:0]
	}
	return len(r.window) > 0
}

// entry returns our copy of an entry, or nil if it is outside the window.
func (r *privateRing) entry(index uint32) []byte {
	if i := index&(r.count-1) - r.first; i < uint32(len(r.window)>>r.shift) {
		return r.window[i<<r.shift:][:1<<r.shift]
	}
	return nil
}
