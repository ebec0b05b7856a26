package machine

import (
	"fmt"
	"net"
	"net/netip"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/cluster"
	"github.com/softib/softib/internal/ethernet"
	"github.com/softib/softib/internal/wire"
)

// InterfacesVariable tells the shim of a node's interfaces, in the form of DescribeInterfaces.
const InterfacesVariable = "SOFTIB_INTERFACES"

const (
	// firstInterfaceIndex is beyond what the kernel is likely to have given to real interfaces. It must fit an
	// int16, in which Open MPI 5's launcher keeps it.
	firstInterfaceIndex = 32000
	datagramMTU         = 4092 // 4096, less the header of IP over InfiniBand
	ethernetAddressLen  = 6
)

// Interface is the network interface of a port.
type Interface struct {
	Name    string
	Index   int
	Address netip.Addr
	// LinkLocal is the IPv6 address by which rdma_cm also knows the port.
	LinkLocal netip.Addr
	MTU       int
	Hardware  net.HardwareAddr
}

// interfaceOf returns the interface of the port at an index of h.Ports.
func interfaceOf(h *cluster.Host, index int) Interface {
	p := h.Ports[index]
	i := Interface{Name: cluster.InterfaceName(index), Index: firstInterfaceIndex + index, Address: p.Address()}
	i.LinkLocal = p.LinkLocal()
	if h.Cluster.Namespaces {
		i.Index = cluster.NamespaceInterfaceIndex(index)
	}
	if link := h.Cluster.Netdev; link != nil {
		own := link.Interface()
		i.Name, i.Index, i.MTU, i.Hardware = own.Name, own.Index, own.MTU, own.HardwareAddr
	} else if p.IsRoCE() {
		const locallyAdministered = 0x02
		i.MTU, i.Hardware = ethernet.DefaultMTU(p.LinkMTU), append(net.HardwareAddr{locallyAdministered, 0}, i.Address.AsSlice()...)
	} else {
		// As in IPoIB: flags and a QP number, then the GID. No QP serves it.
		gid := wire.MakeGID(p.Prefix, p.GUID)
		i.MTU, i.Hardware = datagramMTU, append(make(net.HardwareAddr, 4), gid[:]...)
	}
	return i
}

// HardwareType returns the interface's ARPHRD number.
func (i Interface) HardwareType() int {
	if len(i.Hardware) == ethernetAddressLen {
		return unix.ARPHRD_ETHER
	}
	return unix.ARPHRD_INFINIBAND
}

// DescribeInterfaces lists a host's interfaces for interfaces.c. The one with
// the host's own address comes first, because sockets send from it.
func DescribeInterfaces(h *cluster.Host) string {
	if h.Cluster.Netdev != nil || h.Cluster.Namespaces {
		return "" // its interfaces are real
	}
	var words []string
	for index := range h.Ports {
		i := interfaceOf(h, index)
		word := fmt.Sprintf("%s,%d,%v,%v,%d,%v", i.Name, i.Index, i.Address, i.LinkLocal, i.MTU, i.Hardware)
		if i.Address == h.Address() {
			words = append([]string{word}, words...)
		} else {
			words = append(words, word)
		}
	}
	return strings.Join(words, " ")
}
