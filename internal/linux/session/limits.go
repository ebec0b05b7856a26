package session

import (
	"cmp"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/quota"
	"github.com/softib/softib/internal/why"
)

// admitSession holds a program to the user that it came in as. Otherwise it could pass off a socket
// that is connected to any process as its own. The owner's programs, and root's, may change user.
func (s *Server) admitSession(socket int, connectUID, uid uint32) error {
	if uid != connectUID && connectUID != 0 && int(connectUID) != unix.Geteuid() {
		return why.Errorf(unix.EACCES, "a program of user %d cannot use a connection that user %d made", uid, connectUID)
	}
	return s.Programs.Descriptors.Admit(socket)
}

// charge counts a new file's descriptors against the fabric, and the program until the file is released.
func (p *session) charge(f *file) error {
	f.opener = p
	p.descriptors += f.descriptors()
	all := p.server.Programs.Descriptors
	return cmp.Or(all.AdmitShare(p.descriptors), all.Admit(f.description.Socket), quota.CheckHeap())
}

// descriptors counts a doorbell twice, for the file of queues that comes with a context.
func (f *file) descriptors() int {
	n := 1 + len(f.description.Shared)
	_, hasDoorbell := f.description.Wake()
	if hasDoorbell {
		n++
	}
	return n
}
