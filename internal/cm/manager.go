// Package cm is the InfiniBand connection manager. It sets up and ends
// connections between QPs by exchanging MADs on QP1, and tells its consumer
// which attributes to give the QP. It never touches a QP itself.
//
// States, timers and the handling of repeated messages follow Linux's cm.c.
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
	loop     *loop.Loop
	sender   Sender
	lastID   commID
	lastTID  uint32
	counters map[*fabric.Port]*Counters

	ids       map[commID]*ID
	listeners map[service]Listener
	expected  map[service]*expectation

	// These find a connection by its far end, to recognise a request that
	// is a repeat, and one from a peer that has forgotten the connection.
	byRemoteID map[remoteEnd[commID]]*ID
	byRemoteQP map[remoteEnd[wire.QPN]]*ID
	lookups    map[lookupKey]*ID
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
		// Another machine may remember the numbers of this one's last run.
		lastID:     commID(rand.Uint32()),
		counters:   map[*fabric.Port]*Counters{},
		ids:        map[commID]*ID{},
		listeners:  map[service]Listener{},
		expected:   map[service]*expectation{},
		byRemoteID: map[remoteEnd[commID]]*ID{},
		byRemoteQP: map[remoteEnd[wire.QPN]]*ID{},
		lookups:    map[lookupKey]*ID{},
	}
}

// Counters returns what the port has sent and received.
func (m *Manager) Counters(port *fabric.Port) Counters {
	if c := m.counters[port]; c != nil {
		return *c
	}
	return Counters{}
}

func (m *Manager) count(port *fabric.Port, tally Tally, kind Message) {
	c := m.counters[port]
	if c == nil {
		c = new(Counters)
		m.counters[port] = c
	}
	c[tally][kind]++
}

var receivers = [messageKinds]func(*Manager, *agent.Message){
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

// Receive handles a MAD of the CM class, and reports whether it was a CM message.
func (m *Manager) Receive(in *agent.Message) bool {
	msg := in.MAD
	if len(msg) < mad.Size || msg.ClassVersion() != classVersion || msg.Method() != mad.Send ||
		msg.Attribute()-firstAttribute >= mad.Attribute(messageKinds) {
		return false
	}
	m.count(in.Port, Received, kindOf(msg))
	if !m.keepEarly(in) {
		receivers[kindOf(msg)](m, in)
	}
	return true
}

// find returns the ID that a message names, if it is on the adapter where the
// message arrived and its far end is remote: zero while it has none. On RoCE,
// where the network may be a real one, the message must also come from that end.
func (m *Manager) find(in *agent.Message, local, remote commID) *ID {
	id := m.ids[local]
	if id == nil || id.adapter != in.Port.Node || id.remote != remote || in.Port.IsRoCE() && in.From.GID != id.primary.to.GID {
		return nil
	}
	return id
}

// connection returns the ID whose two ends a message names.
func (m *Manager) connection(in *agent.Message) *ID {
	return m.find(in, receiverID.Get(in.MAD), senderID.Get(in.MAD))
}

func (m *Manager) send(port *fabric.Port, to agent.Address, msg mad.MAD) {
	m.count(port, Sent, kindOf(msg))
	// A port that cannot send loses the message, and the timers deal with loss.
	_ = m.sender.Send(port, to, msg)
}

func (m *Manager) reply(in *agent.Message, msg mad.MAD) { m.send(in.Port, in.From, msg) }

// duplicate counts a repeated message, and repeats its answer if it has one.
func (m *Manager) duplicate(in *agent.Message, answer mad.MAD) {
	m.count(in.Port, Duplicates, kindOf(in.MAD))
	if answer != nil {
		m.count(in.Port, Retried, kindOf(answer))
		m.reply(in, answer)
	}
}

func (m *Manager) newTID() mad.TID {
	m.lastTID++
	return mad.TID(m.lastTID)
}
