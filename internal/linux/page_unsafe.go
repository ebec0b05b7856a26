package linux

import (
	"fmt"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	maxBells  = 262144
	maxArms   = 16384
	ringSlots = 64
	slotBytes = 504
)

// page is the memory that a file shares with the shim: struct softib_page. The
// program can write all of it, so nothing read from here is trusted.
type page struct {
	watched atomic.Uint32
	cpu     atomic.Uint32
	summary atomic.Uint64
	rung    [maxBells / 64]atomic.Uint64
	backlog atomic.Uint32
	gather  atomic.Uint32
	join    atomic.Uint32
	turns   atomic.Uint32
	_       [32]byte
	mayRing [maxBells / 64]atomic.Uint64
	arms    [maxArms]atomic.Uint32

	_             uint32 // the writers' lock
	outboxAllowed atomic.Uint32
	outboxMin     uint32
	outboxMax     uint32
	outboxWakeAt  atomic.Uint32
	_             [44]byte
	outbox        ring
	inbox         ring

	posts postArea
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

// Share makes a zeroed T, which must hold no pointers, in a new memfd. The size is
// sealed, or a program could make the daemon fault by truncating it.
func Share[T any](name string) (shared *T, memfd int, err error) {
	size := unsafe.Sizeof(*shared)
	if memfd, err = unix.MemfdCreate(name, unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING); err != nil {
		return nil, -1, fmt.Errorf("create shared memory: %w", err)
	}
	if err = unix.Ftruncate(memfd, int64(size)); err == nil {
		_, err = unix.FcntlInt(uintptr(memfd), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK|unix.F_SEAL_GROW)
	}
	var memory unsafe.Pointer
	if err == nil {
		memory, err = unix.MmapPtr(memfd, 0, nil, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	}
	if err != nil {
		unix.Close(memfd)
		return nil, -1, fmt.Errorf("map shared memory: %w", err)
	}
	return (*T)(memory), memfd, nil
}

// Unshare frees what Share made.
func Unshare[T any](shared *T, memfd int) {
	Unmap(shared)
	unix.Close(memfd)
}

// Unmap is Unshare for one whose memfd is closed already.
func Unmap[T any](shared *T) {
	_ = unix.MunmapPtr(unsafe.Pointer(shared), unsafe.Sizeof(*shared)) // fails only for a bad range
}
