// Package cm is the InfiniBand connection manager. It sets up and ends
// connections between QPs by exchanging MADs on QP1, and tells its consumer
// which attributes to give the QP. It never touches a QP itself.
//
// States, timers and the handling of duplicates follow Linux 6.12. A name such as
// cm_req_handler is a function of its drivers/infiniband/core/cm.c.
// Everything runs on the fabric's loop.
package cm

import (
	"math/rand/v2"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/mgmt/agent"
	"github.com/softib/softib/internal/wire"
)

// Sender puts a MAD on the fabric, to arrive in a later turn of the loop.
// agent.Layer is one.
type Sender interface {
	Send(port *fabric.Port, to agent.Address, m mad.MAD) error
}

// Manager is the connection manager of every adapter in a fabric.
type Manager struct {
	// TimesOut, if set, reports whether a message and all its retries are to be lost, with no wait for the timeouts.
	TimesOut func(*fabric.Port, Message) bool

	loop     *loop.Loop
	sender   Sender
	lastID   commID
	lastTID  uint32
	counters map[*fabric.Port]*Counters

	ids       map[commID]*ID
	listeners map[service]Listener
	expected  map[service]*expectedListener

	// These find an ID by its remote end. They detect duplicate REQs, stale
	// connections and duplicate SIDR_REQs (cm_match_req, cm_insert_remote_sidr).
	byRemoteID map[remoteEnd[commID]]*ID
	byRemoteQP map[remoteEnd[wire.QPN]]*ID
	bySIDR     map[sidrKey]*ID
}

type remoteEnd[T commID | wire.QPN] struct {
	adapter *fabric.Node // the local one
	guid    wire.GUID
	number  T
}

// New returns a manager that sends through s. Its Receive must be given the
// MADs of the CM class.
func New(l *loop.Loop, s Sender) *Manager {
	return &Manager{
		loop:   l,
		sender: s,
		// A peer may remember the communication IDs of an earlier run, so they are random (cm_alloc_id_priv).
		lastID:     commID(rand.Uint32()),
		counters:   map[*fabric.Port]*Counters{},
		ids:        map[commID]*ID{},
		listeners:  map[service]Listener{},
		expected:   map[service]*expectedListener{},
		byRemoteID: map[remoteEnd[commID]]*ID{},
		byRemoteQP: map[remoteEnd[wire.QPN]]*ID{},
		bySIDR:     map[sidrKey]*ID{},
	}
}

// IsRetrying reports whether a message waits for its response.
func (m *Manager) IsRetrying() bool {
	for _, id := range m.ids {
		if id.outstanding != nil {
			return true
		}
	}
	return false
}

// Counters returns what the port has sent and received.
func (m *Manager) Counters(port *fabric.Port) Counters {
	if c := m.counters[port]; c != nil {
		return *c
	}
	return Counters{}
}

func (m *Manager) count(port *fabric.Port, group CounterGroup, kind Message) {
	c := m.counters[port]
	if c == nil {
		c = new(Counters)
		m.counters[port] = c
	}
	c[group][kind]++
}

var handlers = [messageKinds]func(*Manager, *agent.Message){
	REQ:     (*Manager).receiveREQ,
	MRA:     (*Manager).receiveMRA,
	REJ:     (*Manager).receiveREJ,
	REP:     (*Manager).receiveREP,
	RTU:     (*Manager).receiveRTU,
	DREQ:    (*Manager).receiveDREQ,
	DREP:    (*Manager).receiveDREP,
	SIDRREQ: (*Manager).receiveSIDRREQ,
	SIDRREP: (*Manager).receiveSIDRREP,
	LAP:     (*Manager).receiveLAP,
	APR:     (*Manager).receiveAPR,
}

// Receive counts and handles a MAD of the CM class, and reports whether it was a CM message (cm_recv_handler).
func (m *Manager) Receive(in *agent.Message) bool {
	msg := in.MAD
	if len(msg) < mad.Size || msg.ClassVersion() != mad.CMVersion || msg.Method() != mad.Send ||
		msg.Attribute()-firstAttribute >= mad.Attribute(messageKinds) {
		return false
	}
	m.count(in.Port, Received, kindOf(msg))
	if !m.holdForListener(in) {
		handlers[kindOf(msg)](m, in)
	}
	return true
}

// find returns the ID that has both communication IDs, of which the remote one is zero until a REP has arrived
// (cm_acquire_id). Because one table serves all adapters here, the ID must also be on the adapter that
// received the message. On RoCE the network may be a real one, so the source GID must be the peer's; Linux
// does not check that.
func (m *Manager) find(in *agent.Message, local, remote commID) *ID {
	id := m.ids[local]
	if id == nil || id.adapter != in.Port.Node || id.remoteID != remote || in.Port.IsRoCE() && in.From.GID != id.primary.to.GID {
		return nil
	}
	return id
}

// findByCommIDs returns the ID that has both of a message's communication IDs, or nil.
func (m *Manager) findByCommIDs(in *agent.Message) *ID {
	return m.find(in, remoteCommID.Get(in.MAD), localCommID.Get(in.MAD))
}

func (m *Manager) send(port *fabric.Port, to agent.Address, msg mad.MAD) {
	m.count(port, Sent, kindOf(msg))
	// A port that cannot send loses the message, and the timers deal with loss.
	_ = m.sender.Send(port, to, msg)
}

func (m *Manager) reply(in *agent.Message, msg mad.MAD) { m.send(in.Port, in.From, msg) }

// duplicate counts a duplicate message, and sends the response again unless it is nil.
func (m *Manager) duplicate(in *agent.Message, response mad.MAD) {
	m.count(in.Port, Duplicates, kindOf(in.MAD))
	if response != nil {
		m.count(in.Port, Retried, kindOf(response))
		m.reply(in, response)
	}
}

// newTID returns a transaction ID. Linux derives it from the communication ID (cm_form_tid). Here each
// transaction has its own, so that a duplicate LAP can be told from a new one.
func (m *Manager) newTID() mad.TID {
	m.lastTID++
	return mad.TID(m.lastTID)
}
