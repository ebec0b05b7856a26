package mad

import (
	"bytes"

	"github.com/softib/softib/internal/wire"
)

// Span is a run of bits in a big-endian record, counted from the top bit of its
// first byte as the specification's tables count them.
type Span struct{ Offset, Width int }

// At returns the span as it lies in a record that embeds its own n bytes in.
func (s Span) At(n int) Span { return Span{s.Offset + 8*n, s.Width} }

// Of returns the bytes of b that the span touches.
func (s Span) Of(b []byte) []byte { return b[s.Offset>>3 : (s.Offset+s.Width+7)>>3] }

// Equal reports whether two records agree in the span, which may be of any width.
func (s Span) Equal(a, b []byte) bool {
	if s.Width > 64 {
		return bytes.Equal(s.Of(a), s.Of(b))
	}
	return s.Uint(a) == s.Uint(b)
}

// Uint reads a span that touches at most eight bytes.
func (s Span) Uint(b []byte) uint64 {
	var word uint64
	for _, c := range s.Of(b) {
		word = word<<8 | uint64(c)
	}
	return word >> s.gap() & s.Max()
}

// SetUint stores the low bits of v in a span that touches at most eight bytes.
// It goes byte by byte: wider stores that overlap their neighbours stall the processor.
func (s Span) SetUint(b []byte, v uint64) {
	part := s.Of(b)
	v, mask := v<<s.gap(), s.Max()<<s.gap()
	for i := len(part) - 1; i >= 0; i-- {
		part[i] ^= (part[i] ^ byte(v)) & byte(mask)
		v, mask = v>>8, mask>>8
	}
}

// gap is the number of bits that follow the span in its last byte.
func (s Span) gap() int { return -(s.Offset + s.Width) & 7 }

// Max returns the largest number that the span holds.
func (s Span) Max() uint64 { return ^uint64(0) >> (-s.Width & 63) }

// Integer is any type that a Field can hold.
type Integer interface {
	~uint8 | ~uint16 | ~uint32 | ~uint64 | ~int
}

// Field is a number in a record.
type Field[T Integer] struct{ Span }

// Bits describes a number by its offset and width in bits.
func Bits[T Integer](offset, width int) Field[T] { return Field[T]{Span{offset, width}} }

// Get reads the field.
func (f Field[T]) Get(b []byte) T { return T(f.Uint(b)) }

// Set writes the field.
func (f Field[T]) Set(b []byte, v T) { f.SetUint(b, uint64(v)) }

// Flag is one bit in a record.
type Flag struct{ Span }

// Bit describes a flag by its offset in bits.
func Bit(offset int) Flag { return Flag{Span{offset, 1}} }

// Get reads the flag.
func (f Flag) Get(b []byte) bool { return b[f.Offset>>3]<<(f.Offset&7) >= 0x80 }

// Set writes the flag.
func (f Flag) Set(b []byte, on bool) {
	var v uint64
	if on {
		v = 1
	}
	f.SetUint(b, v)
}

// GIDField is a GID in a record.
type GIDField struct{ Span }

// GIDAt describes a GID by its offset in bits.
func GIDAt(offset int) GIDField { return GIDField{Span{offset, 128}} }

// Get reads the GID.
func (f GIDField) Get(b []byte) wire.GID { return wire.GID(f.Of(b)) }

// Set writes the GID.
func (f GIDField) Set(b []byte, g wire.GID) { copy(f.Of(b), g[:]) }
