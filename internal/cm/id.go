package cm

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/why"
	"github.com/softib/softib/internal/wire"
)

// state is the state of an ID, named as in enum ib_cm_state. For example, mraREQRcvd means that a REQ was sent
// and an MRA for it was received.
type state uint8

const (
	idle state = iota
	reqSent
	mraREQRcvd
	reqRcvd
	mraREQSent
	repSent
	mraREPRcvd
	repRcvd
	mraREPSent
	established
	dreqSent
	dreqRcvd
	timeWait
	sidrREQSent
	sidrREQRcvd
)

var stateNames = [...]string{
	idle:    "idle",
	reqSent: "waiting for a reply", mraREQRcvd: "waiting for a delayed reply",
	reqRcvd: "holding a request", mraREQSent: "holding a request",
	repSent: "waiting for the peer to be ready", mraREPRcvd: "waiting for the peer to be ready",
	repRcvd: "holding a reply", mraREPSent: "holding a reply",
	established: "established",
	dreqSent:    "disconnecting", dreqRcvd: "disconnected by the peer", timeWait: "in time-wait",
	sidrREQSent: "looking up a service", sidrREQRcvd: "holding a service lookup",
}

func (s state) String() string { return stateNames[s] }

// ID is one end of a connection or of a SIDR exchange, like struct ib_cm_id.
type ID struct {
	manager *Manager
	adapter *fabric.Node
	handler Handler
	state   state
	lap     lapState

	localID, remoteID commID
	remoteGUID        wire.GUID
	service           ServiceID
	tid               mad.TID
	sidrKey           sidrKey

	primary   addressVector
	alternate addressVector // has no port when there is none
	proposed  addressVector // the path of a LAP that has no APR yet

	qpType              QPType
	localQPN, remoteQPN wire.QPN
	sqPSN, rqPSN        wire.PSN
	responderResources  uint8
	initiatorDepth      uint8
	retryCount          uint8
	rnrRetry            uint8
	targetAckDelay      wire.Timeout

	timing       Timing
	timeout      time.Duration // for each try, unless an MRA extends it
	retryTimeout time.Duration // before the outstanding message is sent again
	timer        loop.Timer    // for the next retry, or for the end of TIMEWAIT
	outstanding  mad.MAD       // the message that waits for a response
	sends        int           // how often that message has been sent
	lastResponse mad.MAD       // sent again if the peer's last message is duplicated
}

// Timing holds a REQ's CM response timeout and its Max CM Retries. The active end chooses them for both ends.
type Timing struct {
	ResponseTimeout wire.Timeout
	MaxRetries      uint8 // at most 15
}

// NewID returns an idle ID on an adapter.
func (m *Manager) NewID(adapter *fabric.Node, h Handler) *ID {
	m.lastID++
	for m.lastID == 0 || m.ids[m.lastID] != nil {
		m.lastID++
	}
	id := &ID{manager: m, adapter: adapter, handler: h, localID: m.lastID}
	id.timer.Fire = id.timerFired
	m.ids[id.localID] = id
	return id
}

// SetHandler sets the handler of a passive ID.
func (id *ID) SetHandler(h Handler) { id.handler = h }

// Port returns the local port of the path in use.
func (id *ID) Port() *fabric.Port { return id.primary.port }

// Service returns the service that was asked for.
func (id *ID) Service() ServiceID { return id.service }

// QPType returns the type of the QP at this end.
func (id *ID) QPType() QPType { return id.qpType }

// Paths returns the path in use, followed by the alternate if there is one.
func (id *ID) Paths() []Path {
	if id.alternate.port == nil {
		return []Path{id.primary.path}
	}
	return []Path{id.primary.path, id.alternate.path}
}

// Close destroys the ID. As in cm_destroy_id, it first sends the REJ, DREQ, DREP or SIDR_REP that its state
// calls for, once and with no retries.
func (id *ID) Close() {
	switch id.state {
	case reqSent, mraREQRcvd:
		id.sendREJ(RejectTimeout, nil)
	case reqRcvd, mraREQSent, repSent, mraREPRcvd, repRcvd, mraREPSent:
		id.sendREJ(RejectConsumerDefined, nil)
	case established:
		// An XRC target QP outlives the process that accepted for it.
		if id.qpType != XRCTarget {
			id.sendDREQ(nil)
		}
	case dreqRcvd:
		id.sendDREP(nil)
	case sidrREQRcvd:
		id.sendSIDRREP(SIDRREPParams{Status: SIDRReject})
	}
	id.Drop()
}

