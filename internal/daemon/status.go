package daemon

import (
	"net/netip"
	"os"

	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/cluster"
	"github.com/softib/softib/internal/cm/rdmacm"
	"github.com/softib/softib/internal/daemon/control"
	"github.com/softib/softib/internal/fabric"
)

func (d *daemon) status() control.Status {
	c := d.fabric.cluster
	s := control.Status{
		Fabric: d.place.Name(), PID: os.Getpid(), Lifetime: d.lifetime, Shape: d.shape,
		Bytes: c.Fabric.Delivered, LinkBytes: c.Fabric.Payload.Total, Memory: d.fabric.memoryUsage(),
		Nodes: make([]control.NodeStatus, len(c.Hosts)), Programs: d.programs(), Unhealthy: unhealthyPorts(c),
	}
	if c.Fabric.Timing != nil {
		s.NeededSlowdown = c.Fabric.Timing.NeededSlowdown()
	}
	for i, h := range c.Hosts {
		s.Nodes[i] = hostStatus(h)
	}
	return s
}

func unhealthyPorts(c *cluster.Cluster) []control.PortHealth {
	list := []control.PortHealth{}
	check := func(node string, number int, p *fabric.Port) {
		errors := p.Errors()
		if errors == nil && !p.IsDegraded() {
			return
		}
		health := control.PortHealth{Node: node, GUID: p.Node.GUID.String(), Port: number, Rate: p.Rate.String(), Errors: errors}
		if p.IsDegraded() {
			health.FullRate = p.FullRate().String()
		}
		list = append(list, health)
	}
	for _, h := range c.Hosts {
		for i, p := range h.Ports {
			check(h.Name, i+1, p)
		}
	}
	for _, n := range c.Fabric.Nodes {
		if n.Kind != fabric.Switch {
			continue
		}
		name := shortName(n)
		for i := range n.Ports {
			check(name, i, &n.Ports[i])
		}
	}
	return list
}

func (d *daemon) programs() []control.ProgramStatus {
	list := []control.ProgramStatus{}
	for _, p := range d.fabric.programs.List() {
		list = append(list, control.ProgramStatus{PID: p.PID, Name: p.Name, Node: p.Host.Name, Memory: p.Memory})
	}
	for _, g := range d.fabric.guests {
		list = append(list, control.ProgramStatus{PID: g.PID, Name: g.Name, Node: g.Node, Memory: g.memoryUsage(), IsGuest: true})
	}
	return list
}

func hostStatus(h *cluster.Host) control.NodeStatus {
	ids := h.CMIDs()
	s := control.NodeStatus{Name: h.Name, Hostname: h.Hostname, CMIDs: len(ids), Listeners: []string{}}
	for _, id := range ids {
		source := id.Source()
		if id.State() == rdmacm.StateListen {
			s.Listeners = append(s.Listeners, netip.AddrPortFrom(source.IP, source.PortNumber()).String())
		}
	}
	ports := 0
	for i, node := range h.Nodes {
		a := control.AdapterStatus{Name: h.Slots[i].Name, GUID: node.GUID.String()}
		if attached, ok := node.Adapter.(*adapter.Adapter); ok {
			n := attached.Counts()
			a.Objects = control.Objects{Contexts: n.Contexts, PDs: n.PDs, MRs: n.MRs, CQs: n.CQs, QPs: n.QPs, SRQs: n.SRQs}
		}
		for range node.NumPorts() {
			a.Ports = append(a.Ports, portStatus(h, ports))
			ports++
		}
		s.Adapters = append(s.Adapters, a)
	}
	return s
}

func portStatus(h *cluster.Host, index int) control.PortStatus {
	p := h.Ports[index]
	s := control.PortStatus{
		Port: int(p.Num), State: p.State.String(), Rate: p.Rate.String(),
		Interface: cluster.InterfaceName(index), Address: p.Address().String(),
		SentBytes: p.Counters.XmitOctets, ReceivedBytes: p.Counters.RcvOctets,
	}
	if link := h.Cluster.Netdev; link != nil {
		s.Interface = link.Interface().Name
	}
	if !p.IsRoCE() {
		s.LID = int(p.LID)
	}
	return s
}
