package control

import (
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/lateness"
)

func (p Place) daemonLock() string { return filepath.Join(string(p), "daemon-lock") }

// LockAsDaemon makes this process known as the place's daemon for as long as it lives. The kernel names a
// lock's holder, so a client can find a daemon that does not answer, and never mistakes another process for it.
func (p Place) LockAsDaemon() error {
	fd, err := unix.Open(p.daemonLock(), unix.O_RDWR|unix.O_CREAT|unix.O_CLOEXEC, 0o644)
	if err == nil {
		err = unix.FcntlFlock(uintptr(fd), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK})
	}
	if err != nil {
		return fmt.Errorf("lock %s: %w", p.daemonLock(), err)
	}
	return nil
}

// daemonPID returns 0 if there is no daemon, or if this PID namespace does not have it.
func (p Place) daemonPID() int {
	file, err := os.Open(p.daemonLock())
	if err != nil {
		return 0
	}
	defer file.Close()
	return lockHolder(file)
}

// lockHolder takes a file that may be nil or closed.
func lockHolder(file *os.File) int {
	raw, err := file.SyscallConn()
	if err != nil {
		return 0
	}
	lock := unix.Flock_t{Type: unix.F_RDLCK}
	_ = raw.Control(func(fd uintptr) { _ = unix.FcntlFlock(fd, unix.F_GETLK, &lock) }) // a failure leaves the pid 0
	return max(int(lock.Pid), 0)
}

// daemonSample is what the scheduler tells of a daemon's threads.
type daemonSample struct {
	pid     int
	cpu     time.Duration
	stopped bool
	busy    bool // a thread has a core, or waits for one or for a disk
}

// sampleDaemon takes the open lock file, which still names a daemon that has removed its place and is ending.
func sampleDaemon(lock *os.File) daemonSample {
	pid := lockHolder(lock)
	threads, err := lateness.Threads(pid)
	if err != nil {
		return daemonSample{pid: pid, busy: true} // for all we know
	}
	return sampleThreads(pid, threads)
}

func sampleThreads(pid int, threads []lateness.Thread) daemonSample {
	s := daemonSample{pid: pid}
	for _, t := range threads {
		s.cpu += t.Ran
		s.stopped = s.stopped || t.State == lateness.Stopped
		s.busy = s.busy || t.State == lateness.Runnable || t.State == lateness.Blocked
	}
	return s
}
