package ipoib

import (
	"net/netip"

	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/inet"
	"github.com/softib/softib/internal/nic"
	"github.com/softib/softib/internal/wire"
)

// outgoing is a frame on its way out.
type outgoing struct {
	frame   []byte
	offload inet.Offload
	qpn     wire.QPN // of its destination, once that is known
	// waitedForStart marks a frame that would not have waited on a cluster, where its destination would have been running.
	waitedForStart bool
}

// Transmit implements nic.Driver.
func (i *Interface) Transmit(frame []byte, offload inet.Offload) {
	p, ok := inet.IPoIB.Parse(frame)
	if !ok || !i.running || !i.carrier {
		return
	}
	if p.IsMembershipReport() {
		i.ConfigChanged()
	}
	i.qp.InUse = i.qp.InUse || !p.IsLinkControl()
	out, to := outgoing{frame: frame, offload: offload}, p.Destination()
	if !to.IsMulticast() && to != nic.LimitedBroadcast {
		to = i.device.NextHop(p.Source(), to)
	}
	i.sendTo(to, out)
}

// sendTo sends a frame to a neighbour, a multicast group or the broadcast address.
func (i *Interface) sendTo(to netip.Addr, out outgoing) {
	if to.IsMulticast() || to == nic.LimitedBroadcast {
		i.sendToGroup(mgidOf(to, i.pkey), out)
	} else {
		i.sendToNeighbour(to, out)
	}
}

// send follows ipoib_send.
func (i *Interface) send(to *adapter.AHAttr, out outgoing) {
	err := i.driver.offloads.Transmit(out.frame, out.offload, i.groupMTU+inet.IPoIBHeaderLen, func(d adapter.Datagrams) error {
		return i.qp.Send(*to, out.qpn, d)
	})
	if err != nil {
		i.RecordDrop(err.Error())
	}
}

// maxInbox is IPOIB_RX_RING_SIZE.
const maxInbox = 256

// received is a message that waits for the task, since nothing may be sent while a train is being delivered.
type received struct {
	message
	slid wire.LID
}

// Receive implements adapter.KernelClient.
func (i *Interface) Receive(t *wire.Train) {
	for rest := t.Bursts; len(rest) > 0; {
		taken := 1
		if !i.receiveInDriver(t, &rest[0]) {
			var isPayload bool
			taken, isPayload = i.driver.offloads.Deliver(i.device, i.port, t, rest)
			i.qp.InUse = i.qp.InUse || isPayload
		}
		rest = rest[taken:]
	}
}

// receiveInDriver takes a datagram unless it is for the network stack.
func (i *Interface) receiveInDriver(t *wire.Train, b *wire.Burst) bool {
	var m message
	var isValid bool
	kind, body := inet.IPoIB.Split(b.Payload)
	p, isIP := inet.IPoIB.Parse(b.Payload)
	switch {
	case b.Op != wire.Send || b.Flags&wire.Only != wire.Only || b.Packets(t.MTU) != 1:
	case kind == inet.TypeARP:
		m, isValid = parseARP(body, t.DLID.IsMulticast())
	case isIP && isDiscovery(&p):
		m, isValid = parseDiscovery(&p)
	case isIP:
		return false
	}
	switch {
	case !isValid:
		t.ReportBurstDrop(b, i.name+" of "+i.node+" takes only IPoIB frames with IP, or with well-formed ARP or neighbour discovery")
	case len(i.inbox) == maxInbox:
		t.ReportBurstDrop(b, i.name+" of "+i.node+" has too many address queries to answer")
	case i.hasAddress(m.target) || i.neighbours[m.sender] != nil || i.configStale:
		i.inbox = append(i.inbox, received{m, t.SLID})
		i.loop.Schedule(&i.task)
	}
	return true
}

func (i *Interface) readInbox() {
	inbox := i.inbox
	i.inbox = nil
	for k := range inbox {
		i.handleMessage(&inbox[k].message, inbox[k].slid)
	}
}
