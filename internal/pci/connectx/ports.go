package connectx

import (
	"bytes"
	"math/bits"
	"strings"
	"time"
	"unicode"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/wire"
)

const (
	cmdInitPort  opcode = 0x09
	cmdClosePort opcode = 0x0a
	cmdSetPort   opcode = 0x0c
	cmdMADIFC    opcode = 0x24
	cmdQueryPort opcode = 0x43
	cmdSetNode   opcode = 0x5a
)

var portCommands = commandTable{
	cmdQueryPort: {"QUERY_PORT", firmwareRunning, 0, (*Device).queryPort},
	cmdSetPort:   {"SET_PORT", hcaOpen, 8, (*Device).setPort},
	cmdInitPort:  {"INIT_PORT", hcaOpen, 0, (*Device).initPort},
	cmdClosePort: {"CLOSE_PORT", hcaOpen, 0, (*Device).closePort},
	cmdMADIFC:    {"MAD_IFC", hcaOpen, mad.Size, (*Device).processMAD},
	cmdSetNode:   {"SET_NODE", hcaOpen, mad.SMPDataLen, (*Device).setNode},
}

// hostCapabilities are the bits of PortInfo's CapabilityMask that stand for software on the host.
const hostCapabilities = mad.CapIsSM | mad.CapConnectionManager |
	1<<17 | // SNMP tunnelling
	1<<19 | // device management
	1<<20 | // a vendor's class
	1<<23 // boot management

// ports is the state of the card's ports.
type ports struct {
	all         []*port
	description string // the node's own, which a reset brings back

	// Room for the MAD that is being sent or received.
	frame  []byte
	packet wire.Packet
	burst  [1]wire.Burst
}

// port is one of the card's ports. Its link is down except between INIT_PORT and CLOSE_PORT.
type port struct {
	*fabric.Port
	driverCapabilities uint32            // of hostCapabilities
	knownPrefix        wire.SubnetPrefix // as of the latest event

	opening    loop.Timer // runs from INIT_PORT until the link may train
	openingEnd loop.Time

	// What the port has without a guest.
	ownCapabilities uint32
	ownMaxMTU       wire.MTU
}

// attachPorts takes the ports from softib's own MAD layer, when the card is plugged in.
func (d *Device) attachPorts() {
	node := d.adapter.Node
	d.ports.description = node.Description
	for num := 1; num <= node.NumPorts(); num++ {
		end := &node.Ports[num]
		p := &port{Port: end, ownCapabilities: end.CapabilityMask & hostCapabilities &^ mad.CapIsSM, ownMaxMTU: end.MaxMTU}
		p.opening.Fire = func() { d.awaitListener(p) }
		d.ports.all = append(d.ports.all, p)
	}
	d.cluster.MADs.SetGuest(node, (*management)(d))
	for _, p := range d.ports.all {
		p.StartDisabled()
	}
	d.closePorts()
}

// detachPorts gives the ports back to ordinary programs, when the guest has gone.
func (d *Device) detachPorts() {
	d.cluster.MADs.SetGuest(d.adapter.Node, nil)
	for _, p := range d.ports.all {
		d.setCapabilities(p, p.ownCapabilities)
		p.Enable()
	}
}

// closePorts leaves the ports as a reset does.
func (d *Device) closePorts() {
	d.adapter.Node.Description = d.ports.description
	for _, p := range d.ports.all {
		d.disable(p)
		d.cluster.SMA.ForgetManager(p.Port)
		d.setCapabilities(p, 0)
		p.MaxMTU, p.knownPrefix = p.ownMaxMTU, p.Prefix
	}
}

func (d *Device) disable(p *port) {
	d.loop.Stop(&p.opening)
	p.Disable()
}

func (d *Device) findPort(num uint32) (*port, error) {
	if num == 0 || num > uint32(len(d.ports.all)) {
		return nil, refuse(statusBadParam, "the card has no port %d: its ports are 1 to %d", num, len(d.ports.all))
	}
	return d.ports.all[num-1], nil
}

