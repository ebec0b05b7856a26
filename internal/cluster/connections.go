package cluster

import (
	"net"
	"net/netip"
	"time"

	"github.com/softib/softib/internal/cm"
	"github.com/softib/softib/internal/cm/rdmacm"
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/why"
	"github.com/softib/softib/internal/wire"
)

// startCM gives every adapter a connection manager, so that one with no program
// on it rejects requests at once.
func (c *Cluster) startCM() {
	c.CM, c.addresses = cm.New(c.Fabric.Loop, c.MADs), &addresses{cluster: c}
	c.MADs.Serve(mad.ClassCM, c.CM.Receive)
}

// RDMACM returns the host's rdma_cm, which is made on first use.
func (h *Host) RDMACM() *rdmacm.Host {
	if h.rdmacm == nil {
		c := h.Cluster
		shared := rdmacm.Shared{Fabric: c.Fabric, Network: c.addresses, CM: c.CM, SA: c.SA, FailCall: h.failCall}
		if c.IPStack != nil {
			shared.IP = c.IPStack(h)
		}
		h.rdmacm = rdmacm.NewHost(shared, h.Name, h.Nodes)
	}
	return h.rdmacm
}

func (h *Host) failCall(p *why.Program, call rdmacm.Call) error {
	if h.Cluster.FailCall == nil {
		return nil
	}
	return h.Cluster.FailCall(h, p, call)
}

// machineAddressLife is how long a list of the machine's addresses is trusted.
const machineAddressLife = time.Second

// addresses is the cluster as an rdmacm.Network.
type addresses struct {
	cluster *Cluster
	byGUID  map[wire.GUID]*fabric.Port // made on first use

	machine     map[netip.Addr]bool
	machineRead loop.Time
}

// PortAt also knows each port by its link-local IPv6 address, and by its first GID.
func (a *addresses) PortAt(ip netip.Addr) *fabric.Port {
	gid := wire.GID(ip.As16())
	if f := a.cluster.Fabric; f.Uplink != nil {
		if p := f.Neighbour(gid); p != f.Uplink.Gateway() {
			return p
		}
		return nil
	}
	if gid.Prefix() != wire.DefaultPrefix {
		return a.cluster.PortAt(ip)
	}
	if a.byGUID == nil {
		a.byGUID = map[wire.GUID]*fabric.Port{}
		for _, port := range a.cluster.byAddress {
			a.byGUID[wire.GID(port.LinkLocal().As16()).GUID()] = port
		}
		for _, port := range a.cluster.byAddress {
			a.byGUID[port.GUID] = port
		}
	}
	return a.byGUID[gid.GUID()]
}

func (a *addresses) OnLink(ip netip.Addr) bool {
	return !a.cluster.Namespaces && Network.Contains(ip) || ip.Is6() && ip.IsLinkLocalUnicast()
}

func (a *addresses) IsMachine(ip netip.Addr) bool {
	if now := a.cluster.Fabric.Loop.Now(); a.machine == nil || now.Sub(a.machineRead) > machineAddressLife {
		a.machine, a.machineRead = map[netip.Addr]bool{}, now
		list, _ := net.InterfaceAddrs() // on an error, no address counts as the machine's
		for _, entry := range list {
			if prefix, err := netip.ParsePrefix(entry.String()); err == nil {
				a.machine[prefix.Addr()] = true
			}
		}
	}
	return a.machine[ip]
}
