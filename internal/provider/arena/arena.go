// Package arena allocates the memory that the daemon shares with one context of a program, for rings and doorbell pages.
package arena

import (
	"cmp"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/memory"
	"github.com/softib/softib/internal/quota"
	"github.com/softib/softib/internal/why"
)

const (
	arenaSize = 1 << 40 // sparse: only the pages that are touched exist
	chunkSize = 4 << 20 // small blocks share a mapping, since a process may have only so many
	// maxKept is how much freed memory waits to be used again, or given back in one go. Punching a hole interrupts
	// every core that has the file mapped, and the next use of the pages faults.
	maxKept = 256 << 10
	// maxKeptBlock leaves out blocks that may be mostly untouched, whose pages clearing would bring in.
	maxKeptBlock = 16 << 10
)

var pageSize = os.Getpagesize()

// Arena is the memory that one context shares with its program.
type Arena struct {
	// PID is the program that is charged for it. Set it before the first queue is made.
	PID int

	fd        int
	bottom    int64           // all from here up has been handed out
	chunk     block           // what is left of the latest
	free      map[int][]block // by size; they are holes in the file
	kept      []block         // freed, and still in memory
	keptBytes int
	maps      [][]byte
}

// block is a run of an arena's pages.
type block struct {
	offset int64
	bytes  []byte
}

func (b block) end() int64 { return b.offset + int64(len(b.bytes)) }

// New returns an empty arena.
func New() (*Arena, error) {
	size := int64(arenaSize)
	var limit unix.Rlimit
	err := unix.Getrlimit(unix.RLIMIT_FSIZE, &limit)
	if err == nil && limit.Cur < arenaSize {
		size = int64(limit.Cur) &^ int64(pageSize-1)
	}
	fd, err := memory.NewFixedFile("softib-queues", size)
	if err != nil {
		return nil, fmt.Errorf("create the memory for queues: %w", err)
	}
	return &Arena{fd: fd, bottom: size, free: map[int][]block{}}, nil
}

// FD returns the file that the program maps, at the offsets that queues give.
func (a *Arena) FD() int { return a.fd }

// Close frees the arena. Its queues must not be used again.
func (a *Arena) Close() {
	for _, m := range a.maps {
		_ = unix.Munmap(m) // fails only for a range that was never mapped
		quota.ReturnQueueBytes(a.PID, int64(len(m)))
	}
	a.maps = nil
	unix.Close(a.fd)
}

// Alloc returns zeroed pages, and their offset in the file. Offsets fall as the program's own mmap addresses
// do, so that the kernel merges its mappings of neighbouring queues.
func (a *Arena) Alloc(size int) (offset int64, bytes []byte, err error) {
	size = (size + pageSize - 1) &^ (pageSize - 1)
	i := slices.IndexFunc(a.kept, func(b block) bool { return len(b.bytes) == size })
	if i >= 0 {
		b := a.kept[i]
		a.kept, a.keptBytes = slices.Delete(a.kept, i, i+1), a.keptBytes-size
		clear(b.bytes)
		return b.offset, b.bytes, nil
	}
	list := a.free[size]
	if len(list) > 0 {
		a.free[size] = list[:len(list)-1]
		b := list[len(list)-1]
		return b.offset, b.bytes, nil
	}
	if size > len(a.chunk.bytes) {
		length := max(size, chunkSize)
		if int64(length) > a.bottom {
			return 0, nil, why.Errorf(unix.ENOMEM, "the context's queues have used up their address space")
		}
		if err := quota.TakeQueueBytes(a.PID, int64(length)); err != nil {
			return 0, nil, err
		}
		bytes, err := unix.Mmap(a.fd, a.bottom-int64(length), length, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
		if err != nil {
			quota.ReturnQueueBytes(a.PID, int64(length))
			return 0, nil, why.Errorf(unix.ENOMEM, "map %d bytes for a queue: %v", length, err)
		}
		a.bottom -= int64(length)
		a.chunk, a.maps = block{a.bottom, bytes}, append(a.maps, bytes)
	}
	rest := len(a.chunk.bytes) - size
	offset, bytes = a.chunk.offset+int64(rest), a.chunk.bytes[rest:]
	a.chunk.bytes = a.chunk.bytes[:rest]
	return offset, bytes, nil
}

// Free takes back pages from Alloc, and keeps their offset for another block of that size.
func (a *Arena) Free(offset int64, bytes []byte) {
	a.kept, a.keptBytes = append(a.kept, block{offset, bytes}), a.keptBytes+len(bytes)
	if a.keptBytes > maxKept || len(bytes) > maxKeptBlock {
		a.returnKept()
	}
}

// returnKept gives the kept pages back to the system, with one hole for each run of neighbours.
func (a *Arena) returnKept() {
	slices.SortFunc(a.kept, func(x, y block) int { return cmp.Compare(x.offset, y.offset) })
	first := 0
	for i, b := range a.kept {
		if i+1 == len(a.kept) || a.kept[i+1].offset != b.end() {
			a.punchHole(a.kept[first : i+1])
			first = i + 1
		}
	}
	a.kept, a.keptBytes = a.kept[:0], 0
}

func (a *Arena) punchHole(run []block) {
	start, end := run[0].offset, run[len(run)-1].end()
	err := unix.Fallocate(a.fd, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, start, end-start)
	for _, b := range run {
		if err != nil {
			clear(b.bytes)
		}
		a.free[len(b.bytes)] = append(a.free[len(b.bytes)], b)
	}
}
