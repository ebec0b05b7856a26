// Package roce joins a fabric to a real IP network, as RoCEv2 over ordinary UDP
// sockets. It needs no privilege, and runs within the fabric's loop.
package roce

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/why"
	"github.com/softib/softib/internal/wire"
)

// Config says where a link is.
type Config struct {
	Interface string
	// NoOffload sends and receives one packet in each datagram, without GSO and GRO.
	NoOffload bool
}

// Link is a network interface as a fabric.Outside.
type Link struct {
	poller  *loop.Poller
	watcher watcher
	sockets [2]*socket // for IPv4 and IPv6; nil where the kernel lacks one
	groups  map[wire.GID]*group

	// The adapter's port, and the router's at the other end of its cable.
	port, gateway *fabric.Port

	sender
	receiver
	complaints int
	since      loop.Time // when the count of complaints began
}

// Open takes UDP port 4791 on an interface. Nothing is sent or received until Attach.
func Open(poller *loop.Poller, config Config) (*Link, error) {
	l := &Link{poller: poller, groups: map[wire.GID]*group{}}
	l.watcher.fd = -1
	if err := l.open(config); err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

func (l *Link) open(config Config) (err error) {
	if err := l.watchInterface(config.Interface); err != nil {
		return err
	}
	l.segments = !config.NoOffload
	for i, family := range families {
		s, err := listen(family, l.Interface().Name, !config.NoOffload)
		if errors.Is(err, unix.EAFNOSUPPORT) {
			continue
		}
		if err != nil {
			return err
		}
		l.sockets[i], l.segments = s, l.segments && s.canSegment()
		if err := l.await(s, unix.EPOLLIN); err != nil {
			return err
		}
	}
	return nil
}

func (l *Link) await(s *socket, events uint32) error {
	return l.poller.Watch(s.fd, events, func(ready uint32) {
		if ready&unix.EPOLLOUT != 0 {
			l.sendBacklog(s)
		}
		if ready&^unix.EPOLLOUT != 0 {
			l.receive(s)
		}
	})
}

// Attach makes the link what lies beyond the router that a port is cabled to.
func (l *Link) Attach(port *fabric.Port) {
	l.port, l.gateway = port, port.Peer
	port.LID, l.gateway.LID = 1, 2
	l.gateway.Node.Adapter, port.Node.Fabric.Outside = l, l
	l.joiner.Deliver = l.deliver
	l.follow()
}

// Close frees the sockets.
func (l *Link) Close() {
	for _, s := range l.sockets {
		if s != nil {
			l.poller.Unwatch(s.fd)
			unix.Close(s.fd)
		}
	}
	for _, g := range l.groups {
		unix.Close(g.fd)
	}
	if l.watcher.fd >= 0 {
		l.poller.Unwatch(l.watcher.fd)
		unix.Close(l.watcher.fd)
	}
	l.poller.Loop.Stop(&l.watcher.settled)
}

// Interface returns the interface as it was last seen.
func (l *Link) Interface() *net.Interface { return l.watcher.iface }

// Gateway implements fabric.Outside.
func (l *Link) Gateway() *fabric.Port { return l.gateway }

// SourceFor implements fabric.Outside. Connecting a UDP socket asks the routing table, and sends nothing.
func (l *Link) SourceFor(to netip.Addr) (netip.Addr, error) {
	source, err := routeSource(to, l.Interface())
	switch {
	case err != nil:
		return source, why.Errorf(why.Errno(err), "%s does not lead there: %v", l.Interface().Name, err)
	case l.port.FindGID(source.As16()) < 0:
		return source, why.Errorf(unix.EADDRNOTAVAIL, "the machine would send from %v, which is not among the GIDs of %s", source, l.Interface().Name)
	}
	return source, nil
}

// group is a membership. It has a socket to itself, because Linux allows one socket only 20.
type group struct{ fd, members int }

// Join implements fabric.Outside.
func (l *Link) Join(gid wire.GID) error {
	g := l.groups[gid]
	if g == nil {
		fd, err := joinGroup(gid.Addr(), l.Interface().Index)
		if err != nil {
			return why.Errorf(why.Errno(err), "join %v on %s: %v", gid.Addr(), l.Interface().Name, err)
		}
		g = &group{fd: fd}
		l.groups[gid] = g
	}
	g.members++
	return nil
}

// Leave implements fabric.Outside.
func (l *Link) Leave(gid wire.GID) {
	g := l.groups[gid]
	if g.members--; g.members == 0 {
		unix.Close(g.fd)
		delete(l.groups, gid)
	}
}

// complaintsPerSecond keeps a flood from pushing all else out of the fabric's log.
const complaintsPerSecond = 5

func (l *Link) mayComplain() bool {
	if now := l.poller.Now(); now.Sub(l.since) >= time.Second {
		l.complaints, l.since = 0, now
	}
	l.complaints++
	return l.complaints <= complaintsPerSecond
}

func (l *Link) record(kind why.Kind, format string, args ...any) {
	l.port.Node.Fabric.Why.Record(nil, kind, 0, l.Interface().Name+": "+fmt.Sprintf(format, args...))
}

// Blame makes the link the wire.Origin of what comes in: the real sender is out of earshot.
func (l *Link) Blame(cause string) {
	if l.mayComplain() {
		l.record(why.Drop, "packets from or for another machine were dropped: %s", cause)
	}
}
