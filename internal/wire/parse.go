package wire

import (
	"encoding/binary"
	"errors"
	"net/netip"
)

// Why a packet cannot be parsed. They are values, so that a flood of bad packets costs no memory.
var (
	ErrICRC = errors.New("its ICRC is wrong")
	ErrVCRC = errors.New("its VCRC is wrong")

	errShort   = errors.New("it is shorter than its headers")
	errLong    = errors.New("it is longer than the largest MTU allows")
	errLength  = errors.New("its length is not what its headers say, or not whole words")
	errVersion = errors.New("it has a header of an unknown version or kind")
	errOpcode  = errors.New("its opcode is not one that softib knows")
	errPayload = errors.New("it has payload or padding that its opcode does not allow")
)

// Packet is one packet, parsed. Its payload lies in the bytes that it was parsed from.
type Packet struct {
	Headers Train // with no bursts, and no MTU: a packet does not say what that is
	Burst   Burst
}

// meaning is what an opcode says of its packet.
type meaning struct {
	known   bool
	op      Op
	flags   Flags
	service Service
	xrc     bool
}

var meanings = func() (table [256]meaning) {
	var byRCOpcode [256]meaning
	note := func(op Op, f Flags) { byRCOpcode[opcodeOf(op, f)] = meaning{known: true, op: op, flags: f} }
	for op := range Op(len(byPlace)) {
		note(op, Only)
	}
	for _, op := range []Op{Send, Write, ReadResponse} {
		note(op, First)
		note(op, 0)
		note(op, Last)
	}
	for _, place := range []Flags{Last, Only} {
		note(Send, place|WithImmediate)
		note(Send, place|WithInvalidate)
		note(Write, place|WithImmediate)
	}
	for _, code := range Opcodes() {
		service, base := code.split()
		table[code] = byRCOpcode[base]
		table[code].service = service
		if service == RC && code < Opcode(UC) {
			table[code|xrcOpcodes] = table[code]
			table[code|xrcOpcodes].xrc = true
		}
	}
	return table
}()

func carriesPayload(op Op) bool {
	return op == Send || op == Write || op == ReadResponse || op == AtomicWrite
}

// checkLength takes a packet from its BTH to its ICRC, and parts the two.
func checkLength(data []byte) (transport []byte, icrc uint32, err error) {
	switch end := len(data) - ICRCLen; {
	case end < BTHLen:
		return nil, 0, errShort
	case len(data) > MaxFrameLen-maxEnvelopeLen-LRHLen:
		return nil, 0, errLong
	case len(data)%4 != 0:
		return nil, 0, errLength
	default:
		return data[:end], binary.LittleEndian.Uint32(data[end:]), nil
	}
}

// parseTransport takes what checkLength has passed.
func (p *Packet) parseTransport(data []byte) error {
	h, t := BTH(data), &p.Headers
	m := meanings[h.Opcode()]
	if h.Version() != 0 {
		return errVersion
	}
	if !m.known {
		return errOpcode
	}
	t.Service, t.PKey, t.Migrated, t.DestQP = m.service, h.PKey(), h.Migrated(), h.DestQP()
	t.XRC = m.xrc
	p.Burst = Burst{Op: m.op, PSN: h.PSN(), Flags: m.flags | bitIf(h.AckRequest(), AckRequest) | bitIf(h.Solicited(), Solicited)}
	if len(data) < t.TransportLen(&p.Burst)-ICRCLen {
		return errShort
	}
	rest := fields(data[BTHLen:])
	if t.Service == UD {
		t.QKey, t.SrcQP = QKey(rest.word()), QPN(rest.word()&mask24)
	}
	if t.xrcethLen(&p.Burst) > 0 {
		p.Burst.SRQ = SRQN(rest.word() & mask24)
	}
	rest.readExtensions(&p.Burst)
	switch {
	case h.Pad() > len(rest), h.Pad() > 0 && m.flags&Last == 0, len(rest) > 0 && !carriesPayload(m.op):
		return errPayload
	case len(rest) > MTU4096.Bytes():
		return errLong
	}
	p.Burst.Payload = rest[:len(rest)-h.Pad()]
	return nil
}

// fields is what is left of a packet whose length has been checked.
type fields []byte

func (f *fields) take(n int) (field []byte) {
	field, *f = (*f)[:n], (*f)[n:]
	return field
}

func (f *fields) word() uint32   { return be.Uint32(f.take(4)) }
func (f *fields) double() uint64 { return be.Uint64(f.take(8)) }

