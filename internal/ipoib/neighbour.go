package ipoib

import (
	"fmt"
	"net/netip"
	"time"

	"github.com/softib/softib/internal/inet"
	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/nic"
	"github.com/softib/softib/internal/wire"
)

// The times and counts are the defaults of Linux's arp_tbl and nd_tbl.
const (
	reachableTime   = 30 * time.Second
	firstProbeDelay = 5 * time.Second
	retransmitTime  = time.Second
	maxProbes       = 3

	// wakeTime is how soon a question is repeated if either node has just started. It doubles up to retransmitTime.
	wakeTime = 4 * time.Millisecond
	// resolveTime is about how long a cluster takes over a solicitation and a path record.
	resolveTime   = time.Millisecond
	maxNeighbours = 4096
)

// neighbour is an entry of the cache of RFC 4861, section 7.3, which Linux keeps for ARP too. It is INCOMPLETE until
// isResolved, REACHABLE until staleAt, and then STALE. While its timer runs after that, it is in DELAY or PROBE.
type neighbour struct {
	address    netip.Addr
	source     netip.Addr // of its solicitations
	hardware   hardwareAddr
	isResolved bool
	staleAt    loop.Time
	burstEnd   loop.Time // if either node has just started, when it would have been resolved on a cluster
	probes     int
	interval   time.Duration // until the next probe
	timer      loop.Timer
	waiting    queue
}

// sendToNeighbour sends a frame, or keeps it until the neighbour has answered.
func (i *Interface) sendToNeighbour(address netip.Addr, out outgoing) {
	n := i.neighbours[address]
	if n == nil {
		p, _ := inet.IPoIB.Parse(out.frame)
		n = i.solicit(address, p.Source())
	}
	if !n.isResolved {
		out.waitedForStart = n.burstEnd != 0 && i.loop.Now() >= n.burstEnd
		i.enqueue(&n.waiting, out)
		return
	}
	i.noteUse(n)
	i.sendToHardware(n.hardware, out)
}

// Resolve returns the GID of a neighbour of the interface, or of its child that has the name. Until the
// neighbour has answered it is asked for, and ok is false (dst_fetch_ha in Linux's addr.c).
func (i *Interface) Resolve(name string, address netip.Addr) (_ wire.GID, ok bool) {
	for _, child := range i.children {
		if child.name == name {
			return child.Resolve(name, address)
		}
	}
	if i.name != name || !i.running || !i.carrier {
		return wire.GID{}, false
	}
	n := i.neighbours[address]
	if n == nil {
		n = i.solicit(address, netip.Addr{})
	}
	i.noteUse(n)
	return n.hardware.gid(), n.isResolved
}

// solicit starts to ask for a new neighbour, on behalf of a packet from a source address.
func (i *Interface) solicit(address, source netip.Addr) *neighbour {
	n := i.addNeighbour(address)
	if i.hasAddress(source) && source.Is4() == address.Is4() { // see arp_solicit and ndisc_solicit
		n.source = source
	}
	// OpenSM answers a join before it has written the switches' tables. A real node has joined long before its first program.
	isNew := i.loop.Now().Sub(i.registered) < retransmitTime
	if i.stack.Wake(address) || isNew {
		n.interval, n.burstEnd = wakeTime, i.loop.Now().Add(resolveTime)
	}
	i.probe(n)
	return n
}

// noteUse has a stale neighbour probed, as __neigh_event_send does.
func (i *Interface) noteUse(n *neighbour) {
	if i.loop.Now() >= n.staleAt && !n.timer.Running() {
		i.loop.Set(&n.timer, firstProbeDelay)
	}
}

// addNeighbour makes room, if it must, at the cost of any other entry.
func (i *Interface) addNeighbour(address netip.Addr) *neighbour {
	for _, other := range i.neighbours {
		if len(i.neighbours) < maxNeighbours {
			break
		}
		i.removeNeighbour(other)
	}
	n := &neighbour{address: address, source: i.sourceFor(address), interval: retransmitTime}
	n.timer.Fire = func() { i.probe(n) }
	i.neighbours[address] = n
	return n
}

// removeNeighbour returns the frames that were waiting for it.
func (i *Interface) removeNeighbour(n *neighbour) []outgoing {
	i.loop.Stop(&n.timer)
	delete(i.neighbours, n.address)
	return i.drain(&n.waiting)
}

