package cm

import (
	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/mgmt/agent"
)

// Disconnect sends a DREQ, or the DREP that the peer's DREQ awaits. With no
// connection to end it returns ENOTCONN.
func (id *ID) Disconnect(private []byte) error {
	kind, send := DREQ, id.sendDREQ
	switch id.state {
	case established:
	case dreqReceived:
		kind, send = DREP, id.sendDREP
	default:
		return unix.ENOTCONN
	}
	if err := kind.checkPrivate(private); err != nil {
		return err
	}
	send(private)
	return nil
}

func (id *ID) sendDREQ(private []byte) {
	id.state, id.lap, id.tid, id.answer = dreqSent, lapNever, id.manager.newTID(), nil
	m := id.message(DREQ, private)
	dreqQPN.Set(m, id.remoteQPN)
	id.sendAndAwait(m)
}

func (id *ID) sendDREP(private []byte) {
	id.enterTimeWait()
	id.answer = id.message(DREP, private)
	id.send(id.answer)
}

func (m *Manager) receiveDREQ(in *agent.Message) {
	id := m.connection(in)
	if id == nil {
		m.duplicate(in, newAnswer(DREP, in.MAD))
		return
	}
	if dreqQPN.Get(in.MAD) != id.localQPN {
		return
	}
	switch id.state {
	case repSent, repSentDelayed, established, dreqSent:
		id.stopAwaiting()
		id.state, id.lap, id.tid, id.answer = dreqReceived, lapNever, in.MAD.TID(), nil
		id.handler(DisconnectRequested{privateData(in.MAD)})
	case dreqReceived:
		m.duplicate(in, nil)
	case timeWait, idle:
		// The peer repeats for much longer than time-wait lasts.
		answer := id.answer
		if answer == nil {
			answer = newAnswer(DREP, in.MAD)
		}
		m.duplicate(in, answer)
	}
}

func (m *Manager) receiveDREP(in *agent.Message) {
	if id := m.connection(in); id != nil && (id.state == dreqSent || id.state == dreqReceived) {
		id.enterTimeWait()
		id.handler(Disconnected{privateData(in.MAD)})
	}
}
