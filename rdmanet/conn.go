package rdmanet

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/softib/softib/verbs"
)

// linger bounds how long Close waits for what was written to reach the peer's buffers.
const linger = 10 * time.Second

type conn struct {
	channel

	mu      sync.Mutex
	changed sync.Cond // any of the fields below
	closed  bool
	broken  error

	unread       []segment
	owed         int // credits
	peerEnded    bool
	readDeadline deadline

	credits       int
	nextBuffer    int
	dataOut       int // SENDs that have not completed
	controlOut    int
	writing       bool // so that concurrent Writes do not mix
	ended         bool
	endUnsent     bool
	writeDeadline deadline
}

// segment is what is left to read in a receive buffer.
type segment struct {
	buffer int
	data   []byte
}

func newConn(device *verbs.Device, port int, connect func(*verbs.QP) (*verbs.Conn, error)) (*conn, error) {
	c := &conn{credits: window}
	c.changed.L = &c.mu
	if err := c.open(device, port, connect); err != nil {
		c.free()
		return nil, err
	}
	go c.pump()
	return c, nil
}

// pump takes completions until the connection breaks or is freed.
func (c *conn) pump() {
	var batch [window]verbs.Completion
	for alive := true; alive; {
		n, err := c.cq.Wait(context.Background(), batch[:])
		c.mu.Lock()
		for i := range batch[:n] {
			c.complete(&batch[i])
		}
		c.fail(err)
		c.sendControl()
		alive = c.broken == nil
		c.mu.Unlock()
		c.changed.Broadcast()
	}
}

func (c *conn) complete(done *verbs.Completion) {
	switch buffer := int(done.ID); {
	case errors.Is(done.Err, verbs.Flushed):
		c.fail(syscall.ECONNRESET)
	case done.Err != nil:
		c.fail(done.Err)
	case done.ID == dataID:
		c.dataOut--
	case done.ID == controlID:
		c.controlOut--
	case done.Flags&verbs.HasImmediate == 0:
		c.unread = append(c.unread, segment{buffer, c.buffer(buffer)[:done.Bytes]})
	case done.Immediate > uint32(window-c.credits):
		c.fail(fmt.Errorf("the peer returned credits that it did not have: %w", syscall.EPROTO))
	default:
		c.credits += int(done.Immediate)
		c.peerEnded = c.peerEnded || done.Immediate == endOfStream
		c.fail(c.postReceive(buffer))
	}
}

// fail keeps the first error.
func (c *conn) fail(err error) {
	if err != nil && c.broken == nil {
		c.broken = err
		c.changed.Broadcast()
	}
}

// sendControl sends the credits and the end that are due, as far as the send queue has room.
func (c *conn) sendControl() {
	mayPost := func() bool { return c.broken == nil && c.controlOut < sendDepth-window }
	if c.owed >= creditBatch && mayPost() {
		c.fail(c.postControl(c.owed))
		c.owed, c.controlOut = 0, c.controlOut+1
	}
	if c.endUnsent && mayPost() {
		c.fail(c.postControl(endOfStream))
		c.endUnsent, c.controlOut = false, c.controlOut+1
	}
}

func (c *conn) Read(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for ; ; c.changed.Wait() {
		switch {
		case c.closed:
			return 0, c.opError("read", net.ErrClosed)
		case c.readDeadline.passed():
			return 0, c.opError("read", os.ErrDeadlineExceeded)
		case len(c.unread) > 0 || len(p) == 0:
			return c.take(p), nil
		case c.peerEnded:
			return 0, io.EOF
		case c.broken != nil:
			return 0, c.opError("read", c.broken)
		}
	}
}

func (c *conn) take(p []byte) (n int) {
	for n < len(p) && len(c.unread) > 0 {
		s := &c.unread[0]
		copied := copy(p[n:], s.data)
		n += copied
		if s.data = s.data[copied:]; len(s.data) == 0 {
			if c.broken == nil {
				c.fail(c.postReceive(s.buffer))
			}
			c.unread, c.owed = c.unread[1:], c.owed+1
		}
	}
	c.sendControl()
	return n
}

