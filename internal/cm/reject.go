package cm

import (
	"github.com/softib/softib/internal/mgmt/agent"
	"github.com/softib/softib/internal/wire"
)

// Reject gives up a connection that is not yet established, with a REJ.
func (id *ID) Reject(reason RejectReason, private []byte) error {
	err := id.check(REJ, private, reqSent, reqSentDelayed, reqReceived, reqReceivedDelayed,
		repSent, repSentDelayed, repReceived, repReceivedDelayed)
	if err == nil {
		id.reject(reason, private)
	}
	return err
}

func (id *ID) reject(reason RejectReason, private []byte) {
	m := id.message(REJ, private)
	rejReason.Set(m, reason)
	if reason == RejectTimeout {
		// The peer's ID may be unknown here, so it finds its own by this end's.
		rejInfoGUID.Set(m, id.adapter.GUID)
		rejInfoLength.Set(m, 8)
	}
	switch id.state {
	case reqReceived:
		senderID.Set(m, 0) // the peer has never seen it
		answered.Set(m, stageREQ)
	case reqReceivedDelayed:
		answered.Set(m, stageREQ)
	case repReceived, repReceivedDelayed:
		answered.Set(m, stageREP)
	default:
		answered.Set(m, stageOther)
	}
	if id.state == repSent || id.state == repSentDelayed {
		id.enterTimeWait() // the peer may have begun to send
	} else {
		id.reset()
	}
	id.send(m)
}

// refuse rejects a REQ or REP that gets no ID.
func (m *Manager) refuse(in *agent.Message, reason RejectReason) {
	rej := newAnswer(REJ, in.MAD)
	rejReason.Set(rej, reason)
	if kindOf(in.MAD) == REQ {
		senderID.Set(rej, 0)
	} else {
		answered.Set(rej, stageREP)
	}
	if reason == RejectInvalidGID || reason == RejectInvalidAlternateGID {
		gid, _ := in.Port.GID(0) // one that would do
		rejInfoGID.Set(rej, gid)
		rejInfoLength.Set(rej, len(wire.GID{}))
	}
	m.reply(in, rej)
}

func (m *Manager) rejected(in *agent.Message) *ID {
	rej := in.MAD
	switch {
	case rejReason.Get(rej) == RejectTimeout:
		return m.byRemoteID[remoteEnd[commID]{in.Port.Node, rejInfoGUID.Get(rej), senderID.Get(rej)}]
	case answered.Get(rej) == stageREQ:
		return m.find(in, receiverID.Get(rej), 0)
	}
	return m.connection(in)
}

func (m *Manager) receiveREJ(in *agent.Message) {
	id, reason := m.rejected(in), rejReason.Get(in.MAD)
	if id == nil {
		return
	}
	switch id.state {
	case reqSent, reqSentDelayed, reqReceived, reqReceivedDelayed, repSent, repSentDelayed:
		if reason == RejectStaleConnection {
			id.enterTimeWait()
		} else {
			id.reset()
		}
	case repReceived, repReceivedDelayed, dreqSent:
		id.enterTimeWait()
	case established:
		if id.lap != lapNever && id.lap != lapSent {
			return // the peer has shown that it is established too
		}
		id.enterTimeWait()
	default:
		return
	}
	id.handler(Rejected{Reason: reason, PrivateData: privateData(in.MAD)})
}
