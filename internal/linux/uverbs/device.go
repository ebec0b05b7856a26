package uverbs

import (
	"encoding/binary"
	"math"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/abi"
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/linux"
	"github.com/softib/softib/internal/mgmt/sma"
	"github.com/softib/softib/internal/provider/ioctl"
	"github.com/softib/softib/internal/why"
	"github.com/softib/softib/internal/wire"
)

// One and eight data lanes, as PortInfo's VLCap encodes them.
const (
	vlCap1 = 1
	vlCap8 = 4
)

// ipBasedGIDs is IBV_PORT_IP_BASED_GIDS.
const ipBasedGIDs = 1 << 26

func (f *file) attributes() abi.QueryDeviceResp {
	m, node := &f.Adapter.Model, f.Adapter.Node
	groups := m.MaxMcastGroups()
	resp := abi.QueryDeviceResp{
		FWVer: m.Firmware.Packed(), VendorID: m.VendorID, VendorPartID: m.PartID, HWVer: m.Revision,
		DeviceCapFlags: uint32(m.Capabilities), AtomicCap: m.AtomicCap(), LocalCAAckDelay: m.AckDelay,
		PhysPortCnt: uint8(node.NumPorts()), MaxPKeys: uint16(node.PKeyTableLen),

		MaxPD: uint32(m.MaxPD), MaxMR: uint32(m.MaxMR), MaxMW: uint32(m.MaxMW), MaxAH: uint32(m.MaxAH),
		MaxMRSize: m.MaxMRSize, PageSizeCap: m.PageSizeCap,
		MaxCQ: uint32(m.MaxCQ), MaxCQE: uint32(m.MaxCQE),
		MaxQP: uint32(m.MaxQP), MaxQPWR: uint32(m.MaxQPWR), MaxSGE: uint32(m.MaxSGE), MaxSGERd: uint32(min(m.MaxSGERd, m.MaxSGE)),
		MaxQPRdAtom: uint32(m.MaxQPRdAtom), MaxQPInitRdAtom: uint32(m.MaxQPInitRdAtom), MaxResRdAtom: uint32(min(m.MaxQPRdAtom*m.MaxQP, math.MaxInt32)),
		MaxSRQ: uint32(m.MaxSRQ), MaxSRQWR: uint32(m.MaxSRQWR), MaxSRQSGE: uint32(m.MaxSRQSGE),
		MaxMcastGrp: uint32(groups), MaxMcastQPAttach: uint32(m.MaxMcastQPAttach), MaxTotalMcastQPAttach: uint32(min(groups*m.MaxMcastQPAttach, math.MaxInt32)),
	}
	binary.BigEndian.PutUint64(resp.NodeGUID[:], uint64(node.GUID))
	binary.BigEndian.PutUint64(resp.SysImageGUID[:], uint64(node.SystemGUID))
	return resp
}

func (f *file) queryDevice(r *request, _ linux.Address) error {
	respond(r, f.attributes())
	return nil
}

func (f *file) queryDeviceEx(r *request, in abi.ExQueryDevice) error {
	if in.CompMask != 0 {
		return why.Errorf(unix.EINVAL, "QUERY_DEVICE: comp_mask is %#x, and must be 0", in.CompMask)
	}
	m := &f.Adapter.Model
	resp := abi.ExQueryDeviceResp{
		Base: f.attributes(), DeviceCapFlagsEx: uint64(m.Capabilities),
		ResponseLength: responseLength[abi.ExQueryDeviceResp](r),
		HCACoreClock:   m.ClockKHz, MaxDMSize: uint64(m.MaxDMSize), XRCODPCaps: m.ODP.XRC,
	}
	if m.ClockKHz != 0 {
		resp.TimestampMask = math.MaxInt64
	}
	if m.OnDemandPaging {
		resp.ODPCaps.GeneralCaps = m.GeneralODPCaps()
		caps := &resp.ODPCaps.PerTransportCaps
		caps.RC, caps.UC, caps.UD = m.ODP.RC, m.ODP.UC, m.ODP.UD
	}
	respond(r, resp)
	f.driver.QueryDevice(&r.UData)
	return nil
}

func (f *file) port(num uint32) (*fabric.Port, error) {
	return f.Adapter.Port(fabric.PortNum(min(num, math.MaxUint8)))
}

