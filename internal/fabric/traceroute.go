package fabric

import (
	"errors"
	"fmt"
	"slices"

	"github.com/softib/softib/internal/wire"
)

// TraceRoute returns the ports by which a packet for a unicast LID would leave p, which is an end port, and each switch
// after it. If the packet would not arrive, it says why, and the last port is one that is not Active or that leads to the
// node at fault.
func (p *Port) TraceRoute(dlid wire.LID) (exits []*Port, err error) {
	switch {
	case p.State != Active:
		return []*Port{p}, errors.New(p.WhyNotActive())
	case p.HasLID(dlid):
		return nil, nil
	}
	for out := p; ; {
		exits = append(exits, out)
		if out.State != Active {
			return exits, errors.New(out.WhyNotActive())
		}
		in := out.Peer
		switch {
		case in.State < Armed:
			return exits, errors.New(in.WhyNotActive())
		case in.EndPort().HasLID(dlid):
			return exits, nil
		case in.Node.Kind != Switch:
			return exits, fmt.Errorf("%v sends LID %d to %v, whose LID is %d", out.Node, dlid, in, in.LID)
		}
		sw := in.Node
		num := sw.Tables.Route(dlid)
		out = sw.Port(num)
		switch {
		case out == nil || num == NoRoute:
			return exits, errors.New(sw.whyNoRoute(p.trainFor(dlid)))
		case out == in || num == 0:
			return exits, fmt.Errorf(deadEndRoute, sw, dlid, num)
		case slices.Contains(exits, out):
			return exits, fmt.Errorf(loopingRoute, dlid, sw)
		}
	}
}

// trainFor returns an empty train that is addressed as the port would address it: on RoCE, by IP.
func (p *Port) trainFor(dlid wire.LID) *wire.Train {
	t := new(wire.Train)
	t.DLID = dlid
	to := p.Destination(dlid)
	if p.IsRoCE() && to != nil {
		t.IP, t.GRH.DGID = true, wire.GID(to.Address().As16())
	}
	return t
}

// Destination returns the end port that a unicast LID means to p, even if no route leads there now, or nil.
func (p *Port) Destination(dlid wire.LID) *Port {
	reached := p.Trace(dlid)
	if reached != nil {
		return reached
	}
	for end := range p.Node.Fabric.EndPorts() {
		if end.HasLID(dlid) {
			return end
		}
	}
	return nil
}
