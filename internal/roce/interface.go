package roce

import (
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/why"
	"github.com/softib/softib/internal/wire"
)

const (
	// headerRoom is what Linux takes off an interface's MTU to find the InfiniBand MTU that fits.
	headerRoom = 96
	// debounceTime lets a run of changes be read at once.
	debounceTime = 10 * time.Millisecond
	// retryTime is how soon a failed read is tried again. The daemon may be out of descriptors until a program ends.
	retryTime = time.Second
)

// watcher follows an interface's addresses, state and MTU.
type watcher struct {
	fd        int // hears of every interface's changes
	debounce  loop.Timer
	iface     *net.Interface
	addresses []netip.Prefix // IPv4 first
	guid      wire.GUID
	down      bool
}

// watchInterface subscribes to changes before it reads the interface, so that it misses none.
func (u *Uplink) watchInterface(name string) (err error) {
	w := &u.watcher
	w.fd, err = unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_ROUTE)
	if err == nil {
		err = unix.Bind(w.fd, &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Groups: unix.RTMGRP_LINK | unix.RTMGRP_IPV4_IFADDR | unix.RTMGRP_IPV6_IFADDR})
	}
	if err != nil {
		return fmt.Errorf("watch the network interfaces: %w", err)
	}
	if w.iface, err = net.InterfaceByName(name); err != nil {
		return fmt.Errorf("there is no network interface %q; this machine has %s", name, interfaceNames())
	}
	if w.addresses, err = addressesOf(w.iface); err != nil {
		return err
	}
	if len(w.addresses) == 0 {
		return fmt.Errorf("%s has no IP address, and RoCE reaches peers by IP: give it one, as in `ip address add 192.0.2.1/24 dev %[1]s`, or choose another of %s",
			name, interfaceNames())
	}
	w.guid, w.debounce.Fire = guidOf(w.iface.HardwareAddr), u.reread
	return u.poller.Watch(w.fd, unix.EPOLLIN, func(uint32) {
		_, _ = unix.Read(w.fd, make([]byte, 1)) // drops the message; a lost one is a change too
		if !w.debounce.Running() {
			u.poller.Set(&w.debounce, debounceTime)
		}
	})
}

func interfaceNames() string {
	all, _ := net.Interfaces() // if this fails, the caller's message just lists none
	var names []string
	for _, i := range all {
		names = append(names, i.Name)
	}
	return strings.Join(names, ", ")
}

func addressesOf(i *net.Interface) (addresses []netip.Prefix, err error) {
	list, err := i.Addrs()
	if err != nil {
		return nil, fmt.Errorf("list the addresses of %s: %w", i.Name, err)
	}
	for _, entry := range list {
		if prefix, err := netip.ParsePrefix(entry.String()); err == nil {
			addresses = append(addresses, prefix)
		}
	}
	slices.SortStableFunc(addresses, func(a, b netip.Prefix) int { return a.Addr().BitLen() - b.Addr().BitLen() })
	return addresses, nil
}

// guidOf extends a MAC address as IPv6 does. A tunnel has none.
func guidOf(mac net.HardwareAddr) wire.GUID {
	const macLen, locallyAdministered = 6, 0x02
	if len(mac) != macLen {
		mac = make(net.HardwareAddr, macLen)
		rand.Read(mac)
	}
	return wire.GUID(binary.BigEndian.Uint64([]byte{mac[0] ^ locallyAdministered, mac[1], mac[2], 0xff, 0xfe, mac[3], mac[4], mac[5]}))
}

// GUID returns the GUID that is derived from the interface's MAC address.
func (u *Uplink) GUID() wire.GUID { return u.watcher.guid }

// IsOnLink implements fabric.Uplink.
func (u *Uplink) IsOnLink(ip netip.Addr) bool {
	inSubnet := slices.ContainsFunc(u.watcher.addresses, func(own netip.Prefix) bool { return own.Contains(ip) })
	return inSubnet || ip.IsLinkLocalUnicast() || ip.IsMulticast()
}

func (u *Uplink) reread() {
	w := &u.watcher
	all, err := net.Interfaces()
	if err != nil {
		u.poller.Set(&w.debounce, retryTime)
		return
	}
	i := slices.IndexFunc(all, func(i net.Interface) bool { return i.Index == w.iface.Index })
	if i < 0 {
		if w.iface.Flags != 0 {
			u.record(why.Warning, "the interface is gone; start the fabric again to use another of that name")
		}
		w.iface.Flags, w.addresses = 0, nil
	} else if addresses, err := addressesOf(&all[i]); err == nil {
		w.iface, w.addresses = &all[i], addresses
	} else {
		u.poller.Set(&w.debounce, retryTime)
	}
	u.syncPort()
}

// syncPort gives the port the interface's addresses, MTU and state. GID 0 is its link-local address, or would be if it had one.
func (u *Uplink) syncPort() {
	w := &u.watcher
	guid, others := w.guid, make([]netip.Addr, len(w.addresses))
	for i, prefix := range w.addresses {
		others[i] = prefix.Addr()
	}
	i := slices.IndexFunc(others, func(a netip.Addr) bool { return wire.GID(a.As16()).Prefix() == wire.DefaultPrefix })
	if i >= 0 {
		guid = wire.GID(others[i].As16()).GUID()
		others = slices.Delete(others, i, i+1)
	}
	leftOut := u.port.SetAddresses(guid, others)
	if len(leftOut) > 0 && u.mayLog() {
		u.record(why.Warning, "the GID table has no room for %v", leftOut)
	}

	mtu := wire.MTU4096
	for mtu > wire.MTU256 && mtu.Bytes() > w.iface.MTU-headerRoom {
		mtu--
	}
	u.gateway.MaxMTU, u.gateway.MTU, u.port.MTU = mtu, mtu, mtu

	// Only a change counts, so that a cable which the user has pulled stays pulled.
	const up = net.FlagUp | net.FlagRunning
	down := w.iface.Flags&up != up
	if down != w.down {
		w.down = down
		if down {
			u.port.Pull()
		} else {
			u.port.Plug()
		}
	}
}