func (f *file) portAttributes(p *fabric.Port) abi.QueryPortResp {
	resp := abi.QueryPortResp{
		State: uint8(p.State), PhysState: uint8(p.Phys),
		PortCapFlags: p.CapabilityMask &^ ipBasedGIDs, // PortInfo has another use for that bit: see Linux's make_port_cap_flags
		MaxMTU:       uint8(p.MaxMTU), ActiveMTU: uint8(p.MTU), MaxMsgSz: uint32(f.Adapter.Model.MaxMsgSize),
		ActiveWidth: uint8(p.Rate.Width), ActiveSpeed: uint8(min(p.Rate.Speed, wire.NDR)),
		GIDTblLen: uint32(p.GIDTableLen), PKeyTblLen: uint16(p.PKeyTableLen()),
		BadPKeyCntr:  uint32(min(p.Counters.PKeyViolations, math.MaxUint16)),
		QKeyViolCntr: uint32(min(p.Counters.QKeyViolations, math.MaxUint16)),
	}
	if p.IsRoCE() {
		resp.LinkLayer, resp.Flags, resp.MaxVLNum = abi.LinkLayerEthernet, abi.PortGRHRequired, vlCap1
		if f.device.Driver.IPBasedGIDs {
			resp.PortCapFlags |= ipBasedGIDs
		}
		return resp
	}
	resp.LinkLayer, resp.MaxVLNum = abi.LinkLayerInfiniBand, vlCap8
	resp.LID, resp.LMC, resp.SMLID, resp.SMSL = uint16(p.LID), p.LMC, uint16(p.SMLID), uint8(p.SMSL)
	resp.SubnetTimeout = uint8(p.SubnetTimeout)
	return resp
}

func (f *file) queryPort(r *request, in abi.QueryPort) error {
	p, err := f.port(uint32(in.PortNum))
	if err == nil {
		respond(r, f.portAttributes(p))
	}
	return err
}

func (f *file) queryPortMethod(r *request) error {
	p, err := f.port(r.Attrs.Number32(abi.AttrQueryPortNum))
	if err == nil {
		ioctl.SetOutput(r.Attrs, abi.AttrQueryPortResp, abi.QueryPortRespEx{
			LegacyResp: f.portAttributes(p), PortCapFlags2: sma.Capabilities2(p), ActiveSpeedEx: uint32(p.Rate.Speed),
		})
	}
	return err
}

func (f *file) gidEntry(p *fabric.Port, index int) (abi.GIDEntry, bool) {
	gid, used := p.GID(index)
	entry := abi.GIDEntry{GID: gid, GIDIndex: uint32(index), PortNum: uint32(p.Num), GIDType: abi.GIDTypeIB}
	if p.IsRoCE() {
		entry.GIDType, entry.NetdevIfindex = abi.GIDTypeRoCEv2, uint32(f.device.Interfaces[p.Num-1])
	}
	if p.IsRoCEv1(index) {
		entry.GIDType = abi.GIDTypeRoCEv1
	}
	return entry, used
}

func (f *file) queryGIDEntryMethod(r *request) error {
	p, err := f.port(r.Attrs.Number32(abi.AttrGIDEntryPort))
	if err != nil {
		return err
	}
	index := r.Attrs.Number(abi.AttrGIDEntryIndex)
	if index >= uint64(p.GIDTableLen) {
		return why.Errorf(unix.EINVAL, "query GID: the index is %d, and the table has %d entries", index, p.GIDTableLen)
	}
	flags := r.Attrs.Number(abi.AttrGIDEntryFlags)
	if flags != 0 {
		return why.Errorf(unix.EINVAL, "query GID: flags are %#x, and must be 0", flags)
	}
	entry, used := f.gidEntry(p, int(index))
	if !used {
		return unix.ENODATA
	}
	ioctl.SetOutput(r.Attrs, abi.AttrGIDEntryResp, entry)
	return nil
}

func (f *file) queryGIDTableMethod(r *request) error {
	size, room := int(r.Attrs.Number32(abi.AttrGIDTableEntrySize)), r.Attrs.Output(abi.AttrGIDTableEntries)
	if size == 0 || room.Length%size != 0 || r.Attrs.Number(abi.AttrGIDTableFlags) != 0 {
		return why.Errorf(unix.EINVAL, "query GID table: flags must be 0, and the %d bytes a multiple of the entry size, %d",
			room.Length, size)
	}
	var table []byte
	for num := range f.Adapter.Node.NumPorts() {
		port := f.Adapter.Node.Port(fabric.PortNum(num + 1))
		for index := range int(port.GIDTableLen) {
			entry, used := f.gidEntry(port, index)
			if used {
				if len(table) == room.Length {
					return why.Errorf(unix.EINVAL, "query GID table: more than the %d entries asked for are in use", room.Length/size)
				}
				table = append(table, make([]byte, size)...)
				copy(table[len(table)-size:], abi.Bytes(&entry))
			}
		}
	}
	r.CopyOut(room.Address, table)
	r.Attrs.MarkValid(abi.AttrGIDTableEntries)
	ioctl.SetOutput(r.Attrs, abi.AttrGIDTableNumEntries, uint64(len(table)/size))
	return nil
}
