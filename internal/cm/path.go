package cm

import (
	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/mgmt/agent"
	"github.com/softib/softib/internal/why"
	"github.com/softib/softib/internal/wire"
)

// Path leads from a local port, its source, to another. On RoCE it has no LIDs.
type Path = mad.PathRecord

// route is a path in the terms of the local port that it starts at.
type route struct {
	path       Path
	port       *fabric.Port
	to         agent.Address
	ackTimeout wire.Timeout
}

func routeOf(adapter *fabric.Node, p Path) (route, error) {
	for num := 1; num <= adapter.NumPorts(); num++ {
		port := adapter.Port(fabric.PortNum(num))
		if gidIndex := port.FindGID(p.SGID); gidIndex >= 0 {
			return routeFrom(port, gidIndex, p)
		}
	}
	return route{}, why.Errorf(unix.EINVAL, "the path starts at GID %v, which no port of %v has", p.SGID, adapter)
}

func routeFrom(port *fabric.Port, gidIndex int, p Path) (route, error) {
	to := agent.GSI(p.DLID)
	to.SL, to.PathBits = p.SL, port.PathBits(p.SLID)
	if to.PKeyIndex = port.FindPKey(p.PKey | wire.FullMember); to.PKeyIndex < 0 {
		return route{}, why.Errorf(unix.ENOENT, "the path has P_Key %v, which %v lacks", p.PKey, port)
	}
	if p.HopLimit > 0 || port.IsRoCE() || p.DLID.IsMulticast() {
		to.Global, to.GID, to.GIDIndex = true, p.DGID, gidIndex
		to.HopLimit, to.TrafficClass, to.FlowLabel = p.HopLimit, p.TrafficClass, p.FlowLabel
	}
	return route{path: p, port: port, to: to, ackTimeout: min(p.Lifetime+1, maxTimeout)}, nil
}

// AddressOf returns the address vector that sends along a path from an adapter.
func AddressOf(node *fabric.Node, p Path) (adapter.Address, error) {
	r, err := routeOf(node, p)
	if err != nil {
		return adapter.Address{}, err
	}
	return r.address(), nil
}

// routeBack returns the route to the sender of a message that carries no path.
func routeBack(in *agent.Message, pkey wire.PKey) route {
	own, _ := in.Port.GID(in.From.GIDIndex)
	p := Path{SGID: own, DGID: in.From.GID, SLID: wire.PermissiveLID, DLID: wire.PermissiveLID, PKey: pkey}
	return route{path: arrivedBy(in, p), port: in.Port, to: in.From}
}

// arrivedBy completes a path from another subnet, whose sender could not know
// the LIDs in this one, with those that its message came by.
func arrivedBy(in *agent.Message, p Path) Path {
	if in.Port.IsRoCE() {
		p.SLID, p.DLID = 0, 0
		return p
	}
	if p.DLID == wire.PermissiveLID {
		p.DLID, p.SL = in.From.LID, in.From.SL
	}
	if p.SLID == wire.PermissiveLID {
		p.SLID = in.Port.LID | wire.LID(in.From.PathBits)
	}
	return p
}

// alternative returns the route of a path that may stand in for r's.
func (r route) alternative(p Path) (route, error) {
	switch {
	case r.port.IsRoCE():
		return route{}, why.Errorf(unix.EOPNOTSUPP, "RoCE has no alternate paths")
	case p.PKey.Partition() != r.path.PKey.Partition() || p.MTU != r.path.MTU:
		return route{}, why.Errorf(unix.EINVAL, "the alternate path has P_Key %v and MTU code %d, the primary %v and %d: they must agree",
			p.PKey, p.MTU, r.path.PKey, r.path.MTU)
	}
	return routeOf(r.port.Node, p)
}

// allowFor lengthens the ACK timeout by the time that the peer takes to answer.
func (r *route) allowFor(peerAckDelay wire.Timeout) {
	r.ackTimeout = ackTimeout(peerAckDelay, r.path.Lifetime)
}
