// Package mellanox has what the drivers for Mellanox's providers share. Those providers allocate their rings and doorbell
// records in the program's own memory, in network byte order, and ring doorbells by storing to a page of the UAR.
package mellanox

import (
	"math/bits"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/abi"
	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/linux"
	"github.com/softib/softib/internal/provider"
	"github.com/softib/softib/internal/why"
	"github.com/softib/softib/internal/work"
)

// The offsets of the doorbells in the first page of a UAR.
const (
	SendDoorbell = 0x10
	CQDoorbell   = 0x20
)

// NumberOf fits an object's ID in the 24 bits that a provider has for the number of a PD, a CQ or an SRQ.
func NumberOf(id adapter.ID) uint32 { return uint32(id) & (1<<24 - 1) }

// Config is what differs between the contexts of the drivers.
type Config struct {
	// CQEOwner is the ownership bit, in the last byte of a completion.
	CQEOwner byte
	// FirstArmSerial is the serial number of a CQ's first request for an event.
	FirstArmSerial uint32
	// ReadArmRequest decodes the doorbell record by which a CQ is armed.
	ReadArmRequest func(record []byte) ArmRequest
	// ShimSlot is where the shim keeps this provider's own req_notify_cq function. Each provider needs another.
	ShimSlot uint64
}

// Context is the common part of a driver's provider.Context.
type Context struct {
	provider.Base
	Doorbells *Doorbells // nil if the doorbells trap
	UAR       *UAR       // nil if the provider allocates its UARs itself
	Copier    Copier

	config     Config
	locations  []Location
	sendQueues indicators
	cqs        WatchList[*CQ] // those that have a completion channel
}

// NewContext returns a context that has no UAR yet.
func NewContext(f *provider.File, config Config) *Context {
	return &Context{Base: provider.Base{File: f}, Doorbells: newDoorbells(f.Adapter.Node.Fabric.Loop, f.Doorbell), config: config}
}

// NewTrappingContext returns a context that polls nothing, since each store to one of its doorbells is reported.
func NewTrappingContext(f *provider.File, config Config) *Context {
	return &Context{Base: provider.Base{File: f}, config: config}
}

// AddUAR gives the context its one UAR, and watches the send and CQ doorbells in it, and any BlueFlame registers.
func (m *Context) AddUAR(pages int, blueFlameOffsets ...int) (err error) {
	if m.UAR, err = NewUAR(m.File.Arena, pages); err != nil {
		return err
	}
	m.sendQueues = indicators{context: m, group: m.Doorbells.NewSendGroup(&m.sendQueues)}
	for _, offset := range append(blueFlameOffsets, SendDoorbell) {
		m.Doorbells.WatchSends(m.UAR, offset, m.sendQueues.group)
	}
	m.Doorbells.WatchArming(m.UAR, m.ScanArmRecords)
	return nil
}

// AllocPD responds with the PD's number.
func (m *Context) AllocPD(u *provider.UData) (*adapter.PD, error) {
	pd, err := m.File.Context.AllocPD()
	if err == nil {
		provider.Respond(u, NumberOf(pd.ID))
	}
	return pd, err
}

// CreateCQOn creates a completion queue on a ring whose queue embeds a CQ, and responds with its number.
func (m *Context) CreateCQOn(u *provider.UData, init *provider.CQInit, ring work.CQRing) (*adapter.CQ, error) {
	cq, err := m.File.Context.CreateCQ(init.Depth, init.Vector, ring)
	if err != nil {
		return nil, err
	}
	if init.RaiseEvent != nil {
		m.RaiseEvents(cq, init.RaiseEvent)
		m.interposeOnArming(u, linux.Address(init.UserHandle))
	}
	provider.Respond(u, NumberOf(cq.ID))
	return cq, nil
}

// interposeOnArming has the shim wrap the provider's req_notify_cq. A struct ibv_cq starts with the address of its ibv_context.
func (m *Context) interposeOnArming(u *provider.UData, cq linux.Address) {
	const contextBytes = 268 // up to cmd_fd
	arming := linux.Arming{Provider: m.config.ShimSlot}
	err := u.CopyIn(abi.Bytes(&arming.Context), cq)
	if err == nil {
		err = u.CopyIn(make([]byte, contextBytes), arming.Context)
	}
	if err == nil {
		u.WatchArming(arming)
	}
}

// CreateSRQOn creates a shared receive queue on a ring, and responds with its number.
func (*Context) CreateSRQOn(u *provider.UData, init *provider.SRQInit, ring work.SRQRing) (*adapter.SRQ, error) {
	srq, err := init.Create(ring)
	if err == nil {
		provider.Respond(u, NumberOf(srq.ID))
	}
	return srq, err
}

// Mmap maps the UAR, which starts at offset 0.
func (m *Context) Mmap(offset, length uint64) (linux.Mapping, error) {
	at, ok := m.UAR.arenaOffset(offset, length)
	if !ok {
		return linux.Mapping{}, why.Errorf(unix.EINVAL, "mmap: %d bytes at offset %#x are not among the doorbell pages", length, offset)
	}
	return linux.Mapping{FD: m.File.Arena.FD(), Offset: at}, nil
}

// PollDoorbells implements provider.Context.
func (m *Context) PollDoorbells() { m.Doorbells.finish() }

// Close implements provider.Context.
func (m *Context) Close() { m.Doorbells.close() }

// IsRoCE reports whether the adapter has such a port, and it is on Ethernet.
func (m *Context) IsRoCE(num fabric.PortNum) bool {
	port := m.File.Adapter.Node.Port(num)
	return port != nil && port.IsRoCE()
}

// CeilLog2 returns the exponent of the least power of two that is at least n.
func CeilLog2(n int) uint8 { return uint8(bits.Len(uint(max(n, 1) - 1))) }
