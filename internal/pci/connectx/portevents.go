package connectx

import (
	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/wire"
)

// eventPortManagement tells the driver what a subnet manager has changed.
const eventPortManagement eventType = 0x1d

// The subtypes of eventPortChange and of eventPortManagement.
const (
	portDown, portActive = 1, 4

	guidTableChanged = 0x14
	portInfoChanged  = 0x15
	pkeyTableChanged = 0x16
)

// The fields of PortInfo that an event can name, as MLX4_EQ_PORT_INFO in Linux.
const (
	changedSMLID = 1 << iota
	changedPrefix
	changedLID
	changedClientReregister
	changedSMSL
)

// onPortEvent must not call into the adapter.
func (d *Device) onPortEvent(e adapter.Event) {
	p, err := d.findPort(uint32(e.Port))
	if err != nil || d.phase != hcaOpen {
		return
	}
	switch e.Type {
	case adapter.PortError:
		d.postAsync(stateEvent(portDown, p))
	case adapter.PortActive:
		d.postAsync(stateEvent(portActive, p))
	case adapter.LIDChange:
		d.postAsync(portInfoEvent(changedLID, p))
	case adapter.SMChange:
		d.postAsync(portInfoEvent(changedSMLID|changedSMSL, p))
	case adapter.ClientReregister:
		d.postAsync(portInfoEvent(changedClientReregister, p))
	case adapter.PKeyChange:
		d.postAsync(managementEvent(pkeyTableChanged, p))
	case adapter.GIDChange:
		d.postAsync(gidEvent(p.knownPrefix, p))
		p.knownPrefix = p.Prefix
	}
}

func stateEvent(subtype uint8, p *port) event {
	e := event{kind: eventPortChange, subtype: subtype}
	e.data[8] = uint8(p.Num) << 4
	return e
}

// managementEvent does not say which entries of a table have changed, so the driver reads them all.
func managementEvent(subtype uint8, p *port) event {
	e := event{kind: eventPortManagement, subtype: subtype}
	e.data[3] = uint8(p.Num)
	return e
}

func portInfoEvent(changed uint32, p *port) event {
	e := managementEvent(portInfoChanged, p)
	be.PutUint16(e.data[4:], uint16(p.SMLID))
	be.PutUint16(e.data[6:], uint16(p.LID))
	be.PutUint32(e.data[8:], changed)
	e.data[15] = uint8(p.SMSL)
	be.PutUint64(e.data[16:], uint64(p.Prefix))
	return e
}

func gidEvent(oldPrefix wire.SubnetPrefix, p *port) event {
	if p.Prefix != oldPrefix {
		return portInfoEvent(changedPrefix, p)
	}
	return managementEvent(guidTableChanged, p)
}
