package cm

import (
	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/mgmt/agent"
)

// Disconnect sends a DREQ if the connection is established (cm_send_dreq_locked), or a DREP if a DREQ has
// arrived (cm_send_drep_locked). In any other state it returns ENOTCONN.
func (id *ID) Disconnect(private []byte) error {
	kind, send := DREQ, id.sendDREQ
	switch id.state {
	case established:
	case dreqRcvd:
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
	id.state, id.lap, id.tid, id.lastResponse = dreqSent, lapUninit, id.manager.newTID(), nil
	m := id.message(DREQ, private)
	dreqQPN.Set(m, id.remoteQPN)
	id.sendWithRetries(m)
}

func (id *ID) sendDREP(private []byte) {
	id.enterTimeWait()
	id.lastResponse = id.message(DREP, private)
	id.send(id.lastResponse)
}

// receiveDREQ follows cm_dreq_handler.
func (m *Manager) receiveDREQ(in *agent.Message) {
	id := m.findByCommIDs(in)
	if id == nil {
		// A DREQ for an unknown connection gets a DREP (cm_issue_drep).
		m.duplicate(in, newResponse(DREP, in.MAD))
		return
	}
	if dreqQPN.Get(in.MAD) != id.localQPN {
		return
	}
	switch id.state {
	case repSent, mraREPRcvd, established, dreqSent:
		id.cancelRetries()
		id.state, id.lap, id.tid, id.lastResponse = dreqRcvd, lapUninit, in.MAD.TID(), nil
		id.handler(DREQReceived{privateData(in.MAD)})
	case dreqRcvd:
		m.duplicate(in, nil)
	case timeWait: // once that is over, an ID that still exists does not answer
		drep := id.lastResponse
		if drep == nil {
			drep = newResponse(DREP, in.MAD)
		}
		m.duplicate(in, drep)
	}
}

// receiveDREP follows cm_drep_handler. The state is DREQ_RCVD if both ends sent a DREQ at once.
func (m *Manager) receiveDREP(in *agent.Message) {
	if id := m.findByCommIDs(in); id != nil && (id.state == dreqSent || id.state == dreqRcvd) {
		id.enterTimeWait()
		id.handler(DREPReceived{privateData(in.MAD)})
	}
}
