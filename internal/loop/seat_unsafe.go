package loop

import (
	"math"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Seat is a futex that tells programs which core the loop is working on: its number plus one, or
// 0 while the loop sleeps. A program that finds itself polling there stands aside until that changes.
// Programs can write it, so it is never trusted for more than a wake-up.
type Seat struct{ word atomic.Uint32 }

// SeatAwaited is the bit that a program sets before it sleeps on a Seat.
const SeatAwaited = 1 << 31

func (s *Seat) take(cpu int) {
	if want := uint32(cpu + 1); s.word.Load()&^SeatAwaited != want {
		s.change(want)
	}
}

func (s *Seat) leave() { s.change(0) }

func (s *Seat) change(to uint32) {
	const futexWake = 1
	if s.word.Swap(to)&SeatAwaited != 0 {
		_, _, _ = unix.RawSyscall(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&s.word)), futexWake, math.MaxInt32) // its waiters time out in any case
	}
}
