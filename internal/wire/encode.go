package wire

import (
	"encoding/binary"
	"iter"
)

// RoCEPort is the UDP port that RoCEv2 packets go to.
const RoCEPort = 4791

// MaxFrameLen is more than any packet takes, with all its headers on either link layer.
const MaxFrameLen = 4096 + 128

// Packets yields each of the train's packets as a burst of its own.
func (t *Train) Packets() iter.Seq[Burst] {
	return func(yield func(Burst) bool) {
		for i := range t.Bursts {
			b := &t.Bursts[i]
			for k := range b.Packets(t.MTU) {
				if !yield(b.Cut(t.MTU, k, k+1)) {
					return
				}
			}
		}
	}
}

// Opcode returns the opcode of p, which like every p in this file is one of the train's Packets.
func (t *Train) Opcode(p *Burst) Opcode {
	return opcodeOf(p.Op, p.Flags).in(t.Service)
}

// TransportLen returns a packet's length from its BTH to its ICRC, both included.
func (t *Train) TransportLen(p *Burst) int {
	return BTHLen + t.Service.headerLen(p.Op) + opcodes[opcodeOf(p.Op, p.Flags)].headers + (len(p.Payload)+3)&^3 + ICRCLen
}

// appendTransport appends all from the BTH up to the ICRC.
func (t *Train) appendTransport(buf []byte, p *Burst) []byte {
	return append(append(t.appendHeaders(buf, p), p.Payload...), make([]byte, -len(p.Payload)&3)...)
}

// appendHeaders appends all from the BTH up to the payload.
func (t *Train) appendHeaders(buf []byte, p *Burst) []byte {
	pad := -len(p.Payload) & 3
	buf = append(buf, byte(t.Opcode(p)), bitIf[byte](p.Has(Solicited), solicitedBit)|bitIf[byte](t.Migrated, migratedBit)|byte(pad<<4))
	buf = be.AppendUint16(buf, uint16(t.PKey))
	buf = be.AppendUint32(buf, uint32(t.DestQP)&mask24)
	buf = be.AppendUint32(buf, bitIf[uint32](p.Has(AckRequest), ackRequestBit)<<24|uint32(p.PSN)&mask24)
	if t.Service == UD {
		buf = be.AppendUint32(be.AppendUint32(buf, uint32(t.QKey)), uint32(t.SrcQP)&mask24)
	}
	if t.Service == XRC && !p.Op.IsResponse() {
		buf = be.AppendUint32(buf, uint32(p.SRQ)&mask24)
	}
	if t.Service == DC {
		buf = t.appendDCETH(buf)
	}
	return appendExtensions(buf, p)
}

func appendExtensions(buf []byte, p *Burst) []byte {
	has := extensionsOf(p.Op, p.Flags)
	f := p.Placement
	if has&hasFETH != 0 {
		buf = be.AppendUint32(buf, bitIf[uint32](f.Visible, flushVisible)|
			bitIf[uint32](f.Persistent, flushPersistent)|bitIf[uint32](f.WholeRegion, flushWholeRegion))
	}
	if has&(hasRETH|hasAtomicETH) != 0 {
		buf = be.AppendUint32(be.AppendUint64(buf, p.Addr), uint32(p.RKey))
	}
	if has&hasRETH != 0 {
		buf = be.AppendUint32(buf, p.Length)
	}
	if has&hasAtomicETH != 0 {
		buf = be.AppendUint64(be.AppendUint64(buf, p.Operands.SwapOrAdd), p.Operands.Compare)
	}
	if has&hasMasks != 0 {
		buf = be.AppendUint64(be.AppendUint64(buf, p.Operands.SwapMask), p.Operands.CompareMask)
	}
	if has&hasAETH != 0 {
		buf = be.AppendUint32(buf, uint32(p.Syndrome)<<24|uint32(p.MSN)&mask24)
	}
	if has&hasAtomicAckETH != 0 {
		buf = be.AppendUint64(buf, p.Original)
	}
	switch {
	case p.Has(WithImmediate):
		buf = binary.NativeEndian.AppendUint32(buf, p.Immediate)
	case p.Has(WithInvalidate):
		buf = be.AppendUint32(buf, p.Immediate)
	}
	return buf
}

// AppendInfiniBand appends a packet from its LRH to its VCRC.
func (t *Train) AppendInfiniBand(buf []byte, p *Burst, vl VL) []byte {
	start, transportLen := len(buf), t.TransportLen(p)
	next, routeLen := byte(nextIsBTH), LRHLen
	if t.Global {
		next, routeLen = nextIsGRH, LRHLen+GRHLen
	}
	buf = append(buf, byte(vl)<<4, byte(t.SL)<<4|next)
	buf = be.AppendUint16(buf, uint16(t.DLID))
	buf = be.AppendUint16(buf, uint16((routeLen+transportLen)/4))
	buf = be.AppendUint16(buf, uint16(t.SLID))
	if t.Global {
		buf = append(buf, make([]byte, GRHLen)...)
		t.GRH.put(buf[start+LRHLen:], transportLen, nextHeaderIB)
	}
	buf = t.appendTransport(buf, p)
	buf = binary.LittleEndian.AppendUint32(buf, infiniBandICRC(buf[start:start+routeLen], buf[start+routeLen:]))
	return binary.LittleEndian.AppendUint16(buf, vcrc(buf[start:]))
}

// AppendRoCEv1 appends a packet from its GRH to its ICRC. Those are as on InfiniBand, whose ICRC leaves out the LRH ahead of a GRH.
func (t *Train) AppendRoCEv1(buf []byte, p *Burst) []byte {
	start := len(buf)
	buf = t.AppendInfiniBand(buf, p, 0)
	return append(buf[:start], buf[start+LRHLen:len(buf)-vcrcLen]...)
}

// Envelope is what the ICRC covers of the IP and UDP headers, and a GRH does not hold.
type Envelope struct {
	SourcePort uint16
	ID         uint16 // IPv4's identification
}

const maxEnvelopeLen = GRHLen + udpLen

// appendEnvelope appends the IP and UDP headers. RoCE leaves the UDP checksum 0.
func (g *GRH) appendEnvelope(buf []byte, e Envelope, transportLen int) []byte {
	start, length := len(buf), udpLen+transportLen
	if g.DGID.IsIPv4() {
		buf = append(buf, make([]byte, ipv4Len)...)
		g.putIPv4(buf[start:], length, e.ID)
	} else {
		buf = append(buf, make([]byte, GRHLen)...)
		g.put(buf[start:], length, protocolUDP)
	}
	buf = be.AppendUint16(be.AppendUint16(buf, e.SourcePort), RoCEPort)
	return be.AppendUint16(be.AppendUint16(buf, uint16(length)), 0)
}

// AppendRoCE appends a packet from its IP header to its ICRC.
func (t *Train) AppendRoCE(buf []byte, p *Burst, e Envelope) []byte {
	return t.AppendDatagram(t.GRH.appendEnvelope(buf, e, t.TransportLen(p)), p, e)
}

// AppendDatagram appends what a UDP socket is given to send a packet in the envelope e.
func (t *Train) AppendDatagram(buf []byte, p *Burst, e Envelope) []byte {
	flow := Flow{GRH: &t.GRH, SourcePort: e.SourcePort}
	return flow.Append(buf, t, p, e.ID)
}
