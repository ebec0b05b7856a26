// Package mlx5 is the driver for the provider of ConnectX-4 and later cards. The provider, or a program that uses mlx5dv,
// allocates the rings in its own memory, and maps only UARs, the clock and device memory.
//
// The checks of commands follow Linux's drivers/infiniband/hw/mlx5, and the formats follow rdma-core's mlx5dv.h.
package mlx5

import (
	"encoding/binary"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/abi"
	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/memory"
	"github.com/softib/softib/internal/provider"
	"github.com/softib/softib/internal/provider/mellanox"
	"github.com/softib/softib/internal/why"
	"github.com/softib/softib/internal/wire"
)

// Driver is RDMA_DRIVER_MLX5.
var Driver = provider.Driver{
	ID: 1, ABIVersion: 1, IPBasedGIDs: true, HasDriverQPs: true, CQFlags: cqTimestamps | cqIgnoreOverrun, Methods: allMethods(), Open: open,
}

// The card's limits on its rings.
const (
	maxRingEntries  = 1 << 15
	maxSendWQESize  = 1024
	maxRecvWQEShift = 9
)

// mask24 covers the number of a queue or a umem, and a user index.
const mask24 = 1<<24 - 1

var be = binary.BigEndian

type context struct {
	*mellanox.Context
	loop  *loop.Loop
	clock *clock
	uars  provider.Handles[uar]
	devx  devx
	dms   provider.Handles[deviceMemory]

	spareUARs []*mellanox.UAR // the pages of those that have been destroyed

	// A completion names its queue by the user index that the program gave it.
	qpUserIndexes  map[wire.QPN]uint32
	xrcUserIndexes map[wire.SRQN]uint32

	wqe wqe // the request that is being read
}

func newContext(f *provider.File) (*context, error) {
	c := &context{
		Context:       mellanox.NewContext(f, mellanox.Config{CQEOwner: cqeOwner, ReadArmRequest: readArmRequest, ShimSlot: 2}),
		loop:          f.Adapter.Node.Fabric.Loop,
		qpUserIndexes: map[wire.QPN]uint32{}, xrcUserIndexes: map[wire.SRQN]uint32{},
	}
	c.uars.Kind, c.dms.Kind = "UAR", "device memory"
	c.devx = newDevx()
	var err error
	if c.clock, err = newClock(c.loop, f.Arena); err != nil {
		return nil, err
	}
	c.Doorbells.BeforePoll = func() { c.clock.advance() }
	return c, nil
}

// open follows mlx5_ib_alloc_ucontext.
func open(f *provider.File, u *provider.UData) (provider.Context, error) {
	const verb = provider.VerbGetContext
	in := abi.Decode[abi.MLX5ContextReq](u.In)
	switch {
	case in.Flags&^abi.MLX5ContextDEVX != 0 || in.CompMask != 0:
		return nil, why.Errorf(unix.EOPNOTSUPP, "%s: the provider's flags are %#x and its comp_mask %#x, and some are unknown", verb, in.Flags, in.CompMask)
	case in.LibCaps&abi.MLX5LibDynamicUAR == 0 || in.MaxCQEVersion == 0:
		return nil, why.Errorf(unix.EOPNOTSUPP, "%s: the mlx5 provider is too old to allocate its own UARs: use rdma-core 29 or later", verb)
	}
	if err := provider.CheckResponseRoom[abi.MLX5ContextResp](u, verb); err != nil {
		return nil, err
	}
	c, err := newContext(f)
	if err != nil {
		return nil, err
	}
	c.devx.granted = in.Flags&abi.MLX5ContextDEVX != 0
	provider.Respond(u, c.describe())
	return c, nil
}

// describe follows set_ucontext_resp.
func (c *context) describe() abi.MLX5ContextResp {
	a := c.File.Adapter
	resp := abi.MLX5ContextResp{
		ResponseLength: uint32(abi.Size[abi.MLX5ContextResp]()),
		QPTabSize:      uint32(a.Model.MaxQP), NumPorts: uint16(a.Node.NumPorts()),
		BFRegSize: blueFlameSize, LogUARSize: logUARSize, NumUARsPerPage: 1, CacheLineSize: 64, CQEVersion: 1,
		MaxSQDescSz: maxSendWQESize, MaxRQDescSz: 1 << maxRecvWQEShift,
		MaxSendWQEBB: maxRingEntries, MaxRecvWR: maxRingEntries, MaxSRQRecvWR: uint32(a.Model.MaxSRQWR),
		CmdsSuppUHW:       abi.MLX5PrivateQueryDevice | abi.MLX5PrivateCreateAH,
		CompMask:          abi.MLX5HasECE | abi.MLX5HasMKeyUpdateTag,
		ClockInfoVersions: 1,
	}
	if hasClockPage {
		resp.CompMask |= abi.MLX5HasCoreClock
	}
	return resp
}

// QueryDevice implements provider.Context.
func (c *context) QueryDevice(u *provider.UData) {
	length := min(u.Out.Length, abi.Size[abi.MLX5QueryDeviceResp]())
	provider.Respond(u, abi.MLX5QueryDeviceResp{ResponseLength: uint32(length), Flags: abi.MLX5DeviceCQEPadding | abi.MLX5DeviceScatterDCT})
}

// CreateAH is called only on RoCE, to learn the peer's MAC address. A datagram is routed here by the GID beside that.
func (c *context) CreateAH(u *provider.UData, pd *adapter.PD, address adapter.AHAttr) (*adapter.AH, error) {
	const locallyAdministered = 2
	ah, err := pd.CreateAH(address)
	if err != nil {
		return nil, err
	}
	resp := abi.MLX5CreateAHResp{ResponseLength: uint32(abi.Size[abi.MLX5CreateAHResp]()), DMAC: [6]byte{locallyAdministered}}
	copy(resp.DMAC[2:], address.DGID[12:])
	provider.Respond(u, resp)
	return ah, nil
}

// Close implements provider.Context.
func (c *context) Close() {
	c.Context.Close()
	c.devx.close()
}

// buffer is where the program has put one object's entries, and its doorbell record.
type buffer struct{ entries, record mellanox.Location }

func bufferAt(u *provider.UData, entries, record uint64) buffer {
	space := memory.Pinned(u.Memory())
	return buffer{mellanox.At(space, entries), mellanox.At(space, record)}
}

func invalid(format string, args ...any) error { return why.Errorf(unix.EINVAL, format, args...) }
