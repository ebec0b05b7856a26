package linux

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/memory"
	"github.com/softib/softib/internal/sched"
)

// Description is what stands between a File and a program's descriptors of it.
//
// Each descriptor is the same end of a socket pair, so the kernel keeps the count
// of copies, the flags and the waiting. The socket is readable while it holds
// bytes, called tokens. Only the program can take those out, so when readiness is
// withdrawn the surplus tokens are stale, and a reply tells the program to take them.
type Description struct {
	// Socket is the daemon's end. It hangs up with the program's last close.
	Socket int
	// FileSystem and Inode are those of the program's end.
	FileSystem, Inode uint64
	// Shared is the page's memfd and the doorbell's eventfd, as far as the file has them.
	Shared []int

	base        *Base
	observer    Observer
	page        *page
	staleTokens int
}

// Observer hears what happens to a Description outside of calls.
type Observer interface {
	// TokensWentStale says that TakeStaleTokens has something to return.
	TokensWentStale()
	// Refused reports a failed write that the program believes to have succeeded.
	Refused(error)
}

// Describe sets f up for a program. It returns the program's end of the socket,
// which the caller hands over and closes.
func Describe(f File, o Observer, scheduler *sched.Scheduler) (d *Description, programEnd int, err error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, -1, fmt.Errorf("create a socket pair: %w", err)
	}
	d = &Description{Socket: pair[0], base: f.base(), observer: o}
	if err = d.identify(pair[1]); err == nil {
		err = d.share()
	}
	if err == nil && d.base.NeverWritable {
		err = d.makeUnwritable(pair[1])
	}
	if err != nil {
		unix.Close(pair[1])
		d.Close()
		return nil, -1, err
	}
	d.base.description = d
	d.addTokens(d.base.tokens)
	if d.base.doorbell != nil {
		d.base.doorbell.page, d.base.doorbell.scheduler = d.page, scheduler
	}
	if d.base.outbox != nil {
		d.base.outbox.attach(d.page)
	}
	if in := d.base.inbox; in != nil {
		in.ring = &d.page.inbox
		in.publish()
	}
	return d, pair[1], nil
}

// identify names a device's socket, so that a shim that meets it after exec knows to ask.
func (d *Description) identify(programEnd int) error {
	var st unix.Stat_t
	if err := unix.Fstat(programEnd, &st); err != nil {
		return err
	}
	d.FileSystem, d.Inode = st.Dev, st.Ino
	if d.base.Device != (DeviceNumber{}) {
		// Without the name, the file still works in the program that opened it.
		_ = unix.Bind(d.Socket, &unix.SockaddrUnix{Name: fmt.Sprintf("@softib-file-%d", d.Inode)})
	}
	return nil
}

// filler takes more than a quarter of the least send buffer, which is when Linux's unix_writable says no.
var filler [2048]byte

// makeUnwritable takes POLLOUT from the program's end, with bytes that the daemon leaves unread. A write that
// does not go through the shim then fails, where it would otherwise wait for room.
func (d *Description) makeUnwritable(programEnd int) error {
	if err := unix.SetsockoptInt(programEnd, unix.SOL_SOCKET, unix.SO_SNDBUF, 0); err != nil {
		return fmt.Errorf("shrink a socket's buffer: %w", err)
	}
	sendAtOnce(programEnd, filler[:])
	return unix.Shutdown(d.Socket, unix.SHUT_RD)
}

// wakeWaiters makes an edge with no token, so that any number of unread events fit. Linux's
// unix_shutdown wakes the peer's waiters each time, and the daemon reads nothing in any case.
func (d *Description) wakeWaiters() {
	_ = unix.Shutdown(d.Socket, unix.SHUT_RD) // the socket is open, and a pair is always connected
}

func (d *Description) share() error {
	if d.base.doorbell == nil && d.base.inbox == nil {
		return nil
	}
	shared, memfd, err := memory.Share[page]("softib-page")
	if err != nil {
		return err
	}
	d.page, d.Shared = shared, []int{memfd}
	if d.base.doorbell != nil {
		wake, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
		if err != nil {
			return fmt.Errorf("create an eventfd: %w", err)
		}
		d.Shared = append(d.Shared, wake)
	}
	return nil
}

// Close frees what Describe made. Close the File first.
func (d *Description) Close() {
	if b := d.base; b.description == d {
		b.description = nil
		if b.inbox != nil {
			b.inbox.retract()
			b.inbox.ring = nil
		}
		if b.outbox != nil {
			b.outbox.Allow(0)
			b.outbox.page = nil
		}
	}
	if d.base.NeverWritable {
		// Closing with bytes unread would give the program POLLERR.
		_, _, _ = unix.Recvfrom(d.Socket, make([]byte, len(filler)), unix.MSG_DONTWAIT)
	}
	unix.Close(d.Socket)
	if wake, ok := d.Wake(); ok {
		unix.Close(wake)
	}
	if d.page != nil {
		memory.Unshare(d.page, d.Shared[0])
	}
}

// Base returns the Base of the described file.
func (d *Description) Base() *Base { return d.base }

// HasInbox reports whether the shim should look for messages in the page.
func (d *Description) HasInbox() bool { return d.base.inbox != nil }

// HasOutbox reports whether the shim puts the program's messages in the page.
func (d *Description) HasOutbox() bool { return d.base.outbox != nil }

var tokenBytes [ringSlots + 1]byte

func (d *Description) addTokens(n int) (sent bool) {
	before := d.staleTokens
	d.staleTokens = max(0, before-n)
	switch {
	case n > before:
		// This fails only if the program has gone, or leaves its tokens to pile up.
		sendAtOnce(d.Socket, tokenBytes[:n-before])
	case n < 0 && before == 0:
		d.observer.TokensWentStale()
	}
	return n > before
}

// TakeStaleTokens returns how many tokens the program must take out, and trusts that it will.
func (d *Description) TakeStaleTokens() (tokens int) {
	tokens, d.staleTokens = d.staleTokens, 0
	return tokens
}

// Wake returns the doorbell's eventfd. The methods below are for a file that has one.
func (d *Description) Wake() (fd int, ok bool) {
	if len(d.Shared) < 2 {
		return -1, false
	}
	return d.Shared[1], true
}

// Watch tells the program that it need not wake the loop.
func (d *Description) Watch() { d.base.doorbell.watch() }

// WokenAt returns when the program last woke the loop, in nanoseconds of CLOCK_MONOTONIC.
func (d *Description) WokenAt() int64 { return d.page.wokenAt.Load() }

// Poll rings the bells that the program has set, and reports whether there were any: see loop.Source.
func (d *Description) Poll() bool { return d.base.doorbell.poll() }

// SetSharedCPU is that of a sched.PostStats.
func (d *Description) SetSharedCPU(cpu int) {
	d.page.sharedCPU.Store(uint32(cpu + 1))
	d.page.peerPosts.Add(1)
}

// CPU returns where the program last posted from, if it has said.
func (d *Description) CPU() (cpu int, ok bool) {
	cpu = int(d.page.cpu.Load()) - 1
	return cpu, cpu >= 0
}

// Rest has the program wake the loop from now on. It reports false, and does not, if a bell is waiting: see loop.Source.
func (d *Description) Rest() bool { return d.base.doorbell.rest() }

// FinishPosted finishes the work that Poll has found.
func (d *Description) FinishPosted() {
	if finish := d.base.doorbell.FinishPosted; finish != nil {
		finish()
	}
}
