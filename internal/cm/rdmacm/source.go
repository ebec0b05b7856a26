package rdmacm

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/wire"
)

// portToward chooses the local port for a destination, whose port is remote if that is known. On Linux the routing
// table does this, since each rail has a range of addresses to itself. If no port leads there now, it returns the
// likeliest, and nil only if the host has none.
func (h *Host) portToward(dst Addr, remote *fabric.Port) *fabric.Port {
	if h.has(remote) {
		return remote
	}
	layer := anyLayer
	if dst.Family == AFIB {
		layer, remote = fabric.InfiniBand, h.Network.PortAt(dst.IP)
	} else if remote != nil {
		layer = remote.Layer
	}
	for port := range h.ports {
		if remote != nil && port.Layer == layer && port.Reaches(remote) && isInPartition(port, dst.PKey) {
			return port
		}
	}
	return cmp.Or(h.firstPort(dst.PKey, layer), h.firstPort(dst.PKey, anyLayer))
}

// checkNetwork refuses a source port that does not lead to a peer, if another of the host's ports does.
func (h *Host) checkNetwork(local, remote *fabric.Port) error {
	if local.Reaches(remote) {
		return nil
	}
	for port := range h.ports {
		if port.Reaches(remote) {
			return fmt.Errorf("%v does not lead to %v; %v does, and has the address %v", local, remote, port, port.Address())
		}
	}
	return nil
}

// checkSamePartition refuses two ports whose interfaces hear different broadcast groups, so that ARP would get no answer.
func checkSamePartition(local, remote *fabric.Port) error {
	own, other := local.PKey(0)|wire.FullMember, remote.PKey(0)|wire.FullMember
	if own != other && !local.IsRoCE() {
		return fmt.Errorf("an interface is in the partition at index 0 of its P_Key table, and that is %v on %v and %v on %v", own, local, other, remote)
	}
	return nil
}

// PortThatReaches returns the first of some ports that leads to an address, or nil. A port that has the address comes first.
func (h *Host) PortThatReaches(ip netip.Addr, ports []*fabric.Port) *fabric.Port {
	remote := h.Network.PortAt(ip)
	if remote == nil || slices.Contains(ports, remote) {
		return remote
	}
	for _, port := range ports {
		if port.Reaches(remote) {
			return port
		}
	}
	return nil
}

// ListensOn reports whether a listener of the TCP port space is bound to that very port of an adapter, with a port number.
func (h *Host) ListensOn(port *fabric.Port, number uint16) bool {
	return slices.ContainsFunc(h.listeners[TCP.service(number)], func(id *ID) bool { return id.port == port })
}
