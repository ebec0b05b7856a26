package adapter

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/transport"
	"github.com/softib/softib/internal/why"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

// Capacity is the size of a queue pair's queues.
type Capacity struct {
	SendDepth, ReceiveDepth int
	SendSGEs, ReceiveSGEs   int
	Inline                  int
}

// Role says which halves of the transport a queue pair has.
type Role uint8

// The roles.
const (
	Bidirectional Role = iota
	Initiator          // it only sends requests, as IBV_QPT_XRC_SEND does
	Target             // it only responds to them, as IBV_QPT_XRC_RECV does
	Management         // it is QP0 or QP1 of a guest: see CreateManagementQP
)

// rolesOf lists the services that an adapter can have, each with the roles of its queue pairs.
var rolesOf = map[wire.Service][]Role{
	wire.RC: {Bidirectional}, wire.UC: {Bidirectional}, wire.UD: {Bidirectional},
	wire.XRC: {Initiator, Target}, wire.DC: {Initiator, Target},
}

// QPInit is what a queue pair is made with.
type QPInit struct {
	Service           wire.Service
	Role              Role
	SendCQ, ReceiveCQ *CQ
	SRQ               *SRQ // may be nil
	SignalAll         bool
	NoOwnMulticast    bool // it does not receive what it sends to its groups
	Capacity
}

// QP is a queue pair.
type QP struct {
	object
	QPInit       // with the capacity that it really has
	Num          wire.QPN
	ordinal      uint32 // with peerIndex: see Ordinal
	PD           *PD
	SendQueue    work.SendQueue
	ReceiveQueue work.ReceiveQueue // nil beside an SRQ
	// OnStateChange, if set, is called after the state has changed.
	OnStateChange func()
	// OnEstablished, if set, is called with CommEstablished, for the connection manager.
	OnEstablished func()

	config       transport.Config
	env          transport.Env
	requester    transport.Requester
	responder    transport.Responder
	receives     recvQueue
	sends        occupancy
	target       *xrcTarget // nil unless it is an XRC target
	port         *fabric.Port
	pkeyIndex    uint16
	peerIndex    why.PeerIndex
	qkey         wire.QKey
	destQP       wire.QPN
	path         path
	alternate    *alternate
	state        State
	migration    Migration
	established  bool
	draining     bool
	notifySQD    bool
	flushNoted   bool
	exiting      bool // its program is exiting
	destroyed    bool
	groups       []membership
	errorCause   string
	flushPoll    time.Duration
	pace         pace
	latePeer     *latePeer    // nil unless its retries wait for a program
	acknowledged int          // packets, as of its latest turn
	interceptor  *interceptor // nil unless the fabric is strict or has fault rules
	link         linkUse
	upstream     wire.Origin // of the latest request, which drops of the responses are reported to
	task         loop.Task
	timer        loop.Timer
}

const sgeSize = 16

// CreateQP returns a queue pair in RESET.
func (pd *PD) CreateQP(init QPInit, rings work.QPRings) (*QP, error) {
	return pd.CreateNumberedQP(0, init, rings)
}

// CreateNumberedQP is CreateQP for a driver that chooses the number. With 0 the adapter does.
func (pd *PD) CreateNumberedQP(num wire.QPN, init QPInit, rings work.QPRings) (*QP, error) {
	if err := pd.Context.checkFault("create_qp", nil); err != nil {
		return nil, err
	}
	c, a := pd.Context, pd.Context.Adapter
	if init.SRQ != nil {
		init.ReceiveDepth, init.ReceiveSGEs = 0, 0
	}
	if err := cmp.Or(c.checkQPInit(&init), a.checkLimit("queue pairs", a.live.QPs, a.Model.MaxQP), a.checkChosenQPN(num)); err != nil {
		return nil, err
	}
	// The room for SGEs serves for inline data too, as on hardware.
	init.Inline = max(init.Inline, min(init.SendSGEs*sgeSize, a.Model.MaxInlineData))
	qp := &QP{object: c.newObject(), QPInit: init, PD: pd, Num: num}
	if err := qp.makeQueues(rings); err != nil {
		return nil, err
	}
	if num == 0 {
		qp.Num = c.freeQPN(init.Service == wire.XRC && init.Role == Target)
	}
	sends := qp.SendQueue
	qp.initEnv()
	if a.isStrict() {
		sends = qp.makeStrict(init.Capacity)
	}
	if a.driver.faults != nil {
		qp.intercept()
	}
	qp.initTransport(sends)
	a.qps[qp.Num] = qp
	c.qps.add(qp)
	a.live.QPs++
	return qp, nil
}

