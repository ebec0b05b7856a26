package host

import (
	"fmt"
	"net/netip"
	"os"
	"sync"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/cluster"
	"github.com/softib/softib/internal/quota"
	"github.com/softib/softib/internal/wire"
)

const loopbackIndex = 1

// A Node is the namespaces of one host.
type Node struct {
	Host *cluster.Host
	// Netlink speaks rtnetlink in the node's network namespace.
	Netlink *netlink.Handle
	// Resolve, if set, asks the driver of an interface for a neighbour's GID.
	Resolve func(name string, neighbour netip.Addr) (_ wire.GID, ok bool)

	hosts           *Hosts
	net, uts, mount *os.File
	bridgePort      netlink.Link           // the other end of eth0
	cutOff          map[*cluster.Host]bool // by a partition
	interfaces      []*Interface
	changes         int // a socket that hears of changes to links, addresses and routes
	onChange        []func()
	addresses       *addressBook // nil until it is needed
	holds           []chan struct{}
	crashed         bool
}

func (n *Node) start() error {
	hs := n.hosts
	if err := onOwnThread(n.unshare); err != nil {
		return err
	}
	if err := quota.DescriptorsOfProcess().Admit(n.changes); err != nil {
		return err
	}
	if err := n.Netlink.LinkSetUp(LinkAt(loopbackIndex)); err != nil {
		return fmt.Errorf("bring up lo: %w", err)
	}
	if err := hs.management.join(n, hs.faults[n.Host] == ""); err != nil {
		return err
	}
	for _, fn := range hs.onStart {
		if err := fn(n); err != nil {
			return err
		}
	}
	sysfs, err := hs.Sysfs(n)
	if err != nil {
		return err
	}
	if err := n.Do(func() error { return n.makeMounts(sysfs) }); err != nil {
		return err
	}
	if err := hs.introduce(n); err != nil {
		return err
	}
	return hs.Poller.Watch(n.changes, unix.EPOLLIN, func(uint32) { n.noteChanges() })
}

// unshare makes the network and UTS namespaces, and moves the thread there.
func (n *Node) unshare() (err error) {
	if n.net, n.Netlink, err = unshareNetwork(); err != nil {
		return err
	}
	if n.uts, err = unshare(unix.CLONE_NEWUTS, "uts"); err != nil {
		return err
	}
	if err := unix.Sethostname([]byte(n.Host.Hostname)); err != nil {
		return fmt.Errorf("set the host name %q: %w", n.Host.Hostname, err)
	}
	// A ping that has no file capabilities uses ICMP datagram sockets, which most distributions allow to all.
	if err := setSysctl("ipv4/ping_group_range", fmt.Sprintf("%[1]d %[1]d", os.Getegid())); err != nil {
		return err
	}
	if n.changes, err = unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, unix.NETLINK_ROUTE); err != nil {
		return fmt.Errorf("open a netlink socket: %w", err)
	}
	const groups = unix.RTMGRP_LINK | unix.RTMGRP_IPV4_IFADDR | unix.RTMGRP_IPV6_IFADDR | unix.RTMGRP_IPV4_ROUTE | unix.RTMGRP_IPV6_ROUTE
	if err := unix.Bind(n.changes, &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Groups: groups}); err != nil {
		return fmt.Errorf("listen for changes to the node's network: %w", err)
	}
	// Without these, a driver learns of a multicast join a little later, from its IGMP or MLD report.
	for _, group := range []int{unix.RTNLGRP_IPV4_MCADDR, unix.RTNLGRP_IPV6_MCADDR} {
		_ = unix.SetsockoptInt(n.changes, unix.SOL_NETLINK, unix.NETLINK_ADD_MEMBERSHIP, group) // fails before Linux 6.14
	}
	return nil
}

// close lets go of the namespaces. The kernel deletes their interfaces when their last program has gone.
func (n *Node) close() {
	if n.bridgePort != nil {
		n.hosts.warn(n.hosts.management.setConnected(n, false))
	}
	if n.changes >= 0 {
		n.hosts.Poller.Unwatch(n.changes)
		unix.Close(n.changes)
		n.changes = -1
	}
	if n.Netlink != nil {
		n.Netlink.Close()
	}
	for _, namespace := range []*os.File{n.net, n.uts, n.mount} {
		namespace.Close() // does nothing for one that was never made
	}
}

// Do runs fn on a thread in the node's network namespace, and waits for it.
func (n *Node) Do(fn func() error) error {
	return onOwnThread(func() error {
		if err := unix.Setns(int(n.net.Fd()), unix.CLONE_NEWNET); err != nil {
			return fmt.Errorf("enter the network namespace of %s: %w", n.Host.Name, err)
		}
		return fn()
	})
}

// Sysctl sets one of the node's network parameters, named by its path below /proc/sys/net.
func (n *Node) Sysctl(name, value string) error {
	return n.Do(func() error { return setSysctl(name, value) })
}

// OnChange has fn called after any of the node's links, addresses or routes has changed.
func (n *Node) OnChange(fn func()) { n.onChange = append(n.onChange, fn) }

// noteChanges calls the functions given to OnChange now, if the kernel has told of a change.
func (n *Node) noteChanges() {
	const batch = 1024 // a program that changes routes without end must not stall the loop
	heard := 0
	for ; heard < batch; heard++ {
		_, err := unix.Read(n.changes, make([]byte, 1))
		if err != nil && err != unix.ENOBUFS {
			break
		}
	}
	if heard > 0 {
		n.NotifyChange()
	}
}

// NotifyChange calls the functions given to OnChange, for a change to an Interface of which the kernel knows nothing.
func (n *Node) NotifyChange() {
	n.addresses = nil
	for _, fn := range n.onChange {
		fn()
	}
}

// Hold keeps programs from starting on the node until done is called. It is for the functions given to OnStart.
func (n *Node) Hold() (done func()) {
	hold := make(chan struct{})
	n.holds = append(n.holds, hold)
	return sync.OnceFunc(func() { close(hold) })
}

// AwaitReady waits until every Hold is done, but not for long. Unlike the other methods, it is called outside the loop.
func (n *Node) AwaitReady() {
	const patience = 2 * time.Second
	deadline := time.After(patience)
	for _, hold := range n.holds {
		select {
		case <-hold:
		case <-deadline:
			return
		}
	}
}

// Namespaces returns the node's user, network, UTS and mount namespaces, in that order. The files stay the node's.
func (n *Node) Namespaces() []*os.File { return []*os.File{n.hosts.user, n.net, n.uts, n.mount} }

// LinkAt names a link to Node.Netlink by its index.
func LinkAt(index int) netlink.Link {
	return &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: index}}
}
