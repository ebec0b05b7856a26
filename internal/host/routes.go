package host

import (
	"cmp"
	"net"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/cluster"
	"github.com/softib/softib/internal/cm/rdmacm"
	"github.com/softib/softib/internal/wire"
)

// ipStack implements rdmacm.IPStack by asking the kernel. It starts the node, if a Go program outside is its first user.
type ipStack struct {
	hosts *Hosts
	host  *cluster.Host
}

// addressBook is what the kernel last said of a node's interfaces. Any change throws it away.
type addressBook struct {
	byIndex   map[int]rdmacm.Interface
	byAddress map[netip.Addr][]rdmacm.Interface
}

func (n *Node) addressBook() *addressBook {
	if n.addresses != nil {
		return n.addresses
	}
	book := &addressBook{byIndex: map[int]rdmacm.Interface{}, byAddress: map[netip.Addr][]rdmacm.Interface{}}
	// If a change interrupts either list, the kernel tells of that change too.
	links, _ := n.Links()
	addresses, _ := n.Netlink.AddrList(nil, netlink.FAMILY_ALL)
	for _, k := range links {
		book.byIndex[k.Index] = rdmacm.Interface{Name: k.Name, Index: k.Index, Port: k.Port, PKey: k.PKey}
	}
	for _, a := range addresses {
		book.byAddress[toAddr(a.IP)] = append(book.byAddress[toAddr(a.IP)], book.byIndex[a.LinkIndex])
	}
	n.addresses = book
	return book
}

// current returns the node, with every change that a program has made by now.
func (s ipStack) current() (*Node, error) {
	n, err := s.hosts.Start(s.host)
	if err == nil {
		n.noteChanges()
	}
	return n, err
}

func (s ipStack) InterfaceWith(ip netip.Addr, scope int) (rdmacm.Interface, bool) {
	n, err := s.current()
	if err != nil {
		s.hosts.warn(err)
		return rdmacm.Interface{}, false
	}
	owners := n.addressBook().byAddress[ip]
	i := slices.IndexFunc(owners, func(i rdmacm.Interface) bool { return scope == 0 || i.Index == scope })
	if i < 0 {
		return rdmacm.Interface{}, false
	}
	return owners[i], true
}

func (s ipStack) RouteTo(source, dst netip.Addr, index int) (rdmacm.Route, error) {
	n, err := s.current()
	if err != nil {
		return rdmacm.Route{}, err
	}
	found, err := n.Netlink.RouteGetWithOptions(dst.AsSlice(), &netlink.RouteGetOptions{SrcAddr: source.AsSlice(), OifIndex: index})
	if err != nil || len(found) == 0 {
		return rdmacm.Route{}, cmp.Or[error](err, unix.ENETUNREACH)
	}
	r := found[0]
	route := rdmacm.Route{
		Interface: n.addressBook().byIndex[r.LinkIndex],
		Source:    cmp.Or(source, toAddr(r.Src)), Gateway: toAddr(r.Gw), IsLocal: r.Type == unix.RTN_LOCAL,
	}
	if route.IsLocal {
		route.Interface, _ = s.InterfaceWith(dst, 0)
	}
	return route, nil
}

func (s ipStack) Owners(ip netip.Addr) (owners []rdmacm.Interface) {
	hs := s.hosts
	hs.Wake(hs.Cluster.HostAt(ip))
	for _, h := range hs.Cluster.Hosts {
		n := hs.nodes[h]
		if n != nil && !n.crashed {
			owners = append(owners, n.addressBook().byAddress[ip]...)
		}
	}
	return owners
}

func (s ipStack) Solicit(from rdmacm.Interface, ip netip.Addr) (wire.GID, bool) {
	n := s.hosts.nodes[s.host]
	if n == nil || n.Resolve == nil || !s.hosts.Cluster.MADs.HasGuests() {
		return wire.GID{}, false
	}
	return n.Resolve(from.Name, ip)
}

// toAddr returns an invalid address for nil.
func toAddr(ip net.IP) netip.Addr {
	address, _ := netip.AddrFromSlice(ip)
	return address.Unmap()
}