// queryPort writes what mlx4_QUERY_PORT reads.
func (d *Device) queryPort(c *call) error {
	const (
		onlyInfiniBand, linkUp = 1, 0x80
		logAddresses           = 7 // of MACs and VLANs; the driver warns of less, even on InfiniBand
		dataVLs                = 8
	)
	p, err := d.findPort(c.inModifier)
	if err != nil {
		return err
	}
	logOfAtMost := func(n int) uint8 { return uint8(bits.Len(uint(n)) - 1) }
	out := c.outbox(0x40)
	out[0x00] = onlyInfiniBand
	if p.Phys == fabric.PhysLinkUp {
		out[0x00] |= linkUp
	}
	out[0x01] = uint8(p.ownMaxMTU)
	out[0x06] = uint8(p.Supported().Widths) & 0xf
	out[0x07] = logOfAtMost(int(p.GIDTableLen))<<4 | logOfAtMost(p.PKeyTableLen())
	out[0x0a], out[0x0b] = logAddresses<<4|logAddresses, dataVLs
	return nil
}

// setPort reads what mlx4_SET_PORT and mlx4_ib_SET_PORT write. The port keeps its eight VLs, which is what Linux asks for.
func (d *Device) setPort(c *call) error {
	const resetQKeyViolations, mtuShift, changeMTU = 1, 12, 1 << 22
	p, err := d.findPort(c.inModifier)
	if err != nil {
		return err
	}
	flags := be.Uint32(c.in)
	mtu := wire.MTU(flags >> mtuShift & 0xf)
	switch {
	case c.opModifier != 0:
		return refuse(statusBadParam, "modifier %d is not that of an InfiniBand port", c.opModifier)
	case flags&changeMTU == 0:
	case !mtu.Valid():
		return refuse(statusBadParam, "%d is no code of an MTU", mtu)
	default:
		p.MaxMTU = min(mtu, p.ownMaxMTU)
	}
	if flags&resetQKeyViolations != 0 {
		d.cluster.SMA.ClearQKeyViolations(p.Port)
	}
	d.setCapabilities(p, be.Uint32(c.in[4:])&hostCapabilities)
	return nil
}

// setCapabilities keeps IsSM apart from the rest, since the built-in manager may have set it, and yields to one that a guest starts.
func (d *Device) setCapabilities(p *port, next uint32) {
	const others = hostCapabilities &^ mad.CapIsSM
	changesSM := (p.driverCapabilities^next)&mad.CapIsSM != 0
	p.driverCapabilities = next
	if (p.CapabilityMask^next)&others != 0 {
		p.CapabilityMask = p.CapabilityMask&^others | next&others
		p.DispatchEvent(fabric.CapabilitiesChanged)
	}
	if changesSM {
		d.cluster.SMA.SetIsSM(p.Port, next&mad.CapIsSM != 0)
	}
}

// Linux opens its ports early in mlx4_ib_probe, and listens to their events only at its end. That works because a real
// link takes seconds to train. An emulated guest may be slower than any fixed time, so the link waits for the driver:
// the card announces a change of the port's GUID table, which no consumer sees, until the driver reads that table.
const (
	listenerPoll    = 100 * time.Millisecond
	maxListenerWait = 30 * time.Second
)

func (d *Device) initPort(c *call) error {
	p, err := d.findPort(c.inModifier)
	if err != nil {
		return err
	}
	if p.Phys == fabric.PhysDisabled && !p.opening.Running() {
		p.openingEnd = d.loop.Now().Add(maxListenerWait)
		d.awaitListener(p)
	}
	return nil
}

func (d *Device) awaitListener(p *port) {
	events := d.events.byType[eventPortManagement]
	if p.Peer == nil || events == nil || d.loop.Now() >= p.openingEnd {
		p.Enable()
		return
	}
	if events.unread() < events.size/4 { // a guest that is stopped must not find its queue overflowed
		d.postAsync(managementEvent(guidTableChanged, p))
	}
	d.loop.Set(&p.opening, listenerPoll)
}

// noteListener lets a port's link train, if it was waiting for the driver.
func (d *Device) noteListener(p *port) {
	if p.opening.Running() {
		d.loop.Stop(&p.opening)
		p.Enable()
	}
}

func (d *Device) closePort(c *call) error {
	p, err := d.findPort(c.inModifier)
	if err == nil {
		d.disable(p)
	}
	return err
}

// setNode takes the node description. The driver answers queries with its own copy, which may end with a newline.
func (d *Device) setNode(c *call) error {
	text, _, _ := bytes.Cut(c.in, []byte{0})
	return d.adapter.SetDescription(strings.Join(strings.FieldsFunc(strings.ToValidUTF8(string(text), "?"), unicode.IsControl), " "))
}
