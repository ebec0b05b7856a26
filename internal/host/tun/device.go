package tun

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/host"
	"github.com/softib/softib/internal/inet"
	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/nic"
	"github.com/softib/softib/internal/quota"
	"github.com/softib/softib/internal/wire"
)

// queueLen is how many packets wait for the daemon. A real interface makes a sender
// wait and this one cannot, so it holds enough for the daemon to be off its core a while.
const queueLen = 8192

// device implements nic.Device.
type device struct {
	stack    *stack
	driver   nic.Driver
	log      nic.Log
	framing  inet.Framing
	record   host.Interface
	fd       int
	carrier  bool
	rate     wire.Rate
	mtu      int                          // as Config last read it
	nextHops map[[2]netip.Addr]netip.Addr // by source and destination

	flow   fabric.TimedFlow // nil unless links take time
	resume loop.Task
	isHeld bool // it waits for the flow
}

// Register implements nic.Stack.
func (s *stack) Register(id nic.Identity, driver nic.Driver) (nic.Device, error) {
	d := &device{
		stack: s, driver: driver, framing: id.Framing, carrier: true, nextHops: map[[2]netip.Addr]netip.Addr{},
		log:    nic.NewLog(id.Port.Node.Fabric, s.node.Host.Name, id.Name),
		record: host.Interface{Name: id.Name, Port: id.Port, PKey: id.Child},
	}
	flags := uint16(unix.IFF_TAP)
	if id.Framing == inet.IPoIB {
		flags, d.record.Hardware = unix.IFF_TUN, id.Hardware
	}
	var err error
	if d.fd, err = s.node.AddInterface(&d.record, flags|unix.IFF_NO_PI|unix.IFF_VNET_HDR); err != nil {
		return nil, err
	}
	s.devices = append(s.devices, d)
	d.openFlow()
	for _, step := range []func(nic.Identity) error{d.setUpDescriptor, d.setUpSysctls, d.setUpLink} {
		if err := step(id); err != nil {
			d.Unregister()
			return nil, err
		}
	}
	if id.Framing == inet.Ethernet {
		s.introduce(d)
	}
	return d, nil
}

func (d *device) setUpDescriptor(id nic.Identity) error {
	if err := quota.DescriptorsOfProcess().Admit(d.fd); err != nil {
		return err
	}
	if id.Framing == inet.IPoIB {
		if err := unix.IoctlSetInt(d.fd, unix.TUNSETLINK, unix.ARPHRD_INFINIBAND); err != nil {
			return fmt.Errorf("set its link type: %w", err)
		}
	}
	if err := unix.IoctlSetInt(d.fd, unix.TUNSETOFFLOAD, unix.TUN_F_CSUM|unix.TUN_F_TSO4|unix.TUN_F_TSO6|unix.TUN_F_TSO_ECN); err != nil {
		return fmt.Errorf("turn on its offloads: %w", err)
	}
	return d.stack.hosts.Poller.Watch(d.fd, unix.EPOLLIN, d.read)
}

func (d *device) setUpSysctls(id nic.Identity) error {
	node := d.stack.node
	ipv4, ipv6 := "ipv4/conf/"+id.Name, "ipv6/conf/"+id.Name
	const noAddress = "1" // IN6_ADDR_GEN_MODE_NONE
	err := errors.Join(node.Sysctl(ipv6+"/addr_gen_mode", noAddress), node.Sysctl(ipv6+"/router_solicitations", "0"))
	if id.Framing == inet.IPoIB { // the driver reports a silent neighbour from the interface's own address
		return errors.Join(err, node.Sysctl(ipv4+"/accept_local", "1"))
	}
	return errors.Join(err, node.Sysctl(ipv4+"/arp_ignore", "1")) // as the IPoIB driver does
}

func (d *device) setUpLink(id nic.Identity) error {
	handle, link := d.stack.node.Netlink, d.link()
	if id.Framing == inet.Ethernet {
		if err := handle.LinkSetHardwareAddr(link, id.Hardware); err != nil {
			return fmt.Errorf("set its address: %w", err)
		}
	}
	d.SetCarrier(false) // until its carrier has changed once, its operstate is unknown
	if err := errors.Join(handle.LinkSetMTU(link, id.MTU), handle.LinkSetTxQLen(link, queueLen), handle.LinkSetUp(link)); err != nil {
		return fmt.Errorf("bring it up: %w", err)
	}
	d.SetCarrier(id.HasCarrier)
	for _, prefix := range d.plannedPrefixes() {
		if err := d.addAddress(prefix); err != nil {
			return fmt.Errorf("add the address %v: %w", prefix, err)
		}
	}
	return nil
}

func (d *device) plannedPrefixes() []netip.Prefix {
	c := d.stack.hosts.Cluster
	if d.record.PKey == 0 {
		return c.PortPrefixes(d.record.Port)
	}
	prefix, err := c.ChildPrefix(d.record.Port, d.record.PKey)
	if err != nil {
		d.log.Warn("it has no IPv4 address: %v", err)
		return nil
	}
	return []netip.Prefix{prefix}
}

// linkLocal returns the address by which rdma_cm knows the port too.
func (d *device) linkLocal() netip.Prefix {
	return netip.PrefixFrom(d.record.Port.LinkLocal(), 64)
}

func (d *device) addAddress(prefix netip.Prefix) error {
	ip := prefix.Addr()
	address := &netlink.Addr{IPNet: &net.IPNet{IP: ip.AsSlice(), Mask: net.CIDRMask(prefix.Bits(), ip.BitLen())}}
	if ip.Is6() {
		address.Flags = unix.IFA_F_NODAD
	}
	return d.stack.node.Netlink.AddrAdd(d.link(), address)
}

func (d *device) link() netlink.Link { return host.LinkAt(d.record.Index) }

// SetCarrier implements nic.Device. Like the other setters, it fails only if a program has deleted the interface.
func (d *device) SetCarrier(on bool) {
	rate := d.record.Port.Rate // a link may retrain so quickly that the carrier is never seen to go
	if on == d.carrier && rate == d.rate {
		return
	}
	d.carrier, d.rate = on, rate
	value := 0
	if on {
		value = 1
	}
	_ = unix.IoctlSetPointerInt(d.fd, unix.TUNSETCARRIER, value)
	// The kernel updates operstate and IFF_RUNNING up to a second later, or from Linux 6.8 on when the link is read.
	link, err := d.stack.node.Netlink.LinkByIndex(d.record.Index)
	if on && err == nil {
		_ = d.stack.node.Do(func() error { return setSpeed(link.Attrs().Name, rate.Megabits()) })
	}
}

// SetMTU implements nic.Device.
func (d *device) SetMTU(mtu int) { _ = d.stack.node.Netlink.LinkSetMTU(d.link(), mtu) }

// SetHardware implements nic.Device.
func (d *device) SetHardware(address net.HardwareAddr) {
	if !slices.Equal(address, d.record.Hardware) {
		d.record.Hardware = address
		d.stack.node.NotifyChange()
	}
}

// Unregister implements nic.Device.
func (d *device) Unregister() {
	s := d.stack
	s.devices = slices.DeleteFunc(s.devices, func(other *device) bool { return other == d })
	s.hosts.Poller.Unwatch(d.fd)
	unix.Close(d.fd)
	if d.flow != nil {
		d.flow.Close()
		d.flow = nil
	}
	if !s.ended {
		s.node.RemoveInterface(&d.record)
	}
}
