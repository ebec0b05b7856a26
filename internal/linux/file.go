// Package linux is the contract between programs' system calls and the packages
// below it, which each stand for one of the kernel's RDMA interfaces.
//
// Everything here runs on the fabric's loop and must never block.
package linux

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/cluster"
	"github.com/softib/softib/internal/memory"
	"github.com/softib/softib/internal/why"
)

// Address is a location in a program's memory.
type Address uint64

// ErrWouldBlock says that the call has changed nothing and cannot finish until
// the file is readable. The program gets EAGAIN under O_NONBLOCK; otherwise the
// shim waits and calls again. An open that returns it is retried at intervals.
var ErrWouldBlock = fmt.Errorf("nothing to read yet: %w", unix.EAGAIN)

// System is what a program finds on its host.
type System interface {
	// Open opens a path below /dev/infiniband, or any other name that the shim
	// gives to softib_open.
	Open(c Caller, path string, flags int) (File, error)
	// Query answers the shim's softib_query, a request that needs no descriptor.
	Query(c Caller, request []byte) ([]byte, error)
}

// File is an open file description. Implementations embed Base.
//
// An error that is or wraps a unix.Errno gives the program that errno. One made
// by why.Errorf is also recorded as a refusal, so return a bare errno for the
// failures that are part of normal operation.
type File interface {
	Ioctl(c Caller, request uint32, arg Address) (int, error)
	// Write must not keep data.
	Write(c Caller, data []byte) (int, error)
	// Read returns at most size bytes. They reach the program even with an error.
	Read(c Caller, size int) ([]byte, error)
	Mmap(c Caller, offset, length uint64) (Mapping, error)
	// Close runs once, when the last descriptor in any process has been closed.
	Close()

	base() *Base
}

// Mapping is a place in one of the daemon's own open files. All of a File's mappings lie in the same one, which the shim keeps.
type Mapping struct {
	FD     int
	Offset uint64
}

// Caller is the program that made the call in progress. It is valid only until
// the call returns.
type Caller interface {
	Program() *why.Program
	Host() *cluster.Host
	// Memory outlives the call, and fails with memory.ErrGone once the program has ended.
	Memory() memory.Space
	// Credentials are the program's, as the daemon's namespaces see them.
	Credentials() unix.Ucred
	// CopyIn fills dst from the program's memory, or fails with EFAULT.
	CopyIn(dst []byte, from Address) error
	// CopyOut stores a copy of src when the call returns, even if it fails. A bad
	// address turns the call's result into EFAULT.
	CopyOut(to Address, src []byte)
	// File returns the file behind the program's descriptor. Ask before changing
	// anything and return any error: the call may be started again to find out.
	// A call asks for at most two.
	File(fd int) (File, error)
	// Install gives the program a close-on-exec descriptor for f, and stores its
	// number as an integer of size bytes. From then on f is closed like any other
	// file, also if Install or the call fails. A call installs at most one.
	Install(f File, at Address, size int) error
	// CleanCQs has the shim remove a queue pair's completions before the call returns.
	CleanCQs(CQCleaning)
	// WatchArming has the shim keep one request for a completion event from overwriting another unseen.
	WatchArming(Arming)
}

// Arming is the shim's struct softib_arming. The zero value asks for nothing.
type Arming struct {
	Context  Address // libibverbs' struct ibv_context
	Provider uint64  // 0 or 1
}

// CQCleaning is the shim's struct softib_cq_cleaning. The zero value asks for nothing.
type CQCleaning struct {
	QPN uint64
	CQs [2]Address // where the rxe provider keeps each ring's mapping, address and lock, or 0
}

// DeviceNumber is a character device's major and minor number.
type DeviceNumber struct{ Major, Minor uint32 }

func (d DeviceNumber) String() string { return fmt.Sprintf("%d:%d", d.Major, d.Minor) }

// Base gives a File its readiness, and the kernel's answers for the operations
// that it lacks. Set the exported fields before the file is installed.
type Base struct {
	// Device, unless zero, makes fstat report that character device.
	Device DeviceNumber
	// FatalEvent, of up to 16 bytes, is what one last read returns if the daemon dies.
	FatalEvent []byte
	// NeverWritable keeps poll from reporting POLLOUT.
	NeverWritable bool
	// GuardsWrites, unless empty, names a device that takes writes only with the credentials that opened it.
	GuardsWrites string

	tokens      int // bytes that the program's socket should hold
	description *Description
	doorbell    *Doorbell
	inbox       *Inbox
	outbox      *Outbox
}

// SetReadable says whether poll and epoll report POLLIN. It is cheap when
// nothing changes. For a new event, call Announce instead.
func (b *Base) SetReadable(readable bool) {
	if readable {
		b.setTokens(1)
	} else {
		b.setTokens(0)
	}
}

// Announce makes the file readable for a new event. It wakes an edge-triggered epoll even
// if earlier events are unread, since Linux wakes a file's waiters for each.
func (b *Base) Announce() { b.announce(1) }

func (b *Base) announce(tokens int) {
	woken := b.setTokens(tokens)
	if !woken && b.description != nil {
		b.description.wakeWaiters()
	}
}

// setTokens reports whether it sent any, which wakes whoever waits.
func (b *Base) setTokens(n int) (sent bool) {
	change := n - b.tokens
	b.tokens = n
	return change != 0 && b.description != nil && b.description.addTokens(change)
}

func (b *Base) base() *Base { return b }

// Ioctl fails with ENOTTY.
func (*Base) Ioctl(Caller, uint32, Address) (int, error) { return 0, unix.ENOTTY }

// Write fails with EINVAL.
func (*Base) Write(Caller, []byte) (int, error) { return 0, unix.EINVAL }

// Read fails with EINVAL.
func (*Base) Read(Caller, int) ([]byte, error) { return nil, unix.EINVAL }

// Mmap fails with ENODEV.
func (*Base) Mmap(Caller, uint64, uint64) (Mapping, error) { return Mapping{}, unix.ENODEV }

// Close does nothing.
func (*Base) Close() {}