func (qp *QP) initEnv() {
	qp.task.Run, qp.timer.Fire = qp.run, qp.Doorbell
	qp.env = transport.Env{Config: &qp.config, Host: (*host)(qp), Scratch: &qp.Context.Adapter.driver.scratch}
}

// initTransport readies both halves, and counts the queue pair as a user of the objects that they need.
func (qp *QP) initTransport(sends work.SendQueue) {
	qp.requester.Init(&qp.env, sends)
	if qp.SRQ != nil {
		qp.responder.Init(&qp.env, qp.SRQ)
		qp.SRQ.users++
	} else {
		qp.responder.Init(&qp.env, &qp.receives)
	}
	qp.clearAttributes()
	qp.restartOccupancy()
	qp.PD.users++
	qp.SendCQ.users++
	qp.ReceiveCQ.users++
}

// checkQPInit follows rxe_qp_chk_init and rxe_qp_chk_cap. Only XRC reaches an XRC SRQ: see create_qp in Linux's
// uverbs_cmd.c.
func (c *Context) checkQPInit(init *QPInit) error {
	a, m := c.Adapter, &c.Adapter.Model
	switch {
	case !slices.Contains(rolesOf[init.Service], init.Role):
		return invalid("%s has no %v", a.Name, init.Service)
	case init.SRQ != nil && init.SRQ.xrc != nil:
		return invalid("the shared receive queue is in an XRC domain, which only XRC queue pairs reach")
	case init.SendCQ == nil || init.ReceiveCQ == nil:
		return invalid("a queue pair needs a send and a receive completion queue")
	case init.SendCQ.Context != c || init.ReceiveCQ.Context != c || init.SRQ != nil && init.SRQ.Context != c:
		return invalid("a completion queue or the shared receive queue belongs to another context")
	}
	return cmp.Or(a.checkRange("max_send_wr", init.SendDepth, m.MaxQPWR), a.checkRange("max_recv_wr", init.ReceiveDepth, max(m.MaxQPWR, m.MaxRecvWR)),
		a.checkRange("max_send_sge", init.SendSGEs, m.MaxSGE), a.checkRange("max_recv_sge", init.ReceiveSGEs, m.MaxSGE),
		a.checkRange("max_inline_data", init.Inline, m.MaxInlineData))
}

// makeQueues keeps the order in which providers map the queues. The kernel then
// merges the program's mappings, which would otherwise run out at 32,000 queue pairs.
func (qp *QP) makeQueues(rings work.QPRings) (err error) {
	sends, receives, limit := rings, rings, qp.Context.Adapter.Model.MaxQPWR
	if qp.Role == Initiator { // the program has no buffer for receives, so that queue stays empty
		receives = work.Local{}
	}
	if qp.SRQ == nil {
		if qp.ReceiveQueue, err = receives.NewReceiveQueue(qp.ReceiveDepth, qp.ReceiveSGEs); err != nil {
			return err
		}
		qp.ReceiveDepth, qp.receives = min(qp.ReceiveQueue.Depth(), max(limit, qp.ReceiveDepth)), recvQueue{Queue: qp.ReceiveQueue, pd: qp.PD}
	}
	if qp.SendQueue, err = sends.NewSendQueue(qp.Service, qp.SendDepth, qp.SendSGEs, qp.Inline); err != nil {
		if qp.SRQ == nil {
			qp.ReceiveQueue.Close()
		}
		return err
	}
	qp.SendDepth = min(qp.SendQueue.Depth(), limit)
	return nil
}

