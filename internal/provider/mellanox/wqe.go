package mellanox

import (
	"encoding/binary"
	"fmt"

	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

// A request is a control segment, those that its opcode needs, and then its data, in segments of 16 bytes.
const (
	SegmentSize     = 16
	AddressSegments = 3

	WQEOpcodeMask = 0x1f // in the first word
	WQESizeMask   = 0x3f // in the second
	WQEFence      = 1 << 6
	WQESolicit    = 1 << 1 // in the third
	WQESignal     = 1 << 3

	WQEInline = 1 << 31 // in a data segment's first
)

// WQELargeSend is the opcode of a datagram that the adapter cuts into TCP segments.
const WQELargeSend = 0x0e

type operation struct {
	known    bool
	opcode   work.Opcode
	segments int // between the control segment and the data
}

var operations = [WQEOpcodeMask + 1]operation{
	0x00: {true, work.Nop, 0},
	0x01: {true, work.SendInvalidate, 0},
	0x08: {true, work.Write, 1},
	0x09: {true, work.WriteImmediate, 1},
	0x0a: {true, work.Send, 0},
	0x0b: {true, work.SendImmediate, 0},
	0x0e: {true, work.Send, 0},
	0x10: {true, work.Read, 1},
	0x11: {true, work.CompareSwap, 2},
	0x12: {true, work.FetchAdd, 2},
	0x14: {true, work.MaskedCompareSwap, 3},
	0x15: {true, work.MaskedFetchAdd, 2},
	0x18: {true, work.BindWindow, 2},
	0x19: {true, work.FastRegister, 3},
	0x1b: {true, work.LocalInvalidate, 2},
}

// OpcodeOf returns the operation that a hardware opcode stands for, if there is one.
func OpcodeOf(code uint32) (_ work.Opcode, ok bool) {
	return operations[code].opcode, operations[code].known
}

// Descriptor is what must be known of a request in order to read it.
type Descriptor struct {
	Code     uint32 // the hardware's opcode
	Segments int
	Fence    bool
}

// RequestID holds what a request's completion must repeat: where it lies, and its opcode.
func RequestID(position, code uint32) uint64 { return uint64(code)<<32 | uint64(position) }

// OpcodeOfRequest returns the hardware opcode in a RequestID.
func OpcodeOfRequest(id uint64) byte { return byte(id >> 32) }

// Decode reads the rest of a request, or marks it as malformed. It leaves the segment of a fast registration to the driver.
func (q *SendQueue) Decode(wr *work.SendRequest, entry []byte, d Descriptor) {
	op, flags := operations[d.Code], be.Uint32(entry[8:])
	wr.Opcode, wr.Flags = op.opcode, FlagIf(flags&WQESignal, work.Signaled)|FlagIf(flags&WQESolicit, work.Solicited)
	if d.Fence {
		wr.Flags |= work.Fence
	}
	hasAddress := q.IsUD && op.opcode != work.Nop
	if hasAddress {
		op.segments = AddressSegments
	}
	if !q.Format.Supports(d.Code) || d.Segments <= op.segments || d.Segments*SegmentSize > len(entry) {
		wr.Malformed = fmt.Sprintf("the send queue's entry, of opcode %#x and %d bytes, is no request of this adapter", d.Code, d.Segments*SegmentSize)
		return
	}
	switch wr.Opcode {
	case work.SendImmediate, work.WriteImmediate:
		wr.Immediate = binary.NativeEndian.Uint32(entry[12:])
	case work.SendInvalidate:
		wr.Immediate = be.Uint32(entry[12:])
	}
	segments := entry[SegmentSize:]
	if hasAddress {
		q.readAddress(wr, segments)
	} else {
		readOperands(wr, segments)
	}
	data := entry[(1+op.segments)*SegmentSize : d.Segments*SegmentSize]
	switch wr.Opcode {
	case work.BindWindow, work.LocalInvalidate, work.FastRegister, work.Nop:
	default:
		if d.Code == WQELargeSend {
			readLargeSend(wr, data)
		} else {
			readData(wr, data)
		}
	}
}

// FlagIf returns flag if any of bits is set, and otherwise 0.
func FlagIf[F ~uint32](bits uint32, flag F) F {
	if bits == 0 {
		return 0
	}
	return flag
}

func readOperands(wr *work.SendRequest, s []byte) {
	switch wr.Opcode {
	case work.MaskedCompareSwap:
		wr.Operands = wire.Operands{SwapOrAdd: be.Uint64(s[16:]), Compare: be.Uint64(s[24:]), SwapMask: be.Uint64(s[32:]), CompareMask: be.Uint64(s[40:])}
		readRemoteAddress(wr, s)
	case work.MaskedFetchAdd:
		wr.Operands = wire.Operands{SwapOrAdd: be.Uint64(s[16:]), SwapMask: be.Uint64(s[24:])}
		readRemoteAddress(wr, s)
	case work.CompareSwap, work.FetchAdd:
		wr.Operands = wire.Operands{SwapOrAdd: be.Uint64(s[16:]), Compare: be.Uint64(s[24:])}
		readRemoteAddress(wr, s)
	case work.Write, work.WriteImmediate, work.Read:
		readRemoteAddress(wr, s)
	case work.LocalInvalidate:
		wr.Immediate = be.Uint32(s[8:])
	case work.BindWindow:
		const zeroBased = 1 << 30
		b, key := &wr.Binding, wire.Key(be.Uint32(s[8:]))
		b.Key, b.NewKey, b.Region, b.Addr, b.Length = key, key, wire.Key(be.Uint32(s[12:])), be.Uint64(s[16:]), be.Uint64(s[24:])
		b.Access = RemoteRights(be.Uint32(s)) | FlagIf(be.Uint32(s[4:])&zeroBased, work.ZeroBased)
	}
}

func readRemoteAddress(wr *work.SendRequest, s []byte) {
	wr.RemoteAddr, wr.RKey = be.Uint64(s), wire.Key(be.Uint32(s[8:]))
}

// RemoteRights decodes the first word of the segment of a bind or a fast registration.
func RemoteRights(word uint32) work.Access {
	const read, write, atomic = 1 << 29, 1 << 30, 1 << 31
	return FlagIf(word&read, work.RemoteRead) | FlagIf(word&write, work.RemoteWrite) | FlagIf(word&atomic, work.RemoteAtomic)
}

// readAddress reads a struct mlx4_wqe_datagram_seg or mthca_arbel_ud_seg.
func (q *SendQueue) readAddress(wr *work.SendRequest, s []byte) {
	const global, portMask, flowMask = 0x80, 3, 1<<20 - 1
	flow := be.Uint32(s[12:])
	ah, err := q.addresses.HandleFor(q.QP.PD, q.Format.AdjustAddress(adapter.AHAttr{
		Port: fabric.PortNum(s[0] & portMask), PathBits: s[5] &^ global, DLID: wire.LID(be.Uint16(s[6:])), SL: wire.SL(flow >> 28),
		Global: s[5]&global != 0, GIDIndex: s[9], HopLimit: s[11], TrafficClass: uint8(flow >> 20), FlowLabel: flow & flowMask,
		DGID: wire.GID(s[16:32]),
	}))
	if err != nil {
		wr.Malformed = "its address handle is of no use: " + err.Error()
	}
	wr.To = work.Datagram{AH: ah, QP: wire.QPN(be.Uint32(s[32:])), QKey: wire.QKey(be.Uint32(s[36:]))}
}

// ReadSGE decodes a data segment that points to memory.
func ReadSGE(s []byte) work.SGE {
	return work.SGE{Length: be.Uint32(s), Key: wire.Key(be.Uint32(s[4:])), Addr: be.Uint64(s[8:])}
}

// readLargeSend reads a struct mlx4_wqe_lso_seg, which holds the headers, and the data after it: see build_lso_seg.
func readLargeSend(wr *work.SendRequest, s []byte) {
	if len(s) == 0 || 4+int(be.Uint16(s[2:])) > len(s) {
		wr.Malformed = "the headers of a large send run past the request's end"
		return
	}
	end := 4 + int(be.Uint16(s[2:]))
	wr.MSS, wr.Inline, wr.Flags = be.Uint16(s), append(wr.Inline, s[4:end]...), wr.Flags|work.InlineHeader
	ReadSegments(wr, s[(end+SegmentSize-1)&^(SegmentSize-1):])
}

// readData reads either SGEs or inline segments.
func readData(wr *work.SendRequest, s []byte) {
	ReadSegments(wr, s)
	if len(wr.Inline) > 0 {
		wr.Flags |= work.Inline
		if len(wr.SGEs) > 0 {
			wr.Malformed = "it has both inline data and SGEs"
		}
	}
}

// ReadSegments appends to a request's SGEs and its inline data. The mlx4 provider posts an SGE of no bytes as an empty inline segment.
func ReadSegments(wr *work.SendRequest, s []byte) {
	for len(s) > 0 {
		count := be.Uint32(s)
		if count&WQEInline == 0 {
			wr.SGEs, s = append(wr.SGEs, ReadSGE(s)), s[SegmentSize:]
			continue
		}
		end := 4 + int(count&^WQEInline)
		if end > len(s) {
			wr.Malformed = fmt.Sprintf("an inline segment of %d bytes runs past the request's end", end-4)
			return
		}
		if count == WQEInline && wr.Opcode == work.Read { // the transport must see it, to refuse it as the card does
			wr.SGEs = append(wr.SGEs, work.SGE{})
		}
		wr.Inline, s = append(wr.Inline, s[4:end]...), s[(end+SegmentSize-1)&^(SegmentSize-1):]
	}
}
