package wire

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

// parseRoute reads the LRH and the GRH of a packet that ends with its ICRC, and returns their length.
func (p *Packet) parseRoute(data []byte) (int, error) {
	h := LRH(data)
	switch {
	case len(data) < LRHLen:
		return 0, errShort
	case h.Version() != 0 || h.Next() < nextIsBTH:
		return 0, errVersion
	case h.PacketLen() != len(data):
		return 0, errLength
	}
	p.Headers = Train{Route: Route{SLID: h.SLID(), DLID: h.DLID(), SL: h.SL(), Global: h.Next() == nextIsGRH}}
	if !p.Headers.Global {
		return LRHLen, nil
	}
	return LRHLen + GRHLen, p.Headers.GRH.parse(data[LRHLen:], nextHeaderIB)
}

// ParseUnsummed reads an InfiniBand packet as a driver builds it for its card: from the LRH to the room for the ICRC.
func (p *Packet) ParseUnsummed(data []byte) error {
	routeLen, err := p.parseRoute(data)
	if err != nil {
		return err
	}
	transport, _, err := checkLength(data[routeLen:])
	if err != nil {
		return err
	}
	return p.parseTransport(transport)
}
