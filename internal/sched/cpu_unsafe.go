package sched

import (
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/loop"
)

// DaemonCPU is a shared word that tells programs which core the loop is working on: its number plus
// one, or 0 while the loop sleeps. A thread on that core does not spin for a reply.
type DaemonCPU struct{ word atomic.Uint32 }

// DaemonCPUFile returns the memfd of the DaemonCPU, for the shim. A shim that is sent none turns its own scheduling off.
func (s *Scheduler) DaemonCPUFile() (memfd int, ok bool) {
	if s == nil {
		return -1, false
	}
	return s.memfd, true
}

func (d *DaemonCPU) publish(cpu int) {
	want := uint32(cpu + 1)
	if d.word.Load() != want {
		d.word.Store(want)
	}
}

func (d *DaemonCPU) clear() { d.word.Store(0) }

// cpuReadInterval is how long the loop trusts what it knows of its own core. getcpu(2) costs half a microsecond, and the loop seldom moves.
const cpuReadInterval = 100 * time.Microsecond

func (s *Scheduler) readCPU(now loop.Time) int {
	if now.Sub(s.cpuRead) > cpuReadInterval {
		s.cpu, s.cpuRead = getcpu(), now
	}
	return s.cpu
}

func getcpu() int {
	var cpu uint32
	_, _, _ = unix.RawSyscall(unix.SYS_GETCPU, uintptr(unsafe.Pointer(&cpu)), 0, 0) // it cannot fail
	return int(cpu)
}

func yield() { _, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) } // it cannot fail
