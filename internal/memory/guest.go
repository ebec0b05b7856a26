package memory

import (
	"cmp"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/why"
)

// MaxGuestRanges is the limit of Linux's VFIO, dma_entry_limit. Behind an IOMMU each page may be a range.
const MaxGuestRanges = 65535

// ErrNotShared means that a virtual machine's memory is in no file that softib can map.
var ErrNotShared = errors.New("the guest's memory is not shared")

// Guest is a virtual machine's memory, by the addresses that its devices use. The zero value has none.
type Guest struct {
	Usage Usage
	// Blocked fails every access. It is set while the device may not master the bus.
	Blocked bool
	// PID, if not 0, is the process that runs the machine.
	PID int

	ranges []guestRange // in order
	files  []*guestFile
	fence  atomic.Uint32
}

type guestRange struct {
	extent
	file     *guestFile // nil if it is not shared
	offset   uint64
	writable bool
}

// Map adds a range that lies at an offset in a file, and does not keep the descriptor. A range is known
// but out of reach if the descriptor is -1, its file does not live in memory, or the machine has only a copy of the file.
func (g *Guest) Map(addr, length uint64, fd int, offset uint64, writable bool) error {
	r := guestRange{extent: extent{addr, addr + length}, offset: offset, writable: writable}
	i, _ := g.search(addr)
	switch {
	case r.end <= r.start || offset+length < offset:
		return why.Errorf(unix.EINVAL, "%d bytes at %#x, from offset %#x of their file, are no range of memory", length, addr, offset)
	case i < len(g.ranges) && g.ranges[i].overlaps(r.extent):
		return why.Errorf(unix.EEXIST, "the %d bytes at %#x overlap memory that is mapped already", length, addr)
	case len(g.ranges) == MaxGuestRanges:
		return why.Errorf(unix.ENOSPC, "the guest's memory already has %d ranges, which is the limit", MaxGuestRanges)
	}
	var err error
	if r.file, err = g.holdFile(fd, offset+length, writable); err != nil {
		return err
	}
	g.ranges = slices.Insert(g.ranges, i, r)
	return nil
}

// Unmap removes the ranges that lie within the given one. It removes none if it would cut one, as vfio_dma_do_unmap does.
func (g *Guest) Unmap(addr, length uint64) error {
	end := addr + length
	first, _ := g.search(addr)
	last, _ := g.search(end)
	cutsFirst := first < len(g.ranges) && g.ranges[first].start < addr
	cutsLast := last < len(g.ranges) && g.ranges[last].start < end
	if end <= addr || cutsFirst || cutsLast {
		return why.Errorf(unix.EINVAL, "the %d bytes at %#x are not made of whole mappings", length, addr)
	}
	g.remove(first, last)
	return nil
}

// UnmapAll removes every range.
func (g *Guest) UnmapAll() { g.remove(0, len(g.ranges)) }

func (g *Guest) remove(first, last int) {
	for _, r := range g.ranges[first:last] {
		if r.file != nil {
			g.releaseFile(r.file)
		}
	}
	g.ranges = slices.Delete(g.ranges, first, last)
}

// CheckShared returns ErrNotShared if the guest has RAM, and none of it is within reach.
// ROMs and video memory are never shared, so some ranges may be out of reach.
func (g *Guest) CheckShared() error {
	hasRAM := slices.ContainsFunc(g.ranges, func(r guestRange) bool { return r.writable })
	if hasRAM && len(g.files) == 0 {
		return ErrNotShared
	}
	return nil
}

// CheckAllShared returns an ErrNotShared that names the first writable range that is out of reach. It is for a
// machine that has not run yet, whose video memory has no address. It passes over small ranges, which are devices' buffers.
func (g *Guest) CheckAllShared() error {
	const leastRAM = 1 << 20
	for _, r := range g.ranges {
		if r.writable && r.file == nil && r.length() >= leastRAM {
			return fmt.Errorf("%w in the %d MiB at %#x", ErrNotShared, r.length()>>20, r.start)
		}
	}
	return nil
}

// search returns the index of the first range that ends after addr, and whether that holds addr.
func (g *Guest) search(addr uint64) (int, bool) {
	i, _ := slices.BinarySearchFunc(g.ranges, addr, func(r guestRange, addr uint64) int { return cmp.Compare(r.end-1, addr) })
	return i, i < len(g.ranges) && g.ranges[i].start <= addr
}

// from returns the bytes from addr to the end of its range.
func (g *Guest) from(addr uint64, write bool) ([]byte, error) {
	i, found := g.search(addr)
	switch {
	case g.Blocked:
		return nil, why.Errorf(unix.EFAULT, "the guest has not enabled bus mastering for the adapter")
	case !found:
		return nil, why.Errorf(unix.EFAULT, "the guest has no memory at %#x", addr)
	}
	r := &g.ranges[i]
	switch {
	case write && !r.writable:
		return nil, why.Errorf(unix.EFAULT, "the guest's memory at %#x is read-only", addr)
	case r.file == nil:
		return nil, fmt.Errorf("%w at %#x (%w)", ErrNotShared, addr, unix.EFAULT)
	}
	return r.file.bytes[r.offset:][addr-r.start : r.length()], nil
}

// Read implements Space.
func (g *Guest) Read(pieces []Piece) (int, error) { return g.transfer(pieces, false) }

// Write implements Space. The guest sees each piece no earlier than those before it.
func (g *Guest) Write(pieces []Piece) (int, error) { return g.transfer(pieces, true) }

func (g *Guest) transfer(pieces []Piece, write bool) (done int, err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		switch p := recover().(type) {
		case nil:
		case interface{ Addr() uintptr }:
			err = why.Errorf(unix.EFAULT, "the file of the guest's memory cannot supply the page at %#x: it is truncated, or its file system is full", pieces[done].Addr)
		default:
			panic(p)
		}
	}()
	for ; done < len(pieces); done++ {
		if err := g.copyPiece(pieces[done], write); err != nil {
			return done, err
		}
	}
	return done, nil
}

func (g *Guest) copyPiece(p Piece, write bool) error {
	g.fence.Add(1)
	for len(p.Data) > 0 {
		mapped, err := g.from(p.Addr, write)
		if err != nil {
			return err
		}
		n := min(len(mapped), len(p.Data))
		if write {
			copy(mapped, p.Data)
		} else {
			copy(p.Data, mapped)
		}
		g.Usage.Shared += uint64(n)
		p = Piece{p.Addr + uint64(n), p.Data[n:]}
	}
	return nil
}

// Register implements Space. The region holds nothing: each access looks its address up again.
func (g *Guest) Register(addr, length uint64, writable bool) (*Region, error) {
	for at, left := addr, length; left > 0; {
		mapped, err := g.from(at, writable)
		if err != nil {
			return nil, err
		}
		n := min(uint64(len(mapped)), left)
		at, left = at+n, left-n
	}
	return ByAddress(g, addr), nil
}
