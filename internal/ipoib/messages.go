package ipoib

import (
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/inet"
)

// A message is an ARP packet, or a neighbour solicitation or advertisement.
type message struct {
	isReply bool
	// sender is the address that hardware belongs to, if hasHardware. In an advertisement that is its target.
	sender      netip.Addr
	hardware    hardwareAddr
	hasHardware bool
	// target is the address that is asked for, or the one that a reply goes to.
	target netip.Addr
	// A reply is solicited if it answers a request, and overrides if it is to replace a known address.
	isSolicited, overrides bool
	isMulticast            bool // it came to a group
}

// Solicited returns the address that an IPoIB frame asks for, if it is an ARP request or a neighbour solicitation.
func Solicited(frame []byte) (_ netip.Addr, ok bool) {
	var m message
	kind, body := inet.IPoIB.Split(frame)
	p, isIP := inet.IPoIB.Parse(frame)
	if kind == inet.TypeARP {
		m, ok = parseARP(body, true)
	} else if isIP && isDiscovery(&p) {
		m, ok = parseDiscovery(&p)
	}
	return m.target, ok && !m.isReply
}

const (
	arpLen               = 8 + 2*(hardwareAddrLen+4)
	arpRequest, arpReply = 1, 2
)

// arpPreamble has the types and lengths of the addresses (RFC 4391, section 9.2).
var arpPreamble = [6]byte{0, unix.ARPHRD_INFINIBAND, byte(inet.TypeIPv4 >> 8), 0, hardwareAddrLen, 4}

// parseARP makes the checks of arp_rcv and arp_process.
func parseARP(arp []byte, isMulticast bool) (m message, ok bool) {
	if len(arp) < arpLen || [6]byte(arp) != arpPreamble {
		return m, false
	}
	operation := be.Uint16(arp[6:])
	m = message{
		isReply: operation == arpReply, isSolicited: !isMulticast, overrides: true, isMulticast: isMulticast,
		hardware: hardwareAddr(arp[8:]), hasHardware: true,
		sender: netip.AddrFrom4([4]byte(arp[8+hardwareAddrLen:])), target: netip.AddrFrom4([4]byte(arp[arpLen-4:])),
	}
	return m, (operation == arpRequest || m.isReply) && !m.target.IsMulticast() && !m.sender.IsMulticast() && m.hardware.isUnicast()
}

// arpFrame encodes m. A request leaves targetHardware zero (arp_create).
func (m *message) arpFrame(targetHardware hardwareAddr) []byte {
	frame := make([]byte, inet.IPoIBHeaderLen, inet.IPoIBHeaderLen+arpLen)
	inet.PutIPoIBHeader(frame, inet.TypeARP)
	operation := uint16(arpRequest)
	if m.isReply {
		operation = arpReply
	}
	frame = be.AppendUint16(append(frame, arpPreamble[:]...), operation)
	frame = append(append(frame, m.hardware[:]...), m.sender.AsSlice()...)
	return append(append(frame, targetHardware[:]...), m.target.AsSlice()...)
}

// Neighbour discovery's messages: RFC 4861, section 4. The option has two bytes of padding: RFC 4391, section 9.3.
const (
	ndLen, ndHopLimit           = 24, 255
	solicitedFlag, overrideFlag = 0x40, 0x20
	sourceOption, targetOption  = 1, 2
	optionLen                   = 4 + hardwareAddrLen
)

func isDiscovery(p *inet.Packet) bool {
	kind := p.ICMPv6Type()
	return kind == inet.NeighbourSolicitation || kind == inet.NeighbourAdvertisement
}

// parseDiscovery makes the checks of RFC 4861, sections 7.1.1 and 7.1.2, on a packet that isDiscovery.
func parseDiscovery(p *inet.Packet) (m message, ok bool) {
	body := p.Body
	if len(body) < ndLen || body[1] != 0 || p.HopLimit() != ndHopLimit || !p.HasOwnLen() || !p.HasValidChecksums() {
		return m, false
	}
	about, to := netip.AddrFrom16([16]byte(body[8:])), p.Destination()
	m = message{sender: p.Source(), target: about, overrides: true, isMulticast: to.IsMulticast()}
	wanted := byte(sourceOption)
	if body[0] == inet.NeighbourAdvertisement {
		m.isReply, m.sender, m.target, wanted = true, about, to, targetOption
		m.isSolicited, m.overrides = body[4]&solicitedFlag != 0, body[4]&overrideFlag != 0
	}
	for options := body[ndLen:]; len(options) > 0; {
		if len(options) < 2 || options[1] == 0 || 8*int(options[1]) > len(options) {
			return m, false
		}
		option := options[:8*int(options[1])]
		options = options[len(option):]
		if option[0] != wanted {
			continue
		}
		if len(option) != optionLen {
			return m, false
		}
		m.hardware, m.hasHardware = hardwareAddr(option[4:]), true
	}
	switch {
	case about.IsMulticast(), m.sender.IsMulticast(), m.hasHardware && !m.hardware.isUnicast(), m.isSolicited && m.isMulticast:
		return m, false
	case m.sender.IsUnspecified():
		return m, !m.hasHardware && to == solicitedNode(about)
	}
	return m, true
}

// discoveryFrame encodes m, with its hardware address if it has one.
func (m *message) discoveryFrame(to netip.Addr) []byte {
	body, about, option := make([]byte, 8, ndLen+optionLen), m.target, byte(sourceOption)
	body[0] = inet.NeighbourSolicitation
	if m.isReply {
		body[0], about, option = inet.NeighbourAdvertisement, m.sender, targetOption
	}
	if m.isSolicited {
		body[4] |= solicitedFlag
	}
	if m.overrides {
		body[4] |= overrideFlag
	}
	body = append(body, about.AsSlice()...)
	if m.hasHardware {
		body = append(append(body, option, optionLen/8, 0, 0), m.hardware[:]...)
	}
	return inet.NewICMP(m.sender, to, ndHopLimit, body)
}
