package cm

import (
	"slices"
	"time"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/mgmt/agent"
)

const (
	// earlyWait is how long a request waits for an expected listener. It is less
	// than the time after which rdma_cm repeats one.
	earlyWait = 2 * time.Second
	maxEarly  = 1024 // requests waiting for one service
)

// Listener is given each new passive ID with its Requested or LookupRequested
// event. It must give the ID a handler, or end it with Close or Drop.
type Listener func(*ID, Event)

type service struct {
	adapter *fabric.Node
	id      ServiceID
}

// expectation is a service that may soon have a listener.
type expectation struct {
	holders int
	early   []agent.Message
	timer   loop.Timer
}

// Listen hands the requests for a service on one adapter to l, in place of any
// listener before it.
func (m *Manager) Listen(adapter *fabric.Node, id ServiceID, l Listener) {
	key := service{adapter, id}
	m.listeners[key] = l
	if e := m.expected[key]; e != nil && e.timer.Running() {
		m.loop.Set(&e.timer, 0)
	}
}

// StopListening undoes Listen.
func (m *Manager) StopListening(adapter *fabric.Node, id ServiceID) {
	delete(m.listeners, service{adapter, id})
}

// Expect says, until done is called, that a service may be about to get a
// listener. A request that finds none then waits a little before it is rejected,
// as if the fabric had been slow.
func (m *Manager) Expect(adapter *fabric.Node, id ServiceID) (done func()) {
	key := service{adapter, id}
	e := m.expected[key]
	if e == nil {
		e = &expectation{}
		e.timer.Fire = func() {
			early := e.early
			e.early = nil
			for i := range early {
				receivers[kindOf(early[i].MAD)](m, &early[i])
			}
		}
		m.expected[key] = e
	}
	e.holders++
	return func() {
		if e.holders--; e.holders == 0 {
			delete(m.expected, key) // its timer still answers those that wait
		}
	}
}

// keepEarly keeps a request for an expected service that has no listener yet,
// and reports whether it did.
func (m *Manager) keepEarly(in *agent.Message) bool {
	key := service{adapter: in.Port.Node}
	switch kindOf(in.MAD) {
	case REQ:
		key.id = reqService.Get(in.MAD)
	case SIDRREQ:
		key.id = sidrReqService.Get(in.MAD)
	default:
		return false
	}
	e := m.expected[key]
	if e == nil || m.listeners[key] != nil || len(e.early) == maxEarly {
		return false
	}
	e.early = append(e.early, agent.Message{Port: in.Port, Via: in.Via, From: in.From, MAD: slices.Clone(in.MAD)})
	if !e.timer.Running() {
		m.loop.Set(&e.timer, earlyWait)
	}
	return true
}
