package loop

import (
	"math"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const forever = time.Duration(math.MaxInt64)

// maxRawWait is how long the thread waits without telling Go's scheduler. Telling it
// wakes the runtime's monitor thread, which costs a busy fabric microseconds of
// latency; not telling it for 10 ms has that thread interrupt us. A shorter wait would
// often end before the kernel's next tick, and reprogramming the timer is slow in a VM.
const maxRawWait = 8 * time.Millisecond

// Linux lets a wait run 50 µs over, which is much for the timer that finds a doorbell. With less slack than
// this the loop would use more than its share of a core that it shares with a polling program, and have to wait for it.
const (
	shortWait      = 50 * time.Microsecond
	shortWaitSlack = 20 * time.Microsecond
)

// setTimerSlack goes back to the thread's default if slack is 0.
func setTimerSlack(slack time.Duration) {
	_, _, _ = unix.RawSyscall(unix.SYS_PRCTL, unix.PR_SET_TIMERSLACK, uintptr(slack), 0) // without it, waits are only longer
}

// noPwait2 is set where epoll_pwait2 is missing (before Linux 5.11) or forbidden.
var noPwait2 atomic.Bool

// epollWait waits for at most d, and may return early with no events.
func epollWait(epoll int, events []unix.EpollEvent, d time.Duration) int {
	n, interrupted := rawEpollWait(epoll, events, min(d, maxRawWait))
	if n > 0 || interrupted || d-maxRawWait < time.Millisecond {
		return n
	}
	n, _ = unix.EpollWait(epoll, events, int(min(d-maxRawWait, time.Hour).Milliseconds()))
	return max(n, 0)
}

func rawEpollWait(epoll int, events []unix.EpollEvent, d time.Duration) (n int, interrupted bool) {
	if d > 0 && d < maxRawWait && !noPwait2.Load() {
		if d < shortWait {
			setTimerSlack(shortWaitSlack)
			defer setTimerSlack(0)
		}
		timeout := unix.NsecToTimespec(int64(d))
		r, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT2, uintptr(epoll), uintptr(unsafe.Pointer(&events[0])),
			uintptr(len(events)), uintptr(unsafe.Pointer(&timeout)), 0, 0)
		if errno == 0 || errno == unix.EINTR {
			return max(int(r), 0), errno != 0
		}
		noPwait2.Store(true)
	}
	millis := (d + time.Millisecond - 1) / time.Millisecond
	r, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(epoll), uintptr(unsafe.Pointer(&events[0])),
		uintptr(len(events)), uintptr(millis), 0, 0)
	return max(int(r), 0), errno != 0
}
