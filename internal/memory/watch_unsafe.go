package memory

import (
	"fmt"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	granuleShift = 20
	granules     = 16384
)

// watchPage is the shim's struct softib_watch. It spares a program from reporting what no region touches.
type watchPage struct {
	serial   atomic.Uint64
	regions  atomic.Int64
	confirms atomic.Uint64
	granules [granules]int32
}

type watch struct {
	page    *watchPage // or nil
	mapping []byte
}

// StartWatch returns a descriptor, for the caller to close, of memory that shows the process where its regions lie.
func (p *Process) StartWatch() (fd int, err error) {
	const size = int(unsafe.Sizeof(watchPage{}))
	if fd, err = NewFixedFile("softib-watch", int64(size)); err != nil {
		return -1, fmt.Errorf("watch a program's memory: %w", err)
	}
	w := &p.pins.watch
	if w.mapping, err = unix.Mmap(fd, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED); err != nil {
		unix.Close(fd)
		return -1, fmt.Errorf("watch a program's memory: %w", err)
	}
	w.page = (*watchPage)(unsafe.Pointer(&w.mapping[0]))
	return fd, nil
}

// ConfirmPosts, after StartWatch, has the process wait at each post until the adapter has seen it.
func (p *Process) ConfirmPosts() { p.pins.page.confirms.Store(1) }

func (w *watch) stopWatch() {
	if w.page != nil {
		_ = unix.Munmap(w.mapping) // it is mapped
		*w = watch{}
	}
}

// publish counts a region in or out.
func (w *watch) publish(start, end, serial uint64, change int32) {
	if w.page == nil {
		return
	}
	first, last := start>>granuleShift, (end-1)>>granuleShift
	for g := first; g <= last && g-first < granules; g++ {
		w.page.granules[g%granules] += change
	}
	w.page.serial.Store(serial)
	w.page.regions.Add(int64(change))
}
