package agent

import (
	"cmp"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/quota"
	"github.com/softib/softib/internal/why"
	"github.com/softib/softib/internal/wire"
)

// maxPending is the most sends that one agent may have waiting. Linux has no such limit; here they take the
// daemon's memory.
const maxPending = 1 << 16

// The ways in which a send fails after it was accepted.
var (
	ErrTimeout = errors.New("no response")
	ErrAborted = errors.New("the RMPP transfer was aborted")
)

// Wait says how long a send waits for its response.
type Wait struct {
	Timeout time.Duration // for each try; with 0 no response is expected
	Retries int
	// Done, if set, gets the response. With an error it gets the message that was
	// sent instead, with the destination as From.
	Done func(*Message, error)
}

// TimeoutError is ErrTimeout with the details.
type TimeoutError struct {
	Timeout time.Duration
	Retries int
	Cause   string // why the last try was lost, if that is known
}

func (e *TimeoutError) Error() string {
	if e.Cause == "" {
		return ErrTimeout.Error()
	}
	return fmt.Sprintf("%v: %s", ErrTimeout, e.Cause)
}

// Unwrap returns ErrTimeout.
func (e *TimeoutError) Unwrap() error { return ErrTimeout }

// transaction names one direction of an exchange, as one end port sees it.
type transaction struct {
	port     *fabric.Port
	tid      mad.TID
	peerGUID wire.GUID // on RoCE
	peerLID  wire.LID
	class    mad.Class
	response bool
}

// transactionOf leaves out the peer where this port chose the id, since the
// answer may come from an address other than the one that was asked.
func transactionOf(port *fabric.Port, peer *Address, m mad.MAD, ownID bool) transaction {
	t := transaction{port: port, tid: m.TID(), class: m.Class(), response: m.Method().IsResponse()}
	switch {
	case ownID:
	case port.IsRoCE():
		t.peerGUID = peer.GID.GUID()
	default:
		t.peerLID = peer.LID
	}
	return t
}

func (m *Message) transaction() transaction {
	return transactionOf(m.Port, &m.From, m.MAD, m.MAD.Method().IsResponse())
}

func (t transaction) reversed() transaction {
	t.response = !t.response
	return t
}

// Request is a send that may still be waiting.
type Request struct {
	r      *request
	serial uint64
}

// Cancel stops the wait, if it has not ended. Done is not called.
func (h Request) Cancel() {
	if h.r != nil && h.r.serial == h.serial {
		h.r.release()
	}
}

type request struct {
	agent   *Agent
	serial  uint64 // counts the uses of this struct
	key     transaction
	to      Address
	train   wire.Train
	message mad.MAD
	wait    Wait
	retries int // left
	timer   loop.Timer
	cause   string
	rmpp    rmppSend
}

// ReportDrop notes why a try was lost.
func (r *request) ReportDrop(d wire.Drop) {
	r.cause = d.Cause
	if r.retries > 0 {
		r.agent.layer.ReportDrop(d)
	}
}

func (a *Agent) send(from *fabric.Port, to Address, m mad.MAD, tid mad.TID, w Wait) (Request, error) {
	l := a.layer
	r := l.newRequest()
	r.agent, r.to, r.wait, r.retries = a, to, w, w.Retries
	if err := r.prepare(from, m, tid); err != nil {
		l.recycle(r)
		return Request{}, err
	}
	if w.Timeout == 0 && r.rmpp.segments == 0 {
		r.train.Origin = l
		r.post(r.message, nil)
		l.recycle(r)
		return Request{}, nil
	}
	l.pending[r.key] = r
	a.pending++
	r.train.Origin = r
	r.transmit()
	return Request{r, r.serial}, nil
}

