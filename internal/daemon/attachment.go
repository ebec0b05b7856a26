package daemon

import (
	"cmp"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// requestReader reads a client's requests, and keeps a descriptor that comes with one.
type requestReader struct{ *client }

func (r requestReader) Read(into []byte) (int, error) {
	ancillary := make([]byte, unix.CmsgSpace(4))
	n, length, _, _, err := r.conn.ReadMsgUnix(into, ancillary)
	if err != nil {
		return 0, err
	}
	messages, _ := unix.ParseSocketControlMessage(ancillary[:length])
	for i := range messages {
		fds, _ := unix.ParseUnixRights(&messages[i])
		for _, fd := range fds {
			r.attach(os.NewFile(uintptr(fd), "the file"))
		}
	}
	return n, nil
}

func (c *client) attach(file *os.File) {
	if c.attached != nil {
		c.attached.Close()
	}
	c.attached = file
}

// duplicate returns a descriptor of the caller's own.
func duplicate(file syscall.Conn) (fd int, err error) {
	raw, err := file.SyscallConn()
	if err != nil {
		return -1, err
	}
	closed := raw.Control(func(original uintptr) { fd, err = unix.FcntlInt(original, unix.F_DUPFD_CLOEXEC, 0) })
	return fd, cmp.Or(closed, err)
}
