package daemon

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/cluster"
	"github.com/softib/softib/internal/daemon/control"
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/wire"
)

// routeOf follows a queue pair's packets to its peer and back. It returns nil if the host has none with that QPDetail.ID.
func (g *graph) routeOf(h *cluster.Host, id string) *control.Route {
	qp := findQP(h, id)
	if qp == nil {
		return nil
	}
	route := &control.Route{QP: g.detailQP(qp, map[adapter.AHAttr]string{})}
	near := qp.Port()
	if route.QP.Peer == "" || near == nil {
		return route
	}
	far := near.Destination(qp.DestLID())
	route.Paths = append(route.Paths, g.trace(near, qp.DestLID()))
	if far == nil || far.Node.Kind == fabric.Switch {
		return route
	}
	// The peer's own address decides the way back: with an LMC, each of a port's LIDs may have another route.
	back := near.LID
	peer := adapter.QPAt(far, qp.DestQP())
	if peer != nil && peer.DestQP() == qp.Num && peer.DestLID() != 0 {
		back = peer.DestLID()
	}
	route.Paths = append(route.Paths, g.trace(far, back))
	return route
}

func findQP(h *cluster.Host, id string) *adapter.QP {
	slash := strings.LastIndexByte(id, '/')
	num, err := strconv.ParseUint(id[slash+1:], 0, 24)
	if slash < 0 || err != nil {
		return nil
	}
	for _, a := range h.Adapters() {
		if a.Name == id[:slash] {
			return adapter.QPAt(a.Node.Port(1), wire.QPN(num))
		}
	}
	return nil
}

// trace adds to the forwarding tables the faults that drop every packet: frozen nodes and partitions.
func (g *graph) trace(from *fabric.Port, dlid wire.LID) control.Path {
	exits, err := from.TraceRoute(dlid)
	path, at := control.Path{Hops: []control.Hop{}}, from.Node
	for _, out := range exits {
		if out.Peer == nil || g.faults.IsFrozen(at) {
			break
		}
		path.Hops = append(path.Hops, g.hopFrom(out))
		at = out.Peer.Node
	}
	switch {
	case g.faults.IsFrozen(at):
		path.Break = fmt.Sprintf("%v is frozen", at)
	case err != nil:
		path.Break = err.Error()
	case g.faults.Separates(from.Node, at):
		path.Break = fmt.Sprintf("a partition rule separates %v from %v", from.Node, at)
	}
	path.From = g.vertexOf(from.Node)
	return path
}
