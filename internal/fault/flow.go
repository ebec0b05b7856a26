package fault

import (
	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/transport"
	"github.com/softib/softib/internal/wire"
)

// flow has the two ends of a train that a link is carrying. What is not on this fabric, or cannot be reached, is nil.
type flow struct {
	*wire.Train
	from, to     *fabric.Port
	source, dest *adapter.QP

	// For a reliable service.
	requester *adapter.QP
	position  transport.Position
}

func (h hop) flowOf(t *wire.Train) flow {
	f := flow{Train: t, from: h.from.Trace(t.SLID), to: h.to()}
	if f.to.Node.Kind == fabric.Switch && !t.DLID.IsMulticast() {
		f.to = f.to.Trace(t.DLID)
	}
	if isMAD(t) || len(t.Bursts) == 0 {
		return f
	}
	f.source, f.dest = adapter.QPAt(f.from, t.SrcQP), adapter.QPAt(f.to, t.DestQP)
	switch {
	case !t.Service.IsReliable():
	case t.Bursts[0].Op.IsResponse():
		f.requester = f.dest
	default:
		f.requester = f.source
	}
	if f.requester != nil {
		f.position = f.requester.Position()
	}
	return f
}

func isMAD(t *wire.Train) bool { return t.Service == wire.UD && t.DestQP <= wire.QP1 }

// headerOf returns a MAD's packet as a MAD, or nil if it is too short for one.
func headerOf(packet *wire.Burst) mad.MAD {
	if len(packet.Payload) < mad.HeaderLen {
		return nil
	}
	return packet.Payload
}

// isSequenced reports whether a packet has a place among those of a reliable connection's requests.
func (f *flow) isSequenced(packet *wire.Burst) bool {
	return f.requester != nil && packet.Op != wire.Connect && packet.Op != wire.Disconnect && packet.Op != wire.ConnectAck
}

// siteOf returns the site of a packet that a rule matches.
func (r *rule) siteOf(h hop, f *flow, packet *wire.Burst) site {
	if r.kind != dirty {
		return r.siteInFlow(nil, f, packet)
	}
	at := r.siteInFlow(h.to(), f, packet)
	at.octets = octetsOf(f.Train, *packet)
	return at
}

func octetsOf(t *wire.Train, packet wire.Burst) uint64 {
	one := *t
	one.Bursts = []wire.Burst{packet}
	return one.Size().Octets
}

func (r *rule) siteInFlow(into *fabric.Port, f *flow, packet *wire.Burst) site {
	if f.isSequenced(packet) {
		key := seriesKey{from: partyOfQP(f.requester), what: packets, into: into}
		if packet.Op == wire.Ack {
			key.what = acks
		} else if packet.Op.IsResponse() {
			key.what = responses
		}
		number := uint64(max(0, f.position.Index(packet.PSN))) + 1
		return r.seriesOf(key).packetSite(number, packet.Op == wire.Ack)
	}
	key := seriesKey{from: endOf(f.from, f.source), to: endOf(f.to, f.dest), what: packets, into: into}
	header := headerOf(packet)
	if isMAD(f.Train) && header != nil {
		key.what, key.class, key.attribute = mads, header.Class(), header.Attribute()
	}
	return r.seriesOf(key).nextSite()
}

func endOf(port *fabric.Port, qp *adapter.QP) party {
	switch {
	case qp != nil:
		return partyOfQP(qp)
	case port == nil:
		return party{node: "elsewhere"}
	case port.Node.Kind == fabric.Switch:
		return party{node: port.Node.Description}
	}
	return party{node: port.Node.Name}
}

// peerOf returns the queue pair on this fabric that an RC queue pair is connected to, or nil.
func peerOf(qp *adapter.QP) *adapter.QP {
	if qp.Service != wire.RC || qp.Port() == nil {
		return nil
	}
	peer := adapter.QPAt(peerPortOf(qp), qp.DestQP())
	if peer == nil || peer.Service != wire.RC || peer.DestQP() != qp.Num {
		return nil
	}
	return peer
}

// peerPortOf returns the port that a connected queue pair sends to, even if no route leads there now.
func peerPortOf(qp *adapter.QP) *fabric.Port {
	lid := qp.DestLID()
	if qp.Port() == nil || lid == 0 {
		return nil
	}
	return qp.Port().Destination(lid)
}