// Drop destroys the ID and sends nothing, so a peer that has just sent a request will retry. Linux does this
// when a listener returns ENOMEM (cm_destroy_id).
func (id *ID) Drop() {
	id.resetToIdle()
	if id.manager.ids[id.localID] == id {
		delete(id.manager.ids, id.localID)
	}
}

// resetToIdle cancels any retries and removes the ID from the tables of remote ends (cm_reset_to_idle).
func (id *ID) resetToIdle() {
	id.cancelRetries()
	m := id.manager
	deleteOwn(m.byRemoteID, id.remoteIDKey(), id)
	deleteOwn(m.byRemoteQP, id.remoteQPKey(), id)
	deleteOwn(m.bySIDR, id.sidrKey, id)
	id.state, id.lap, id.lastResponse = idle, lapUninit, nil
}

func deleteOwn[K comparable](table map[K]*ID, key K, id *ID) {
	if table[key] == id {
		delete(table, key)
	}
}

func (id *ID) remoteIDKey() remoteEnd[commID] {
	return remoteEnd[commID]{id.adapter, id.remoteGUID, id.remoteID}
}

func (id *ID) remoteQPKey() remoteEnd[wire.QPN] {
	return remoteEnd[wire.QPN]{id.adapter, id.remoteGUID, id.remoteQPN}
}

// setRemote records the remote end that a REQ or REP describes, and enters it in the tables of remote ends.
func (id *ID) setRemote(remote commID, guid wire.GUID, p Params) {
	id.remoteID, id.remoteGUID, id.remoteQPN = remote, guid, p.QPN
	id.sqPSN, id.rnrRetry = p.StartingPSN, p.RNRRetry
	id.responderResources, id.initiatorDepth = p.ResponderResources, p.InitiatorDepth
	id.manager.byRemoteID[id.remoteIDKey()] = id
	id.manager.byRemoteQP[id.remoteQPKey()] = id
}

// enterTimeWait starts TIMEWAIT, which lasts one ACK timeout of the path (cm_enter_timewait).
func (id *ID) enterTimeWait() {
	id.resetToIdle()
	id.state = timeWait
	id.manager.loop.Set(&id.timer, id.primary.ackTimeout.Duration())
}

// checkSend refuses to send a message in the wrong state or with too much private data.
func (id *ID) checkSend(kind Message, private []byte, allowed ...state) error {
	if err := kind.checkPrivate(private); err != nil {
		return err
	}
	if slices.Contains(allowed, id.state) {
		return nil
	}
	return why.Errorf(unix.EINVAL, "cannot send a %v message: the connection is %v", kind, id.state)
}

// message starts a message that names both ends.
func (id *ID) message(kind Message, private []byte) mad.MAD {
	m := newMessage(kind, id.tid, private)
	localCommID.Set(m, id.localID)
	remoteCommID.Set(m, id.remoteID)
	return m
}

func (id *ID) send(m mad.MAD) { id.manager.send(id.primary.port, id.primary.to, m) }

// sendWithRetries sends m until cancelRetries is called or the retries are spent.
func (id *ID) sendWithRetries(m mad.MAD) {
	id.outstanding, id.sends = m, 1
	id.retryTimeout = id.timeout
	timesOut := id.manager.TimesOut
	if timesOut != nil && timesOut(id.primary.port, kindOf(m)) {
		id.sends += int(id.timing.MaxRetries)
		id.manager.loop.Set(&id.timer, 0)
		return
	}
	id.manager.loop.Set(&id.timer, id.retryTimeout)
	id.send(m)
}

func (id *ID) cancelRetries() {
	id.outstanding = nil
	id.manager.loop.Stop(&id.timer)
}

// timerFired ends TIMEWAIT (cm_timewait_handler), or retries the outstanding message. After the last retry the
// next state is that of cm_process_send_error.
func (id *ID) timerFired() {
	if id.state == timeWait {
		id.resetToIdle()
		id.handler(TimeWaitExit{})
		return
	}
	delay := id.primary.port.Node.Fabric.MADDelay(id.outstanding.TID(), id.retryTimeout)
	if delay > 0 {
		id.manager.loop.Set(&id.timer, delay)
		return
	}
	kind := kindOf(id.outstanding)
	if id.sends <= int(id.timing.MaxRetries) {
		id.sends++
		id.manager.count(id.primary.port, Retried, kind)
		id.manager.loop.Set(&id.timer, id.retryTimeout)
		id.send(id.outstanding)
		return
	}
	switch kind {
	case DREQ:
		id.enterTimeWait()
	case LAP:
		id.finishLAP(false)
	default:
		id.resetToIdle()
	}
	id.handler(SendTimeout{Message: kind, Sent: id.sends})
}
