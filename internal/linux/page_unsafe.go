package linux

import (
	"sync/atomic"
)

const (
	maxBells  = 262144
	maxArms   = 16384
	ringSlots = 64
	slotBytes = 504
	uarWords  = 64
	uarWindow = 256 << 10
)

// page is the memory that a file shares with the shim: struct softib_page. The
// program can write all of it, so nothing read from here is trusted.
type page struct {
	watched   atomic.Uint32
	cpu       atomic.Uint32
	summary   atomic.Uint64
	rung      [maxBells / 64]atomic.Uint64
	backlog   atomic.Uint32
	_         uint32
	sharedCPU atomic.Uint32
	peerPosts atomic.Uint32
	wokenAt   atomic.Int64
	_         [24]byte
	mayRing   [maxBells / 64]atomic.Uint64
	arms      [maxArms]atomic.Uint32

	_             uint32 // the writers' lock
	outboxAllowed atomic.Uint32
	outboxMin     uint32
	outboxMax     uint32
	_             [48]byte
	outbox        ring
	inbox         ring

	uars  uarArea
	posts postArea
}

// uarArea is struct softib_uars.
type uarArea struct {
	window  int64
	count   atomic.Uint32
	offsets [uarWords]uint32
	_       [52]byte
	taken   [uarWords]atomic.Uint64
}

type ring struct {
	head  atomic.Uint64
	_     [56]byte
	tail  atomic.Uint64
	_     [56]byte
	slots [ringSlots]slot
}

type slot struct {
	length atomic.Uint64
	data   [slotBytes]byte
}
