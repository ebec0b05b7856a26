//go:build !amd64

package wire

const canFold = false

func fold(uint32, *byte, []byte, *[3][2]uint64, *[16]byte) { panic("only amd64 can fold") }
