package rdmacm

import (
	"cmp"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/why"
)

// An address that has not answered is looked at again after a wait, which doubles within these bounds.
const firstNeighbourWait, lastNeighbourWait = time.Millisecond, 100 * time.Millisecond

// ResolveAddr finds the local port and the GID that lead to dst, and reports AddrResolved or AddrError. An
// idle ID is first bound to src, which may be zero. It follows rdma_resolve_addr and resolve_prepare_src.
func (id *ID) ResolveAddr(src, dst Addr, timeout time.Duration) error {
	if err := id.host.checkFault(id.owner, "rdma_resolve_addr"); err != nil {
		return err
	}
	if id.state == StateIdle {
		if src.Family == 0 && dst.Family != 0 {
			src = wildcard(dst.Family)
			src.PKey, src.Scope = dst.PKey, dst.Scope
		}
		if err := id.bindToward(src, dst); err != nil {
			return err
		}
	}
	if err := id.requireState("resolve an address", StateAddrBound, StateServiceResolved); err != nil {
		return err
	}
	if dst.Family != id.src.Family {
		return why.Errorf(unix.EINVAL, "resolve %v: the source, %v, is of another address family", dst, id.src)
	}
	h := id.host
	if dst.Family == AFIB && h.firstPort(0, fabric.InfiniBand) == nil && h.firstPort(0, fabric.Ethernet) != nil {
		return why.Errorf(unix.ENODEV, "resolve %v: AF_IB addresses need InfiniBand, and %s has only RoCE", dst, h.name)
	}
	if id.port == nil && h.firstPort(0, anyLayer) == nil {
		return why.Errorf(unix.ENODEV, "resolve %v: %s has no adapter", dst, h.name)
	}
	id.stopExpecting()
	remote := h.Network.PortAt(dst.IP)
	if dst.Family == IPv4 && remote != nil && !h.has(remote) && id.isBoundToLoopback() { // Linux has no such route
		return why.Errorf(unix.EINVAL, loopbackSource, dst, id.src.IP)
	}
	id.state, id.dst = StateAddrQuery, dst
	id.tryResolveAddr(timeout, firstNeighbourWait)
	return nil
}

// tryResolveAddr resolves the destination. An address on the link that does not respond is tried until the timeout
// (process_one_req in addr.c). A failure leaves the ID bound (addr_handler).
func (id *ID) tryResolveAddr(left, wait time.Duration) {
	id.cancel = nil
	err := id.resolveGIDs()
	switch {
	case err == nil:
		id.state = StateAddrResolved
		id.emit(Event{Kind: AddrResolved})
	case why.Errno(err) == unix.ETIMEDOUT && left > 0:
		l, wait := id.host.Fabric.Loop, min(left, wait)
		timer := l.After(wait, func() { id.tryResolveAddr(left-wait, min(2*wait, lastNeighbourWait)) })
		id.cancel = func() { l.Stop(timer) }
	default:
		id.state = StateAddrBound
		id.fail(AddrError, err)
	}
}

// resolveGIDs chooses the local port and source address, and finds the peer's GID. Linux asks its routing and
// neighbour tables; here the fabric's list of addresses stands in for both.
func (id *ID) resolveGIDs() error {
	h, dst, ip := id.host, id.dst, id.dst.IP.Unmap()
	if h.usesRoutes(dst) {
		return id.resolveByRoute()
	}
	remote := h.Network.PortAt(ip)
	if dst.Family == AFIB {
		remote = h.portWithGID(dst.GID()) // the SA finds any other
	}
	local := id.port
	if local == nil {
		local = h.portToward(dst, remote)
	}
	if local == nil {
		return why.Errorf(unix.ENODEV, "resolve %v: %s has no adapter", dst, h.name)
	}

	source, dgid := ipFor(local, dst.IP), dst.GID()
	switch {
	case h.isAnyAddr(dst):
		// The destination GID is the source GID (cma_resolve_loopback).
		source, dgid = loopback(dst.Family), gidFor(local, dst.IP)
	case dst.Family == AFIB:
		source = netip.AddrFrom16(gidFor(local, dst.IP))
	case ip.IsMulticast():
	case remote != nil && remote.Layer != local.Layer:
		return why.Errorf(unix.ENODEV, "resolve %v: it is on %v, which is %v, and %v is %v", dst, remote, remote.Layer, local, local.Layer)
	case remote != nil && local.IsRoCE() && id.isBoundToLoopback(): // Linux's cma_acquire_dev_by_src_ip finds no such GID
		return why.Errorf(unix.ENODEV, loopbackSource, dst, id.src.IP)
	case remote != nil:
		for _, port := range []*fabric.Port{local, remote} {
			if port.State != fabric.Active {
				return why.Errorf(unix.ETIMEDOUT, "resolve %v: no answer: %s", dst, port.WhyNotActive())
			}
		}
		if err := cmp.Or(h.checkNetwork(local, remote), checkSamePartition(local, remote), local.CheckScope(gidFor(local, dst.IP), remote)); err != nil {
			return why.Errorf(unix.ETIMEDOUT, "resolve %v: no answer: %v", dst, err)
		}
		dgid = gidFor(remote, dst.IP)
	case h.Network.IsMachine(ip) && h.Fabric.Strict:
		return why.Errorf(unix.ENODEV, "resolve %v: %s", dst, machineAddressRefusal)
	case h.Network.IsMachine(ip):
		source, dgid = dst.IP, gidFor(local, dst.IP)
	case h.Fabric.Uplink != nil:
		own, err := h.Fabric.Uplink.SourceFor(ip)
		if err != nil {
			return why.Errorf(why.Errno(err), "resolve %v: %v", dst, err)
		}
		source = own
		if dst.Family == IPv6 {
			source = netip.AddrFrom16(own.As16())
		}
	case h.Network.OnLink(ip):
		return why.Errorf(unix.ETIMEDOUT, "resolve %v: no node has that address; softib addr NODE prints a node's", dst)
	default:
		return why.Errorf(unix.ENODEV, "resolve %v: no adapter leads to that address; softib addr NODE prints a node's", dst)
	}
	if id.port == nil {
		if id.space == IPoIB && local.IsRoCE() {
			return why.Errorf(unix.EINVAL, "resolve %v: the IPoIB port space needs InfiniBand, and %v is RoCE", dst, local)
		}
		id.src.IP = source
		id.attach(local, id.src)
	}
	id.dgid = dgid
	return nil
}

const loopbackSource = "resolve %v: the source, %v, is a loopback address; give none, or the one that softib addr NODE prints"

func (id *ID) isBoundToLoopback() bool {
	return id.port == nil && id.src.Family != AFIB && id.host.isAnyAddr(id.src) && !id.src.IP.Unmap().IsUnspecified()
}
