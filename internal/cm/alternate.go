package cm

import (
	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/mgmt/agent"
	"github.com/softib/softib/internal/why"
)

// lapState is where an established connection stands in loading an alternate path.
type lapState uint8

const (
	lapNever lapState = iota
	lapIdle
	lapSent
	lapSentDelayed
	lapReceived
	lapReceivedDelayed
)

func (id *ID) lapInProgress() bool { return id.lap != lapNever && id.lap != lapIdle }

// LoadAlternate offers the peer a new alternate path, with a LAP. Once it is
// loaded, QPAttr for RTS gives the attributes that arm it.
func (id *ID) LoadAlternate(p Path, private []byte) error {
	if err := id.check(LAP, private, established); err != nil {
		return err
	}
	if id.lapInProgress() {
		return why.Errorf(unix.EBUSY, "load an alternate path: the last one has no answer yet")
	}
	proposed, err := id.primary.alternative(p)
	if err != nil {
		return err
	}
	proposed.allowFor(id.peerAckDelay)
	id.lap, id.proposed, id.tid = lapSent, proposed, id.manager.newTID()
	m := id.message(LAP, private)
	lapQPN.Set(m, id.remoteQPN)
	lapTimeout.Set(m, id.timing.Response)
	lapPath.put(m, p, id.ackDelay())
	id.sendAndAwait(m)
	return nil
}

func (m *Manager) receiveLAP(in *agent.Message) {
	refuse := func(status AlternateStatus) {
		apr := newAnswer(APR, in.MAD)
		aprStatus.Set(apr, status)
		m.reply(in, apr)
	}
	id := m.connection(in)
	switch {
	case id == nil:
		refuse(AlternateInvalidCommID)
		return
	case id.state != established:
		return // the RTU may be late, and the peer will ask again
	case id.lap == lapReceived:
		m.duplicate(in, nil)
		return
	case id.lap == lapReceivedDelayed,
		id.answer != nil && kindOf(id.answer) == APR && id.answer.TID() == in.MAD.TID():
		m.duplicate(in, id.answer)
		return
	}
	path := arrivedBy(in, lapPath.get(in.MAD, id.primary.path.PKey, id.primary.path.MTU))
	proposed, err := id.primary.alternative(path)
	switch {
	case id.lapInProgress(): // two LAPs crossed
		refuse(AlternateRejected)
	case lapQPN.Get(in.MAD) != id.localQPN:
		refuse(AlternateInvalidQPN)
	case err != nil:
		refuse(AlternateInvalidGID)
	case proposed.port == id.primary.port && proposed.to == id.primary.to:
		refuse(AlternateIsPrimary)
	default:
		id.lap, id.proposed, id.tid = lapReceived, proposed, in.MAD.TID()
		id.handler(AlternateRequested{Path: path, PrivateData: privateData(in.MAD)})
	}
}

// AnswerAlternate answers a LAP with an APR.
func (id *ID) AnswerAlternate(status AlternateStatus, private []byte) error {
	if err := id.check(APR, private, established); err != nil {
		return err
	}
	if id.lap != lapReceived && id.lap != lapReceivedDelayed {
		return why.Errorf(unix.EINVAL, "answer for an alternate path: the peer has offered none")
	}
	id.finishLAP(status == AlternateLoaded)
	id.answer = id.message(APR, private)
	aprStatus.Set(id.answer, status)
	id.send(id.answer)
	return nil
}

func (m *Manager) receiveAPR(in *agent.Message) {
	id := m.connection(in)
	if id == nil || id.lap != lapSent && id.lap != lapSentDelayed || in.MAD.TID() != id.tid {
		return
	}
	status := aprStatus.Get(in.MAD)
	id.finishLAP(status == AlternateLoaded)
	id.handler(AlternateAnswered{Status: status, PrivateData: privateData(in.MAD)})
}

func (id *ID) finishLAP(loaded bool) {
	id.stopAwaiting()
	if loaded {
		id.alternate = id.proposed
	}
	id.lap, id.proposed = lapIdle, route{}
}

// Migrated tells the CM that the QP has moved to its alternate path, which
// later messages then take.
func (id *ID) Migrated() error {
	if id.state != established || id.lapInProgress() || id.alternate.port == nil {
		return why.Errorf(unix.EINVAL, "migrate a connection that is %v: it has no alternate path loaded", id.state)
	}
	id.primary, id.alternate, id.lap = id.alternate, route{}, lapIdle
	return nil
}
