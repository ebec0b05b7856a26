package cm

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/mgmt/agent"
	"github.com/softib/softib/internal/why"
	"github.com/softib/softib/internal/wire"
)

// REQParams are the contents of a REQ, as in struct ib_cm_req_param.
type REQParams struct {
	Service   ServiceID
	QPType    QPType // RC, UC or an XRC initiator
	Primary   Path
	Alternate *Path
	Timing    Timing
	Params
}

// SendREQ starts a connection. It follows ib_send_cm_req, with the checks of cm_validate_req_param and the
// fields of cm_format_req.
func (id *ID) SendREQ(r REQParams) error {
	if err := id.checkSend(REQ, r.PrivateData, idle); err != nil {
		return err
	}
	m := newMessage(REQ, id.manager.newTID(), r.PrivateData)
	if !putQPType(m, r.QPType) {
		return why.Errorf(unix.EINVAL, "connect: a QP of type %v has no connections", r.QPType)
	}
	primary, err := avByPath(id.adapter, r.Primary)
	if err != nil {
		return err
	}
	var alternate addressVector
	if r.Alternate != nil {
		if alternate, err = primary.alternateAV(*r.Alternate); err != nil {
			return err
		}
		reqAlternate.put(m, *r.Alternate, id.ackDelay())
	}
	id.retryCount = min(r.RetryCount, maxQPRetries)
	if r.QPType == XRCInitiator { // this end has no responder, and the other no requester (cm_format_req)
		r.ResponderResources, r.RetryCount, r.RNRRetry, r.SRQ = 0, 0, 0, false
	}
	id.primary, id.alternate = primary, alternate
	id.remoteID, id.tid, id.service, id.timing = 0, m.TID(), r.Service, r.Timing
	id.timeout = 2*r.Primary.Lifetime.Duration() + r.Timing.ResponseTimeout.Duration()
	id.qpType, id.localQPN, id.rqPSN = r.QPType, r.QPN, r.StartingPSN
	id.responderResources, id.initiatorDepth = r.ResponderResources, r.InitiatorDepth

	localCommID.Set(m, id.localID)
	reqQP.put(m, id.adapter.GUID, r.Params)
	reqPrimary.put(m, r.Primary, id.ackDelay())
	reqService.Set(m, r.Service)
	reqPKey.Set(m, r.Primary.PKey)
	reqMTU.Set(m, r.Primary.MTU)
	reqRetryCount.Set(m, min(r.RetryCount, maxQPRetries))
	reqRemoteTimeout.Set(m, r.Timing.ResponseTimeout)
	reqLocalTimeout.Set(m, r.Timing.ResponseTimeout)
	reqMaxRetries.Set(m, r.Timing.MaxRetries)
	id.state = reqSent
	id.sendWithRetries(m)
	return nil
}

func putQPType(m mad.MAD, t QPType) bool {
	switch t {
	case RC:
		reqTransport.Set(m, serviceRC)
	case UC:
		reqTransport.Set(m, serviceUC)
	case XRCInitiator:
		reqTransport.Set(m, serviceExtended)
		reqExtendedTransport.Set(m, extendedXRC)
	default:
		return false
	}
	return true
}

// passiveQPType returns the type of QP that a REQ needs at its receiver.
func passiveQPType(m mad.MAD) (QPType, bool) {
	switch reqTransport.Get(m) {
	case serviceRC:
		return RC, true
	case serviceUC:
		return UC, true
	case serviceExtended:
		return XRCTarget, reqExtendedTransport.Get(m) == extendedXRC
	}
	return 0, false
}

// receiveREQ follows cm_req_handler. As in cm_match_req, it looks for a duplicate, then for a stale
// connection, then for a listener.
func (m *Manager) receiveREQ(in *agent.Message) {
	req, node := in.MAD, in.Port.Node
	guid, params := reqQP.guid.Get(req), reqQP.get(req)
	if id := m.byRemoteID[remoteEnd[commID]{node, guid, localCommID.Get(req)}]; id != nil {
		// A duplicate REQ gets the MRA if one is prepared, and otherwise no response (cm_dup_req_handler).
		m.duplicate(in, id.lastResponseIn(mraREQSent))
		return
	}
	if m.rejectStale(in, guid, params.QPN) {
		return
	}
	listener := m.listeners[service{node, reqService.Get(req)}]
	if listener == nil {
		m.issueREJ(in, RejectInvalidServiceID)
		return
	}
	// Linux has no such check here, and leaves an unknown transport to the listener.
	qpType, ok := passiveQPType(req)
	if !ok {
		m.issueREJ(in, RejectInvalidTransport)
		return
	}
	primary, alternate, reason := avsFromREQ(in)
	if reason != 0 {
		m.issueREJ(in, reason)
		return
	}
	params.RetryCount = reqRetryCount.Get(req)
	id := m.NewID(node, nil)
	id.setRemote(localCommID.Get(req), guid, params)
	id.state, id.tid, id.service = reqRcvd, req.TID(), reqService.Get(req)
	id.primary, id.alternate = primary, alternate
	id.qpType, id.retryCount, id.targetAckDelay = qpType, params.RetryCount, id.ackDelay()
	id.timing = Timing{ResponseTimeout: reqLocalTimeout.Get(req), MaxRetries: reqMaxRetries.Get(req)}
	id.timeout = id.timing.ResponseTimeout.Duration() // only the active end adds the packet lifetime
	listener(id, REQReceived{params})
}