// prepare checks a send and takes a copy of its message. The sizes are checked as in ib_create_send_mad. A
// transaction that is still pending is refused (is_duplicate in user_mad.c), unless the agent does its own
// RMPP (ib_umad_write).
func (r *request) prepare(from *fabric.Port, m mad.MAD, tid mad.TID) error {
	a, size := r.agent, SizeOf(m, from.Node)
	hasHeaders := len(m) >= m.Class().DataOffset()
	isRMPP := hasHeaders && m.IsRMPP()
	switch {
	case !hasHeaders && m.Class().HasRMPP():
		return why.Errorf(syscall.EINVAL, "send MAD: %d bytes are less than the %d of class %#02x's headers", len(m), m.Class().DataOffset(), m.Class())
	case len(m) > size && !(isRMPP && a.RMPP):
		return why.Errorf(syscall.EINVAL, "send MAD: %d bytes without RMPP are more than the %d that %v carries in base version %#x",
			len(m), size, from.Node, m.BaseVersion())
	case len(m) > MaxMessage:
		return why.Errorf(syscall.ENOMEM, "send MAD: %d bytes are more than the limit of %d for an RMPP message", len(m), MaxMessage)
	case a.pending >= maxPending:
		return why.Errorf(syscall.ENOMEM, "send MAD: the agent already waits for %d responses", maxPending)
	}
	if len(m) > size || len(a.layer.pending) >= maxSpare { // the rest take no new memory
		if err := quota.CheckHeap(); err != nil {
			return err
		}
	}
	r.message = append(r.message, m...)
	r.message.SetTID(tid)
	r.key = transactionOf(from, &r.to, r.message, !m.Method().IsResponse())
	earlier := a.layer.pending[r.key]
	switch {
	case earlier == nil:
	case a.RMPP || !isRMPP || earlier.agent != a:
		return why.Errorf(syscall.EINVAL, "send MAD: transaction %#x of class %#02x is still pending", uint32(tid), m.Class())
	case r.wait.Timeout != 0:
		earlier.release() // an agent that does its own RMPP sends many MADs in one transaction
	}
	if isRMPP && a.RMPP {
		r.startRMPPSend(size)
	} else {
		r.message = padded(r.message)
	}
	if m.Class() == mad.ClassSubnDirectedRoute {
		if err := checkDirectedSend(from, r.message); err != nil {
			return err
		}
	}
	return r.to.resolve(from, m.Class(), &r.train)
}

// post queues one MAD, made of a head and a tail, and returns it.
func (r *request) post(head, tail []byte) mad.MAD {
	l := r.agent.layer
	p := l.queue.get()
	p.port, p.train, p.data = r.key.port, r.train, padded(append(append(p.data, head...), tail...))
	l.enqueue(p)
	return p.data
}

func (r *request) transmit() {
	if r.rmpp.segments > 0 {
		r.resendWindow()
		return
	}
	r.post(r.message, nil)
	r.agent.layer.Fabric.Loop.Set(&r.timer, r.wait.Timeout)
}

// expire sends again, or fails with a timeout when no retry is left (retry_send, timeout_sends).
func (r *request) expire() {
	f := r.agent.layer.Fabric
	delay := f.MADDelay(r.key.tid, cmp.Or(r.wait.Timeout, ackTimeout))
	if delay > 0 {
		f.Loop.Set(&r.timer, delay)
		return
	}
	if r.retries > 0 {
		r.retries--
		r.transmit()
		return
	}
	r.fail(&TimeoutError{Timeout: r.wait.Timeout, Retries: r.wait.Retries, Cause: r.cause})
}

func (r *request) fail(err error) {
	sent := &Message{Port: r.key.port, Via: r.key.port, From: r.to, MAD: r.message}
	r.message = nil // Done may send, and so reuse r
	r.finish(sent, err)
}

func (r *request) finish(m *Message, err error) {
	done := r.wait.Done
	r.release()
	if done != nil {
		done(m, err)
	}
}

func (r *request) release() {
	l := r.agent.layer
	l.Fabric.Loop.Stop(&r.timer)
	delete(l.pending, r.key)
	r.agent.pending--
	l.recycle(r)
}

func (l *Layer) newRequest() *request {
	if len(l.freeRequests) == 0 {
		r := new(request)
		r.timer.Fire = r.expire
		return r
	}
	r := l.freeRequests[len(l.freeRequests)-1]
	l.freeRequests = l.freeRequests[:len(l.freeRequests)-1]
	return r
}

func (l *Layer) recycle(r *request) {
	r.serial++
	r.message, r.wait, r.cause, r.rmpp = r.message[:0], Wait{}, "", rmppSend{}
	if cap(r.message) > mad.MaxSize {
		r.message = nil
	}
	if len(l.freeRequests) < maxSpare {
		l.freeRequests = append(l.freeRequests, r)
	}
}
