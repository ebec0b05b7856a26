// Package rdmacm connects QPs by IP address and port, as Linux's rdma_cm does:
// it finds the adapter and the path for an address, keeps the port spaces, and
// drives the InfiniBand CM. Its consumer owns the QPs, and moves them through
// their states with the attributes that QPAttr gives.
//
// Everything runs on the fabric's loop.
//
// A name such as cma_check_port or rdma_listen is a function of Linux 6.12's drivers/infiniband/core/cma.c.
package rdmacm

import (
	"iter"
	"maps"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/cm"
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/mgmt/saclient"
	"github.com/softib/softib/internal/why"
	"github.com/softib/softib/internal/wire"
)

// Network says what IP addresses stand for.
type Network interface {
	// PortAt returns the port that has an address, or nil.
	PortAt(netip.Addr) *fabric.Port
	// OnLink reports whether an address lies in the range of the ports' addresses.
	OnLink(netip.Addr) bool
	// IsMachine reports whether the real machine has an address. To every host
	// such an address means itself.
	IsMachine(netip.Addr) bool
}

// Shared is what all the hosts of a fabric share.
type Shared struct {
	Fabric  *fabric.Fabric
	Network Network
	IP      IPStack // nil unless the host has a network namespace; it is the one field that hosts do not share
	CM      *cm.Manager
	SA      *saclient.Client // unused on RoCE
	// FailCall, if set, returns the error of a call that is to fail. The program may be nil.
	FailCall func(*why.Program, Call) error
}

// Host is the rdma_cm of one machine.
type Host struct {
	Shared
	name     string
	adapters []*fabric.Node
	ids      map[*ID]struct{}

	bound     map[cm.ServiceID][]*ID
	listeners map[cm.ServiceID][]*ID
	lastPort  uint16 // the latest that allocAnyPort gave
}

// NewHost returns the rdma_cm of a machine with the given adapters.
func NewHost(s Shared, name string, adapters []*fabric.Node) *Host {
	return &Host{
		Shared:    s,
		name:      name,
		adapters:  slices.Clone(adapters),
		ids:       map[*ID]struct{}{},
		bound:     map[cm.ServiceID][]*ID{},
		listeners: map[cm.ServiceID][]*ID{},
	}
}

// IDs yields the host's IDs, in no order.
func (h *Host) IDs() iter.Seq[*ID] { return maps.Keys(h.ids) }

// RemoveAdapter takes an adapter away. The IDs that use it get DeviceRemoval, and listeners on every address
// go on without it. It follows cma_process_remove.
func (h *Host) RemoveAdapter(adapter *fabric.Node) {
	h.adapters = slices.DeleteFunc(h.adapters, func(a *fabric.Node) bool { return a == adapter })
	for service := range h.listeners {
		h.CM.StopListening(adapter, service)
	}
	for id := range h.ids {
		if id.port != nil && id.port.Node == adapter && id.state != StateDeviceRemoval {
			id.release()
			id.state = StateDeviceRemoval
			id.fail(DeviceRemoval, why.Errorf(unix.ENODEV, "the adapter of %v was removed", adapter))
		}
	}
}

// AddAdapter gives the host another adapter, or one that was removed. As in cma_add_one, existing listeners
// start to listen on it.
func (h *Host) AddAdapter(adapter *fabric.Node) {
	if slices.Contains(h.adapters, adapter) {
		return
	}
	h.adapters = append(h.adapters, adapter)
	for service := range h.listeners {
		h.listenOn(adapter, service)
	}
}

func (h *Host) ports(yield func(*fabric.Port) bool) {
	for _, adapter := range h.adapters {
		for num := 1; num <= adapter.NumPorts(); num++ {
			if !yield(adapter.Port(fabric.PortNum(num))) {
				return
			}
		}
	}
}

func (h *Host) has(port *fabric.Port) bool {
	return port != nil && slices.Contains(h.adapters, port.Node)
}

const anyLayer fabric.LinkLayer = 0

// firstPort returns, of the ports of a link layer, the first active one that is in a partition, or failing
// that the first port with an address. It is nil if there is neither. Linux chooses in this way for a loopback
// address (cma_bind_loopback).
func (h *Host) firstPort(pkey wire.PKey, layer fabric.LinkLayer) (first *fabric.Port) {
	for port := range h.ports {
		if layer != anyLayer && port.Layer != layer {
			continue
		}
		if port.State == fabric.Active && isInPartition(port, pkey) {
			return port
		}
		if first == nil && len(port.Addresses()) > 0 {
			first = port
		}
	}
	return first
}

// isInPartition takes a P_Key of 0 to mean any partition.
func isInPartition(port *fabric.Port, pkey wire.PKey) bool {
	return pkey == 0 || port.FindPKey(pkey|wire.FullMember) >= 0
}

// portWithGID returns the host's port that has a GID, or nil.
func (h *Host) portWithGID(gid wire.GID) *fabric.Port {
	for port := range h.ports {
		if port.FindGID(gid) >= 0 {
			return port
		}
	}
	return nil
}

// isAnyAddr reports whether an address leaves the choice of a port open: the wildcard or a loopback address
// (cma_any_addr). The ports' own addresses lie in the loopback range too, and do not count.
func (h *Host) isAnyAddr(a Addr) bool {
	ip := a.IP.Unmap()
	return ip.IsUnspecified() || ip.IsLoopback() && !h.Network.OnLink(ip)
}

// gidFor returns the GID by which a port goes in a connection that uses ip,
// which may be another's address: on RoCE both ends need the same IP version.
func gidFor(port *fabric.Port, ip netip.Addr) wire.GID {
	if port.FindGID(ip.As16()) >= 0 {
		return ip.As16()
	}
	if port.IsRoCE() {
		return ipFor(port, ip).As16()
	}
	gid, _ := port.GID(0)
	return gid
}

// ipFor returns a port's address of the same kind as ip.
func ipFor(port *fabric.Port, ip netip.Addr) netip.Addr {
	for _, own := range port.Addresses() {
		switch {
		case ip.Is4In6() && own.Is4():
			return netip.AddrFrom16(own.As16())
		case own.Is4() == ip.Is4():
			return own
		}
	}
	if ip.Is4() {
		return netip.IPv4Unspecified()
	}
	if !port.IsRoCE() {
		return port.LinkLocal()
	}
	gid, _ := port.GID(0)
	return netip.AddrFrom16(gid)
}
