package linux

import (
	"slices"
	"sync/atomic"
)

// watchedUARs is our own copy of what the page tells the shim's sched_uar.c.
type watchedUARs struct {
	window  int64
	offsets []int64
}

// AnnounceStores asks the shim to look for a send doorbell at an offset of the memfd that the file's mappings come from.
// The shim moves what it finds to the word that is returned, and rings the bell of the queue pair that this names. The
// request cannot be withdrawn. The result is nil if the shim has no room, or the offset is far below the first.
func (d *Doorbell) AnnounceStores(offset int64) *atomic.Uint64 {
	const above = uarWindow / 4 // a whole number of pages of any size
	u, area := &d.uars, &d.page.uars
	if u.offsets == nil {
		u.window = (offset+above)&^(above-1) - uarWindow
		area.window = u.window
	}
	i := slices.Index(u.offsets, offset)
	if i >= 0 {
		return &area.taken[i]
	}
	i = len(u.offsets)
	if i == uarWords || offset < u.window || offset >= u.window+uarWindow {
		return nil
	}
	u.offsets = append(u.offsets, offset)
	area.offsets[i] = uint32(offset - u.window)
	area.count.Store(uint32(len(u.offsets)))
	return &area.taken[i]
}

// BellOf returns the bell that the shim rings for a doorbell that names a queue pair, and listens for it from now on.
func (d *Doorbell) BellOf(qpn uint32) uint32 {
	bell := qpn % maxBells
	d.words = max(d.words, int(bell/64)+1)
	return bell
}

// Redirect has ring called for the bells, in place of the function that the doorbell was made with.
func (d *Doorbell) Redirect(ring func(bell uint32)) { d.ring = ring }
