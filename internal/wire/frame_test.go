package wire

// softib writes whole frames but is never handed one with its CRCs. These parsers hold the encoders to other people's packets.

import (
	"encoding/binary"
	"errors"
	"net/netip"
)

var errVCRC = errors.New("its VCRC is wrong")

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
	if vcrc(data) != binary.LittleEndian.Uint16(frame[len(data):]) {
		return 0, errVCRC
	}
	routeLen, err := p.parseRoute(data)
	if err != nil {
		return 0, err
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
