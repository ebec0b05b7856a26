package queue

import (
	"encoding/binary"
	"fmt"

	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

// A request is a control segment, those that its opcode needs, and then its data, in units of 16 bytes.
const (
	mlx4Unit     = 16
	mlx4SizeWord = 4 // the offset of the control segment's second word

	mlx4Owner      = 1 << 31
	mlx4OpcodeMask = 0x1f
	mlx4SizeMask   = 0x3f
	mlx4Fence      = 1 << 6
	mlx4Solicit    = 1 << 1
	mlx4Signal     = 3 << 2
	mlx4Checksums  = 3 << 4
	mlx4Inline     = 1 << 31

	mlx4AddressUnits = 3
	mlx4Prefetch     = 2048 // the bytes of a send queue that a provider keeps free

	// A request's ID holds what its completion must repeat: its index, and above that its opcode.
	mlx4IDOpcodeShift = 16
)

type mlx4Operation struct {
	known  bool
	opcode work.Opcode
	units  int // between the control segment and the data
}

var mlx4Operations = [mlx4OpcodeMask + 1]mlx4Operation{
	0x00: {true, work.Nop, 0},
	0x01: {true, work.SendInvalidate, 0},
	0x08: {true, work.Write, 1},
	0x09: {true, work.WriteImmediate, 1},
	0x0a: {true, work.Send, 0},
	0x0b: {true, work.SendImmediate, 0},
	0x10: {true, work.Read, 1},
	0x11: {true, work.CompareSwap, 2},
	0x12: {true, work.FetchAdd, 2},
	0x18: {true, work.BindWindow, 2},
	0x1b: {true, work.LocalInvalidate, 2},
}

type mlx4SendQueue struct {
	privateRing
	maker     *MLX4
	qp        *adapter.QP
	addresses adapter.AddressSlots
	datagrams bool
	rung      bool   // there may be requests past the window
	fetched   uint32 // counts on past the ring's end
	loaded    uint32 // requests in the window that are yet to be fetched
}

// WatchQP has the doorbells serve a queue pair whose queues m made. It takes over OnStateChange.
func (m *MLX4) WatchQP(qp *adapter.QP) {
	// The provider takes the geometry of its receive ring from these, and an XRC queue pair has none.
	qp.ReceiveDepth, qp.ReceiveSGEs = 0, 0
	if r, ok := qp.ReceiveQueue.(*mlx4ReceiveQueue); ok {
		qp.ReceiveDepth, qp.ReceiveSGEs = int(r.count), 1<<r.shift/sgeSize
	}
	q, ok := qp.SendQueue.(*mlx4SendQueue)
	if !ok { // it only receives, for XRC
		return
	}
	q.qp, q.addresses.Depth = qp, q.Depth()
	qp.OnStateChange = func() {
		if qp.State() == adapter.Init { // only now has the provider set the ownership bits
			m.senders.add(q)
		}
		m.stir()
	}
}

// scanSends looks at the next entry of each send queue.
func (m *MLX4) scanSends() {
	m.places = m.places[:0]
	for _, q := range m.senders.queues {
		m.places = append(m.places, q.slot(q.fetched+q.loaded))
	}
	m.reach.readEach(m.places, 4, func(i int, entry []byte) {
		if q := m.senders.queues[i]; q.isPosted(q.fetched+q.loaded, entry) {
			q.rung = true
			q.qp.Doorbell()
		}
	})
}

// isPosted reads the ownership bit, whose sense flips with each lap of the ring.
func (q *mlx4SendQueue) isPosted(index uint32, entry []byte) bool {
	return (be.Uint32(entry)&mlx4Owner != 0) == (index&q.count != 0)
}

func (q *mlx4SendQueue) Depth() int { return max(0, int(q.count)-(mlx4Prefetch>>q.shift+1)) }

// Pending reads twice: one copy is in no order, so it might show an entry's ownership bit and not yet the rest.
func (q *mlx4SendQueue) Pending() int {
	if q.loaded > 0 || !q.rung {
		return int(q.loaded)
	}
	by, n := &q.maker.reach, uint32(0)
	if entries := by.scratch(int(q.run(q.fetched, q.count)) << q.shift); by.read(q.slot(q.fetched), entries) {
		for ; len(entries) > 0 && q.isPosted(q.fetched+n, entries); n++ {
			entries = entries[1<<q.shift:]
		}
	}
	if q.rung = n > 0 && q.load(by, q.fetched, n); q.rung {
		q.loaded = n
	}
	return int(q.loaded)
}

// Release has nothing to do: the provider frees slots as it polls.
func (q *mlx4SendQueue) Release(int) {}

func (q *mlx4SendQueue) Clear() {
	q.fetched, q.loaded, q.rung = 0, 0, false
	q.maker.senders.remove(q)
}

func (q *mlx4SendQueue) Close() {
	q.Clear()
	q.addresses.Close()
}

func (q *mlx4SendQueue) Fetch(wr *work.SendRequest) {
	entry := q.entry(q.fetched)
	code, size, flags := be.Uint32(entry)&mlx4OpcodeMask, be.Uint32(entry[mlx4SizeWord:]), be.Uint32(entry[8:])
	op := mlx4Operations[code]
	wr.ID, wr.Opcode = uint64(uint16(q.fetched))|uint64(code)<<mlx4IDOpcodeShift, op.opcode
	q.fetched, q.loaded = q.fetched+1, q.loaded-1
	units := int(size & mlx4SizeMask)
	if units == 0 { // the 64 units of the largest request spill over into the fence bit
		units, size = mlx4SizeMask+1, 0
	}
	wr.Flags = flagIf(size&mlx4Fence, work.Fence) | flagIf(flags&mlx4Signal, work.Signaled) | flagIf(flags&mlx4Solicit, work.Solicited)
	wr.SRQ = wire.SRQN(flags >> 8)
	if q.datagrams {
		op.units, wr.Flags = mlx4AddressUnits, wr.Flags|flagIf(flags&mlx4Checksums, work.Checksum)
	}
	if !op.known || units <= op.units || units*mlx4Unit > len(entry) {
		wr.Malformed = fmt.Sprintf("the send queue's entry, of opcode %#x and %d bytes, is no request of this adapter", code, units*mlx4Unit)
		return
	}
	switch wr.Opcode {
	case work.SendImmediate, work.WriteImmediate:
		wr.Immediate = binary.NativeEndian.Uint32(entry[12:])
	case work.SendInvalidate:
		wr.Immediate = be.Uint32(entry[12:])
	}
	if segments := entry[mlx4Unit:]; q.datagrams {
		q.readAddress(wr, segments)
	} else {
		readMLX4Operands(wr, segments)
	}
	if wr.Opcode != work.BindWindow && wr.Opcode != work.LocalInvalidate {
		readMLX4Data(wr, entry[(1+op.units)*mlx4Unit:units*mlx4Unit])
	}
}

func flagIf[F ~uint32](bits uint32, flag F) F {
	if bits == 0 {
		return 0
	}
	return flag
}

func readMLX4Operands(wr *work.SendRequest, s []byte) {
	switch wr.Opcode {
	case work.CompareSwap, work.FetchAdd:
		wr.Operands = wire.Operands{SwapOrAdd: be.Uint64(s[16:]), Compare: be.Uint64(s[24:])}
		fallthrough
	case work.Write, work.WriteImmediate, work.Read:
		wr.RemoteAddr, wr.RKey = be.Uint64(s), wire.Key(be.Uint32(s[8:]))
	case work.LocalInvalidate:
		wr.Immediate = be.Uint32(s[8:])
	case work.BindWindow:
		const read, write, atomic, zeroBased = 1 << 29, 1 << 30, 1 << 31, 1 << 30
		b, rights, key := &wr.Binding, be.Uint32(s), wire.Key(be.Uint32(s[8:]))
		b.Key, b.NewKey, b.Region, b.Addr, b.Length = key, key, wire.Key(be.Uint32(s[12:])), be.Uint64(s[16:]), be.Uint64(s[24:])
		b.Access = flagIf(rights&read, work.RemoteRead) | flagIf(rights&write, work.RemoteWrite) |
			flagIf(rights&atomic, work.RemoteAtomic) | flagIf(be.Uint32(s[4:])&zeroBased, work.ZeroBased)
	}
}

// readAddress reads a struct mlx4_wqe_datagram_seg.
func (q *mlx4SendQueue) readAddress(wr *work.SendRequest, s []byte) {
	const global, portMask, flowMask = 0x80, 3, 1<<20 - 1
	flow := be.Uint32(s[12:])
	address := adapter.Address{
		Port: fabric.PortNum(s[0] & portMask), PathBits: s[5] &^ global, DLID: wire.LID(be.Uint16(s[6:])), SL: wire.SL(flow >> 28),
		Global: s[5]&global != 0, GIDIndex: s[9], HopLimit: s[11], TrafficClass: uint8(flow >> 20), FlowLabel: flow & flowMask,
		DGID: wire.GID(s[16:32]),
	}
	if q.maker.isRoCE(address.Port) { // a priority has three bits
		address.SL >>= 1
	}
	ah, err := q.addresses.Hold(q.qp.PD, address)
	if err != nil {
		wr.Malformed = "its address handle is of no use: " + err.Error()
	}
	wr.To = work.Datagram{AH: ah, QP: wire.QPN(be.Uint32(s[32:])), QKey: wire.QKey(be.Uint32(s[36:]))}
}

func (m *MLX4) isRoCE(num fabric.PortNum) bool {
	port := m.node.Node.Port(num)
	return port != nil && port.IsRoCE()
}

func readMLX4SGE(s []byte) work.SGE {
	return work.SGE{Length: be.Uint32(s), Key: wire.Key(be.Uint32(s[4:])), Addr: be.Uint64(s[8:])}
}

// readMLX4Data reads SGEs or inline segments. An SGE of no bytes is posted as an empty inline segment.
func readMLX4Data(wr *work.SendRequest, s []byte) {
	for len(s) > 0 {
		count := be.Uint32(s)
		if count&mlx4Inline == 0 {
			wr.SGEs, s = append(wr.SGEs, readMLX4SGE(s)), s[mlx4Unit:]
			continue
		}
		end := 4 + int(count&^mlx4Inline)
		if end > len(s) {
			wr.Malformed = fmt.Sprintf("an inline segment of %d bytes runs past the request's end", end-4)
			return
		}
		wr.Inline, s = append(wr.Inline, s[4:end]...), s[(end+mlx4Unit-1)&^(mlx4Unit-1):]
	}
	if len(wr.Inline) > 0 {
		if wr.Flags |= work.Inline; len(wr.SGEs) > 0 {
			wr.Malformed = "it has both inline data and SGEs"
		}
	}
}
