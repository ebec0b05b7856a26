// Package vfiouser serves a pci.Function to a virtual machine over a Unix socket, by the protocol
// of QEMU's docs/interop/vfio-user.rst. It runs within the fabric's loop, and never waits for its client.
package vfiouser

import "encoding/binary"

// order is that of every field.
var order = binary.NativeEndian

type command uint16

// The commands that a client may send.
const (
	cmdVersion       command = 1
	cmdDMAMap        command = 2
	cmdDMAUnmap      command = 3
	cmdGetInfo       command = 4
	cmdGetRegionInfo command = 5
	cmdGetIRQInfo    command = 7
	cmdSetIRQs       command = 8
	cmdRegionRead    command = 9
	cmdRegionWrite   command = 10
	cmdReset         command = 13
)

// The flags of a header.
const (
	typeMask    = 0xf
	typeReply   = 1
	flagNoReply = 1 << 4
	flagError   = 1 << 5
)

// The limits that the server tells its client.
const (
	maxDescriptors = 8    // in a message
	maxTransfer    = 4096 // the client reads configuration space at once
)

const (
	headerSize = 16
	accessSize = 16 // of what precedes the data of a read or a write
	maxMessage = headerSize + accessSize + maxTransfer
)

type header struct {
	id      uint16
	command command
	size    uint32 // with the header
	flags   uint32
	errno   uint32
}

func parseHeader(b []byte) header {
	return header{order.Uint16(b), command(order.Uint16(b[2:])), order.Uint32(b[4:]), order.Uint32(b[8:]), order.Uint32(b[12:])}
}

func (h header) appendTo(b []byte) []byte {
	b = order.AppendUint16(b, h.id)
	b = order.AppendUint16(b, uint16(h.command))
	return appendWords(b, h.size, h.flags, h.errno)
}

func appendWords(b []byte, words ...uint32) []byte {
	for _, w := range words {
		b = order.AppendUint32(b, w)
	}
	return b
}

// What the protocol takes from Linux's vfio.h.
const (
	numRegions = 9
	numIRQs    = 5

	deviceFlagsReset = 1 << 0
	deviceFlagsPCI   = 1 << 1

	regionFlagRead  = 1 << 0
	regionFlagWrite = 1 << 1

	dmaMapFlagWrite = 1 << 1
	dmaUnmapFlagAll = 1 << 1

	indexINTx  = 0
	indexMSIX  = 2
	indexError = 3

	irqInfoEventFD    = 1 << 0
	irqInfoMaskable   = 1 << 1
	irqInfoAutomasked = 1 << 2

	irqDataNone      = 1 << 0
	irqDataEventFD   = 1 << 2
	irqActionMask    = 1 << 3
	irqActionUnmask  = 1 << 4
	irqActionTrigger = 1 << 5
)