// probe asks for a neighbour: everyone if it is not known, and otherwise just it (neigh_timer_handler).
func (i *Interface) probe(n *neighbour) {
	if n.probes == maxProbes {
		i.failNeighbour(n)
		return
	}
	i.loop.Set(&n.timer, n.interval)
	if n.interval == retransmitTime {
		n.probes++
	}
	n.interval = min(2*n.interval, retransmitTime)
	request := message{sender: n.source, target: n.address, hardware: i.hardware(), hasHardware: true}
	to := n.address
	var frame []byte
	if to.Is4() {
		to, frame = nic.LimitedBroadcast, request.arpFrame(hardwareAddr{})
	} else {
		if !n.isResolved {
			to = solicitedNode(to)
		}
		frame = request.discoveryFrame(to)
	}
	if n.isResolved {
		i.sendToHardware(n.hardware, outgoing{frame: frame})
	} else {
		i.sendTo(to, outgoing{frame: frame})
	}
}

// failNeighbour tells the senders of the waiting packets, as neigh_invalidate does.
func (i *Interface) failNeighbour(n *neighbour) {
	i.RecordDrop(fmt.Sprintf("%v did not answer when it was asked for its link address in partition %v", n.address, i.pkey))
	i.doubtPath(n.hardware, 0)
	for _, out := range i.removeNeighbour(n) {
		p, _ := inet.IPoIB.Parse(out.frame)
		report := p.HostUnreachable(i.sourceFor(p.Source()))
		if report != nil {
			i.device.Receive([][]byte{report}, inet.Offload{})
		}
	}
}

// handleMessage follows arp_process, ndisc_recv_ns and ndisc_recv_na. It answers
// only for the interface's own addresses, as Linux does with arp_ignore set to 1.
func (i *Interface) handleMessage(m *message, from wire.LID) {
	isAsked := !m.isReply && i.hasAddress(m.target)
	n := i.neighbours[m.sender]
	if m.hasHardware {
		i.doubtPath(m.hardware, from)
		if n == nil && isAsked && !m.sender.IsUnspecified() {
			n = i.addNeighbour(m.sender)
		}
	}
	if n != nil && (isAsked || m.isReply || m.sender.Is4()) {
		i.updateNeighbour(n, m)
	}
	if isAsked {
		i.answer(m)
	}
}

// updateNeighbour follows neigh_update.
func (i *Interface) updateNeighbour(n *neighbour, m *message) {
	isNew := m.hasHardware && (!n.isResolved || m.hardware != n.hardware)
	isConfirmed := m.isReply && m.isSolicited
	switch {
	case isNew && n.isResolved && !m.overrides:
		n.staleAt = 0
		return
	case isNew:
		n.hardware, n.isResolved, n.staleAt = m.hardware, true, 0
	case !n.isResolved || !isConfirmed:
		return
	}
	if isConfirmed {
		n.staleAt = i.loop.Now().Add(reachableTime)
	}
	n.probes, n.interval = 0, retransmitTime
	i.loop.Stop(&n.timer)
	for _, out := range i.drain(&n.waiting) {
		i.sendToNeighbour(n.address, out)
	}
}

func (i *Interface) answer(request *message) {
	reply := message{isReply: true, sender: request.target, target: request.sender, hardware: i.hardware(), hasHardware: true}
	if reply.sender.Is4() {
		i.sendToHardware(request.hardware, outgoing{frame: reply.arpFrame(request.hardware)})
		return
	}
	to := request.sender
	if to.IsUnspecified() { // the sender wants the address for itself
		to = netip.IPv6LinkLocalAllNodes()
	}
	reply.isSolicited, reply.overrides, reply.hasHardware = !to.IsMulticast(), request.isMulticast, request.isMulticast
	i.sendTo(to, outgoing{frame: reply.discoveryFrame(to)})
}

// announce tells the link of a new address, as Linux does with arp_notify and ndisc_notify. A program
// that moves an address between nodes cannot do that for itself, since it cannot send ARP.
func (i *Interface) announce(address netip.Addr) {
	m := message{sender: address, target: address, hardware: i.hardware(), hasHardware: true}
	if address.Is4() {
		i.sendTo(nic.LimitedBroadcast, outgoing{frame: m.arpFrame(hardwareAddr{})})
		return
	}
	m.isReply, m.overrides = true, true
	i.sendTo(netip.IPv6LinkLocalAllNodes(), outgoing{frame: m.discoveryFrame(netip.IPv6LinkLocalAllNodes())})
}
