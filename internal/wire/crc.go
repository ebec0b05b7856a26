package wire

import (
	"encoding/binary"
	"hash/crc32"
	"sync"
)

// headerCRC goes on from crc over a few bytes. Unlike crc32.Update it lets them stay on the stack.
func headerCRC(crc uint32, data []byte) uint32 {
	t := headerTables()
	crc = ^crc
	for ; len(data) >= 4; data = data[4:] { // every header is whole words
		crc ^= binary.LittleEndian.Uint32(data)
		crc = t[3][byte(crc)] ^ t[2][byte(crc>>8)] ^ t[1][byte(crc>>16)] ^ t[0][crc>>24]
	}
	return ^crc
}

// headerTables holds at [n][b] the CRC of the byte b followed by n zeros.
var headerTables = sync.OnceValue(func() *[4]crc32.Table {
	t := &[4]crc32.Table{*crc32.IEEETable}
	for n := 1; n < len(t); n++ {
		for b, crc := range t[n-1] {
			t[n][b] = t[0][byte(crc)] ^ crc>>8
		}
	}
	return t
})

func setOnes(field []byte) {
	for i := range field {
		field[i] = 0xff
	}
}

// maskGRH sets to ones what routers may change in a GRH or an IPv6 header:
// the traffic class, the flow label and the hop limit.
func maskGRH(h []byte) {
	h[0] |= 0x0f
	setOnes(h[1:4])
	h[7] = 0xff
}

// icrc goes on from the CRC of the lower layers' masked headers, over a packet from its BTH up
// to its ICRC, or over the start of one. The BTH's congestion bits count as ones.
func icrc(lower uint32, transport []byte) uint32 {
	bth := [BTHLen]byte(transport)
	bth[4] = 0xff
	crc, rest := headerCRC(lower, bth[:]), transport[BTHLen:]
	if len(rest) < foldLen {
		return headerCRC(crc, rest)
	}
	return copyAndSum(crc, nil, rest)
}

// infiniBandICRC takes the LRH with any GRH. Within a subnet only the VL may
// change; a router replaces the whole LRH.
func infiniBandICRC(route, transport []byte) uint32 {
	var space [LRHLen + GRHLen]byte
	masked := append(space[:0], route...)
	if masked[0] |= 0xf0; len(route) > LRHLen {
		setOnes(masked[:LRHLen])
		maskGRH(masked[LRHLen:])
	}
	return icrc(headerCRC(0, masked), transport)
}

// envelopeCRC takes the IP and UDP headers. Ones stand where an LRH would be.
func envelopeCRC(envelope []byte) uint32 {
	var space [LRHLen + maxEnvelopeLen]byte
	masked := append(space[:LRHLen], envelope...)
	setOnes(masked[:LRHLen])
	if ip := masked[LRHLen:]; len(ip) == ipv4Len+udpLen {
		ip[1], ip[8], ip[10], ip[11] = 0xff, 0xff, 0xff, 0xff // TOS, TTL, checksum
	} else {
		maskGRH(ip)
	}
	setOnes(masked[len(masked)-2:]) // the UDP checksum
	return headerCRC(0, masked)
}

// explainedByID reports whether some IPv4 identification accounts for the
// difference between two ICRCs. A CRC is linear, so the difference is the word
// that holds the identification, carried through all the words from there on;
// carried back, it must leave that word's other half, the flags, untouched.
func explainedByID(difference uint32, transportLen int) bool {
	words := (ipv4Len - idOffset + udpLen + transportLen) / 4
	return multiply(difference, wordsBack()[words])>>16 == 0
}

// The CRC's polynomials are reflected: the top bit is the constant term.
const polynomialOne = 1 << 31

// wordsBack holds at [n] the inverse of x to the power 32n.
var wordsBack = sync.OnceValue(func() []uint32 {
	table := make([]uint32, MaxFrameLen/4)
	v := uint32(polynomialOne)
	for n := range table {
		table[n] = v
		for range 32 {
			v = (v^crc32.IEEE*(v>>31))<<1 | v>>31
		}
	}
	return table
})

func timesX(v uint32) uint32 { return v>>1 ^ crc32.IEEE*(v&1) }

func multiply(a, b uint32) (product uint32) {
	for ; a != 0; a <<= 1 {
		product ^= b * (a >> 31)
		b = timesX(b)
	}
	return product
}

// vcrcPolynomial is x^16 + x^12 + x^3 + x + 1, reflected.
const vcrcPolynomial = 0xd008

// vcrcTables holds at [n][b] the CRC of the byte b followed by n zeros.
var vcrcTables = sync.OnceValue(func() *[8][256]uint16 {
	var t [8][256]uint16
	for b := range t[0] {
		crc := uint16(b)
		for n := range t {
			for range 8 {
				crc = crc>>1 ^ vcrcPolynomial*(crc&1)
			}
			t[n][b] = crc
		}
	}
	return &t
})

func updateVCRC(crc uint16, data []byte) uint16 {
	t := vcrcTables()
	for ; len(data) >= 8; data = data[8:] {
		crc = t[7][byte(crc)^data[0]] ^ t[6][byte(crc>>8)^data[1]] ^
			(t[5][data[2]] ^ t[4][data[3]] ^ t[3][data[4]] ^ t[2][data[5]] ^ t[1][data[6]] ^ t[0][data[7]])
	}
	for _, b := range data {
		crc = t[0][byte(crc)^b] ^ crc>>8
	}
	return crc
}

// vcrc returns the CRC of a whole packet, which is at most MaxFrameLen long.
//
// P(x^64) is a multiple of P(x), so the remainder is kept when a 64-bit word is
// cleared and added to those 4, 13, 15 and 16 places on. That shrinks a packet
// to its last 16 words many times faster than a table reads it.
func vcrc(data []byte) uint16 {
	const kept, initial = 16, 0xffff
	cleared := (len(data)/8 - kept) &^ 3
	if cleared < kept {
		return ^updateVCRC(initial, data)
	}
	var words [kept + MaxFrameLen/8 + kept]uint64 // what each cleared word held, between zeros
	w := words[:kept+cleared+kept]
	w[0] = initial        // reaches the first word alone
	var a, b, c, d uint64 // the latest four, which the next four would wait for if they were read back
	for i := 0; i < cleared; i += 4 {
		past, next := (*[kept + 4]uint64)(w[i:]), (*[32]byte)(data[8*i:])
		a ^= binary.LittleEndian.Uint64(next[0:]) ^ past[3] ^ past[1] ^ past[0]
		b ^= binary.LittleEndian.Uint64(next[8:]) ^ past[4] ^ past[2] ^ past[1]
		c ^= binary.LittleEndian.Uint64(next[16:]) ^ past[5] ^ past[3] ^ past[2]
		d ^= binary.LittleEndian.Uint64(next[24:]) ^ past[6] ^ past[4] ^ past[3]
		past[kept], past[kept+1], past[kept+2], past[kept+3] = a, b, c, d
	}
	var rest [8 * kept]byte
	for k := range kept {
		i := cleared + k
		binary.LittleEndian.PutUint64(rest[8*k:], binary.LittleEndian.Uint64(data[8*i:])^w[i+kept-4]^w[i+kept-13]^w[i+kept-15]^w[i])
	}
	return ^updateVCRC(updateVCRC(0, rest[:]), data[8*(cleared+kept):])
}
