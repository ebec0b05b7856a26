package wire

import "golang.org/x/sys/cpu"

var canFold = cpu.X86.HasAVX2 && cpu.X86.HasPCLMULQDQ && hasWideMultiply()

// hasWideMultiply looks for VPCLMULQDQ, which package cpu reports only beside AVX-512.
func hasWideMultiply() bool

// fold shrinks data, whose first word it adds state to, to 16 bytes with the same remainder.
// The length is a multiple of foldLen, and not 0. Unless into is nil, data is copied there.
//
//go:noescape
func fold(state uint32, into *byte, data []byte, factors *[3][2]uint64, rest *[16]byte)
