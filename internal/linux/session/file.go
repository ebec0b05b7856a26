package session

import (
	"cmp"
	"crypto/rand"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/abi"
	"github.com/softib/softib/internal/lateness"
	"github.com/softib/softib/internal/linux"
	"github.com/softib/softib/internal/sched"
	"github.com/softib/softib/internal/why"
)

// file is a linux.File that programs have descriptors of.
type file struct {
	linux.File
	description *linux.Description
	server      *Server
	id          fileID
	opener      *session
	lastUser    *session // the last to use it
	active      bool     // as a loop.Source
	stats       sched.PostStats
	released    bool
}

// install returns the program's end of the new file's socket. On failure it closes impl.
func (p *session) install(impl linux.File) (f *file, programEnd int, err error) {
	f = &file{File: impl, server: p.server, lastUser: p}
	if f.description, programEnd, err = linux.Describe(impl, f, p.server.Scheduler); err != nil {
		impl.Close()
		return nil, -1, why.Errorf(unix.ENFILE, "the fabric's daemon cannot open another file: %v", err)
	}
	for f.id == 0 || p.server.files[f.id] != nil {
		rand.Read(abi.Bytes(&f.id))
	}
	p.server.files[f.id] = f
	f.stats = sched.PostStats{Watch: f.watch, SetSharedCPU: f.description.SetSharedCPU, SleepsForReplies: f.description.HasOutbox()}
	f.usedBy(p)
	// With no events asked for, only a hang-up is reported.
	err = cmp.Or(p.charge(f), p.server.Poller.Watch(f.description.Socket, 0, func(uint32) { f.closedEverywhere() }))
	if wake, ok := f.description.Wake(); ok && err == nil {
		err = p.server.Poller.Watch(wake, unix.EPOLLIN|unix.EPOLLET, func(uint32) { f.woken() })
	}
	if err != nil {
		unix.Close(programEnd)
		f.release()
		return nil, -1, err
	}
	return f, programEnd, nil
}

func (f *file) usedBy(p *session) {
	f.lastUser = p
	if _, ok := f.description.Wake(); ok && !slices.Contains(p.doorbells, f) {
		p.doorbells = append(p.doorbells, f)
	}
}

func (f *file) describe() description {
	base := f.description.Base()
	d := description{file: f.id, major: base.Device.Major, minor: base.Device.Minor}
	d.fatalEventLength = uint32(copy(d.fatalEvent[:], base.FatalEvent))
	if f.description.HasInbox() {
		d.hasInbox = 1
	}
	return d
}

// closedBy notes that p has no descriptor left. If no process has, the file goes before p's next call.
func (f *file) closedBy(p *session) {
	isThis := func(o *file) bool { return o == f }
	p.doorbells, p.staleFiles = slices.DeleteFunc(p.doorbells, isThis), slices.DeleteFunc(p.staleFiles, isThis)
	if f.lastUser == p {
		f.lastUser = &session{server: p.server, program: p.program, ended: true}
	}
	hangUp := []unix.PollFd{{Fd: int32(f.description.Socket)}}
	n, _ := unix.Poll(hangUp, 0)
	if n > 0 {
		f.release()
	}
}

func (f *file) closedEverywhere() {
	defer f.lastUser.recoverPanic()
	f.lastUser.drainDoorbells()
	f.drainDoorbells()
	f.release()
}

func (f *file) release() {
	if f.released {
		return
	}
	f.released = true
	f.opener.descriptors -= f.descriptors()
	poller := f.server.Poller
	delete(f.server.files, f.id)
	poller.Unwatch(f.description.Socket)
	if wake, ok := f.description.Wake(); ok {
		poller.Unwatch(wake)
		poller.Deactivate(f)
		f.server.Scheduler.Closed(&f.stats)
	}
	defer f.lastUser.recoverPanic()
	defer f.description.Close()
	f.File.Close()
}

// TokensWentStale is that of a linux.Observer.
func (f *file) TokensWentStale() {
	if p := f.lastUser; !p.ended && !slices.Contains(p.staleFiles, f) {
		p.staleFiles = append(p.staleFiles, f)
	}
}

// Refused is that of a linux.Observer.
func (f *file) Refused(err error) {
	f.lastUser.program.Record(why.Refusal, err.Error())
}

func (f *file) woken() {
	poller := f.server.Poller
	poller.Stalled(min(poller.Since(f.description.WokenAt()), lateness.LongestWait))
	f.watch()
}

func (f *file) watch() {
	if !f.active && !f.released {
		f.active = true
		f.description.Watch()
		f.server.Poller.Activate(f)
	}
}

// Poll is that of a loop.Source.
func (f *file) Poll() bool {
	defer f.lastUser.recoverPanic()
	if !f.description.Poll() {
		return false
	}
	if cpu, ok := f.description.CPU(); ok {
		f.server.Scheduler.Posted(&f.stats, cpu)
	}
	return true
}

// Rest is that of a loop.Source.
func (f *file) Rest() bool {
	f.active = !f.description.Rest()
	return !f.active
}

func (f *file) drainDoorbells() {
	if _, ok := f.description.Wake(); !ok || f.released {
		return
	}
	if f.description.Poll() {
		f.server.Poller.Turn()
	}
	if !f.released {
		f.description.FinishPosted()
	}
}
