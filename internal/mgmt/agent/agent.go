package agent

import (
	"slices"
	"syscall"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/why"
	"github.com/softib/softib/internal/wire"
)

// MethodSet is a set of request methods, with method 0 in the lowest bit of its first word.
type MethodSet [2]uint64

// Methods returns the set of the given request methods.
func Methods(methods ...mad.Method) (s MethodSet) {
	for _, m := range methods {
		s[m/64] |= 1 << (m % 64)
	}
	return s
}

func (s MethodSet) overlaps(o MethodSet) bool { return s[0]&o[0] != 0 || s[1]&o[1] != 0 }

// Registration says which requests an agent takes. With no methods it only gets
// the responses to its own, and then its class may be 0.
type Registration struct {
	QP           wire.QPN
	Class        mad.Class
	ClassVersion uint8
	Methods      MethodSet
	OUI          uint32 // for classes that have one
	RMPP         bool   // the layer segments and reassembles
	// Receive gets requests, and without RMPP also the segments that follow a response's first.
	Receive func(*Message)
}

// Classes and class versions must be below MAX_MGMT_CLASS and MAX_MGMT_VERSION.
const (
	maxMgmtClass   = 0x50
	maxMgmtVersion = 0x83
)

// cmRegistration is what Linux's CM has registered on every port (cm_add_one in cm.c).
var cmRegistration = Registration{Class: mad.ClassCM, ClassVersion: mad.CMVersion, Methods: Methods(mad.Send)}

// check makes the checks of ib_register_mad_agent.
func (r *Registration) check(p *fabric.Port) error {
	refuse := func(format string, args ...any) error {
		return why.Errorf(syscall.EINVAL, "register MAD agent: "+format, args...)
	}
	switch {
	case r.QP > wire.QP1:
		return refuse("QP %d is neither QP0 nor QP1", uint32(r.QP))
	case r.QP == wire.QP0 && p.IsRoCE():
		return errNoQP0(p)
	case r.Class == 0:
	case r.Class >= maxMgmtClass && r.Class != mad.ClassSubnDirectedRoute:
		return refuse("%#02x is no management class", r.Class)
	case r.ClassVersion >= maxMgmtVersion:
		return refuse("class version %d is too high", r.ClassVersion)
	case r.Class.HasOUI() && r.OUI == 0:
		return refuse("vendor class %#02x needs an OUI", r.Class)
	case r.RMPP && !r.Class.HasRMPP():
		return refuse("class %#02x has no RMPP", r.Class)
	case r.Class.IsSMP() != (r.QP == wire.QP0):
		return refuse("class %#02x does not belong on QP%d", r.Class, uint32(r.QP))
	case r.overlaps(&cmRegistration):
		return refuse("the kernel's connection manager already takes the method Send of class %#02x", r.Class)
	}
	return nil
}

// overlaps reports whether two registrations take the same method of one class, class version and OUI
// (method_in_use).
func (r *Registration) overlaps(o *Registration) bool {
	return r.Class == o.Class && r.ClassVersion == o.ClassVersion && r.Methods.overlaps(o.Methods) &&
		(!r.Class.HasOUI() || r.OUI == o.OUI)
}

func (r *Registration) matches(request mad.MAD) bool {
	wanted := Registration{Class: request.Class(), ClassVersion: request.ClassVersion(), Methods: Methods(request.Method())}
	if wanted.Class.HasOUI() {
		wanted.OUI = mad.VendorOUI.Get(request)
	}
	return r.overlaps(&wanted)
}

// Agent sends and receives MADs on one port.
type Agent struct {
	Registration
	layer   *Layer
	port    *fabric.Port
	id      uint32 // the upper half of its requests' transaction ids
	lastTID uint32
	pending int
}

// Register opens an agent on an end port (ib_register_mad_agent).
func (l *Layer) Register(port *fabric.Port, r Registration) (*Agent, error) {
	if err := r.check(port); err != nil {
		return nil, err
	}
	for _, other := range l.requestAgents[port] {
		if other.overlaps(&r) {
			return nil, why.Errorf(syscall.EINVAL,
				"register MAD agent: another agent on %v already takes one of these methods of class %#02x, version %d",
				port, r.Class, r.ClassVersion)
		}
	}
	l.lastID++
	for l.lastID == 0 || l.agents[l.lastID] != nil {
		l.lastID++
	}
	a := &Agent{Registration: r, layer: l, port: port, id: l.lastID}
	l.agents[a.id] = a
	if r.Class != 0 && r.Methods != (MethodSet{}) {
		l.requestAgents[port] = append(l.requestAgents[port], a)
	}
	return a, nil
}

// HasReceiver reports whether a node has an agent with a Receive function, as every program's agent has.
func (l *Layer) HasReceiver(n *fabric.Node) bool {
	for _, a := range l.agents {
		if a.port.Node == n && a.Receive != nil {
			return true
		}
	}
	return false
}

// Close ends the agent, and cancels its sends and RMPP receives (unregister_mad_agent).
func (a *Agent) Close() {
	l := a.layer
	delete(l.agents, a.id)
	l.requestAgents[a.port] = slices.DeleteFunc(l.requestAgents[a.port], func(other *Agent) bool { return other == a })
	if len(l.requestAgents[a.port]) == 0 {
		delete(l.requestAgents, a.port)
	}
	for _, r := range l.pending {
		if r.agent != a {
			continue
		}
		if r.cause != "" && r.retries == 0 { // a program with a timer of its own may give up just before the timeout would explain this
			l.ReportDrop(wire.Drop{Cause: r.cause})
		}
		r.release()
	}
	for _, s := range l.rmppRecvs {
		if s.agent == a {
			s.destroy()
		}
	}
}

// NextTID returns a transaction id that the agent has not used lately.
func (a *Agent) NextTID() mad.TID {
	a.lastTID++
	return mad.TID(a.lastTID)
}

// Send sends m, which it does not change. In a request it replaces the upper
// half of the transaction id, so that the response finds the agent (ib_umad_write). If the agent
// has RMPP and m.IsRMPP, m is a whole message of any length.
func (a *Agent) Send(to Address, m mad.MAD, w Wait) (Request, error) {
	if m.Class().IsSMP() != (a.QP == wire.QP0) {
		return Request{}, why.Errorf(syscall.EINVAL, "send MAD: class %#02x does not belong on the agent's QP%d", m.Class(), uint32(a.QP))
	}
	if a.RMPP && !m.Class().HasRMPP() { // see ib_post_send_mad
		return Request{}, why.Errorf(syscall.EINVAL, "send MAD: the agent was registered with RMPP, which class %#02x lacks", m.Class())
	}
	tid := m.TID()
	if !m.Method().IsResponse() {
		tid = mad.TID(a.id)<<32 | tid&0xffffffff
	}
	return a.send(a.port, to, m, tid, w)
}