// avsFromREQ returns the address vectors of a REQ's paths, or the reason to reject it. The reasons for
// paths that fit no port are cm_req_handler's. Linux does not check the MTU; here a bad one is rejected before
// it can reach a QP.
func avsFromREQ(in *agent.Message) (primary, alternate addressVector, reason RejectReason) {
	req := in.MAD
	pkey, mtu := reqPKey.Get(req), reqMTU.Get(req)
	if !mtu.Valid() {
		return addressVector{}, addressVector{}, RejectInvalidMTU
	}
	primary, err := avByPath(in.Port.Node, fillRoutedLIDs(in, reqPrimary.get(req, pkey, mtu)))
	if err != nil {
		return addressVector{}, addressVector{}, RejectInvalidGID
	}
	if reqAlternate.localLID.Get(req) != 0 {
		if alternate, err = primary.alternateAV(fillRoutedLIDs(in, reqAlternate.get(req, pkey, mtu))); err != nil {
			return addressVector{}, addressVector{}, RejectInvalidAlternateGID
		}
	}
	return primary, alternate, 0
}

// rejectStale rejects a REQ or REP whose QP is already connected to this adapter, and sends a DREQ on that
// stale connection (cm_match_req, cm_rep_handler). It reports whether there was one.
func (m *Manager) rejectStale(in *agent.Message, guid wire.GUID, qpn wire.QPN) bool {
	stale := m.byRemoteQP[remoteEnd[wire.QPN]{in.Port.Node, guid, qpn}]
	if stale == nil {
		return false
	}
	m.issueREJ(in, RejectStaleConnection)
	if stale.state == established {
		stale.sendDREQ(nil)
	}
	return true
}

// lastResponseIn returns the response to send again if the ID is in one of the states, and otherwise nil.
func (id *ID) lastResponseIn(states ...state) mad.MAD {
	if slices.Contains(states, id.state) {
		return id.lastResponse
	}
	return nil
}

// SendREP accepts a REQ. It follows ib_send_cm_rep, with the fields of cm_format_rep.
func (id *ID) SendREP(p Params) error {
	if err := id.checkSend(REP, p.PrivateData, reqRcvd, mraREQSent); err != nil {
		return err
	}
	id.localQPN, id.rqPSN = p.QPN, p.StartingPSN
	id.responderResources, id.initiatorDepth = p.ResponderResources, p.InitiatorDepth
	m := id.message(REP, p.PrivateData)
	if id.qpType == XRCTarget { // an XRC target has no requester, and its QPN goes in the EE context field
		repXRCQPN.Set(m, p.QPN)
		p.QPN, p.InitiatorDepth, p.FlowControl, p.SRQ = 0, 0, false, true
	}
	repQP.put(m, id.adapter.GUID, p)
	repTargetAckDelay.Set(m, id.ackDelay())
	id.state, id.lastResponse = repSent, nil
	id.sendWithRetries(m)
	return nil
}

// receiveREP follows cm_rep_handler.
func (m *Manager) receiveREP(in *agent.Message) {
	rep := in.MAD
	id := m.find(in, remoteCommID.Get(rep), 0)
	if id == nil {
		id = m.findByCommIDs(in)
		if id != nil {
			// A duplicate REP gets the RTU or the MRA again (cm_dup_rep_handler).
			m.duplicate(in, id.lastResponseIn(established, mraREPSent))
		}
		return
	}
	guid, params := repQP.guid.Get(rep), repQP.get(rep)
	if id.qpType == XRCInitiator {
		params.QPN = repXRCQPN.Get(rep)
	}
	if id.state != reqSent && id.state != mraREQRcvd {
		return
	}
	if m.byRemoteID[remoteEnd[commID]{id.adapter, guid, localCommID.Get(rep)}] != nil {
		return // the remote communication ID already belongs to another connection
	}
	if m.rejectStale(in, guid, params.QPN) {
		return
	}
	id.cancelRetries()
	id.setRemote(localCommID.Get(rep), guid, params)
	id.state, id.targetAckDelay = repRcvd, repTargetAckDelay.Get(rep)
	id.primary.addTargetAckDelay(id.targetAckDelay)
	id.alternate.addTargetAckDelay(id.targetAckDelay)
	id.handler(REPReceived{params})
}

// SendRTU accepts a REP, which establishes the connection (ib_send_cm_rtu).
func (id *ID) SendRTU(private []byte) error {
	if err := id.checkSend(RTU, private, repRcvd, mraREPSent); err != nil {
		return err
	}
	id.state, id.lastResponse = established, id.message(RTU, private)
	id.send(id.lastResponse)
	return nil
}

// receiveRTU follows cm_rtu_handler, which counts an RTU in any other state as a duplicate.
func (m *Manager) receiveRTU(in *agent.Message) {
	id := m.findByCommIDs(in)
	switch {
	case id == nil:
	case id.state == repSent || id.state == mraREPRcvd:
		id.establish(privateData(in.MAD))
	default:
		m.duplicate(in, nil)
	}
}

// NotifyCommEst establishes the connection when the QP has received data before the RTU has arrived
// (cm_establish).
func (id *ID) NotifyCommEst() error {
	switch id.state {
	case repSent, mraREPRcvd:
		id.establish(nil)
		return nil
	case established:
		return unix.EISCONN
	}
	return why.Errorf(unix.EINVAL, "cannot establish a connection that is %v", id.state)
}

func (id *ID) establish(private []byte) {
	id.cancelRetries()
	id.state = established
	id.handler(Established{private})
}
