package memory

import (
	"fmt"
	"sync/atomic"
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
	page *watchPage // or nil
}

// StartWatch returns a descriptor, for the caller to close, of memory that shows the process where its regions lie.
func (p *Process) StartWatch() (fd int, err error) {
	if p.pins.page, fd, err = Share[watchPage]("softib-watch"); err != nil {
		return -1, fmt.Errorf("watch a program's memory: %w", err)
	}
	return fd, nil
}

// ConfirmPosts, after StartWatch, has the process wait at each post until the adapter has seen it.
func (p *Process) ConfirmPosts() { p.pins.page.confirms.Store(1) }

func (w *watch) stopWatch() {
	if w.page != nil {
		Unmap(w.page)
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
