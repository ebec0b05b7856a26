// Package tun joins the kernel's network stack in a node's namespace to the fabric's drivers:
// through a tun device for each IPoIB interface, and a tap device for each RoCE port.
//
// Everything here runs on the fabric's loop.
package tun

import (
	"net/netip"
	"slices"
	"time"

	"github.com/softib/softib/internal/cluster"
	"github.com/softib/softib/internal/ethernet"
	"github.com/softib/softib/internal/host"
	"github.com/softib/softib/internal/ipoib"
	"github.com/softib/softib/internal/wire"
)

// server holds what a fabric's nodes share.
type server struct {
	hosts    *host.Hosts
	ipoib    *ipoib.Driver
	ethernet *ethernet.Driver
	stacks   map[*host.Node]*stack
	buffers  buffers
}

// Serve gives each node that starts a network interface for each of its ports.
func Serve(hosts *host.Hosts) {
	s := &server{hosts: hosts, ipoib: ipoib.NewDriver(hosts.Cluster.SA), ethernet: ethernet.NewDriver(), stacks: map[*host.Node]*stack{}}
	hosts.OnStart(s.start)
	hosts.OnEnd(s.end)
	hosts.Cluster.Driver().OnGuestMulticast = s.wakeSolicited
}

// wakeSolicited starts the nodes that a guest asks for. They answer when it asks again.
func (s *server) wakeSolicited(t *wire.Train) {
	for i := range t.Bursts {
		address, ok := ipoib.Solicited(t.Bursts[i].Payload)
		if ok {
			s.hosts.Poller.Soon(func() { s.hosts.Wake(s.hosts.Cluster.HostAt(address)) })
		}
	}
}

// stack implements nic.Stack for a node.
type stack struct {
	*server
	node       *host.Node
	infiniBand []*ipoib.Interface
	roce       []*ethernet.Interface
	devices    []*device
	ended      bool
}

func (s *server) start(n *host.Node) error {
	st := &stack{server: s, node: n}
	s.stacks[n] = st
	n.OnChange(st.noteChange)
	n.Resolve = st.resolve
	for index := range n.Host.Ports {
		if err := st.attach(index); err != nil {
			return err
		}
	}
	st.releaseWhenJoined(n.Hold(), firstJoinPoll)
	return nil
}

// attach gives a driver the port at an index of the host's.
func (s *stack) attach(index int) error {
	h := s.node.Host
	port, name := h.Ports[index], cluster.InterfaceName(index)
	a := h.Adapters()[slices.Index(h.Nodes, port.Node)]
	if port.IsRoCE() {
		i, err := s.ethernet.Attach(s, a, port, h.Name, name)
		if err == nil {
			s.roce = append(s.roce, i)
		}
		return err
	}
	i, err := s.ipoib.Attach(s, a, port, h.Name, name)
	if err == nil {
		s.infiniBand = append(s.infiniBand, i)
	}
	return err
}

const firstJoinPoll = 100 * time.Microsecond

// releaseWhenJoined holds the node's first program back until its interfaces have heard from the subnet administrator.
func (s *stack) releaseWhenJoined(release func(), poll time.Duration) {
	if !slices.ContainsFunc(s.infiniBand, (*ipoib.Interface).IsJoining) {
		release()
		return
	}
	s.hosts.Poller.After(poll, func() { s.releaseWhenJoined(release, poll+poll/2) })
}

func (s *server) end(n *host.Node) {
	st := s.stacks[n]
	if st == nil {
		return
	}
	delete(s.stacks, n)
	st.ended = true
	for _, i := range st.infiniBand {
		i.Close()
	}
	for _, i := range st.roce {
		i.Close()
	}
}

func (s *stack) noteChange() {
	for _, d := range s.devices {
		clear(d.nextHops)
		d.driver.ConfigChanged()
	}
}

func (s *stack) resolve(name string, neighbour netip.Addr) (wire.GID, bool) {
	for _, i := range s.infiniBand {
		if gid, ok := i.Resolve(name, neighbour); ok {
			return gid, true
		}
	}
	return wire.GID{}, false
}

// Wake implements nic.Stack.
func (s *stack) Wake(address netip.Addr) bool { return s.hosts.Wake(s.hosts.Cluster.HostAt(address)) }
