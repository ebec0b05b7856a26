package mlx5

import (
	"encoding/binary"
	"fmt"

	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/provider/mellanox"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

// A request is a control segment, then a segment for its transport, those that its opcode needs, and its data.
const (
	segmentSize  = mellanox.SegmentSize
	addressSize  = 48 // of a long address vector
	inlineHeader = 4
)

// The offsets in struct mlx5_wqe_ctrl_seg.
const (
	ctrlOpmod     = 0
	ctrlOpcode    = 3
	ctrlSegments  = 7
	ctrlFlags     = 11
	ctrlImmediate = 12

	// ctrlFence has the modes of fence that wait for READs and atomics. The one other waits for a UMR, as every request does here.
	ctrlFence = 6 << 5
)

// operation is what the reader knows of a hardware opcode.
type operation struct {
	opcode work.Opcode
	// read takes the segments between the transport's and the data. For a local operation it takes all that follow the control segment.
	read    func(*wqe)
	isLocal bool
}

var operations = [256]operation{
	0x00: {work.Nop, func(*wqe) {}, true},
	0x01: {work.SendInvalidate, (*wqe).readInvalidateKey, false},
	0x08: {work.Write, (*wqe).readRemoteAddress, false},
	0x09: {work.WriteImmediate, (*wqe).readRemoteAddress, false},
	0x0a: {work.Send, func(*wqe) {}, false},
	0x0b: {work.SendImmediate, func(*wqe) {}, false},
	0x10: {work.Read, (*wqe).readRemoteAddress, false},
	0x11: {work.CompareSwap, (*wqe).readAtomic, false},
	0x12: {work.FetchAdd, (*wqe).readAtomic, false},
	0x14: {work.MaskedCompareSwap, (*wqe).readMaskedCompareSwap, false},
	0x15: {work.MaskedFetchAdd, (*wqe).readMaskedFetchAdd, false},
	0x25: {work.BindWindow, (*wqe).readUMR, true},
}

// sizeInRing returns the bytes of the blocks that a request says it takes. One that is malformed takes a block.
func sizeInRing(request []byte) int {
	size := int(request[ctrlSegments]) * segmentSize
	if size == 0 || size > maxSendWQESize {
		return blockSize
	}
	return (size + blockSize - 1) &^ (blockSize - 1)
}

// transportSize returns the most bytes that a service has in a request after the control segment.
func transportSize(service wire.Service) int {
	switch service {
	case wire.RC, wire.UC:
		return 0
	case wire.XRC:
		return segmentSize
	}
	return addressSize
}

// wqe reads one request, segment by segment.
type wqe struct {
	queue     *sendQueue
	wr        *work.SendRequest
	opmod     uint8
	immediate uint32 // as a number, for a key
	rest      []byte
}

// zeros stands for the segments that a request lacks.
var zeros [blockSize]byte

// decode fills in wr from the blocks of a request, or marks it as malformed.
func (w *wqe) decode(q *sendQueue, wr *work.SendRequest, blocks []byte, index uint16) {
	code, flags, size := blocks[ctrlOpcode], uint32(blocks[ctrlFlags]), int(blocks[ctrlSegments])*segmentSize
	op := &operations[code]
	wr.WRID, wr.Opcode = mellanox.RequestID(uint32(index), uint32(code)), op.opcode
	wr.Flags = mellanox.FlagIf(flags&mellanox.WQESignal, work.Signaled) | mellanox.FlagIf(flags&mellanox.WQESolicit, work.Solicited) |
		mellanox.FlagIf(flags&ctrlFence, work.Fence)
	if op.read == nil || size == 0 || size > len(blocks) {
		wr.Malformed = fmt.Sprintf("the send queue's entry, of opcode %#x and %d bytes, is no request of this adapter", code, size)
		return
	}
	*w = wqe{queue: q, wr: wr, opmod: blocks[ctrlOpmod], immediate: be.Uint32(blocks[ctrlImmediate:]), rest: blocks[segmentSize:size]}
	if op.isLocal {
		op.read(w)
		return
	}
	if wr.Opcode == work.SendImmediate || wr.Opcode == work.WriteImmediate {
		wr.Immediate = binary.NativeEndian.Uint32(blocks[ctrlImmediate:])
	}
	w.readTransport()
	op.read(w)
	w.readData()
}

// fail marks the request as malformed. The first cause is kept.
func (w *wqe) fail(format string, args ...any) {
	if w.wr.Malformed == "" {
		w.wr.Malformed = fmt.Sprintf(format, args...)
	}
	w.rest = nil
}

// take returns the next bytes, up to a block of them. If the request ends before they do, it is malformed and they are zeros.
func (w *wqe) take(n int) []byte {
	if n > len(w.rest) {
		w.fail("the request ends before the segments that its opcode needs")
		return zeros[:n]
	}
	taken := w.rest[:n]
	w.rest = w.rest[n:]
	return taken
}

func (w *wqe) readTransport() {
	switch w.queue.service {
	case wire.XRC:
		w.wr.SRQ = wire.SRQN(be.Uint32(w.take(segmentSize)) & mask24)
	case wire.UD:
		key := w.readAddress()
		w.wr.To.QKey = wire.QKey(key >> 32)
	case wire.DC:
		w.wr.DCKey = w.readAddress()
	}
}

// readAddress reads a struct mlx5_wqe_av into the request's To, and returns its key: a Q_Key in the upper half, or a DC key.
// A compact vector has only the first segment.
func (w *wqe) readAddress() (key uint64) {
	const isLong, hasGRH, flowMask, pathMask = 1 << 31, 1 << 30, 1<<20 - 1, 0x7f
	base, port := w.take(segmentSize), w.queue.qp.Port()
	if port == nil {
		w.fail("the queue pair has no port")
		return 0
	}
	destination := be.Uint32(base[8:])
	address := adapter.AHAttr{Port: port.Num, SL: wire.SL(base[12] & 0xf)}
	if port.IsRoCE() { // a priority has three bits, and the LID's field has the UDP source port
		address.SL >>= 1
	} else {
		address.PathBits, address.DLID = base[13]&pathMask, wire.LID(be.Uint16(base[14:]))
	}
	if destination&isLong != 0 {
		grh := w.take(addressSize - segmentSize)
		flow := be.Uint32(grh[12:])
		if flow&hasGRH != 0 || port.IsRoCE() {
			address.Global, address.TrafficClass, address.HopLimit = true, grh[10], grh[11]
			address.GIDIndex, address.FlowLabel, address.DGID = uint8(flow>>20), flow&flowMask, wire.GID(grh[16:])
		}
	}
	ah, err := w.queue.addresses.HandleFor(w.queue.qp.PD, address)
	if err != nil {
		w.fail("its address handle is of no use: %v", err)
	}
	w.wr.To.AH, w.wr.To.QP = ah, wire.QPN(destination&mask24)
	return be.Uint64(base)
}

func (w *wqe) readInvalidateKey() { w.wr.Immediate = w.immediate }

func (w *wqe) readRemoteAddress() {
	s := w.take(segmentSize)
	w.wr.RemoteAddr, w.wr.RKey = be.Uint64(s), wire.Key(be.Uint32(s[8:]))
}

func (w *wqe) readAtomic() {
	w.readRemoteAddress()
	s := w.take(segmentSize)
	w.wr.Operands = wire.Operands{SwapOrAdd: be.Uint64(s), Compare: be.Uint64(s[8:])}
}

// readData reads inline segments, and then pointers. UCX sends its headers and a program's data so.
func (w *wqe) readData() {
	wr := w.wr
	for len(w.rest) > 0 {
		count := be.Uint32(w.rest)
		if count&mellanox.WQEInline == 0 {
			sge := mellanox.ReadSGE(w.take(segmentSize))
			if sge.Length == 0 { // the card takes that for 2 GiB, which is why the provider leaves out such an SGE
				sge.Length = 1 << 31
			}
			wr.SGEs = append(wr.SGEs, sge)
			continue
		}
		end := inlineHeader + int(count&^mellanox.WQEInline)
		switch {
		case end > len(w.rest):
			w.fail("an inline segment of %d bytes runs past the request's end", end-inlineHeader)
		case end > inlineHeader && len(wr.SGEs) > 0:
			w.fail("it has inline data after a pointer, which softib does not support")
		default:
			wr.Inline = append(wr.Inline, w.rest[inlineHeader:end]...)
			w.rest = w.rest[(end+segmentSize-1)&^(segmentSize-1):]
		}
	}
	switch {
	case len(wr.Inline) == 0:
	case len(wr.SGEs) == 0:
		wr.Flags |= work.Inline
	default:
		wr.Flags |= work.InlineHeader
	}
}
