package wire

import (
	"bytes"
	"hash/crc32"
	"testing"
)

func TestSumsOfEveryLength(t *testing.T) {
	all := noise(2, MaxFrameLen)
	for n := range len(all) + 1 {
		data, start := all[len(all)-n:], uint32(n)*0x9e3779b9
		want, into := crc32.Update(start, crc32.IEEETable, data), make([]byte, n+1)
		if plain, copying := copyAndSum(start, nil, data), copyAndSum(start, into, data); plain != want || copying != want {
			t.Fatalf("%d bytes: %#x, and while copying %#x; want %#x", n, plain, copying, want)
		}
		if !bytes.Equal(into[:n], data) || into[n] != 0 {
			t.Fatalf("%d bytes: the copy differs", n)
		}
	}
}

func BenchmarkSum(b *testing.B) {
	data, into := noise(2, 4096), make([]byte, 4096)
	for name, step := range map[string]func(){
		"library": func() { crc32.ChecksumIEEE(data) },
		"plain":   func() { copyAndSum(0, nil, data) },
		"copying": func() { copyAndSum(0, into, data) },
	} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(data)))
			for b.Loop() {
				step()
			}
		})
	}
}
