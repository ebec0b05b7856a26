package routecheck

import (
	"fmt"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/wire"
)

// maxSwitches is how many switches the fabric passes a packet through before it takes it for one that circles.
const maxSwitches = mad.MaxHops + 1

// A route is the way of a packet, as fabric.Port.Send would take it.
type route struct {
	hops []hop // the switches' ports that it leaves by
	drop drop  // the zero value if it arrives
}

type hop struct {
	out *port
	vl  wire.VL
}

// A drop is a cause for which packets do not arrive.
type drop struct {
	kind dropKind
	at   *port
}

type dropKind uint8

const (
	arrives dropKind = iota
	notActive
	noLane
	noRoute
	sentBack
	wrongPort
	tooManyHops
	notCabled
)

func (d drop) String() string {
	switch d.kind {
	case notActive:
		return d.at.whyNotActive
	case noLane:
		return fmt.Sprintf("%v maps SL 0 to a lane that carries no data", d.at)
	case noRoute:
		return fmt.Sprintf("%v has no route", d.at.Node)
	case sentBack:
		return fmt.Sprintf("%v sends the packets back out of port %d", d.at.Node, d.at.Num)
	case wrongPort:
		return fmt.Sprintf("the tables lead to %v instead", d.at)
	case tooManyHops:
		return fmt.Sprintf("the tables lead round a loop, or through more than %d switches, at %v", maxSwitches, d.at.Node)
	}
	return "no cables join their hosts"
}

// follow replaces the route with that from a port to one of a destination's LIDs.
func (r *route) follow(source, destination *port, lid wire.LID, sl wire.SL) {
	r.hops = r.hops[:0]
	r.drop = r.walk(source, destination, lid, sl)
}

func (r *route) walk(source, destination *port, lid wire.LID, sl wire.SL) drop {
	out, lanes := source, source.SL2VL
	for {
		vl, isOperational := out.qos.VL(lanes, sl)
		in := out.peer
		switch {
		case out.State != fabric.Active:
			return drop{notActive, out}
		case in.State < fabric.Armed:
			return drop{notActive, in}
		case !isOperational:
			return drop{noLane, out}
		case out != source:
			r.hops = append(r.hops, hop{out, vl})
		}
		sw := in.node
		switch {
		case in == destination:
			return drop{}
		case sw.tables == nil:
			return drop{wrongPort, in}
		case len(r.hops) == maxSwitches:
			return drop{tooManyHops, &sw.ports[0]}
		}
		num := sw.tables.Route(lid)
		if num == 0 || int(num) >= len(sw.ports) {
			return drop{noRoute, &sw.ports[0]}
		}
		// The source stands for others on its switch, whose packets for it leave by the port that its own come in by.
		if num == in.Num && out != source {
			return drop{sentBack, in}
		}
		out, lanes = &sw.ports[num], sw.tables.SL2VL(in.Num, num)
	}
}
