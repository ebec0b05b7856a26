package wire

// softib writes whole frames but is never handed one. These parsers hold the encoders to other people's packets.

import (
	"encoding/binary"
	"errors"
	"net/netip"
)

// vcrcLen is the size of the CRC that ends a packet on an InfiniBand link.
const vcrcLen = 2

var errVCRC = errors.New("its VCRC is wrong")

// LRH is a local route header, at least LRHLen bytes long.
type LRH []byte

func (h LRH) VL() VL         { return VL(h[0] >> 4) }
func (h LRH) Version() uint8 { return h[0] & 15 }
func (h LRH) SL() SL         { return SL(h[1] >> 4) }
func (h LRH) Next() uint8    { return h[1] & 3 }
func (h LRH) DLID() LID      { return LID(be.Uint16(h[2:])) }
func (h LRH) SLID() LID      { return LID(be.Uint16(h[6:])) }

// PacketLen returns the length from the LRH to the ICRC.
func (h LRH) PacketLen() int { return 4 * int(be.Uint16(h[4:])&0x7ff) }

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
	case len(frame) < LRHLen+vcrcLen:
		return 0, errShort
	case len(frame) > MaxFrameLen:
		return 0, errLong
	}
	h, data := LRH(frame), frame[:len(frame)-vcrcLen]
	switch {
	case vcrc(data) != binary.LittleEndian.Uint16(frame[len(data):]):
		return 0, errVCRC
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
