package mlx4

import (
	"math/rand/v2"
	"testing"

	"github.com/softib/softib/internal/provider/mellanox"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

// FuzzMLX4Rings reads any doorbell record and entries as a send ring, as one of the MLX transport, and as an SRQ's list.
// Packages uverbs and connectx have requests carried out, but they keep an SRQ's links in order.
func FuzzMLX4Rings(f *testing.F) {
	const logSends, srqDepth, srqSGEs = 2, 15, 3
	noise := rand.NewChaCha8([32]byte{})
	for i := range uint8(250) {
		contents := make([]byte, 64+1024<<logSends)
		noise.Read(contents)
		contents[64] &^= wqeOwner >> 24 // so that the first request is posted
		f.Add(i, i%2 == 0, contents)
	}
	f.Fuzz(func(t *testing.T, stride uint8, isRaw bool, contents []byte) {
		b, space := newBuffer(t)
		copy(space.Bytes, contents)

		rings := qpBuffer{buffer: b, logSends: logSends, sendShift: 6 + stride%5}
		sends, err := rings.NewSendQueue(wire.RC, 0, 0, 0)
		if err != nil {
			t.Fatal(err)
		}
		q := sends.(*sendQueue)
		q.mayHaveMore = true
		if isRaw {
			sends = rawSendQueue{sendQueue: q}
		}
		if q.isPosted(0, space.Bytes[64:]) != (sends.Pending() > 0) {
			t.Fatalf("%d requests are pending, and the first starts with %x", sends.Pending(), space.Bytes[64:68])
		}
		for range sends.Pending() {
			var wr work.SendRequest
			sends.Fetch(&wr)
			if len(wr.Inline)+len(wr.SGEs)*mellanox.SegmentSize > 1<<rings.sendShift {
				t.Fatalf("a request is larger than its slot: %+v", wr)
			}
		}

		receives, err := srqBuffer(b).NewReceiveQueue(srqDepth, srqSGEs)
		if err != nil {
			t.Fatal(err)
		}
		for range receives.Pending() {
			var wr work.ReceiveRequest
			receives.Fetch(&wr)
			if wr.WRID > srqDepth || len(wr.SGEs) > srqSGEs {
				t.Fatalf("a receive lies outside its queue: %+v", wr)
			}
		}
	})
}
