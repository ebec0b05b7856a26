package daemon

import (
	"cmp"
	"fmt"

	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/cluster"
	"github.com/softib/softib/internal/daemon/control"
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/wire"
)

// defaultMaxQPs is for a request that does not say how many queue pairs it wants.
const defaultMaxQPs = 200

func (g *graph) detail(request control.Request) (d control.Detail, err error) {
	hosts, vertex := g.cluster.Hosts, request.Vertex
	count := len(hosts) + len(g.others)
	if vertex < 0 || vertex >= count {
		return d, fmt.Errorf("the fabric has no vertex %d: they are 0 to %d", vertex, count-1)
	}
	if vertex >= len(hosts) {
		n := g.others[vertex-len(hosts)]
		for i := range n.NumPorts() {
			d.Ports = append(d.Ports, detailPort(&n.Ports[i+1]))
		}
		return d, nil
	}
	h := hosts[vertex]
	for _, p := range h.Ports {
		d.Ports = append(d.Ports, detailPort(p))
	}
	if h.Nodes[0].Adapter != nil {
		d.QPs = g.detailQPs(h, cmp.Or(request.MaxQPs, defaultMaxQPs))
		d.Route = g.routeOf(h, request.QP)
	}
	return d, nil
}

func detailPort(p *fabric.Port) control.PortDetail {
	d := control.PortDetail{Rate: p.Rate.String()}
	if !p.IsRoCE() {
		d.LID = int(p.EndPort().LID)
	}
	addresses := p.Addresses()
	if len(addresses) > 0 {
		d.Address = addresses[0].String()
	}
	return d
}

func (g *graph) detailQPs(h *cluster.Host, limit int) (list []control.QPDetail) {
	peers := map[adapter.AHAttr]string{}
	for _, a := range h.Adapters() {
		for context := range a.Contexts() {
			for _, qp := range context.QPs() {
				if len(list) >= limit {
					return list
				}
				list = append(list, g.detailQP(qp, peers))
			}
		}
	}
	return list
}

// detailQP keeps in peers the hosts that it has looked up.
func (g *graph) detailQP(qp *adapter.QP, peers map[adapter.AHAttr]string) control.QPDetail {
	a := qp.Context.Adapter
	d := control.QPDetail{
		ID: a.Name + "/" + qp.Num.String(), Number: qp.Num.String(), Service: qp.Service.String(), State: qp.State().String(),
	}
	if qp.Context.Program != nil {
		d.PID = qp.Context.Program.PID
	}
	attr := qp.Query()
	if qp.Service == wire.UD || attr.DestQP == 0 {
		return d
	}
	to := adapter.AHAttr{DLID: attr.Path.DLID, DGID: attr.Path.DGID}
	port := a.Node.Port(attr.Path.Port)
	if port != nil && port.IsRoCE() {
		to.DLID = 0
	}
	if _, known := peers[to]; !known {
		peers[to] = g.hostAt(to)
	}
	d.Peer, d.PeerQP = peers[to], attr.DestQP.String()
	return d
}

func (g *graph) hostAt(to adapter.AHAttr) string {
	isRoCE, neighbour := to.DLID == 0, g.cluster.Fabric.Neighbour(to.DGID)
	for _, h := range g.cluster.Hosts {
		for _, p := range h.Ports {
			if isRoCE && p == neighbour || !isRoCE && !p.IsRoCE() && p.HasLID(to.DLID) {
				return h.Name
			}
		}
	}
	if isRoCE {
		return to.DGID.Addr().String()
	}
	return fmt.Sprintf("LID %d", to.DLID)
}