func (f *fields) readExtensions(b *Burst) {
	has := extensionsOf(b.Op, b.Flags)
	if has&hasFETH != 0 {
		bits := f.word()
		b.Placement = Placement{Visible: bits&flushVisible != 0, Persistent: bits&flushPersistent != 0, WholeRegion: bits&flushWholeRegion != 0}
	}
	if has&(hasRETH|hasAtomicETH) != 0 {
		b.Addr, b.RKey = f.double(), Key(f.word())
	}
	if has&hasRETH != 0 {
		b.Length = f.word()
	}
	if has&hasAtomicETH != 0 {
		b.Operands.SwapOrAdd, b.Operands.Compare = f.double(), f.double()
	}
	if has&hasMasks != 0 {
		b.Operands.SwapMask, b.Operands.CompareMask = f.double(), f.double()
	}
	if has&hasAETH != 0 {
		aeth := f.word()
		b.Syndrome, b.MSN = Syndrome(aeth>>24), MSN(aeth&mask24)
	}
	if has&hasAtomicAckETH != 0 {
		b.Original = f.double()
	}
	switch {
	case b.Has(WithImmediate):
		b.Immediate = binary.NativeEndian.Uint32(f.take(immLen))
	case b.Has(WithInvalidate):
		b.Immediate = f.word()
	}
}

// parse reads a GRH or an IPv6 header, which must be followed by the next header and end with data.
func (g *GRH) parse(data []byte, next byte) error {
	switch {
	case len(data) < GRHLen:
		return errShort
	case data[0]>>4 != 6 || data[6] != next:
		return errVersion
	case int(be.Uint16(data[4:])) != len(data)-GRHLen:
		return errLength
	}
	first := be.Uint32(data)
	*g = GRH{SGID: GID(data[8:]), DGID: GID(data[24:]), FlowLabel: first & 0xfffff, TrafficClass: uint8(first >> 20), HopLimit: data[7]}
	return nil
}

// parseIPv4 reads a header with no options, of a whole UDP datagram.
func (g *GRH) parseIPv4(data []byte) error {
	switch {
	case data[0] != 4<<4|ipv4Len/4 || data[9] != protocolUDP || be.Uint16(data[6:]) != dontFragment:
		return errVersion
	case int(be.Uint16(data[2:])) != len(data):
		return errLength
	}
	address := func(at int) GID { return netip.AddrFrom4([4]byte(data[at:])).As16() }
	*g = GRH{SGID: address(12), DGID: address(16), TrafficClass: data[1], HopLimit: data[8]}
	return nil
}

// ParseInfiniBand reads and verifies a packet from its LRH to its VCRC.
func (p *Packet) ParseInfiniBand(frame []byte) (VL, error) {
	switch {
	case len(frame) < LRHLen+VCRCLen:
		return 0, errShort
	case len(frame) > MaxFrameLen:
		return 0, errLong
	}
	h, data := LRH(frame), frame[:len(frame)-VCRCLen]
	switch {
	case vcrc(data) != binary.LittleEndian.Uint16(frame[len(data):]):
		return 0, ErrVCRC
	case h.Version() != 0 || h.Next() < nextIsBTH:
		return 0, errVersion
	case h.PacketLen() != len(data):
		return 0, errLength
	}
	p.Headers = Train{Route: Route{SLID: h.SLID(), DLID: h.DLID(), SL: h.SL(), Global: h.Next() == nextIsGRH}}
	routeLen := LRHLen
	if p.Headers.Global {
		if err := p.Headers.GRH.parse(data[LRHLen:], nextHeaderIB); err != nil {
			return 0, err
		}
		routeLen += GRHLen
	}
	transport, sent, err := checkLength(data[routeLen:])
	if err != nil {
		return 0, err
	}
	if infiniBandICRC(data[:routeLen], transport) != sent {
		return 0, ErrICRC
	}
	return h.VL(), p.parseTransport(transport)
}

// ParseRoCE reads and verifies a packet from its IP header to its ICRC.
func (p *Packet) ParseRoCE(data []byte) (e Envelope, err error) {
	if len(data) < ipv4Len+udpLen+BTHLen {
		return e, errShort
	}
	p.Headers = Train{Route: Route{Global: true, IP: true}}
	g, ipLen := &p.Headers.GRH, GRHLen
	if data[0]>>4 == 4 {
		ipLen, e.ID, err = ipv4Len, be.Uint16(data[4:]), g.parseIPv4(data)
	} else if err = g.parse(data, protocolUDP); err == nil && g.DGID.IsIPv4() {
		err = errVersion
	}
	if err != nil {
		return e, err
	}
	switch udp := data[ipLen:]; {
	case len(udp) < udpLen:
		return e, errShort
	case be.Uint16(udp[2:]) != RoCEPort:
		return e, errVersion
	case int(be.Uint16(udp[4:])) != len(udp):
		return e, errLength
	}
	e.SourcePort = be.Uint16(data[ipLen:])
	transport, sent, err := checkLength(data[ipLen+udpLen:])
	if err != nil {
		return e, err
	}
	if icrc(envelopeCRC(data[:ipLen+udpLen]), transport) != sent {
		return e, ErrICRC
	}
	return e, p.parseTransport(transport)
}
