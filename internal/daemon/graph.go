package daemon

import (
	"fmt"
	"strings"
	"time"

	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/cluster"
	"github.com/softib/softib/internal/daemon/control"
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/wire"
)

const (
	maxSampledEntries = 200
	maxDetailedQPs    = 200
)

// graph numbers a fabric's vertices and links: first the hosts, then the other nodes.
type graph struct {
	cluster *cluster.Cluster
	others  []*fabric.Node
	links   []*fabric.Port // one end of each
	sampled int            // links in the last sample: growing the list costs more than filling it
}

// graph is made on first use and goes with the connection, so a fabric that nobody watches pays nothing.
func (c *client) graph() *graph {
	if c.cachedGraph == nil {
		c.cachedGraph = newGraph(c.fabric.cluster)
	}
	return c.cachedGraph
}

func newGraph(c *cluster.Cluster) *graph {
	g := &graph{cluster: c}
	for _, n := range c.Fabric.Nodes {
		if n.Kind != fabric.Adapter {
			g.others = append(g.others, n)
		}
		for i := range n.Ports {
			p := &n.Ports[i]
			if peer := p.Peer; peer != nil && (peer.Node.Index > n.Index || peer.Node == n && peer.Num > p.Num) {
				g.links = append(g.links, p)
			}
		}
	}
	return g
}

// describe reads only what is fixed when the fabric is built, so it runs outside the loop.
func (g *graph) describe() (any, error) {
	d := control.Graph{Links: make([][2]control.End, len(g.links))}
	portZero := make([]control.End, len(g.cluster.Fabric.Nodes))
	for _, h := range g.cluster.Hosts {
		earlier := 0
		for _, n := range h.Nodes {
			portZero[n.Index] = control.End{Vertex: len(d.Vertices), Port: earlier}
			earlier += n.NumPorts()
		}
		d.Vertices = append(d.Vertices, control.Vertex{Kind: "host", Name: h.Name, Description: h.Nodes[0].Description, ID: h.Name})
	}
	for _, n := range g.others {
		portZero[n.Index].Vertex = len(d.Vertices)
		v := control.Vertex{Kind: "switch", Name: shortName(n), Description: n.Description, ID: n.GUID.String()}
		if n.Kind == fabric.Router {
			v.Kind = "router"
		}
		d.Vertices = append(d.Vertices, v)
	}
	for i, p := range g.links {
		for side, end := range [...]*fabric.Port{p, p.Peer} {
			d.Links[i][side] = portZero[end.Node.Index]
			d.Links[i][side].Port += int(end.Num)
		}
	}
	return d, nil
}

// shortName takes the name out of a managed switch's "MF0;name:model/unit".
func shortName(n *fabric.Node) string {
	name := strings.TrimSpace(n.Description)
	if rest, managed := strings.CutPrefix(name, "MF0;"); managed {
		name, _, _ = strings.Cut(rest, ":")
	}
	if name == "" {
		return n.GUID.String()
	}
	return name
}

func (c *client) sample() control.Sample {
	g, entries := c.graph(), c.fabric.log().Entries()
	s := control.Sample{
		Time: time.Now(), Bytes: g.cluster.Fabric.Delivered, Programs: c.programs(),
		Why: entries[max(0, len(entries)-maxSampledEntries):], Faulty: map[int]string{},
	}
	s.Links = make([]control.LinkSample, 0, g.sampled)
	for i, p := range g.links {
		link, isNotable := sampleLink(i, p)
		if isNotable {
			s.Links = append(s.Links, link)
		}
	}
	g.sampled = len(s.Links)
	for i, h := range g.cluster.Hosts {
		if h.Nodes[0].Adapter != nil {
			s.Hosts = append(s.Hosts, sampleHost(i, h))
		}
		state := c.fabric.faults.NodeState(h)
		if state != "" {
			s.Faulty[i] = state
		}
	}
	return s
}

// sampleLink also reports whether the link differs from one that is active and has never been used.
func sampleLink(index int, p *fabric.Port) (link control.LinkSample, isNotable bool) {
	state := min(p.State, p.Peer.State)
	link = control.LinkSample{
		Link: index, State: state.String(), Errors: [2]map[string]uint64{p.Errors(), p.Peer.Errors()},
		Ends: [2]control.PortSample{samplePort(p), samplePort(p.Peer)},
	}
	if p.Pulled() {
		link.State = "PULLED"
	}
	if p.IsDegraded() {
		link.Degraded = p.Rate.String()
	}
	hasErrors := link.Errors[0] != nil || link.Errors[1] != nil
	return link, state != fabric.Active || hasErrors || link.Degraded != "" || link.Ends != [2]control.PortSample{}
}

func samplePort(p *fabric.Port) control.PortSample {
	n := &p.Counters
	return control.PortSample{
		SentBytes: n.XmitOctets, SentPackets: n.XmitPackets, ReceivedBytes: n.RcvOctets, ReceivedPackets: n.RcvPackets,
		Discards: n.RcvErrors + n.XmitDiscards + n.RelayErrors + n.XmitConstraintErrors + n.RcvConstraintErrors, Downed: n.LinkDowned,
	}
}

func sampleHost(vertex int, h *cluster.Host) control.HostSample {
	s := control.HostSample{Vertex: vertex}
	for _, a := range h.Adapters() {
		n, sum := a.Counts(), &s.Objects
		*sum = control.Objects{
			Contexts: sum.Contexts + n.Contexts, PDs: sum.PDs + n.PDs, MRs: sum.MRs + n.MRs,
			CQs: sum.CQs + n.CQs, QPs: sum.QPs + n.QPs, SRQs: sum.SRQs + n.SRQs,
		}
		for i := range a.Node.NumPorts() {
			counted := a.TransportCounters(fabric.PortNum(i + 1))
			s.Retransmits += counted.Retransmits
			s.Timeouts += counted.Timeouts
			s.RNRNaks += counted.RNRNaks
			s.RetriesExceeded += counted.RetryExceeded + counted.RNRExceeded
		}
	}
	return s
}

func (g *graph) detail(vertex int) (d control.Detail, err error) {
	hosts := g.cluster.Hosts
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
		d.QPs = g.detailQPs(h)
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

func (g *graph) detailQPs(h *cluster.Host) (list []control.QPDetail) {
	peers := map[adapter.AHAttr]string{}
	for _, a := range h.Adapters() {
		for context := range a.Contexts() {
			for _, qp := range context.QPs() {
				if len(list) == maxDetailedQPs {
					return list
				}
				d := control.QPDetail{PID: context.Program.PID, Number: qp.Num.String(), Service: qp.Service.String(), State: qp.State().String()}
				attr := qp.Query()
				if qp.Service != wire.UD && attr.DestQP != 0 {
					to := adapter.AHAttr{DLID: attr.Path.DLID, DGID: attr.Path.DGID}
					port := context.Adapter.Node.Port(attr.Path.Port)
					if port != nil && port.IsRoCE() {
						to.DLID = 0
					}
					if _, known := peers[to]; !known {
						peers[to] = g.hostAt(to)
					}
					d.Peer, d.PeerQP = peers[to], attr.DestQP.String()
				}
				list = append(list, d)
			}
		}
	}
	return list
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
