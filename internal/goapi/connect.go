package goapi

import (
	"cmp"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"syscall"

	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/cluster"
	"github.com/softib/softib/internal/cm"
	"github.com/softib/softib/internal/cm/rdmacm"
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/why"
)

// CreateID makes the rdma_cm ID that the other commands of this file take.
type CreateID struct {
	ForGroup bool `json:"for_group"`

	Handle Handle `json:"handle"`
}

func (c *CreateID) run(s *Session) (err error) {
	space, qpType := rdmacm.TCP, cm.RC
	if c.ForGroup {
		space, qpType = rdmacm.UDP, cm.UD
	}
	conn := &connection{session: s}
	if conn.id, err = s.host.RDMACM().NewID(space, qpType, s.peer.Program, conn.onEvent); err == nil {
		conn.handle = s.add(conn)
		c.Handle = conn.handle
	}
	return err
}

// parseAddress reads HOST:PORT, where the host is an IP address, a node, localhost or empty.
// For a node, choose picks one of its addresses.
func (s *Session) parseAddress(address string, choose func(h *cluster.Host, number uint16) netip.Addr) (netip.AddrPort, error) {
	host, portText, splitErr := net.SplitHostPort(address)
	port, err := strconv.ParseUint(portText, 10, 16)
	if splitErr != nil || err != nil {
		return netip.AddrPort{}, invalid("%.100q is not HOST:PORT, with a port from 0 to 65535", address)
	}
	ip, err := netip.ParseAddr(host)
	switch {
	case err == nil:
	case host == "":
		ip = netip.IPv4Unspecified()
	case host == "localhost":
		ip = choose(s.host, uint16(port))
	default:
		node, err := s.cluster.Host(host)
		if err != nil {
			return netip.AddrPort{}, why.Errorf(syscall.EHOSTUNREACH, "%v", err)
		}
		ip = choose(node, uint16(port))
	}
	return netip.AddrPortFrom(ip.Unmap().WithZone(""), uint16(port)), nil
}

// addressOn returns the address by which some ports of a device know a host.
func addressOn(h *cluster.Host, from []*fabric.Port) netip.Addr {
	for _, local := range from {
		if slices.Contains(h.Ports, local) && local.State == fabric.Active {
			return local.Address()
		}
		i := slices.IndexFunc(h.Ports, local.Reaches)
		if i >= 0 {
			return h.Ports[i].Address()
		}
	}
	return h.Address()
}

// listenerOn is addressOn for a connection to a port number. It prefers an address on which something listens,
// as a client does that tries each address of a name in turn.
func listenerOn(h *cluster.Host, number uint16, from []*fabric.Port) netip.Addr {
	for _, p := range h.Ports {
		isReached := slices.ContainsFunc(from, func(local *fabric.Port) bool { return local.Reaches(p) })
		if isReached && h.RDMACM().ListensOn(p, number) {
			return p.Address()
		}
	}
	return addressOn(h, from)
}

// portsFor returns the ports that a connection may use: the one with that number, or for 0 all of the device's.
func (s *Session) portsFor(num fabric.PortNum) (ports []*fabric.Port) {
	for _, p := range s.host.Ports {
		if p.Node == s.context.Adapter.Node && (num == 0 || p.Num == num) {
			ports = append(ports, p)
		}
	}
	return ports
}

// sourceFor returns a port's address for talking to another, which is of the same family. Failing
// that, and for a link-local peer, IPv6 has the port's first GID. IPv4 has the unspecified address.
func sourceFor(port *fabric.Port, other netip.Addr) rdmacm.Addr {
	own := port.Addresses()
	i := slices.IndexFunc(own, func(a netip.Addr) bool { return a.Is6() == other.Is6() })
	ip := netip.IPv4Unspecified()
	if other.Is6() && (i < 0 || other.IsLinkLocalUnicast()) {
		gid, _ := port.GID(0)
		ip = gid.Addr()
	} else if i >= 0 {
		ip = own[i]
	}
	return rdmacm.IPAddr(netip.AddrPortFrom(ip, 0))
}

// Listen makes an ID take requests.
type Listen struct {
	Handle  Handle `json:"handle"`
	Address string `json:"address"`

	Bound netip.AddrPort `json:"bound"`
}

