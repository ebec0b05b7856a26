package vfiouser

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/pci"
)

const (
	inputSize = 4 * maxMessage
	// turnLength is how long a client's messages are served before the rest of the fabric has its turn.
	turnLength = 200 * time.Microsecond
	// A command cannot be cut short, and one that fills a huge queue takes long. After a turn
	// longer than this the client waits as long again, so that it cannot take most of the loop.
	longTurn = 5 * time.Millisecond
	maxPause = 250 * time.Millisecond // well within the time that QEMU waits for a reply
)

// Conn is the socket of one client.
type Conn struct {
	session
	poller *loop.Poller
	socket int // -1 once closed
	onEnd  func(error)
	events uint32     // what the socket is watched for
	pause  loop.Timer // runs after a long turn

	in      []byte // received; what is before start has been served
	start   int
	control []byte
	files   []int // came with the message that holds in[filesAt]
	filesAt int
	unsent  []byte
}

// Serve takes over a connected socket, and serves it the function that plug makes. When the client has gone,
// all that it held is freed and onEnd is called: with nil if it hung up, and otherwise with the reason for
// which it was dropped, such as memory.ErrNotShared. If Serve fails, it has closed the socket and the function.
func Serve(p *loop.Poller, socket int, plug func(pci.Bus) pci.Function, onEnd func(error)) (*Conn, error) {
	c := &Conn{poller: p, socket: socket, onEnd: onEnd, in: make([]byte, 0, inputSize), control: make([]byte, unix.CmsgSpace(4*maxDescriptors))}
	if peer, err := unix.GetsockoptUcred(socket, unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
		c.memory.PID = int(peer.Pid)
	}
	c.pause.Fire = c.resume
	c.open(p, plug)
	if err := c.watch(unix.EPOLLIN); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Close drops the client and frees all that it held, without calling onEnd.
func (c *Conn) Close() {
	if c.socket < 0 {
		return
	}
	c.poller.Loop.Stop(&c.pause)
	c.poller.Unwatch(c.socket)
	unix.Close(c.socket)
	c.socket = -1
	closeAll(c.files)
	c.files = nil
	c.session.close()
}

var errHungUp = errors.New("the client has hung up")

// work does what can be done without waiting. A client that does not take its replies is not read from.
func (c *Conn) work() { c.endIfFailed(c.exchange()) }

// resume ends a pause. Like a task, a timer cannot serve messages itself.
func (c *Conn) resume() { c.endIfFailed(c.watch(unix.EPOLLOUT)) }

func (c *Conn) endIfFailed(err error) {
	if err == nil || c.socket < 0 {
		return
	}
	c.Close()
	if errors.Is(err, errHungUp) || errors.Is(err, unix.EPIPE) || errors.Is(err, unix.ECONNRESET) {
		err = nil
	}
	c.onEnd(err)
}

func (c *Conn) exchange() error {
	if len(c.unsent) == 0 && !c.pause.Running() {
		if err := c.serveTurn(); err != nil {
			_ = c.flush() // the last reply may say why
			return err
		}
	}
	if err := c.flush(); err != nil {
		return err
	}
	if c.pause.Running() {
		return c.watch(unix.EPOLLET) // no events; a hang-up is always reported, and this way only once
	}
	// The socket is normally writable, so the messages that a turn had no time for are served at the next poll.
	// A task cannot serve them, since a command may run the loop's tasks.
	if len(c.unsent) > 0 || c.hasMessage() {
		return c.watch(unix.EPOLLOUT)
	}
	return c.watch(unix.EPOLLIN)
}

func (c *Conn) watch(events uint32) error {
	if events == c.events {
		return nil
	}
	c.events = events
	return c.poller.Watch(c.socket, events, func(uint32) { c.work() })
}

// hasMessage reports whether enough has come to serve the next message, or to refuse it.
func (c *Conn) hasMessage() bool {
	rest := c.in[c.start:]
	if len(rest) < headerSize {
		return false
	}
	size := parseHeader(rest).size
	return size > maxMessage || int(size) <= len(rest)
}

func (c *Conn) serveTurn() error {
	if !c.hasMessage() {
		if err := c.receive(); err != nil {
			return err
		}
	}
	start, took := c.poller.ReadClock(), time.Duration(0)
	for c.hasMessage() && len(c.unsent) <= inputSize && took < turnLength {
		if err := c.serveNext(); err != nil {
			return err
		}
		took = c.poller.ReadClock().Sub(start)
	}
	if took > longTurn {
		c.poller.Set(&c.pause, min(took, maxPause))
	}
	return nil
}

func (c *Conn) serveNext() (err error) {
	h := parseHeader(c.in[c.start:])
	if h.size < headerSize || h.size > maxMessage {
		return fmt.Errorf("the client does not speak vfio-user: a message says that it has %d bytes, and may have %d to %d", h.size, headerSize, maxMessage)
	}
	m := message{header: h, payload: c.in[c.start:][headerSize:h.size]}
	c.start += int(h.size)
	if c.start > c.filesAt {
		m.files, c.files = c.files, nil
	}
	c.unsent, err = c.serve(m, c.unsent)
	if c.socket < 0 { // a command runs the loop's tasks, and one of those has called Close
		return errHungUp
	}
	return err
}

// receive reads once. Linux ends a read with the bytes that descriptors came with (unix_stream_read_generic),
// so those belong to the last message of the read.
func (c *Conn) receive() error {
	c.in = c.in[:copy(c.in, c.in[c.start:])]
	c.filesAt -= c.start
	c.start = 0
	n, controlLength, flags, _, err := unix.Recvmsg(c.socket, c.in[len(c.in):cap(c.in)], c.control, unix.MSG_DONTWAIT|unix.MSG_CMSG_CLOEXEC)
	switch {
	case err == unix.EAGAIN || err == unix.EINTR:
		return nil
	case err != nil:
		return fmt.Errorf("read from the client: %w", err)
	}
	c.in = c.in[:len(c.in)+n]
	if controlLength > 0 {
		c.files = append(c.files, parseRights(c.control[:controlLength])...)
		c.filesAt = len(c.in) - 1
	}
	switch {
	case n == 0:
		return errHungUp
	case flags&unix.MSG_CTRUNC != 0 || len(c.files) > maxDescriptors:
		return fmt.Errorf("a message of the client has more than %d descriptors, or more than the daemon has room for", maxDescriptors)
	}
	return nil
}

func parseRights(control []byte) (files []int) {
	messages, _ := unix.ParseSocketControlMessage(control) // the kernel wrote it
	for i := range messages {
		rights, _ := unix.ParseUnixRights(&messages[i])
		files = append(files, rights...)
	}
	return files
}

func (c *Conn) flush() error {
	if len(c.unsent) == 0 {
		return nil
	}
	n, err := unix.SendmsgN(c.socket, c.unsent, nil, nil, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL)
	switch {
	case err == unix.EAGAIN || err == unix.EINTR:
		return nil
	case err != nil:
		return fmt.Errorf("write to the client: %w", err)
	}
	c.unsent = c.unsent[:copy(c.unsent, c.unsent[n:])]
	return nil
}

func closeAll(files []int) {
	for _, fd := range files {
		unix.Close(fd)
	}
}