func (c *conn) Write(p []byte) (n int, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.awaitWrite(func() bool { return !c.writing }); err != nil {
		return 0, err
	}
	c.writing = true
	defer func() {
		c.writing = false
		c.changed.Broadcast()
	}()
	for n < len(p) {
		if err := c.awaitWrite(func() bool { return c.credits > 0 && c.dataOut < window }); err != nil {
			return n, err
		}
		sent, err := c.postData(c.nextBuffer, p[n:])
		if c.fail(err); err == nil {
			n += sent
			c.nextBuffer, c.credits, c.dataOut = (c.nextBuffer+1)%window, c.credits-1, c.dataOut+1
		}
	}
	return n, nil
}

func (c *conn) awaitWrite(ready func() bool) error {
	for ; ; c.changed.Wait() {
		switch {
		case c.closed:
			return c.opError("write", net.ErrClosed)
		case c.writeDeadline.passed():
			return c.opError("write", os.ErrDeadlineExceeded)
		case c.ended:
			return c.opError("write", syscall.EPIPE)
		case c.broken != nil:
			return c.opError("write", c.broken)
		case ready():
			return nil
		}
	}
}

// CloseWrite gives the peer an end of file after what has been written.
func (c *conn) CloseWrite() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return c.opError("close", net.ErrClosed)
	}
	c.endStream()
	return nil
}

func (c *conn) endStream() {
	if !c.ended {
		c.ended, c.endUnsent = true, true
		c.sendControl()
	}
	c.changed.Broadcast()
}

// Close does not wait for the peer to read, only for its adapter.
func (c *conn) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return c.opError("close", net.ErrClosed)
	}
	c.closed = true
	c.endStream()
	c.readDeadline.set(time.Time{}, nil)
	c.writeDeadline.set(time.Now().Add(linger), c.wake)
	for c.broken == nil && !c.writeDeadline.passed() && (c.endUnsent || c.dataOut+c.controlOut > 0) {
		c.changed.Wait()
	}
	c.writeDeadline.set(time.Time{}, nil)
	c.free()
	return nil
}

func (c *conn) LocalAddr() net.Addr { return addrOf(c.link.LocalAddr()) }

func (c *conn) RemoteAddr() net.Addr { return addrOf(c.link.RemoteAddr()) }

func (c *conn) SetDeadline(t time.Time) error {
	return c.setDeadlines(t, &c.readDeadline, &c.writeDeadline)
}

func (c *conn) SetReadDeadline(t time.Time) error { return c.setDeadlines(t, &c.readDeadline) }

func (c *conn) SetWriteDeadline(t time.Time) error { return c.setDeadlines(t, &c.writeDeadline) }

func (c *conn) setDeadlines(t time.Time, deadlines ...*deadline) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return c.opError("set", net.ErrClosed)
	}
	for _, d := range deadlines {
		d.set(t, c.wake)
	}
	return nil
}

// wake takes the lock, or a waiter that has just looked at the time would miss it.
func (c *conn) wake() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.changed.Broadcast()
}

func (c *conn) opError(op string, err error) error {
	return &net.OpError{Op: op, Net: network, Source: c.LocalAddr(), Addr: c.RemoteAddr(), Err: err}
}

type deadline struct {
	at    time.Time
	timer *time.Timer
}

func (d *deadline) set(at time.Time, wake func()) {
	if d.timer != nil {
		d.timer.Stop()
	}
	if *d = (deadline{}); !at.IsZero() {
		wait := time.Until(at) // from here on by the monotonic clock, as the timer goes
		d.at, d.timer = time.Now().Add(wait), time.AfterFunc(wait, wake)
	}
}

func (d *deadline) passed() bool { return d.timer != nil && !time.Now().Before(d.at) }
