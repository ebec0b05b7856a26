package cluster

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/softib/softib/internal/fabric"
)

// Port finds a port by NODE:PORT. NODE is a host, whose ports are counted from
// 1 across its adapters, or any node's GUID or description.
func (c *Cluster) Port(name string) (*fabric.Port, error) {
	colon := strings.LastIndexByte(name, ':')
	num, err := strconv.Atoi(name[colon+1:])
	if colon <= 0 || err != nil {
		return nil, fmt.Errorf("%q is not NODE:PORT, such as node1:1", name)
	}
	ports, err := c.Ports(name[:colon])
	if err != nil {
		return nil, err
	}
	if num < 1 || num > len(ports) {
		return nil, fmt.Errorf("%q has no port %d: its ports are 1 to %d", name[:colon], num, len(ports))
	}
	return ports[num-1], nil
}

// Ports returns the ports of a host or a switch, named as for Port.
func (c *Cluster) Ports(name string) ([]*fabric.Port, error) {
	if h := c.byName[name]; h != nil {
		return h.Ports, nil
	}
	var found *fabric.Node
	for _, n := range c.Fabric.Nodes {
		// Managed switches describe themselves as "MF0;name:model/unit".
		if strings.TrimSpace(n.Description) != name && !strings.HasPrefix(n.Description, "MF0;"+name+":") {
			continue
		}
		if found != nil {
			return nil, fmt.Errorf("%q describes both %v and %v; give the GUID instead", name, found.GUID, n.GUID)
		}
		found = n
	}
	if found == nil {
		found = c.nodeWithGUID(name)
	}
	h := c.hostResolving(name)
	if found == nil && h != nil {
		return h.Ports, nil
	}
	if found == nil {
		return nil, fmt.Errorf("the fabric has no node or switch %q; softib topology lists them", name)
	}
	ports := make([]*fabric.Port, found.NumPorts())
	for i := range ports {
		ports[i] = &found.Ports[i+1]
	}
	return ports, nil
}

// SetLink pulls or restores the cable in a port. The built-in manager has
// rerouted when it returns.
func (c *Cluster) SetLink(p *fabric.Port, up bool) error {
	if p.Peer == nil {
		return fmt.Errorf("%v has no cable", p)
	}
	c.SetLinks([]*fabric.Port{p}, up)
	return nil
}

// SetLinks is SetLink for several ports at once. It passes over those that have no cable.
func (c *Cluster) SetLinks(ports []*fabric.Port, up bool) {
	for _, p := range ports {
		if up {
			p.Plug()
		} else {
			p.Pull()
		}
	}
	c.Sweep()
}

// Sweep has the built-in manager, if there is one, route round the links that have changed.
func (c *Cluster) Sweep() {
	if c.sm != nil {
		c.sm.Sweep()
	}
}
