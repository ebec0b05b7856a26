// Package connectx is a ConnectX as a PCI function, for Linux's mlx4 driver in a virtual machine. It turns the
// card's registers, firmware commands and doorbells into calls of an adapter.Adapter. The guest is not trusted:
// whatever is read from it is copied first and then checked. All of it runs within the fabric's loop.
//
// The formats are those of Linux 6.12's drivers/net/ethernet/mellanox/mlx4 and drivers/infiniband/hw/mlx4.
package connectx

import (
	"encoding/binary"
	"fmt"

	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/cluster"
	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/memory"
	"github.com/softib/softib/internal/pci"
	"github.com/softib/softib/internal/why"
	"github.com/softib/softib/internal/wire"
)

// be is the byte order of all of the card's formats.
var be = binary.BigEndian

// phase is how far the driver has started the card.
type phase uint8

const (
	poweredOn       phase = iota
	firmwareRunning       // from RUN_FW to UNMAP_FA
	hcaOpen               // from INIT_HCA to CLOSE_HCA
)

// Device is the card. It implements pci.Function.
type Device struct {
	cluster    *cluster.Cluster
	adapter    *adapter.Adapter
	program    *why.Program
	loop       *loop.Loop
	memory     *memory.Guest
	interrupts pci.Interrupts
	config     *pci.ConfigSpace
	call       call // the command that is running
	ports      ports

	chip
}

// chip is the state that a reset clears.
type chip struct {
	registers
	phase         phase
	failure       error // the fatal error, which lasts until a reset
	firmwarePages uint64
	icm           icm

	hca
}

// hca is the state that lasts from INIT_HCA to CLOSE_HCA.
type hca struct {
	context   *adapter.Context
	profile   profile
	events    eventQueues
	multicast multicastTable
	queues    queues
}

// New plugs an adapter of the mlx4 model into a bus. Explanations name the program as the one that they are about.
func New(c *cluster.Cluster, a *adapter.Adapter, program *why.Program, bus pci.Bus) *Device {
	d := &Device{cluster: c, adapter: a, program: program, loop: c.Fabric.Loop, memory: bus.Memory, interrupts: bus.Interrupts}
	d.config = pci.NewConfigSpace(describe(&a.Model))
	d.applyConfig()
	d.attachPorts()
	return d
}

// Reset implements pci.Function.
func (d *Device) Reset() {
	d.config.Reset()
	d.resetChip()
}

// Close implements pci.Function.
func (d *Device) Close() {
	d.resetChip()
	d.detachPorts()
}

// resetChip leaves configuration space alone.
func (d *Device) resetChip() {
	d.closeHCA()
	d.chip = chip{}
	d.clearInterrupt()
}

func (d *Device) openHCA(p profile) {
	d.profile = p
	d.events.byNumber = map[uint32]*eq{}
	d.context = d.adapter.Open(adapter.Client{Program: d.program, OnEvent: d.onEvent, OnRemoval: d.onRemoval, Privileged: true})
	d.adapter.SteerMulticast(d.multicastMembers)
	d.phase = hcaOpen
	d.openQueues()
}

// closeHCA destroys every object, whether or not the driver has.
func (d *Device) closeHCA() {
	if d.phase != hcaOpen {
		return
	}
	d.phase = firmwareRunning
	d.closeQueues() // it closes the context, so that the fall of the links is no event
	d.closePorts()
	d.adapter.SteerMulticast(nil)
	d.hca = hca{}
}

// explain records something for `softib why`.
func (d *Device) explain(kind why.Kind, qp wire.QPN, format string, args ...any) {
	d.cluster.Fabric.Why.Record(d.program, kind, qp, fmt.Sprintf(format, args...))
}
