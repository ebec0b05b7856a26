package timed

import (
	"fmt"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/wire"
)

const (
	// maxManagementBytes is what a switch holds of the SMPs for one port. They have no credits, so it drops the rest.
	maxManagementBytes = 64 << 10
	// maxUnbuffered bounds the packets that no flow and no credit holds back: MADs, ARP, and what a fault rule has delayed.
	maxUnbuffered = 64 << 20
	// packetOverhead is about what holding a packet costs beside its payload.
	packetOverhead = 512
)

// What a link carries for each packet beside what port counters count.
const (
	infiniBandFraming = 2 + 2   // the VCRC, and the start and end delimiters
	ethernetGap       = 8 + 12  // the preamble, and the gap between frames
	ethernetFraming   = 14 + 4  // the header and the FCS, in place of an LRH
	udpLen            = 8       // RoCE v2 has it after an IP header, in place of a GRH
	ipv4Saving        = 40 - 20 // an IPv4 header is shorter than a GRH
)

func (x *transmitter) octetsOf(t *wire.Train) int {
	octets := int(t.Size().Octets)
	switch {
	case !x.port.IsRoCE():
		return octets + infiniBandFraming
	case t.IsEthernet:
		return octets + ethernetGap
	}
	octets += ethernetFraming + ethernetGap - wire.LRHLen
	switch {
	case t.RoCEv1:
		return octets
	case t.GRH.DGID.IsIPv4():
		return octets + udpLen - ipv4Saving
	}
	return octets + udpLen
}

// HasSpareRoom implements fabric.Timing. It leaves half of the room for MADs.
func (n *Network) HasSpareRoom() bool { return n.packets.unbuffered < maxUnbuffered/2 }

// Transmit implements fabric.Link.
func (x *transmitter) Transmit(t *wire.Train) {
	n := x.network
	n.sync()
	isRelayed := n.arrival.packet != nil && n.arrival.in.Node == x.port.Node
	l := x.admit(t, isRelayed)
	if l == nil {
		return
	}
	if isRelayed && t == &n.arrival.packet.train && !n.arrival.isTaken {
		n.arrival.isTaken = true
		x.relay(l, n.arrival.packet)
	} else {
		x.queueCopies(l, t, isRelayed)
	}
	l.start()
}

// admit returns a train's lane, or drops the train and returns nil.
func (x *transmitter) admit(t *wire.Train, isRelayed bool) *lane {
	n, p := x.network, x.port
	var in fabric.PortNum
	if isRelayed {
		in = n.arrival.in.Num
	}
	vl, isOperational := wire.ManagementVL, true
	if !t.IsSubnetManagement() {
		vl, isOperational = x.vlOf(in, t.SL)
	}
	switch {
	case p.State == fabric.Down: // a fault rule has held it
		x.drop(t, &p.Counters.InactiveDiscards, p.WhyNotActive())
	case isRelayed && n.arrival.hops > fabric.MaxHops:
		n.arrival.in.DropLooping(t)
	case !isOperational:
		x.drop(t, nil, fmt.Sprintf("%v maps SL %d to VL %d, which is not among its OperationalVLs", p, t.SL, vl))
	case vl == wire.ManagementVL && x.isSwitch() && x.lane(vl).octets >= maxManagementBytes:
		p.Counters.VL15Dropped += t.Size().Packets
		t.ReportDrop(fmt.Sprintf("%v had no room for it, and VL 15 has no credits", p))
	case n.now < x.lane(vl).stalledUntil:
		x.drop(t, &p.Counters.HOQDiscards, x.lane(vl).whyStalled)
	case !isRelayed && x.flowInTurn() == nil && n.packets.unbuffered >= maxUnbuffered:
		x.drop(t, nil, fmt.Sprintf("%v had no room for it: %d MiB of MADs and of delayed packets already wait for links", p, maxUnbuffered>>20))
	default:
		return x.lane(vl)
	}
	return nil
}

func (x *transmitter) vlOf(in fabric.PortNum, sl wire.SL) (vl wire.VL, isOperational bool) {
	if x.isSwitch() {
		return x.port.VL(x.port.Node.Tables.SL2VL(in, x.port.Num), sl)
	}
	return x.port.VL(x.port.SL2VL, sl)
}

// relay queues the packet that is arriving, or a copy of it, which keeps its place in the buffer that it came into.
func (x *transmitter) relay(l *lane, p *packet) {
	a := &x.network.arrival
	p.slot, p.hops, p.since = a.slot, a.hops, a.since
	p.slot.noteQueued()
	if !x.network.provoker.takes(p, l) {
		l.push(p)
	}
}

func (x *transmitter) queueCopies(l *lane, t *wire.Train, isRelayed bool) {
	n, sender := x.network, x.flowInTurn()
	requester := x.requesterOf(t, isRelayed)
	for b := range t.Packets() {
		p := n.newPacket(t, &b)
		p.octets = x.octetsOf(&p.train)
		p.setRequester(requester)
		if isRelayed {
			x.relay(l, p)
			continue
		}
		p.hasNoBuffer, p.since = sender == nil, n.now
		if sender != nil {
			sender.noteQueued(p)
		}
		l.push(p)
	}
}

// flowInTurn returns the flow that is sending by this port, or nil.
func (x *transmitter) flowInTurn() *flow {
	f := x.network.sending
	if f == nil || f.transmitter != x {
		return nil
	}
	return f
}

// requesterOf returns the flow that sent a train of requests, or waits for a train of responses, or nil.
func (x *transmitter) requesterOf(t *wire.Train, isRelayed bool) *flow {
	sender := x.flowInTurn()
	switch {
	case isRelayed:
		return x.network.arrival.packet.requester
	case sender != nil && !t.Bursts[0].Op.IsResponse():
		return sender
	case !t.Service.IsReliable():
		return nil
	}
	requester := x.port.RequesterOf(t)
	if requester == nil {
		return nil
	}
	f, _ := requester.Flow().(*flow)
	return f
}
