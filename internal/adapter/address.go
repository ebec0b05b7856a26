package adapter

import (
	"syscall"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/why"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

// AHAttr is an address vector, as in struct ibv_ah_attr.
type AHAttr struct {
	Port       fabric.PortNum
	DLID       wire.LID
	SL         wire.SL
	PathBits   uint8
	StaticRate uint8

	Global       bool
	DGID         wire.GID
	GIDIndex     uint8
	HopLimit     uint8
	TrafficClass uint8
	FlowLabel    uint32
}

// path is an AHAttr that has been checked and resolved.
type path struct {
	AHAttr
	port *fabric.Port
	dlid wire.LID // on RoCE, what stands in for the neighbour's MAC address
	sgid wire.GID
	isV1 bool // it goes as RoCE v1
	// isRetired is true once the source GID has left its index. The path then carries nothing: see del_gid in core/cache.c.
	isRetired bool
}

// resolve checks an address as Linux's rdma_check_ah_attr does, and looks up its source GID and, on RoCE, its neighbour.
func (a *Adapter) resolve(addr AHAttr) (path, error) {
	port, err := a.Port(addr.Port)
	if err != nil {
		return path{}, err
	}
	p := path{AHAttr: addr, port: port, dlid: addr.DLID}
	p.SL &= 15
	if !addr.Global {
		if port.IsRoCE() {
			return p, invalid("the address has no GRH, and RoCE reaches peers only by GID: set is_global and use %s", port.SuggestGID(true))
		}
		return p, nil
	}
	var inUse bool
	p.sgid, inUse = port.GID(int(addr.GIDIndex))
	if !inUse {
		errno := syscall.ENODATA
		if addr.GIDIndex >= port.GIDTableLen {
			errno = syscall.EINVAL
		}
		return p, why.Errorf(errno, "%v has no GID at index %d: use %s", port, addr.GIDIndex, port.SuggestGID(addr.DGID.IsIPv4()))
	}
	if port.IsRoCE() {
		err = p.findNeighbour()
	}
	return p, err
}

// findNeighbour does what ARP does for RoCE.
func (p *path) findNeighbour() error {
	f := p.port.Node.Fabric
	// A UDP socket cannot send RoCE v1, so on a real network it goes as v2 wherever v1 would have arrived.
	p.isV1 = p.port.IsRoCEv1(int(p.GIDIndex)) && (f.Uplink == nil || !f.Uplink.IsOnLink(p.DGID.Addr()))
	if p.DGID.IsMulticast() {
		p.dlid = wire.FirstMulticastLID
		return nil
	}
	if p.DGID.IsIPv4() != p.sgid.IsIPv4() {
		return invalid("GID index %d, %v, cannot reach %v, which is of the other IP version: use %s",
			p.GIDIndex, p.sgid.Addr(), p.DGID.Addr(), p.port.SuggestGID(p.DGID.IsIPv4()))
	}
	neighbour := f.Neighbour(p.DGID)
	if neighbour == nil {
		return why.Errorf(syscall.ETIMEDOUT, "no port has the address %v; each has one like that of %s", p.DGID.Addr(), p.port.SuggestGID(p.DGID.IsIPv4()))
	}
	p.dlid = neighbour.LID
	if p.isV1 && p.DGID.Prefix() == wire.DefaultPrefix { // Linux asks nobody: see ib_resolve_unicast_gid_dmac
		return nil
	}
	p.HopLimit = wire.IPHopLimit
	if err := p.port.CheckScope(p.sgid, neighbour); err != nil {
		return why.Errorf(syscall.ETIMEDOUT, "no answer to GID index %d: %v", p.GIDIndex, err)
	}
	return nil
}

// route fills in a train's headers. The source LID is the port's at this moment, as on hardware.
func (p *path) route(r *wire.Route) {
	r.SLID, r.DLID, r.SL = p.port.LID|wire.LID(p.port.PathBits(wire.LID(p.PathBits))), p.dlid, p.SL
	r.Global, r.IP, r.RoCEv1 = p.Global, p.port.IsRoCE(), p.isV1
	r.GRH = wire.GRH{SGID: p.sgid, DGID: p.DGID, FlowLabel: p.FlowLabel, TrafficClass: p.TrafficClass, HopLimit: p.HopLimit}
}

// AH is an address handle.
type AH struct {
	object
	Number work.AHNumber
	pd     *PD
	path   path
}

// CreateAH returns a handle by which datagrams reach an address.
func (pd *PD) CreateAH(addr AHAttr) (*AH, error) {
	if err := pd.Context.checkFault("create_ah", nil); err != nil {
		return nil, err
	}
	c, a := pd.Context, pd.Context.Adapter
	if err := a.checkLimit("address handles", a.live.AHs, a.Model.MaxAH); err != nil {
		return nil, err
	}
	if err := a.checkRDMAVTAddress(addr); err != nil {
		return nil, err
	}
	p, err := a.resolve(addr)
	if err != nil {
		return nil, err
	}
	ah := &AH{object: c.newObject(), pd: pd, path: p}
	a.numberAH(ah)
	c.ahs.add(ah)
	a.live.AHs++
	pd.users++
	return ah, nil
}

func (a *Adapter) numberAH(ah *AH) {
	for a.lastAH++; a.lastAH == 0 || a.ahs[a.lastAH] != nil; a.lastAH++ {
	}
	ah.Number, a.ahs[a.lastAH] = a.lastAH, ah
}

// Address returns what the handle was made from.
func (ah *AH) Address() AHAttr { return ah.path.AHAttr }

// Destroy frees the handle.
func (ah *AH) Destroy() error {
	if err := ah.Context.checkFault("destroy_ah", nil); err != nil {
		return err
	}
	c := ah.Context
	delete(c.Adapter.ahs, ah.Number)
	delete(c.ahs, ah)
	c.Adapter.live.AHs--
	ah.pd.users--
	return nil
}
