// Package queue holds the formats in which providers share their queues with the kernel.
package queue

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/memory"
	"github.com/softib/softib/internal/quota"
	"github.com/softib/softib/internal/why"
)

const (
	arenaSize = 1 << 40 // sparse: only the pages that are touched exist
	chunkSize = 4 << 20 // small blocks share a mapping, since a process may have only so many
)

var pageSize = os.Getpagesize()

// Arena is the memory that one context shares with its program.
type Arena struct {
	// PID is the program that is charged for it. Set it before the first queue is made.
	PID int

	fd     int
	bottom int64 // all from here up has been handed out
	chunk  block // what is left of the latest
	free   map[int][]block
	maps   [][]byte
}

// block is a run of an arena's pages.
type block struct {
	offset int64
	bytes  []byte
}

// NewArena returns an empty arena.
func NewArena() (*Arena, error) {
	size := int64(arenaSize)
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_FSIZE, &limit) == nil && limit.Cur < arenaSize {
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

// alloc returns zeroed pages. Offsets fall as the program's own mmap addresses
// do, so that the kernel merges its mappings of neighbouring queues.
func (a *Arena) alloc(size int) (block, error) {
	size = (size + pageSize - 1) &^ (pageSize - 1)
	if list := a.free[size]; len(list) > 0 {
		a.free[size] = list[:len(list)-1]
		return list[len(list)-1], nil
	}
	if size > len(a.chunk.bytes) {
		length := max(size, chunkSize)
		if int64(length) > a.bottom {
			return block{}, why.Errorf(unix.ENOMEM, "the context's queues have used up their address space")
		}
		if err := quota.TakeQueueBytes(a.PID, int64(length)); err != nil {
			return block{}, err
		}
		bytes, err := unix.Mmap(a.fd, a.bottom-int64(length), length, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
		if err != nil {
			quota.ReturnQueueBytes(a.PID, int64(length))
			return block{}, why.Errorf(unix.ENOMEM, "map %d bytes for a queue: %v", length, err)
		}
		a.bottom -= int64(length)
		a.chunk, a.maps = block{a.bottom, bytes}, append(a.maps, bytes)
	}
	rest := len(a.chunk.bytes) - size
	b := block{a.chunk.offset + int64(rest), a.chunk.bytes[rest:]}
	a.chunk.bytes = a.chunk.bytes[:rest]
	return b, nil
}

// release gives a block's pages back to the system, and keeps its place for another of its size.
func (a *Arena) release(b block) {
	if unix.Fallocate(a.fd, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, b.offset, int64(len(b.bytes))) != nil {
		clear(b.bytes)
	}
	a.free[len(b.bytes)] = append(a.free[len(b.bytes)], b)
}

// Alloc returns zeroed pages, and where they lie in the file, for rings of another package's format.
func (a *Arena) Alloc(size int) (offset int64, bytes []byte, err error) {
	b, err := a.alloc(size)
	return b.offset, b.bytes, err
}

// Free gives back what Alloc returned.
func (a *Arena) Free(offset int64, bytes []byte) { a.release(block{offset, bytes}) }
