package pci

import "encoding/binary"

// ConfigSize is the length of a PCI Express function's configuration space.
const ConfigSize = 4096

// Registers and their bits, named as in Linux's pci_regs.h.
const (
	vendorID          = 0x00
	deviceID          = 0x02
	command           = 0x04
	status            = 0x06
	classRevision     = 0x08
	cacheLineSize     = 0x0c
	baseAddress0      = 0x10
	subsystemVendorID = 0x2c
	subsystemID       = 0x2e
	capabilityList    = 0x34
	interruptLine     = 0x3c
	interruptPin      = 0x3d

	commandMaster      = 0x004
	commandINTxDisable = 0x400
	commandWritable    = 0x546 // those, memory space, parity and SERR
	statusInterrupt    = 0x08
	statusCapList      = 0x10
	barMemType64       = 0x4
	barMemPrefetch     = 0x8

	// Where the two capabilities lie.
	express = 0x60
	msix    = 0x9c

	capIDExpress  = 0x10
	expressFlags  = express + 0x02
	expressDevCap = express + 0x04
	expressDevCtl = express + 0x08
	expressLnkCap = express + 0x0c
	expressLnkCtl = express + 0x10
	expressLnkSta = express + 0x12

	capIDMSIX   = 0x11
	msixFlags   = msix + 0x2
	msixTable   = msix + 0x4
	msixPBA     = msix + 0x8
	msixMaskAll = 0x4000
	msixEnable  = 0x8000
)

// BAR describes a 64-bit memory region. Its size is a power of two.
type BAR struct {
	Size         uint64
	Prefetchable bool
}

// Description is what a function's configuration space says of it.
type Description struct {
	Vendor, Device uint16
	Class          uint32
	Revision       uint8
	BARs           map[Region]BAR
	// Generation and Lanes are those of the link.
	Generation, Lanes uint8
	Vectors           int
	// MSIXTable and MSIXPending are offsets in BAR 0.
	MSIXTable, MSIXPending uint32
}

// ConfigSpace is the configuration space of a PCI Express endpoint that has INTA and MSI-X.
type ConfigSpace struct {
	description      Description
	values, writable [256]byte // it has no extended capability, so the rest is zeros
}

// NewConfigSpace returns the space as it is at power-on.
func NewConfigSpace(d Description) *ConfigSpace {
	c := &ConfigSpace{description: d}
	c.Reset()
	return c
}

// Reset undoes every write.
func (c *ConfigSpace) Reset() {
	d := &c.description
	c.define(vendorID, 2, uint64(d.Vendor), 0)
	c.define(deviceID, 2, uint64(d.Device), 0)
	c.define(command, 2, 0, commandWritable)
	c.define(status, 2, statusCapList, 0)
	c.define(classRevision, 4, uint64(d.Class)<<8|uint64(d.Revision), 0)
	c.define(cacheLineSize, 1, 0, 0xff)
	for region, bar := range d.BARs {
		kind := uint64(barMemType64)
		if bar.Prefetchable {
			kind |= barMemPrefetch
		}
		c.define(baseAddress0+4*int(region), 8, kind, -bar.Size)
	}
	c.define(subsystemVendorID, 2, uint64(d.Vendor), 0)
	c.define(subsystemID, 2, uint64(d.Device), 0)
	c.define(capabilityList, 1, msix, 0)
	c.define(interruptLine, 1, 0, 0xff)
	c.define(interruptPin, 1, 1, 0)

	c.define(msix, 2, express<<8|capIDMSIX, 0)
	c.define(msixFlags, 2, uint64(d.Vectors-1), msixEnable|msixMaskAll)
	c.define(msixTable, 4, uint64(d.MSIXTable), 0)
	c.define(msixPBA, 4, uint64(d.MSIXPending), 0)

	link := uint64(d.Lanes)<<4 | uint64(d.Generation)
	c.define(express, 2, capIDExpress, 0)
	c.define(expressFlags, 2, 2, 0)            // version 2, an endpoint
	c.define(expressDevCap, 4, 1<<15|1, 0)     // role-based errors, payloads of 256 bytes
	c.define(expressDevCtl, 2, 0x2000, 0x7fff) // read requests of 512 bytes
	c.define(expressLnkCap, 4, link, 0)
	c.define(expressLnkCtl, 2, 0, 0xcb)
	c.define(expressLnkSta, 2, link, 0)
}

func (c *ConfigSpace) define(offset, size int, value, writable uint64) {
	copy(c.values[offset:][:size], binary.LittleEndian.AppendUint64(nil, value))
	copy(c.writable[offset:][:size], binary.LittleEndian.AppendUint64(nil, writable))
}

// Size implements Function.
func (c *ConfigSpace) Size(r Region) uint64 {
	if r == Config {
		return ConfigSize
	}
	return c.description.BARs[r].Size
}

// Read fills data, which is zeros.
func (c *ConfigSpace) Read(offset uint64, data []byte) {
	copy(data, c.values[min(offset, uint64(len(c.values))):])
}

// Write changes the bits that can be written.
func (c *ConfigSpace) Write(offset uint64, data []byte) {
	for i, b := range data {
		at := offset + uint64(i)
		if at < uint64(len(c.values)) {
			c.values[at] ^= (c.values[at] ^ b) & c.writable[at]
		}
	}
}

func (c *ConfigSpace) has(offset int, bit uint16) bool {
	return binary.LittleEndian.Uint16(c.values[offset:])&bit != 0
}

// IsBusMaster reports whether the function may reach memory.
func (c *ConfigSpace) IsBusMaster() bool { return c.has(command, commandMaster) }

// UsesMSIX reports whether interrupts are messages.
func (c *ConfigSpace) UsesMSIX() bool { return c.has(msixFlags, msixEnable) }

// SetInterruptStatus says whether the function has cause to assert its pin.
func (c *ConfigSpace) SetInterruptStatus(pending bool) {
	c.values[status] &^= statusInterrupt
	if pending {
		c.values[status] |= statusInterrupt
	}
}

// AssertsINTx reports whether the function has cause to assert its pin, and may.
func (c *ConfigSpace) AssertsINTx() bool {
	return c.has(status, statusInterrupt) && !c.has(command, commandINTxDisable) && !c.UsesMSIX()
}
