package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/cm/rdmacm"
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/topology"
	"github.com/softib/softib/internal/why"
)

// Network holds the addresses of the hosts' ports. It is part of loopback, so
// programs reach each other over TCP with no set-up.
var Network = netip.MustParsePrefix("127.77.0.0/16")

// maxAddresses leaves out the network's own address and its broadcast address.
const maxAddresses = 1<<16 - 2

// A Host is a machine that programs run on.
type Host struct {
	Name string
	// Hostname is Name, unless that is not a valid host name or is too like another host's.
	Hostname string
	Cluster  *Cluster
	Nodes    []*fabric.Node // the fabric's node for each of its adapters
	// Ports are those of all its adapters in turn. Port i has the interface
	// InterfaceName(i), and the command line calls it NAME:i+1.
	Ports []*fabric.Port
	// Slots has the name and the NUMA node of the device for each of Nodes.
	Slots []topology.Slot
	// Guest is the virtual machine that has the host's adapters, or nil.
	Guest *why.Program

	index   int      // in Cluster.Hosts
	aliases []string // other names that resolve to it
	bootID  string   // empty until BootID
	rdmacm  *rdmacm.Host
	rosters map[string]*roster // by the programs' name

	adapters []*adapter.Adapter // nil until Adapters
}

// CheckNoGuest refuses a program or a second guest the adapters that a virtual machine has.
func (h *Host) CheckNoGuest() error {
	if h.Guest == nil {
		return nil
	}
	return fmt.Errorf("%s is in use by a guest (pid %d), which has its adapter: end that virtual machine, or choose another node with --node",
		h.Name, h.Guest.PID)
}

// InterfaceName returns the name of the network interface at an index of Host.Ports.
func InterfaceName(index int) string { return "ib" + strconv.Itoa(index) }

// Address returns the IP address of the host's first port that has a cable, or
// failing that, of its first port.
func (h *Host) Address() netip.Addr {
	cabled := slices.IndexFunc(h.Ports, func(p *fabric.Port) bool { return p.Peer != nil })
	return h.Ports[max(0, cabled)].Address()
}

func (c *Cluster) addHosts(t *topology.Topology) error {
	hosts := t.Hosts()
	c.byName = make(map[string]*Host, len(hosts))
	c.byNode = make([]*Host, len(c.Fabric.Nodes))
	all := make([]Host, len(hosts))
	for i, described := range hosts {
		h := &all[i]
		h.Name, h.Cluster, h.index = described.Name, c, i
		if err := c.fillSlots(h, t, described.Adapters); err != nil {
			return err
		}
		for j, index := range described.Adapters {
			n := c.Fabric.Nodes[index]
			n.Name = h.Name
			if len(described.Adapters) > 1 {
				n.Name += " " + h.Slots[j].Name
			}
			h.Nodes, c.byNode[index] = append(h.Nodes, n), h
			for num := 1; num < len(n.Ports); num++ {
				p := &n.Ports[num]
				h.Ports, c.byAddress = append(h.Ports, p), append(c.byAddress, p)
			}
		}
		if len(c.byAddress) > maxAddresses {
			return fmt.Errorf("the adapters have more ports than the %d addresses of %v", maxAddresses, Network)
		}
		c.Fabric.AddHost(h.Nodes)
		c.Hosts, c.byName[h.Name] = append(c.Hosts, h), h
	}
	c.nameHosts()
	return nil
}

func (c *Cluster) assignAddresses(t *topology.Topology) error {
	if err := c.readGivenIPs(t); err != nil {
		return err
	}
	if c.Namespaces {
		return c.planSubnets()
	}
	if len(c.givenIPs) > 0 {
		c.Warnings = append(c.Warnings, fmt.Sprintf("the topology's ip addresses are used only with --namespaces, so the ports are in %v", Network))
	}
	for i, p := range c.byAddress {
		p.AddAddress(addOffset(Network.Addr(), 1+i))
	}
	return nil
}

// PortAt returns the port that has an IP address, or nil.
func (c *Cluster) PortAt(address netip.Addr) *fabric.Port {
	address = address.Unmap()
	if c.Namespaces {
		return c.subnets.portAt[address]
	}
	if !Network.Contains(address) {
		return nil
	}
	return ownerOf(address, c.byAddress)
}

// ownerOf returns the owner of an address in a /16 whose addresses were given out in order, from the first on, or nil.
func ownerOf[T any](address netip.Addr, owners []*T) *T {
	octets := address.As4()
	index := int(octets[2])<<8 + int(octets[3]) - 1
	if index < 0 || index >= len(owners) {
		return nil
	}
	return owners[index]
}

// Host finds a host by its name, its host name or one of its addresses, or by the GUID
// of one of its adapters or ports. The empty name stands for the first host.
func (c *Cluster) Host(name string) (*Host, error) {
	if len(c.Hosts) == 0 {
		return nil, errors.New("the fabric has no adapter, so there is no node to run on")
	}
	if name == "" {
		first := slices.IndexFunc(c.Hosts, func(h *Host) bool { return !topology.IsAggregationNode(h.Nodes[0].Description) })
		return c.Hosts[max(0, first)], nil
	}
	h := cmp.Or(c.byName[name], c.hostResolving(name), c.hostOfInterfaceName(name))
	if address, err := netip.ParseAddr(name); h == nil && err == nil {
		h = c.HostAt(address.WithZone(""))
	}
	if h == nil {
		h = c.hostOf(c.nodeWithGUID(name))
	}
	if h == nil {
		return nil, fmt.Errorf("the fabric has no node %q; its nodes are %s", name, c.someNames())
	}
	return h, nil
}

// hostOf returns nil for a node that is nil, or that belongs to no host.
func (c *Cluster) hostOf(n *fabric.Node) *Host {
	if n == nil || n.Index >= len(c.byNode) {
		return nil
	}
	return c.byNode[n.Index]
}

// nodeWithGUID finds a node by its own GUID or else by one of its ports'.
func (c *Cluster) nodeWithGUID(text string) *fabric.Node {
	guid, err := topology.ParseGUID(text)
	if err != nil {
		return nil
	}
	if i := slices.IndexFunc(c.Fabric.Nodes, func(n *fabric.Node) bool { return n.GUID == guid }); i >= 0 {
		return c.Fabric.Nodes[i]
	}
	for p := range c.Fabric.EndPorts() {
		if p.GUID == guid {
			return p.Node
		}
	}
	return nil
}

func (c *Cluster) someNames() string {
	const shown = 8
	var names []string
	for _, h := range c.Hosts[:min(shown, len(c.Hosts))] {
		names = append(names, h.Name)
	}
	list := strings.Join(names, ", ")
	if more := len(c.Hosts) - shown; more > 0 {
		list += fmt.Sprintf(" and %d more", more)
	}
	return list
}
