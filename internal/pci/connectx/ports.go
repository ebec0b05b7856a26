package connectx

import "github.com/softib/softib/internal/adapter"

var portCommands = commandTable{}

// ports is the state of the card's ports.
type ports struct{}

// attachPorts comes when the card is plugged in.
func (d *Device) attachPorts() {}

// detachPorts comes when the guest has gone.
func (d *Device) detachPorts() {}

// openPorts comes at the end of INIT_HCA.
func (d *Device) openPorts() {}

// closePorts comes at CLOSE_HCA, at a reset, and after the adapter's removal.
func (d *Device) closePorts() {}

// onPortEvent must not call into the adapter.
func (d *Device) onPortEvent(e adapter.Event) {
	subtype, ok := portChanges[e.Type]
	if ok {
		change := event{kind: eventPortChange, subtype: subtype}
		change.data[8] = uint8(e.Port) << 4
		d.postAsync(change)
	}
}

// portChanges has the subtypes of eventPortChange.
var portChanges = map[adapter.EventType]uint8{adapter.PortError: 1, adapter.PortActive: 4}
