package connectx

import (
	"github.com/softib/softib/internal/model"
	"github.com/softib/softib/internal/pci"
)

const (
	pageShift = 12
	pageSize  = 1 << pageShift

	classInfiniBand = 0x0c0600
	msixVectors     = maxEQs
)

// BAR 0 has the registers. The driver knows some of their places, and QUERY_FW tells it the others.
const (
	registersSize = 1 << 20

	errorBufferOffset = 0x1f020
	errorBufferWords  = 16
	msixTableOffset   = 0x7c000
	msixPendingOffset = 0x7d000
	hcrOffset         = 0x80680
	ownerOffset       = 0x8069c
	resetOffset       = 0xf0010
	clearIntOffset    = 0xf0058
	semaphoreOffset   = 0xf03fc

	// intaPin is the bit that clears INTA in the 64-bit register at clearIntOffset.
	intaPin = 0
)

// BAR 2 has the UARs, and then a BlueFlame page for each. The first UARs have only the doorbells of event queues.
const (
	uarPages = 1024
	eqUARs   = 128
)

func describe(m *model.Model) pci.Description {
	return pci.Description{
		Vendor: m.PCI.Vendor, Device: m.PCI.Device, Class: classInfiniBand, Revision: uint8(m.Revision),
		BARs:       map[pci.Region]pci.BAR{pci.BAR0: {Size: registersSize}, pci.BAR2: {Size: 2 * uarPages * pageSize, Prefetchable: true}},
		Generation: 2, Lanes: 8,
		Vectors: msixVectors, MSIXTable: msixTableOffset, MSIXPending: msixPendingOffset,
	}
}

// registers are those of BAR 0 that hold a value.
type registers struct {
	hcr              [hcrWords]uint32
	owner, semaphore uint32 // a read takes each, and a write of 0 frees it
}

// Size implements pci.Function.
func (d *Device) Size(r pci.Region) uint64 { return d.config.Size(r) }

// Vectors implements pci.Function.
func (d *Device) Vectors() int { return msixVectors }

// Read implements pci.Function. Registers are read in whole words, and UARs cannot be read.
//
// A card that is removed reads as ones, like an empty slot. The exception is configuration space after the
// vendor and device IDs, where QEMU goes on looking for the interrupt pin.
func (d *Device) Read(r pci.Region, offset uint64, data []byte) {
	switch {
	case !d.adapter.IsPresent() && (r != pci.Config || offset+uint64(len(data)) <= 4):
		for i := range data {
			data[i] = 0xff
		}
	case r == pci.Config:
		d.config.Read(offset, data)
	case r == pci.BAR0 && offset%4 == 0:
		for ; len(data) >= 4; offset, data = offset+4, data[4:] {
			be.PutUint32(data, d.readRegister(offset))
		}
	}
}

// Write implements pci.Function.
func (d *Device) Write(r pci.Region, offset uint64, data []byte) {
	defer d.recoverPanic()
	switch {
	case r == pci.Config:
		d.config.Write(offset, data)
		d.applyConfig()
	case !d.adapter.IsPresent():
	case r == pci.BAR0 && offset%4 == 0:
		for ; len(data) >= 4; offset, data = offset+4, data[4:] {
			d.writeRegister(offset, be.Uint32(data))
		}
	case r == pci.BAR2 && d.phase == hcaOpen:
		d.writeUARs(int(offset/pageSize), int(offset%pageSize), data)
	}
}

func (d *Device) writeUARs(page, offset int, data []byte) {
	switch {
	case offset+len(data) > pageSize:
	case page < eqUARs:
		d.ringEQ(page, offset, data)
	case d.failure == nil:
		d.writeUAR(page, offset, data)
	}
}

func (d *Device) readRegister(offset uint64) uint32 {
	switch {
	case offset-hcrOffset < 4*hcrWords:
		return d.hcr[(offset-hcrOffset)/4]
	case offset == ownerOffset:
		return take(&d.owner)
	case offset == semaphoreOffset:
		return take(&d.semaphore)
	case offset == errorBufferOffset && d.failure != nil:
		return internalErrorSyndrome
	}
	return 0
}

func take(semaphore *uint32) (was uint32) {
	was, *semaphore = *semaphore, 1
	return was
}

func (d *Device) writeRegister(offset uint64, value uint32) {
	switch {
	case offset-hcrOffset < 4*hcrWords:
		d.writeHCR(int(offset-hcrOffset)/4, value)
	case offset == ownerOffset:
		d.owner = value
	case offset == semaphoreOffset:
		d.semaphore = value
	case offset == resetOffset && value&1 != 0:
		d.resetChip()
	case offset == clearIntOffset+4 && value&(1<<intaPin) != 0:
		d.clearInterrupt()
	}
}

func (d *Device) applyConfig() {
	d.memory.Blocked = !d.config.IsBusMaster()
	d.interrupts.SetINTx(d.config.AssertsINTx())
}

// interrupt sends a vector's message, or without MSI-X asserts the pin until the driver clears it.
func (d *Device) interrupt(vector int) {
	if d.config.UsesMSIX() {
		d.interrupts.SignalMSIX(vector)
		return
	}
	d.config.SetInterruptStatus(true)
	d.applyConfig()
}

func (d *Device) clearInterrupt() {
	d.config.SetInterruptStatus(false)
	d.applyConfig()
}
