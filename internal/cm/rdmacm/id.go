package rdmacm

import (
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/cm"
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/seed"
	"github.com/softib/softib/internal/why"
	"github.com/softib/softib/internal/wire"
)

// State is the state of an ID, named and numbered as in enum rdma_cm_state. Linux 6.12 lacks the last two,
// which are for ResolveService.
type State uint8

// The states.
const (
	StateIdle State = iota
	StateAddrQuery
	StateAddrResolved
	StateRouteQuery
	StateRouteResolved
	StateConnect // or connected
	StateDisconnect
	StateAddrBound
	StateListen
	StateDeviceRemoval
	stateDestroying
	StateServiceQuery
	StateServiceResolved
)

var stateNames = [...]string{
	StateIdle: "idle", StateAddrQuery: "resolving an address", StateAddrResolved: "address resolved",
	StateRouteQuery: "resolving a route", StateRouteResolved: "route resolved", StateConnect: "connect",
	StateDisconnect: "disconnect", StateAddrBound: "bound", StateListen: "listening", StateDeviceRemoval: "device removed",
	stateDestroying: "closed", StateServiceQuery: "resolving a service", StateServiceResolved: "service resolved",
}

func (s State) String() string { return stateNames[s] }

// AnyQPType lets a listener in the IB port space take requests of every type.
const AnyQPType cm.QPType = 0

// ID is an rdma_cm identifier, like struct rdma_cm_id: the counterpart of a socket.
type ID struct {
	// RejoinsGroups is for a consumer that cannot join again by itself after a MulticastError.
	RejoinsGroups bool

	host    *Host
	owner   *why.Program
	handler Handler
	space   PortSpace
	qpType  cm.QPType
	state   State

	src, dst   Addr
	binding    cm.ServiceID // zero until the ID holds a port
	port       *fabric.Port // nil until an address has selected one
	sgid, dgid wire.GID
	pkey       wire.PKey
	paths      []cm.Path // the primary, then any alternate
	cancel     func()    // ends the resolution in progress

	conn      *cm.ID
	onRequest RequestHandler
	overflow  overflow
	expected  []func() // each undoes one call of the CM's Expect
	qpn       wire.QPN
	psn       wire.PSN
	qkey      wire.QKey
	groups    map[*Group]struct{}
	services  []mad.ServiceRecord

	options
}

// NewID returns an idle ID. The QP type counts only in the IB port space (ucma_get_qp_type), and the starting
// PSN is random (__rdma_create_id). The ID's failures are recorded under owner, which may be nil.
func (h *Host) NewID(space PortSpace, qpType cm.QPType, owner *why.Program, handler Handler) (*ID, error) {
	if err := h.checkFault(owner, "rdma_create_id"); err != nil {
		return nil, err
	}
	switch space {
	case TCP:
		qpType = cm.RC
	case UDP, IPoIB:
		qpType = cm.UD
	case IB:
	default:
		return nil, why.Errorf(unix.EINVAL, "create an rdma_cm id: %#x is not a port space", uint16(space))
	}
	return h.newID(space, qpType, owner, handler), nil
}

func (h *Host) newID(space PortSpace, qpType cm.QPType, owner *why.Program, handler Handler) *ID {
	id := &ID{host: h, owner: owner, handler: handler, space: space, qpType: qpType}
	id.psn = id.psn.Add(int(owner.Draw(seed.PSNs) % wire.PSNWindow))
	h.ids[id] = struct{}{}
	return id
}

// Close destroys the ID, with its connection, multicast memberships and port (_destroy_id). No event follows.
func (id *ID) Close() {
	id.release()
	id.state = stateDestroying
	delete(id.host.ids, id)
}

func (id *ID) release() {
	id.stopResolving()
	if id.state == StateListen {
		id.stopListening()
	}
	if id.conn != nil {
		id.conn.Close()
		id.conn = nil
	}
	id.stopExpecting()
	for g := range id.groups {
		g.Leave()
	}
	id.unbind()
}

func (id *ID) stopResolving() {
	if id.cancel != nil {
		id.cancel()
		id.cancel = nil
	}
}

// State returns where the ID stands.
func (id *ID) State() State { return id.state }

// Owner returns the program that made the ID, or its listener.
func (id *ID) Owner() *why.Program { return id.owner }

// PortSpace returns the ID's port space.
func (id *ID) PortSpace() PortSpace { return id.space }

// QPType returns the type of QP that the ID connects.
func (id *ID) QPType() cm.QPType { return id.qpType }

// QPN returns the QP that was given to Connect or Accept, or zero.
func (id *ID) QPN() wire.QPN { return id.qpn }

// Source returns the local address.
func (id *ID) Source() Addr { return id.src }

// Destination returns the peer's address.
func (id *ID) Destination() Addr { return id.dst }

// Port returns the local port, or nil if no address has selected one.
func (id *ID) Port() *fabric.Port { return id.port }

// GIDs returns the GIDs that the two addresses stand for, as far as they are known.
func (id *ID) GIDs() (source, destination wire.GID) { return id.sgid, id.dgid }

// PKey returns the partition of the local address.
func (id *ID) PKey() wire.PKey { return id.pkey }

// Paths returns the route: nothing, or the path in use and then any alternate.
func (id *ID) Paths() []cm.Path { return id.paths }

// requireState refuses an operation unless the ID is in one of the states.
func (id *ID) requireState(operation string, states ...State) error {
	if slices.Contains(states, id.state) {
		return nil
	}
	return why.Errorf(unix.EINVAL, "%s: the rdma_cm id's state is %q, and must be %q", operation, id.state, states[0])
}

func (id *ID) emit(e Event) {
	e.ID = id
	id.handler(e)
}

func (id *ID) fail(kind EventKind, err error) { id.report(why.Event, Event{Kind: kind, Err: err}) }

// report records the cause of a failure, and hands on its event.
func (id *ID) report(kind why.Kind, e Event) {
	id.host.Fabric.Why.Record(id.owner, kind, id.qpn, e.Err.Error())
	id.emit(e)
}

func (id *ID) ownerName() string {
	if id.owner == nil {
		return "another rdma_cm id"
	}
	return fmt.Sprintf("%s (pid %d)", id.owner.Name, id.owner.PID)
}
