package fabric

import "github.com/softib/softib/internal/wire"

// Event is a change to a port.
type Event uint8

// The events. The fabric announces the first four itself; whoever changes a
// port's other fields announces the rest.
const (
	LinkUp   Event = iota // the physical link trained, and the port is in Init
	LinkDown              // the physical link was lost
	PortActive
	PortInactive // the port left Active
	LIDChanged
	PKeyChanged
	GIDChanged
	SMChanged
	ClientReregister
	CapabilitiesChanged
	DescriptionChanged // the node's
	SystemGUIDChanged
	EnabledWidthsChanged // by the node itself, and not by a manager
	EnabledSpeedsChanged
	CountersRaised // with no packet
	IntegrityThresholdReached
	OverrunThresholdReached
	FlowControlTimedOut // the watchdog for the peer's flow control packets expired
)

// Listen has fn called for every event on every port.
func (f *Fabric) Listen(fn func(*Port, Event)) { f.listeners = append(f.listeners, fn) }

// DispatchEvent tells the listeners of a change that was made to the port.
func (p *Port) DispatchEvent(e Event) {
	for _, fn := range p.Node.Fabric.listeners {
		fn(p, e)
	}
}

// Violation is a packet that came with the wrong key.
type Violation uint8

// The violations.
const (
	BadPKey Violation = iota
	BadQKey
)

// ListenForViolations has fn called for every violation, as traps need. Like a
// Receiver, fn neither keeps the train nor sends.
func (f *Fabric) ListenForViolations(fn func(*Port, Violation, *wire.Train)) {
	f.violations = append(f.violations, fn)
}

// CountViolation counts a train that the port refused for its key.
func (p *Port) CountViolation(v Violation, t *wire.Train) {
	if v == BadPKey {
		p.Counters.PKeyViolations += t.Size().Packets
	} else {
		p.Counters.QKeyViolations += t.Size().Packets
	}
	for _, fn := range p.Node.Fabric.violations {
		fn(p, v, t)
	}
}
