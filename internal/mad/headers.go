package mad

import "github.com/softib/softib/internal/wire"

// Class versions.
const (
	SMPVersion         = 1
	SAVersion          = 2
	PerformanceVersion = 1
	CMVersion          = 2
)

// The limits of a subnet management packet.
const (
	SMPDataLen = 64
	MaxHops    = 63
)

// The header of a subnet management packet. All but MKey are for directed routes.
var (
	DirectionBit = Bit(32)
	HopPointer   = Bits[uint8](48, 8)
	HopCount     = Bits[uint8](56, 8)
	MKey         = Bits[uint64](192, 64)
	DrSLID       = Bits[wire.LID](256, 16)
	DrDLID       = Bits[wire.LID](272, 16)
	InitialPath  = Span{1024, 512} // byte i is the port by which hop i leaves, from 1
	ReturnPath   = Span{1536, 512} // byte i is the port by which hop i arrived
)

// RMPPKind is the type of one MAD in an RMPP transfer.
type RMPPKind uint8

// The RMPP types.
const (
	RMPPData RMPPKind = iota + 1
	RMPPAck
	RMPPStop
	RMPPAbort
)

// RMPPHeaderEnd is where the RMPP header ends and its payload begins.
const RMPPHeaderEnd = 36

// The header of the reliable multi-packet protocol.
var (
	RMPPVersion       = Bits[uint8](192, 8)
	RMPPType          = Bits[RMPPKind](200, 8)
	RMPPLast          = Bit(213)
	RMPPFirst         = Bit(214)
	RMPPActive        = Bit(215)
	RMPPStatus        = Bits[uint8](216, 8)
	RMPPSegmentNumber = Bits[int](224, 32)
	RMPPPayloadLength = Bits[int](256, 32) // in data segments
	RMPPNewWindowLast = Bits[int](256, 32) // in acknowledgements
)

// IsRMPP reports whether m is part of an RMPP transfer, or the whole of one.
func (m MAD) IsRMPP() bool { return m.Class().HasRMPP() && RMPPActive.Get(m) }

// The header of subnet administration, which follows RMPP's.
var (
	SASMKey           = Bits[uint64](288, 64)
	SAAttributeOffset = Bits[int](352, 16) // a table's stride, in units of 8 bytes
	SAComponentMask   = Bits[uint64](384, 64)
)

// VendorOUI names the vendor in classes for which HasOUI holds.
var VendorOUI = Bits[uint32](296, 24)

// ClassPortInfoLen is the size of ClassPortInfo.
const ClassPortInfoLen = 72

// ClassPortInfo, less the fields for redirection and traps.
var (
	ClassBaseVersion     = Bits[uint8](0, 8)
	ClassVersion         = Bits[uint8](8, 8)
	ClassCapabilityMask  = Bits[uint16](16, 16)
	ClassCapabilityMask2 = Bits[uint32](32, 27)
	ClassRespTimeValue   = Bits[uint8](59, 5)
)