// Destroy frees a queue pair that is in no multicast group: see ibv_destroy_qp(3).
func (qp *QP) Destroy() error {
	if err := qp.Context.checkFault("destroy_qp", qp); err != nil {
		return err
	}
	if len(qp.groups) > 0 {
		return busy("qp %v is still attached to the multicast group %v", qp.Num, qp.groups[0].gid)
	}
	qp.sendBeforeLeaving()
	if qp.isStrict() {
		qp.interceptor.strict.checkIdle()
	} else if !qp.Context.caughtUp.overtook || !qp.explainCutOff("the queue pair is being destroyed") {
		qp.Context.noteFinished()
	}
	qp.destroy()
	return nil
}

func (qp *QP) destroy() {
	c, a := qp.Context, qp.Context.Adapter
	for len(qp.groups) > 0 {
		qp.leaveGroup(0)
	}
	qp.closeDC()
	qp.OnStateChange = nil
	qp.setState(Reset)
	qp.destroyed = true
	qp.restartOccupancy()
	if qp.interceptor != nil {
		qp.interceptor.stopTimer()
	}
	qp.stopPacing()
	qp.closeFlow()
	a.loop.Stop(&qp.timer)
	qp.SendQueue.Close()
	if qp.SRQ != nil {
		qp.SRQ.users--
	} else {
		qp.ReceiveQueue.Close()
	}
	qp.PD.users--
	qp.SendCQ.users--
	qp.ReceiveCQ.users--
	if qp.Role == Management {
		delete(c.managementQPs, qp)
		return
	}
	delete(a.qps, qp.Num)
	delete(c.qps, qp)
	a.addTombstone(qp)
	a.live.QPs--
}

func (qp *QP) String() string { return fmt.Sprintf("%v qp %v", qp.Context.Adapter.Node, qp.Num) }

// State returns the present state.
func (qp *QP) State() State { return qp.state }

// Port returns the queue pair's port, or nil before it has one.
func (qp *QP) Port() *fabric.Port { return qp.port }

// MayPost reports whether a send may be posted now: see rxe_post_send.
func (qp *QP) MayPost() bool { return qp.state >= RTS }

// CheckPost is MayPost with the reason.
func (qp *QP) CheckPost() error {
	if !qp.MayPost() {
		return invalid("post a send to qp %v: it is in %v, and has not reached RTS", qp.Num, qp.state)
	}
	return nil
}

// RefusePosted is CheckPost for a provider that has already put the requests in the queue: it drops them.
func (qp *QP) RefusePosted() error {
	err := qp.CheckPost()
	if err != nil {
		qp.SendQueue.Clear()
	}
	return err
}

// Doorbell has the queue pair look at its queues soon.
func (qp *QP) Doorbell() {
	if !qp.task.Queued() {
		qp.Context.scheduled++
		qp.Context.Adapter.loop.Schedule(&qp.task)
	}
}

// run is the queue pair's turn: one train of responses and one of requests.
func (qp *QP) run() {
	qp.Context.scheduled--
	if qp.destroyed || qp.Context.Adapter.frozen {
		return
	}
	defer qp.recoverPanic()
	again := qp.step()
	qp.sends.check(qp.requester.Uncompleted())
	if qp.state == Error && qp.SRQ == nil && qp.responder.FlushReceives(qp.errorCause) {
		qp.flushPoll = 0
	}
	qp.publish()
	if qp.draining && qp.requester.Drained() {
		qp.draining = false
		if qp.notifySQD { // only on request: see en_sqd_async_notify in ibv_modify_qp(3)
			qp.Context.raise(Event{Type: SQDrained, QP: qp})
		}
	}
	if again {
		qp.Doorbell()
	} else {
		qp.setTimer()
	}
	qp.noteProgress()
}

