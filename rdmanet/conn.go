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

// closeTimeout bounds how long Close waits for what was written to reach the peer's buffers.
const closeTimeout = 10 * time.Second

type conn struct {
	channel

	mu      sync.Mutex
	changed sync.Cond // any of the fields below
	closed  bool
	broken  error

	unread          []segment
	creditsToReturn int
	peerEnded       bool
	readDeadline    deadline

	credits         int
	nextBuffer      int
	dataInFlight    int // SENDs that have not completed
	controlInFlight int
	writing         bool // so that concurrent Writes do not mix
	ended           bool
	endUnsent       bool
	writeDeadline   deadline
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
	go c.pollCompletions()
	return c, nil
}

// pollCompletions takes completions until the connection breaks or is freed.
func (c *conn) pollCompletions() {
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
	buffer := int(done.ID)
	switch {
	case errors.Is(done.Err, verbs.Flushed):
		c.fail(syscall.ECONNRESET)
	case done.Err != nil:
		c.fail(done.Err)
	case done.ID == dataID:
		c.dataInFlight--
	case done.ID == controlID:
		c.controlInFlight--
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
	mayPost := func() bool { return c.broken == nil && c.controlInFlight < sendDepth-window }
	if c.creditsToReturn >= creditBatch && mayPost() {
		c.fail(c.postControl(c.creditsToReturn))
		c.creditsToReturn, c.controlInFlight = 0, c.controlInFlight+1
	}
	if c.endUnsent && mayPost() {
		c.fail(c.postControl(endOfStream))
		c.endUnsent, c.controlInFlight = false, c.controlInFlight+1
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
		s.data = s.data[copied:]
		if len(s.data) == 0 {
			if c.broken == nil {
				c.fail(c.postReceive(s.buffer))
			}
			c.unread, c.creditsToReturn = c.unread[1:], c.creditsToReturn+1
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
		if err := c.awaitWrite(func() bool { return c.credits > 0 && c.dataInFlight < window }); err != nil {
			return n, err
		}
		sent, err := c.postData(c.nextBuffer, p[n:])
		c.fail(err)
		if err == nil {
			n += sent
			c.nextBuffer, c.credits, c.dataInFlight = (c.nextBuffer+1)%window, c.credits-1, c.dataInFlight+1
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
	c.writeDeadline.set(time.Now().Add(closeTimeout), c.wake)
	for c.broken == nil && !c.writeDeadline.passed() && (c.endUnsent || c.dataInFlight+c.controlInFlight > 0) {
		c.changed.Wait()
	}
	c.writeDeadline.set(time.Time{}, nil)
	c.free()
	return nil
}

func (c *conn) LocalAddr() net.Addr { return addrOf(c.cm.LocalAddr()) }

func (c *conn) RemoteAddr() net.Addr { return addrOf(c.cm.RemoteAddr()) }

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
	*d = deadline{}
	if !at.IsZero() {
		wait := time.Until(at) // from here on by the monotonic clock, as the timer goes
		d.at, d.timer = time.Now().Add(wait), time.AfterFunc(wait, wake)
	}
}

func (d *deadline) passed() bool { return d.timer != nil && !time.Now().Before(d.at) }
