package uverbs

import (
	"bytes"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/abi"
	"github.com/softib/softib/internal/linux"
	"github.com/softib/softib/internal/why"
)

// maxUnread bounds one file's events. Linux has no bound.
const maxUnread = 1 << 18

// eventFile is a completion channel or a file of asynchronous events.
type eventFile struct {
	linux.Base
	inbox  *linux.Inbox
	async  bool
	closed bool
	warn   func(string) // nil once it has been called
}

func newEventFile(async bool, warn func(string)) *eventFile {
	e := &eventFile{async: async, warn: warn}
	e.NeverWritable = true // see ib_uverbs_event_poll
	e.inbox = linux.NewInbox(&e.Base)
	if async {
		e.FatalEvent = asyncEvent(0, abi.EventDeviceFatal)
	}
	return e
}

func asyncEvent(element uint64, kind uint32) []byte {
	return abi.Bytes(&abi.AsyncEventDesc{Element: element, EventType: kind})
}

// eventFileAt returns the event file behind a program's descriptor.
func eventFileAt(c linux.Caller, verb string, fd int, async bool) (*eventFile, error) {
	f, err := c.File(fd)
	if err != nil {
		return nil, err
	}
	e, ok := f.(*eventFile)
	if ok && e.async == async {
		return e, nil
	}
	if async {
		return nil, why.Errorf(unix.EBADF, "%s: descriptor %d is not for asynchronous events", verb, fd)
	}
	return nil, why.Errorf(unix.EBADF, "%s: descriptor %d is not a completion channel", verb, fd)
}

func (e *eventFile) Read(_ linux.Caller, size int) ([]byte, error) { return e.inbox.ReadEvent(size) }

func (e *eventFile) Close() { e.closed = true }

func (e *eventFile) push(event []byte) bool {
	if e == nil || e.closed {
		return false
	}
	if e.inbox.Len() < maxUnread {
		e.inbox.Push(event)
		return true
	}
	if e.warn != nil {
		e.warn(fmt.Sprintf("the program has left %d events unread on one descriptor, which is the limit: more are lost until it reads", maxUnread))
		e.warn = nil
	}
	return false
}

// eventSource is one object's events in one file, which may be nil. Destroying the
// object withdraws those unread, and tells the library how many were read, so that
// it can wait for as many acknowledgements.
type eventSource struct {
	file     *eventFile
	distinct [][]byte // one copy of each event that it has raised; the inbox holds these same slices
	raised   uint32
}

func (s *eventSource) raise(event []byte) {
	i := slices.IndexFunc(s.distinct, func(known []byte) bool { return bytes.Equal(known, event) })
	if i < 0 {
		i, s.distinct = len(s.distinct), append(s.distinct, bytes.Clone(event))
	}
	queued := s.file.push(s.distinct[i])
	if queued {
		s.raised++
	}
}

func (s *eventSource) withdraw() (read uint32) {
	if s.raised == 0 {
		return 0
	}
	return s.raised - uint32(s.file.inbox.Withdraw(func(event []byte) bool {
		return slices.ContainsFunc(s.distinct, func(own []byte) bool { return &own[0] == &event[0] })
	}))
}