func (c *Listen) run(s *Session) error {
	return with(s, c.Handle, func(l *connection) error {
		address, err := s.parseAddress(c.Address, func(h *cluster.Host, _ uint16) netip.Addr { return addressOn(h, s.portsFor(0)) })
		if err != nil {
			return err
		}
		own, _ := s.port(0)
		if address.Addr().IsUnspecified() && len(s.host.Nodes) > 1 { // the wildcard would take in other devices too
			address = netip.AddrPortFrom(sourceFor(own, address.Addr()).IP, address.Port())
		}
		if err := l.id.Bind(rdmacm.IPAddr(address)); err != nil {
			return err
		}
		port := l.id.Port()
		if port != nil && port.Node != own.Node {
			return why.Errorf(syscall.EADDRNOTAVAIL, "%v is the address of %v, and the device is %v", address.Addr(), port, own.Node)
		}
		c.Bound = addrPort(l.id.Source())
		return l.id.Listen(l.onRequest)
	})
}

// Dial connects a queue pair, from its port if it has one. Established or a failure follows.
type Dial struct {
	Handle      Handle `json:"handle"`
	QP          Handle `json:"qp"`
	Address     string `json:"address"`
	PrivateData []byte `json:"private_data"`
}

func (c *Dial) run(s *Session) error {
	return with(s, c.Handle, func(conn *connection) error {
		var bound fabric.PortNum
		if qp, ok := s.objects[c.QP].(*queuePair); ok {
			bound = qp.Query().Port
		}
		candidates := s.portsFor(bound)
		to, err := s.parseAddress(c.Address, func(h *cluster.Host, number uint16) netip.Addr { return listenerOn(h, number, candidates) })
		if err != nil {
			return err
		}
		if _, err := conn.bindQP(c.QP, c.PrivateData); err != nil {
			return err
		}
		port, err := s.port(bound)
		if err != nil {
			return err
		}
		port = cmp.Or(s.host.RDMACM().PortThatReaches(to.Addr(), candidates), port)
		reads := uint8(min(offeredRdAtomic, s.context.Adapter.Model.MaxRdAtomBothWays()))
		conn.params.ResponderResources, conn.params.InitiatorDepth = reads, reads
		return conn.id.ResolveAddr(sourceFor(port, to.Addr()), rdmacm.IPAddr(to), resolveTimeout)
	})
}

// Accept answers a request with a queue pair. Established or a failure follows.
type Accept struct {
	Handle      Handle `json:"handle"`
	QP          Handle `json:"qp"`
	PrivateData []byte `json:"private_data"`
}

func (c *Accept) run(s *Session) error {
	return with(s, c.Handle, func(conn *connection) error {
		if conn.listener == nil {
			return invalid("the request has been answered")
		}
		conn.leaveBacklog()
		if conn.failure != nil {
			return conn.failure
		}
		if _, err := conn.bindQP(c.QP, c.PrivateData); err != nil {
			return err
		}
		if err := conn.connectQP(conn.params); err != nil {
			return err
		}
		return conn.id.Accept(conn.params, 0)
	})
}

// Reject refuses a request.
type Reject struct {
	Handle      Handle `json:"handle"`
	PrivateData []byte `json:"private_data"`
}

func (c *Reject) run(s *Session) error {
	return with(s, c.Handle, func(conn *connection) error { return conn.id.Reject(cm.RejectConsumerDefined, c.PrivateData) })
}

// LoadAlternate arms a path between two ports, named by their IP addresses.
// AlternateLoaded or AlternateError follows.
type LoadAlternate struct {
	Handle Handle     `json:"handle"`
	Local  netip.Addr `json:"local"`
	Remote netip.Addr `json:"remote"`
}

func (c *LoadAlternate) run(s *Session) error {
	return with(s, c.Handle, func(conn *connection) error {
		if qp, ok := s.objects[conn.qp].(*queuePair); !ok || qp.State() != adapter.RTS {
			return why.Errorf(syscall.ENOTCONN, "the connection has no queue pair in RTS")
		}
		local, err := s.host.RDMACM().GIDOf(c.Local)
		if err != nil {
			return err
		}
		remote, err := s.host.RDMACM().GIDOf(c.Remote)
		if err != nil {
			return err
		}
		return conn.id.LoadAlternate(local, remote, resolveTimeout)
	})
}

// Join makes a port a member of an IP multicast group. MulticastJoin or MulticastError follows.
type Join struct {
	Handle Handle     `json:"handle"`
	Port   uint8      `json:"port"`
	Group  netip.Addr `json:"group"`
}

func (c *Join) run(s *Session) error {
	return with(s, c.Handle, func(member *connection) error {
		group := c.Group.Unmap()
		if !group.IsMulticast() {
			return invalid("%v is not a multicast address", group)
		}
		port, err := s.port(fabric.PortNum(c.Port))
		if err == nil {
			err = member.id.Bind(sourceFor(port, group))
		}
		if err == nil {
			member.id.RejoinsGroups = true // package verbs has no event for a membership that ends
			_, err = member.id.Join(rdmacm.IPAddr(netip.AddrPortFrom(group, 0)), false)
		}
		return err
	})
}
