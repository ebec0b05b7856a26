// Package agent is the MAD layer: it carries management datagrams on QP0 and QP1
// of every port, and matches them to the agents that sent or asked for them.
//
// Everything runs on the fabric's loop. Sending copies the MAD and queues it, so
// no callback runs before a send returns. A port with no agent costs no memory.
//
// The rules follow Linux 6.12. A name such as find_mad_agent is a function in its drivers/infiniband/core: of
// mad.c, or where the subject is RMPP or directed routes, of mad_rmpp.c or smi.c.
package agent

import (
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/why"
	"github.com/softib/softib/internal/wire"
)

// Message is a MAD, or a whole RMPP message, that has arrived. It is valid only
// during the call that delivers it, which may change it and send it back.
type Message struct {
	Port *fabric.Port // the end port: on a switch, port 0
	Via  *fabric.Port // the port it came in by
	From Address
	MAD  mad.MAD

	origin wire.Origin
}

// ReportDrop tells the sender why the message will get no answer.
func (m *Message) ReportDrop(cause string) {
	if m.origin != nil {
		m.origin.ReportDrop(wire.Drop{Cause: cause})
	}
}

// Handler serves one class on every port, and reports whether it took the
// message. It sees only base version 1, and never fewer than mad.Size bytes.
type Handler func(*Message) bool

// Layer is a fabric's MAD layer.
type Layer struct {
	Fabric *fabric.Fabric
	// IsManagerPort, if set, reports whether the built-in subnet manager answers on a port.
	IsManagerPort func(*fabric.Port) bool

	interceptors, fallbacks [256]Handler // by class: before and after the registered agents
	handlerAgent            Agent        // sends and reassembles for the handlers
	agents                  map[uint32]*Agent
	requestAgents           map[*fabric.Port][]*Agent // the agents that take requests
	lastID                  uint32
	guests                  map[*fabric.Node]Guest

	pending      map[transaction]*request
	rmppRecvs    map[transaction]*rmppRecv
	freeRequests []*request

	queue      packetQueue
	task       loop.Task
	running    bool
	forwarding *packet // the directed-route SMP that is crossing a link
	message    Message
	burst      [1]wire.Burst
	control    [mad.Size]byte
}

// New gives every port of a fabric its QP0 and QP1.
func New(f *fabric.Fabric) *Layer {
	l := &Layer{
		Fabric: f, agents: map[uint32]*Agent{}, requestAgents: map[*fabric.Port][]*Agent{},
		pending: map[transaction]*request{}, rmppRecvs: map[transaction]*rmppRecv{}, guests: map[*fabric.Node]Guest{},
	}
	l.handlerAgent = Agent{layer: l, Registration: Registration{RMPP: true, Receive: l.serve}}
	l.task.Run = l.run
	f.Management = l
	return l
}

// ReportDrop records the loss of a MAD that no timeout will explain: nobody waits for its answer, or it is sent again.
func (l *Layer) ReportDrop(d wire.Drop) {
	l.Fabric.Why.Record(nil, why.Drop, 0, "a MAD was dropped: "+d.Cause)
}

// IsRetrying reports whether a send waits for its response.
func (l *Layer) IsRetrying() bool { return len(l.pending) > 0 }

// Intercept shows h every MAD of a class before any agent, as ib_mad_recv_done does with a driver's
// process_mad. h is given RMPP segments as they are.
func (l *Layer) Intercept(class mad.Class, h Handler) { l.interceptors[class] = h }

// Serve gives h the requests of a class that no agent has claimed. A Get or Set
// that it does not take is answered as unsupported.
func (l *Layer) Serve(class mad.Class, h Handler) { l.fallbacks[class] = h }

// handlerRetries is how often Send repeats an RMPP window that is not acknowledged.
const handlerRetries = 5

// Send sends m from an end port as it is, and waits for no response. If m.IsRMPP
// it is a whole message of any length, which the layer cuts into segments.
func (l *Layer) Send(from *fabric.Port, to Address, m mad.MAD) error {
	_, err := l.handlerAgent.send(from, to, m, m.TID(), Wait{Retries: handlerRetries})
	return err
}

// Reply turns a request of one MAD into its response, and sends it back (agent_send_response in agent.c).
func (l *Layer) Reply(request *Message, status mad.Status) {
	request.MAD.MakeResponse(status)
	l.sendResponse(request, request.MAD)
}

func (l *Layer) sendResponse(to *Message, m mad.MAD) {
	p := l.queue.get()
	if err := to.From.resolve(to.Port, m.Class(), &p.train); err != nil {
		to.ReportDrop(err.Error())
		l.queue.put(p)
		return
	}
	p.port, p.train.Origin, p.data = to.Port, to.origin, append(p.data, m...)
	l.enqueue(p)
}

// maxSize returns the largest MAD that a node sends and receives.
func maxSize(n *fabric.Node) int { return max(mad.Size, int(n.MaxMAD)) }

// SizeOf returns how large m, or each of its segments, may be on a node. As in ib_create_send_mad, only
// Omni-Path's base version allows more than 256 bytes.
func SizeOf(m mad.MAD, n *fabric.Node) int {
	if m.BaseVersion() == mad.VariableBaseVersion {
		return maxSize(n)
	}
	return mad.Size
}

// padded gives m its full size, or if it is of variable length, whole headers.
func padded(m mad.MAD) mad.MAD {
	least := mad.Size
	if m.BaseVersion() == mad.VariableBaseVersion && !m.Class().IsSMP() {
		least = m.Class().DataOffset()
	}
	return append(m, make([]byte, max(0, least-len(m)))...)
}
