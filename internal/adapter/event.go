package adapter

import (
	"fmt"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/why"
	"github.com/softib/softib/internal/wire"
)

// EventType is the kind of an asynchronous event, numbered as in libibverbs.
type EventType uint32

// The asynchronous events.
const (
	CQError EventType = iota
	QPFatal
	QPRequestError
	QPAccessError
	CommEstablished
	SQDrained
	PathMigrated
	PathMigrationError
	DeviceFatal
	PortActive
	PortError
	LIDChange
	PKeyChange
	SMChange
	SRQError
	SRQLimitReached
	LastWQEReached
	ClientReregister
	GIDChange
)

var eventNames = [...]string{
	"CQ_ERR", "QP_FATAL", "QP_REQ_ERR", "QP_ACCESS_ERR", "COMM_EST", "SQ_DRAINED", "PATH_MIG", "PATH_MIG_ERR",
	"DEVICE_FATAL", "PORT_ACTIVE", "PORT_ERR", "LID_CHANGE", "PKEY_CHANGE", "SM_CHANGE", "SRQ_ERR",
	"SRQ_LIMIT_REACHED", "QP_LAST_WQE_REACHED", "CLIENT_REREGISTER", "GID_CHANGE",
}

func (t EventType) String() string { return "IBV_EVENT_" + eventNames[t] }

// Event is an asynchronous event about one queue pair, CQ, SRQ or port.
type Event struct {
	Type  EventType
	QP    *QP
	CQ    *CQ
	SRQ   *SRQ
	Ref   *XRCTargetRef // which of the references to QP the event is for, if that is shared
	Port  fabric.PortNum
	Cause string // for errors
}

// raise sends the program an event, and explains it if it has a cause.
func (c *Context) raise(e Event) {
	if c.closed {
		return
	}
	if e.Cause != "" {
		var qp wire.QPN
		if e.QP != nil {
			qp = e.QP.Num
		}
		c.record(why.Event, qp, fmt.Sprintf("%v: %s", e.Type, e.Cause))
	}
	if e.QP == nil || e.QP.target == nil {
		c.deliverEvent(e)
		return
	}
	for _, e.Ref = range e.QP.target.refs {
		e.Ref.Context.deliverEvent(e)
	}
}

func (c *Context) deliverEvent(e Event) {
	if c.OnEvent != nil {
		c.OnEvent(e)
	}
}

var portEvents = map[fabric.Event]EventType{
	fabric.PortActive: PortActive, fabric.PortInactive: PortError, fabric.LIDChanged: LIDChange,
	fabric.PKeyChanged: PKeyChange, fabric.GIDChanged: GIDChange, fabric.SMChanged: SMChange,
	fabric.ClientReregister: ClientReregister,
}

func (a *Adapter) onPortEvent(p *fabric.Port, e fabric.Event) {
	if e == fabric.GIDChanged {
		a.retirePaths(p)
	}
	kind, ok := portEvents[e]
	if !ok {
		return
	}
	a.RaiseInKernel(kind, p.Num)
	event := Event{Type: kind, Port: p.Num}
	closedByGuest := p.Node.HasGuest && p.Phys == fabric.PhysDisabled
	if kind == PortError && !closedByGuest {
		event.Cause = p.WhyNotActive()
	}
	for _, c := range a.contexts {
		c.raise(event)
	}
}
