package linuxtest

import (
	"encoding/binary"
	"iter"
	"slices"
)

// maxSteps keeps each of a fuzzer's inputs quick.
const maxSteps = 64

// Script is a fuzzer's input, or a part of it. Any bytes are one.
type Script []byte

// Step encodes one step of a script, for a seed. Its body is the values, one after another.
func Step[Kind ~uint8](kind Kind, values ...any) []byte {
	var body []byte
	for _, v := range values {
		var err error
		if body, err = binary.Append(body, binary.LittleEndian, v); err != nil {
			panic(err)
		}
	}
	return slices.Concat(binary.LittleEndian.AppendUint16([]byte{byte(kind)}, uint16(len(body))), body)
}

// Steps yields each step's kind, which is below kinds, and its body.
func Steps[Kind ~uint8](s Script, kinds Kind) iter.Seq2[Kind, Script] {
	return func(yield func(Kind, Script) bool) {
		for n := 0; n < maxSteps && len(s) > 0; n++ {
			kind, length := Kind(s.Byte())%kinds, int(binary.LittleEndian.Uint16(s.Take(2)))
			if !yield(kind, s.Take(min(length, len(s), 8<<10))) {
				return
			}
		}
	}
}

// Take removes n bytes. Past the script's end they are zero.
func (s *Script) Take(n int) []byte {
	part := make([]byte, n)
	*s = (*s)[copy(part, *s):]
	return part
}

// Byte removes one byte.
func (s *Script) Byte() byte { return s.Take(1)[0] }

// Uint32 removes a number.
func (s *Script) Uint32() uint32 { return binary.LittleEndian.Uint32(s.Take(4)) }
