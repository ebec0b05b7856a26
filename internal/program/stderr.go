package program

import (
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/why"
)

// A program is told lineBurst things at once, and then one for each lineInterval.
const (
	lineBurst    = 5
	lineInterval = 2 * time.Second
)

// maxUnwritten bounds the lines of all programs, since each that nobody reads holds a thread.
const maxUnwritten = 1024

var unwritten atomic.Int32

// Stderr writes explanations to a program's standard error. A goroutine does the
// writing, since nobody may be reading.
type Stderr struct {
	fd        int // or -1
	lines     chan line
	pending   atomic.Int32
	allowedAt time.Time // when the lines written so far would all have been allowed, at one for each lineInterval
	skipped   int
}

type line struct {
	fd   int // a copy, so that Replace need not wait
	text string
}

// NewStderr returns a Stderr that writes nothing until Replace.
func NewStderr() *Stderr { return &Stderr{fd: -1} }

// Tell writes an entry, unless too many have come. It never blocks.
func (s *Stderr) Tell(e why.Entry) {
	if s.fd < 0 {
		return
	}
	if s.allowedAt.Sub(e.Time) > (lineBurst-1)*lineInterval || s.pending.Load() >= lineBurst || unwritten.Load() >= maxUnwritten {
		s.skipped++
		return
	}
	fd, err := unix.FcntlInt(uintptr(s.fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return
	}
	if s.allowedAt.Before(e.Time) {
		s.allowedAt = e.Time
	}
	s.allowedAt = s.allowedAt.Add(lineInterval)
	text := "softib: " + e.String()
	if s.skipped > 0 {
		text += fmt.Sprintf(" (and %d more before this: see softib why)", s.skipped)
		s.skipped = 0
	}
	if s.lines == nil {
		s.lines = make(chan line, lineBurst)
		go s.write(s.lines)
	}
	s.pending.Add(1)
	unwritten.Add(1)
	s.lines <- line{fd, text + "\n"}
}

func (s *Stderr) write(lines <-chan line) {
	for l := range lines {
		_, _ = unix.Write(l.fd, []byte(l.text)) // the log has the line anyway
		unix.Close(l.fd)
		s.pending.Add(-1)
		unwritten.Add(-1)
	}
}

// IsWriting reports whether a line has yet to be written.
func (s *Stderr) IsWriting() bool { return s.pending.Load() > 0 }

// Replace takes over a descriptor, and closes the previous one.
func (s *Stderr) Replace(fd int) {
	if s.fd >= 0 {
		unix.Close(s.fd)
	}
	s.fd = fd
}

// Close closes the descriptor. Lines that have been told are still written.
func (s *Stderr) Close() {
	s.Replace(-1)
	if s.lines != nil {
		close(s.lines)
	}
}
