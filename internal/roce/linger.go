package roce

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/loop"
)

const (
	// bulkLen is the least that makes a train part of a stream, with more to follow at once.
	bulkLen = 32 << 10
	// lingerTime is longer than a peer takes over its share of a window.
	lingerTime = 100 * time.Microsecond
)

// lingerer keeps the loop awake between the trains of a stream. Waking a sleeper
// costs as much as a train, and Linux wakes it on the waker's core: two ends on
// one machine would take turns there, and leave the other cores idle.
type lingerer struct {
	task  loop.Task
	on    *socket
	until loop.Time
}

func (l *Link) linger(s *socket) {
	l.lingerer.on, l.lingerer.until = s, l.poller.Now().Add(lingerTime)
	l.poller.Schedule(&l.lingerer.task)
}

func (l *Link) lookAgain() {
	if l.poller.Now() > l.lingerer.until {
		return
	}
	if !l.receive(l.lingerer.on) && l.poller.Idle() {
		_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) // it cannot fail
	}
	l.poller.Schedule(&l.lingerer.task)
}
