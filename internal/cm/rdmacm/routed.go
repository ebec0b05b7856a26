package rdmacm

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/why"
	"github.com/softib/softib/internal/wire"
)

// IPStack has the interfaces and routes of a host with a network namespace of its own.
type IPStack interface {
	// InterfaceWith finds the host's interface that has an address. A scope other than 0 is the index that it must have.
	InterfaceWith(ip netip.Addr, scope int) (Interface, bool)
	// RouteTo looks up a route. The source may be invalid, and the index of the interface to leave by may be 0.
	RouteTo(source, dst netip.Addr, index int) (Route, error)
	// Owners lists the interfaces of all hosts that have an address.
	Owners(ip netip.Addr) []Interface
	// Solicit asks an interface's link for an address that a guest may have, and returns its GID once that has answered.
	Solicit(from Interface, ip netip.Addr) (_ wire.GID, ok bool)
}

// Interface is a network interface.
type Interface struct {
	Name  string
	Index int
	Port  *fabric.Port // nil unless it belongs to an adapter
	PKey  wire.PKey    // 0 unless it is a child
}

// Route says how a host reaches an address.
type Route struct {
	Interface
	Source  netip.Addr
	Gateway netip.Addr // invalid if the destination is on the link
	// IsLocal says that the destination is the host's own. Interface is then the one that has it.
	IsLocal bool
}

func (i Interface) partition() wire.PKey { return cmp.Or(i.PKey, i.Port.PKey(0)) | wire.FullMember }

// scopeOf returns the index of the interface to which an address is confined, or 0 (cma_check_linklocal).
func scopeOf(a Addr) int {
	if a.Family == IPv6 && (a.IP.IsLinkLocalUnicast() || a.IP.IsLinkLocalMulticast()) {
		return int(uint32(a.Scope))
	}
	return 0
}

// usesRoutes reports whether the host's own IP stack decides what an address means.
func (h *Host) usesRoutes(a Addr) bool { return h.IP != nil && a.Family != AFIB && !h.isAnyAddr(a) }

// portOfInterface returns the port of the interface that has an address (rdma_translate_ip in addr.c).
func (h *Host) portOfInterface(a Addr) (*fabric.Port, error) {
	i, found := h.IP.InterfaceWith(a.IP.Unmap(), scopeOf(a))
	switch {
	case !found:
		return nil, why.Errorf(unix.EADDRNOTAVAIL, "bind to %v: no interface of %s has that address", a, h.name)
	case !h.has(i.Port):
		return nil, why.Errorf(unix.ENODEV, "bind to %v: that is the address of %s, %s", a, i.Name, noAdapter)
	}
	return i.Port, nil
}

const noAdapter = "which has no RDMA adapter; a node's name stands for its eth0, so use NODE-ib0, or what softib addr NODE prints"

// resolveByRoute is resolveGIDs for a host with its own routes. It follows addr_resolve in addr.c.
func (id *ID) resolveByRoute() error {
	h, dst := id.host, id.dst
	route, err := id.findRoute()
	switch {
	case err != nil:
		return why.Errorf(why.Errno(err), "resolve %v: %s has no route to it: %v", dst, h.name, err)
	case !h.has(route.Port):
		return why.Errorf(unix.ENODEV, "resolve %v: the route of %s leads through %s, %s", dst, h.name, route.Name, noAdapter)
	case id.space == IPoIB && route.Port.IsRoCE():
		return why.Errorf(unix.EINVAL, "resolve %v: the IPoIB port space needs InfiniBand, and %v is RoCE", dst, route.Port)
	}
	dgid := dst.GID()
	if route.IsLocal {
		dgid = gidFor(route.Port, dst.IP)
	} else if !dst.IP.Unmap().IsMulticast() {
		dgid, err = h.resolveNextHop(route, dst)
		if err != nil {
			return why.Errorf(unix.ETIMEDOUT, "resolve %v: no answer on %s: %v", dst, route.Name, err)
		}
	}
	if id.port == nil {
		id.src.IP = route.Source
		if dst.Family == IPv6 {
			id.src.IP = netip.AddrFrom16(route.Source.As16())
		}
		id.attach(route.Port, id.src)
		id.pkey = route.partition()
	}
	id.dgid = dgid
	return nil
}

// findRoute confines a bound ID to the interface of its address, as its bound_dev_if does.
func (id *ID) findRoute() (Route, error) {
	stack, dst := id.host.IP, id.dst.IP.Unmap()
	source, index := id.src.IP.Unmap(), scopeOf(id.dst)
	if source.IsUnspecified() {
		return stack.RouteTo(netip.Addr{}, dst, index)
	}
	if bound, ok := stack.InterfaceWith(source, scopeOf(id.src)); ok && id.port != nil {
		index = bound.Index
	}
	return stack.RouteTo(source, dst, index)
}

// resolveNextHop returns the GID that a route's packets go to. The addresses of softib's nodes are known
// without asking. A guest's are its own affair, and are found by ARP or neighbour discovery.
func (h *Host) resolveNextHop(route Route, dst Addr) (wire.GID, error) {
	hop := cmp.Or(route.Gateway, dst.IP.Unmap())
	remote, err := h.findNeighbour(route.Interface, hop)
	if err != nil {
		gid, answered := h.IP.Solicit(route.Interface, hop)
		if answered {
			return gid, nil
		}
		return wire.GID{}, err
	}
	if err := route.Port.CheckScope(route.Source.As16(), remote); err != nil {
		return wire.GID{}, err
	}
	if remote.IsRoCE() {
		return dst.GID(), nil
	}
	return gidFor(remote, dst.IP), nil
}

// findNeighbour returns the port that would answer ARP or neighbour discovery for an address on an interface.
func (h *Host) findNeighbour(from Interface, ip netip.Addr) (*fabric.Port, error) {
	err := fmt.Errorf("no node has the address %v; softib addr NODE prints a node's", ip)
	for _, owner := range h.IP.Owners(ip) {
		if owner.Port == nil {
			continue
		}
		err = checkLink(from, owner)
		if err == nil {
			return owner.Port, nil
		}
	}
	return nil, err
}

// checkLink says why two interfaces cannot exchange packets, or returns nil.
func checkLink(from, to Interface) error {
	for _, port := range []*fabric.Port{from.Port, to.Port} {
		if port.State != fabric.Active {
			return errors.New(port.WhyNotActive())
		}
	}
	pkey := from.partition()
	switch {
	case from.Port.Layer != to.Port.Layer, from.Port != to.Port && from.Port.Trace(to.Port.LID) != to.Port:
		return fmt.Errorf("%v does not lead to %v", from.Port, to.Port)
	case to.partition() != pkey:
		return fmt.Errorf("that is in partition %v, and %s of %s in %v", pkey, to.Name, to.Port.Node.Name, to.partition())
	case !isFullMember(from.Port, pkey) && !isFullMember(to.Port, pkey):
		return fmt.Errorf("neither %v nor %v is a full member of partition %v", from.Port, to.Port, pkey)
	}
	return nil
}

func isFullMember(port *fabric.Port, pkey wire.PKey) bool {
	index := port.FindPKey(pkey)
	return index >= 0 && port.PKey(index) == pkey
}
