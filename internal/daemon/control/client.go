package control

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/why"
)

// ErrNotRunning is wrapped by the error for a fabric that has no daemon.
var ErrNotRunning = errors.New("is not running")

// EndedError says that the daemon went away during a connection.
type EndedError struct {
	Fabric string
	How    string
	// HasCrashed says that the daemon died of a bug of its own, and was not killed.
	HasCrashed bool
	// Bugs are those that it had survived, if it could still tell.
	Bugs why.Bugs
	// Faults are its rules at the end, if it could still tell and the client's run has rules of its own.
	Faults *Faults
}

func (e *EndedError) Error() string { return fmt.Sprintf("fabric %s %s", e.Fabric, e.How) }

// Client is a connection to a fabric's daemon. It makes one call at a time.
type Client struct {
	Place Place
	Hello Hello
	// GiveUpIfBusy makes a call give up on a daemon that is busy, as it does on one that has stalled.
	GiveUpIfBusy bool

	conn         *net.UnixConn
	stderr       *os.File // the daemon's, which stays readable after its place is reused
	lock         *os.File // likewise
	progress     func(Progress)
	replies      chan Reply
	captured     chan Captured
	ended        chan struct{}
	end          EndedError  // set before ended is closed
	unread       []why.Entry // likewise
	replyPending bool        // a call was given up on, and its reply is still to come
}

// Dial connects to a running fabric, and waits until it is up. With hold, an
// on-demand fabric lasts at least as long as the connection.
func Dial(place Place, hold bool) (*Client, error) {
	c, err := connect(place)
	if err != nil {
		return nil, err
	}
	err = c.greet(hold)
	_, ended := errors.AsType[*EndedError](err)
	if ended {
		return nil, notRunning(place)
	} else if err != nil {
		return nil, err
	}
	return c, nil
}

func notRunning(place Place) error { return fmt.Errorf("fabric %s %w", place.Name(), ErrNotRunning) }

// NotAdmitted is the error for a place that this user may not enter.
func NotAdmitted(place Place) error {
	return fmt.Errorf("fabric %s belongs to another user, who can start it with --allow-user %d", place.Name(), os.Geteuid())
}

// OtherVersion is the error for a daemon whose Version is not the client's.
func OtherVersion(place Place) error {
	return fmt.Errorf("fabric %s was started by another version of softib: end it with softib down", place.Name())
}

func dialSocket(place Place) (*net.UnixConn, error) {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: place.ControlSocket()})
	switch {
	case errors.Is(err, unix.ENOENT), errors.Is(err, unix.ECONNREFUSED), errors.Is(err, unix.ECONNRESET):
		return nil, notRunning(place)
	case errors.Is(err, unix.EACCES):
		return nil, NotAdmitted(place)
	}
	return conn, err
}

func connect(place Place) (*Client, error) {
	conn, err := dialSocket(place)
	if err != nil {
		return nil, err
	}
	peer, err := Peer(conn)
	if err == nil && peer.Uid != place.Owner() {
		err = fmt.Errorf("fabric %s belongs to another user (uid %d)", place.Name(), peer.Uid)
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return newClient(place, conn), nil
}

func newClient(place Place, conn *net.UnixConn) *Client {
	c := &Client{Place: place, conn: conn, replies: make(chan Reply, 1), captured: make(chan Captured, 1), ended: make(chan struct{})}
	c.stderr, _ = os.Open(place.stderr())   // without it, a crash is told in fewer words
	c.lock, _ = os.Open(place.daemonLock()) // without it, the daemon's process cannot be seen
	go c.receive()
	return c
}

func (c *Client) greet(hold bool) error {
	err := c.Call(Request{Op: OpHello, Version: Version, Hold: hold}, &c.Hello)
	if err == nil && c.Hello.Version != Version {
		err = OtherVersion(c.Place)
	}
	if err != nil {
		c.Close()
	}
	return err
}

func (c *Client) receive() {
	defer close(c.ended)
	defer close(c.replies)
	defer close(c.captured)
	defer c.stderr.Close()
	defer c.lock.Close()
	for in := json.NewDecoder(c.conn); ; {
		var reply Reply
		err := in.Decode(&reply)
		switch {
		case err != nil:
			if c.end.How == "" {
				c.end = c.describeDeath()
			}
			return
		case reply.Ended != "":
			c.end, c.unread = EndedError{How: reply.Ended, Bugs: reply.Bugs, Faults: reply.Faults}, reply.Unread
		case reply.Captured != nil:
			c.captured <- *reply.Captured
		default:
			c.replies <- reply
		}
	}
}

// RecoveredPanicPrefix starts each line of a daemon's standard error that is not about its death.
const RecoveredPanicPrefix = "survived: "

func (c *Client) describeDeath() EndedError {
	const wholeLog, enough = 1 << 20, 4 << 10
	log, _ := io.ReadAll(io.LimitReader(c.stderr, wholeLog))
	words := string(log)
	for strings.HasPrefix(words, RecoveredPanicPrefix) {
		_, words, _ = strings.Cut(words, "\n")
	}
	if words == "" {
		return EndedError{How: "died: its daemon was killed"}
	}
	words = strings.TrimSpace(words[:min(len(words), enough)])
	return EndedError{How: "died: its daemon crashed, which is a bug in softib:\n" + words, HasCrashed: true}
}

// Call makes a request, and decodes the answer into result unless that is nil.
// It returns a *StalledError if the daemon does not answer. Later calls work again once it does.
func (c *Client) Call(request Request, result any) error {
	if err := c.discardLateReply(); err != nil {
		return err
	}
	_ = json.NewEncoder(c.conn).Encode(request) // if the daemon has gone, receive finds out how
	return c.await(result)
}

// discardLateReply discards the reply to a call that was given up on.
func (c *Client) discardLateReply() error {
	if !c.replyPending {
		return nil
	}
	_, err := c.nextReply(recheckTimeout)
	return err
}

func (c *Client) await(result any) error {
	reply, err := c.nextReply(answerTimeout)
	switch {
	case err != nil:
		return err
	case reply.Error != "":
		return errors.New(reply.Error)
	case result == nil:
		return nil
	}
	return json.Unmarshal(reply.Result, result)
}

// nextReply passes over reports of progress, each of which shows that the daemon is alive.
func (c *Client) nextReply(timeout time.Duration) (Reply, error) {
	c.replyPending = true
	detector := newStallDetector(c, timeout)
	for {
		select {
		case reply, ok := <-c.replies:
			if !ok {
				return Reply{}, c.Err()
			}
			if reply.Progress == nil {
				c.replyPending = false
				return reply, nil
			}
			if c.progress != nil {
				c.progress(*reply.Progress)
			}
			detector = newStallDetector(c, answerTimeout)
		case <-time.After(detector.step()):
			if err := detector.check(c.GiveUpIfBusy); err != nil && len(c.replies) == 0 {
				return Reply{}, err
			}
		}
	}
}

// Ended is closed when the connection has ended.
func (c *Client) Ended() <-chan struct{} { return c.ended }

// Err waits for the connection to end, and returns an *EndedError.
func (c *Client) Err() error {
	<-c.ended
	end := c.end
	end.Fabric = c.Place.Name()
	return &end
}

// Unread waits for the connection to end, and returns the log's entries since the client last asked for them.
func (c *Client) Unread() []why.Entry {
	<-c.ended
	return c.unread
}

// Close ends the connection.
func (c *Client) Close() {
	c.conn.Close()
	for range c.replies { // those of a call that was given up on
	}
	<-c.ended
}
