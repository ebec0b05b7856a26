// Package pci joins a device to a virtual machine's PCI bus: it says what each offers the other,
// and has the configuration space of a PCI Express function. All of it runs within the fabric's loop.
package pci

import "github.com/softib/softib/internal/memory"

// Region is one of a function's address spaces, numbered as in Linux's vfio.h.
type Region uint32

// The regions that softib's devices have. A 64-bit BAR takes two numbers.
const (
	BAR0   Region = 0
	BAR2   Region = 2
	Config Region = 7
)

// Function is a device as the bus sees it.
type Function interface {
	// Size returns the length of a region, or 0 if the function has no such region.
	Size(Region) uint64
	// Read and Write access bytes that lie within a region. Read is given zeros.
	Read(r Region, offset uint64, data []byte)
	Write(r Region, offset uint64, data []byte)
	// Vectors returns the size of the MSI-X table, which the bus emulates.
	Vectors() int
	// Reset returns the function to its state at power-on.
	Reset()
	// Close frees all that the function holds. The bus calls it last.
	Close()
}

// Bus is what a function reaches of its machine.
type Bus struct {
	Memory *memory.Guest
	Interrupts
}

// Interrupts carries a function's interrupts to the guest.
type Interrupts interface {
	// SignalMSIX sends a vector's message.
	SignalMSIX(vector int)
	// SetINTx raises or lowers the interrupt pin.
	SetINTx(asserted bool)
}