// step reports whether there is more to do at once.
func (qp *QP) step() bool {
	if qp.exiting {
		return false
	}
	if qp.link.flow != nil {
		return qp.stepWithinFlow()
	}
	if qp.IsDCT() {
		return qp.dct().step(anyRoom)
	}
	if qp.responder.HasResponses() {
		qp.responder.Step()
	}
	if !qp.requester.Step(qp.allowance()) {
		return qp.responder.HasResponses()
	}
	qp.reportBacklog()
	return true
}

func (qp *QP) publish() {
	qp.ReceiveCQ.publish()
	qp.SendCQ.publish()
}

// Bounds on how often a queue pair in ERR looks for receives to flush.
const (
	firstFlushPoll = 200 * time.Microsecond
	lastFlushPoll  = 20 * time.Millisecond
	flushPollCost  = 500 * time.Microsecond // each queue pair in ERR slows them all by this much
)

func (qp *QP) setTimer() {
	a := qp.Context.Adapter
	deadline, waiting := qp.requester.Deadline()
	switch {
	case qp.state == Error && qp.SRQ == nil: // posting a receive rings no doorbell
		qp.flushPoll = min(max(2*qp.flushPoll, firstFlushPoll), max(lastFlushPoll, time.Duration(a.errored)*flushPollCost))
		a.loop.Set(&qp.timer, qp.flushPoll)
	case qp.pace.held:
		a.loop.Set(&qp.timer, pacePoll)
	case waiting && !qp.exiting:
		a.loop.Set(&qp.timer, deadline.Sub(a.loop.Now()))
	default:
		a.loop.Stop(&qp.timer)
	}
}

func (qp *QP) setState(next State) {
	if qp.interceptor != nil {
		qp.interceptor.beforeTransition(next)
	}
	if qp.state == next {
		return
	}
	if next == Reset {
		qp.acknowledged = 0
	}
	if next == RTR {
		qp.takeOrdinal()
	}
	qp.forgetLatePeer()
	if qp.state == Error {
		qp.Context.Adapter.errored--
	} else if next == Error {
		qp.Context.Adapter.errored++
	}
	qp.state, qp.flushNoted = next, false
	if qp.OnStateChange != nil {
		qp.OnStateChange()
	}
}

// enterError moves to ERR. The flush is left to the queue pair's turn, so that the transport is never re-entered. Beside an
// SRQ it raises an event instead of flushing receives: see flush_recv_queue in rxe_resp.c.
func (qp *QP) enterError(cause string) {
	if qp.state == Error {
		return
	}
	qp.setState(Error)
	qp.errorCause, qp.draining, qp.flushPoll = cause, false, 0
	qp.requester.Flush(cause)
	qp.responder.Stop(cause)
	if qp.IsDCT() {
		qp.dct().stop(cause)
	} else if qp.SRQ != nil && qp.Role != Initiator {
		qp.ReceiveCQ.publish()
		qp.Context.raise(Event{Type: LastWQEReached, QP: qp})
	}
	qp.Doorbell()
}

// complete passes a completion on, and explains it if it is an error.
func (qp *QP) complete(cq *CQ, c *work.Completion) {
	c.QP = qp.Num
	if qp.port != nil {
		c.Port = uint8(qp.port.Num)
	}
	if qp.interceptor != nil {
		qp.interceptor.complete(cq, c)
		return
	}
	if c.Status != work.Success {
		qp.recordFailure(c)
	}
	cq.add(qp, c)
}

// recordFailure counts and explains an error completion.
func (qp *QP) recordFailure(c *work.Completion) {
	if qp.port != nil {
		qp.Context.Adapter.counters[qp.port.Num].countFailure(c)
	}
	switch {
	case c.Status != work.Flushed:
		qp.Context.record(why.Completion, qp.Num, c.Cause)
	case !qp.flushNoted:
		qp.flushNoted = true
		qp.Context.record(why.Flush, qp.Num, "its requests are flushed with "+work.Flushed.String()+", since "+c.Cause)
	}
}
