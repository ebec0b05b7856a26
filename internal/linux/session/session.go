package session

import (
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/memory"
	"github.com/softib/softib/internal/program"
	"github.com/softib/softib/internal/why"
)

// session is one process, from its first call until it exits or execs.
type session struct {
	server      *Server
	program     *program.Program
	own         sockets // just the session's socket, whose hang-up is its end
	channels    sockets
	numbered    [maxChannels]*channel
	shared      *callMemory
	stderr      *program.Stderr
	doorbells   []*file // that it has used
	staleFiles  []*file // from whose sockets it must read stale tokens
	descriptors int     // of the files that it has opened
	ended       bool
}

// startSession reports whether the request was well formed.
func (s *Server) startSession(m *message, connectUID uint32) bool {
	socket := m.claimFD()
	if socket < 0 {
		return m.fdsTruncated
	}
	if err := s.newSession(socket, m, connectUID); err != nil {
		s.refuse(socket, err)
	}
	return true
}

// newSession takes over the socket unless it fails.
func (s *Server) newSession(socket int, m *message, connectUID uint32) error {
	// The credentials of a socket pair are its creator's, who need not be the one that connected.
	credentials, err := program.Credentials(socket)
	if err != nil {
		return err
	}
	if err := s.admitSession(socket, connectUID, credentials.Uid); err != nil {
		return err
	}
	node, name, _ := strings.Cut(string(m.payload), "\x00")
	host, err := s.Host(node)
	if err != nil {
		return why.Errorf(unix.ENODEV, "%v", err)
	}
	maps := m.claimFD()
	mem := m.claimFD()
	p := &session{server: s, channels: sockets{server: s}, stderr: program.NewStderr()}
	p.own = sockets{server: s, closed: p.end}
	p.program = s.Programs.Open(program.Peer{Credentials: credentials, Mem: mem, Maps: maps, Guard: m.request.value, HasShim: true})
	p.program.Notify, p.program.ShimSleep = p.stderr.Tell, p.readShimSleep
	space := p.program.Memory
	_ = space.Userfault(uint64(m.request.address), m.request.length) // with no region yet, it asks for nothing
	watch, err := space.StartWatch()
	var slots int
	if err == nil {
		defer unix.Close(watch)
		p.shared, slots, err = memory.Share[callMemory]("softib-calls")
	}
	if err != nil {
		p.program.Close()
		return err
	}
	defer unix.Close(slots)
	if s.Programs.Strict {
		space.ConfirmPosts()
	}
	space.ZeroCopy = s.ZeroCopy
	s.sessions = append(s.sessions, p)
	p.program.Start(host, name)
	greet(socket, nil, watch, slots)
	p.own.add(socket, p.manage, nil)
	return nil
}

// manage handles a request on the session's own socket.
func (p *session) manage(m *message) bool {
	switch m.request.op {
	case opStderr:
		p.stderr.Replace(m.claimFD())
	case opChannel:
		socket := m.claimFD()
		if socket >= 0 {
			p.openChannel(socket, m.request.value)
		}
	default:
		return false
	}
	return true
}

// end leaves the session's files open: each goes with its last descriptor, which a child may hold.
func (p *session) end() {
	if p.ended {
		return
	}
	p.ended = true
	p.own.closeAll()
	p.channels.closeAll()
	memory.Unmap(p.shared)
	p.stderr.Close()
	p.doorbells, p.staleFiles = nil, nil
	p.server.sessions = slices.DeleteFunc(p.server.sessions, func(o *session) bool { return o == p })
	p.program.Close()
}

// recoverPanic, when deferred, makes a panic cost only this program its session and files.
func (p *session) recoverPanic() {
	cause := recover()
	if cause == nil {
		return
	}
	p.server.Programs.Log.RecordBug(&p.program.Program, 0, fmt.Sprintf("a bug in softib has closed this program's devices: %v", cause))
	for _, f := range p.server.files {
		if f.lastUser == p {
			f.release()
		}
	}
	p.end()
}

// drainDoorbells does the work that the program has rung doorbells for, so that a call comes after that work.
func (p *session) drainDoorbells() {
	p.doorbells = slices.DeleteFunc(p.doorbells, func(f *file) bool { return f.released })
	for _, f := range p.doorbells {
		f.drainDoorbells()
	}
}
