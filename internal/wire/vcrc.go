package wire

import (
	"encoding/binary"
	"sync"
)

// vcrcLen is the size of the CRC that ends a packet on an InfiniBand link.
const vcrcLen = 2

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

const initialVCRC = 0xffff

// vcrcFactors are for the polynomial times x^16, which makes it a 32-bit one with the same bits.
var vcrcFactors = foldFactorsFor(vcrcPolynomial)

// vcrc returns the CRC of a whole packet, which is at most MaxFrameLen long.
func vcrc(data []byte) uint16 {
	n := len(data) &^ (foldLen - 1)
	if !canFold || n == 0 {
		return portableVCRC(data)
	}
	var rest [16]byte
	fold(initialVCRC, nil, data[:n], &vcrcFactors, &rest)
	return ^updateVCRC(updateVCRC(0, rest[:]), data[n:])
}

// P(x^64) is a multiple of P(x), so the remainder is kept when a 64-bit word is
// cleared and added to those 4, 13, 15 and 16 places on. That shrinks a packet
// to its last 16 words many times faster than a table reads it.
func portableVCRC(data []byte) uint16 {
	const kept = 16
	cleared := (len(data)/8 - kept) &^ 3
	if cleared < kept {
		return ^updateVCRC(initialVCRC, data)
	}
	var words [kept + MaxFrameLen/8 + kept]uint64 // what each cleared word held, between zeros
	w := words[:kept+cleared+kept]
	w[0] = initialVCRC    // reaches the first word alone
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
