package daemon

import (
	"cmp"
	"slices"
	"strings"

	"github.com/softib/softib/internal/cluster"
	"github.com/softib/softib/internal/daemon/control"
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/fault"
	"github.com/softib/softib/internal/wire"
)

// graph numbers a fabric's vertices and links: first the hosts, then the other nodes.
type graph struct {
	cluster  *cluster.Cluster
	faults   *fault.Injector
	others   []*fabric.Node
	portZero []control.End  // by the index of a node: its vertex, and the ports that the vertex has before the node's
	links    []*fabric.Port // one end of each, in the order of comparePorts
	sampled  int            // links in the last sample: growing the list costs more than filling it

	rates     []wire.Rate       // of the links when peerRates was worked out; zero for those that were down
	peerRates map[int]wire.Rate // of the links that run below their peers
}

// graph is made on first use and goes with the connection, so a fabric that nobody watches pays nothing.
func (c *client) graph() *graph {
	if c.cachedGraph == nil {
		c.cachedGraph = newGraph(c.fabric.cluster, c.fabric.faults)
	}
	return c.cachedGraph
}

func newGraph(c *cluster.Cluster, faults *fault.Injector) *graph {
	g := &graph{cluster: c, faults: faults, portZero: make([]control.End, len(c.Fabric.Nodes))}
	for vertex, h := range c.Hosts {
		earlier := 0
		for _, n := range h.Nodes {
			g.portZero[n.Index] = control.End{Vertex: vertex, Port: earlier}
			earlier += n.NumPorts()
		}
	}
	for _, n := range c.Fabric.Nodes {
		if n.Kind != fabric.Adapter {
			g.portZero[n.Index].Vertex = len(c.Hosts) + len(g.others)
			g.others = append(g.others, n)
		}
		for i := range n.Ports {
			p := &n.Ports[i]
			if p.Peer != nil && comparePorts(p, p.Peer) < 0 {
				g.links = append(g.links, p)
			}
		}
	}
	return g
}

func comparePorts(a, b *fabric.Port) int {
	return cmp.Or(cmp.Compare(a.Node.Index, b.Node.Index), cmp.Compare(a.Num, b.Num))
}

func (g *graph) vertexOf(n *fabric.Node) int { return g.portZero[n.Index].Vertex }

func (g *graph) endOf(p *fabric.Port) control.End {
	end := g.portZero[p.Node.Index]
	end.Port += int(p.Num)
	return end
}

// hopFrom returns the link of a port that has a cable, and which of its ends the port is.
func (g *graph) hopFrom(p *fabric.Port) control.Hop {
	link, isFirst := slices.BinarySearchFunc(g.links, p, comparePorts)
	if isFirst {
		return control.Hop{Link: link}
	}
	link, _ = slices.BinarySearchFunc(g.links, p.Peer, comparePorts)
	return control.Hop{Link: link, From: 1}
}

// describe reads only what is fixed when the fabric is built, so it runs outside the loop.
func (g *graph) describe() (any, error) {
	d := control.Graph{Links: make([][2]control.End, len(g.links))}
	for _, h := range g.cluster.Hosts {
		d.Vertices = append(d.Vertices, control.Vertex{
			Kind: "host", Name: h.Name, Description: h.Nodes[0].Description, ID: h.Name, Adapters: describeAdapters(h),
		})
	}
	for _, n := range g.others {
		v := control.Vertex{Kind: "switch", Name: shortName(n), Description: n.Description, ID: n.GUID.String()}
		if n.Kind == fabric.Router {
			v.Kind = "router"
		}
		d.Vertices = append(d.Vertices, v)
	}
	for i, p := range g.links {
		d.Links[i] = [2]control.End{g.endOf(p), g.endOf(p.Peer)}
	}
	return d, nil
}

func describeAdapters(h *cluster.Host) (list []control.Adapter) {
	for i, n := range h.Nodes {
		a := control.Adapter{Name: h.Slots[i].Name, Description: n.Description, GUID: n.GUID.String()}
		for num := 1; num < len(n.Ports); num++ {
			a.PortGUIDs = append(a.PortGUIDs, n.Ports[num].GUID.String())
		}
		list = append(list, a)
	}
	return list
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
