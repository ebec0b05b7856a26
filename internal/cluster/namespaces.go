package cluster

import (
	"fmt"
	"net/netip"
	"strings"
)

// NamespaceInterfaceIndex returns the ifindex that the interface at an index of Host.Ports has in the host's namespace.
func NamespaceInterfaceIndex(index int) int {
	const first = 3 // after lo and eth0
	return first + index
}

// ManagementAddress returns the address of the host's eth0. It is invalid unless the hosts have namespaces.
func (h *Host) ManagementAddress() netip.Addr {
	if !h.Cluster.Namespaces {
		return netip.Addr{}
	}
	return addOffset(ManagementNetwork.Addr(), 1+h.index)
}

// HostAt returns the host that has an address, on a port or on eth0, or nil.
func (c *Cluster) HostAt(address netip.Addr) *Host {
	address = address.Unmap()
	if c.Namespaces && ManagementNetwork.Contains(address) {
		return ownerOf(address, c.Hosts)
	}
	port := c.addresses.PortAt(address)
	if port == nil {
		return nil
	}
	return c.hostOf(port.Node)
}

// NamespaceHostsFile returns the hosts' lines of /etc/hosts when they have namespaces. A host's name stands for its
// eth0. As on many clusters, NAME-ib0 stands for its ib0.
func (c *Cluster) NamespaceHostsFile() []byte {
	text := c.HostsFile(func(h *Host) []netip.Addr { return []netip.Addr{h.ManagementAddress()} })
	for _, h := range c.Hosts {
		short, _, _ := strings.Cut(h.Hostname, ".")
		for i, p := range h.Ports {
			name := short + "-" + InterfaceName(i)
			if c.hostResolving(name) == nil {
				text = fmt.Appendf(text, "%v %s\n", p.Address(), name)
			}
		}
	}
	return text
}

// hostOfInterfaceName returns the host of a name such as node1-ib0 in NamespaceHostsFile, or nil.
func (c *Cluster) hostOfInterfaceName(name string) *Host {
	dash := strings.LastIndexByte(name, '-')
	if !c.Namespaces || dash < 0 {
		return nil
	}
	h := c.hostResolving(name[:dash])
	for i := 0; h != nil && i < len(h.Ports); i++ {
		if name[dash+1:] == InterfaceName(i) {
			return h
		}
	}
	return nil
}
