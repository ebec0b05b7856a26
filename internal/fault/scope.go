package fault

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/softib/softib/internal/cluster"
	"github.com/softib/softib/internal/fabric"
)

// scope is the part of the fabric that a rule names. With no node it is every host's adapters.
type scope struct {
	host  *cluster.Host // nil for a switch, or for everywhere
	nodes []*fabric.Node
	ports []*fabric.Port
}

// place finds the nodes that a new rule names, and refuses a rule that could do nothing there.
func (in *Injector) place(r *rule) (err error) {
	if r.kind == partition {
		r.scope, r.peers, err = in.findSides(&r.spec)
		return err
	}
	if r.scope, err = in.findScope(r.node, r.port); err != nil {
		return err
	}
	if r.peer != "" {
		if r.peers, err = in.findScope(r.peer, 0); err != nil {
			return err
		}
	}
	switch {
	case r.scope.host == nil && r.node != "" && (r.isInAdapter() || r.kind == event):
		return fmt.Errorf("%v has no adapter for %s to act on", r.scope.nodes[0], r.kind)
	case r.kind == linkDown && !slices.ContainsFunc(r.scope.ports, hasCable):
		return errors.New("there is no cable to pull")
	case (r.kind == dirty || r.kind == retrain) && !slices.ContainsFunc(r.scope.ports, hasCable):
		return errors.New("there is no cable there")
	case r.kind == retrain:
		return r.checkSlower()
	case r.kind == counter:
		return in.findCounter(r)
	case r.kind == moveGIDs && !slices.ContainsFunc(r.scope.ports, hasAddressGIDs):
		return errors.New("only an adapter's RoCE port has GIDs that can move; try --link-layer roce")
	}
	return nil
}

func (in *Injector) findScope(name string, port int) (p scope, err error) {
	c := in.cluster
	switch {
	case name == "":
		for _, h := range c.Hosts {
			if port == 0 {
				p.ports = append(p.ports, h.Ports...)
			} else if port <= len(h.Ports) {
				p.ports = append(p.ports, h.Ports[port-1])
			}
		}
		if len(p.ports) == 0 {
			err = fmt.Errorf("no node has a port %d", max(port, 1))
		}
		return p, err
	case port == 0:
		if p.ports, err = c.Ports(name); err != nil {
			return p, in.suggestNode(name, err)
		}
	default:
		one, err := c.Port(name + ":" + strconv.Itoa(port))
		if err != nil {
			return p, in.suggestNode(name, err)
		}
		p.ports = []*fabric.Port{one}
	}
	for _, port := range p.ports {
		p.nodes = append(p.nodes, port.Node)
	}
	p.nodes = slices.Compact(p.nodes)
	if len(p.nodes) == 0 {
		return p, fmt.Errorf("%q has no port", name)
	}
	i := slices.IndexFunc(c.Hosts, func(h *cluster.Host) bool { return slices.Contains(h.Nodes, p.nodes[0]) })
	if i >= 0 {
		p.host = c.Hosts[i]
	}
	return p, nil
}

// suggestNode adds the nearest name to the error about a name that nothing has.
func (in *Injector) suggestNode(name string, err error) error {
	const longest = 64 // of a node's description
	_, missing := in.cluster.Ports(name)
	if missing == nil || len(name) > longest {
		return err
	}
	if strings.Contains(name, "+") {
		return fmt.Errorf("%q names several nodes, which only partition takes; give a rule for each", name)
	}
	var names []string
	for _, h := range in.cluster.Hosts {
		names = append(names, h.Name)
	}
	for _, n := range in.cluster.Fabric.Nodes {
		if n.Kind != fabric.Adapter {
			names = append(names, n.Name)
		}
	}
	near := nearest(name, names)
	if near != name {
		return fmt.Errorf("%w; did you mean %q?", err, near)
	}
	return err
}

// whole widens a scope to its host or switch.
func (p scope) whole() scope {
	if p.host != nil {
		return scope{p.host, p.host.Nodes, p.host.Ports}
	}
	return scope{nodes: p.nodes, ports: portsOf(p.nodes[0])}
}

func portsOf(n *fabric.Node) (ports []*fabric.Port) {
	for i := 1; i < len(n.Ports); i++ {
		ports = append(ports, &n.Ports[i])
	}
	return ports
}
