package mlx4

import (
	"testing"

	"github.com/softib/softib/internal/model"
	"github.com/softib/softib/internal/provider/mellanox"
	"github.com/softib/softib/internal/provider/providertest"
	"github.com/softib/softib/internal/work"
)

// newBuffer returns a buffer at address 64 of a new context's program, with its doorbell record at 0.
func newBuffer(t *testing.T) (buffer, *providertest.Memory) {
	c, err := newContext(providertest.NewFile(t, model.MLX4))
	if err != nil {
		t.Fatal(err)
	}
	space := providertest.NewMemory(t, 1<<16)
	return buffer{c.Context, mellanox.At(space, 64), mellanox.At(space, 0)}, space
}

func TestShowsNoCompletionUntilItsLastWrite(t *testing.T) {
	b, space := newBuffer(t)
	q, _ := cqBuffer(b).NewCompletionQueue(7)
	for index := uint32(0); index < 40; index += 5 {
		visible := func() bool {
			return space.Bytes[64+index%8*mellanox.CQESize+mellanox.CQELastByte]&mellanox.CQEOwner == ownership(index, 8)
		}
		space.BeforeWrite = func() {
			if visible() {
				t.Errorf("completion %d can be polled while its batch is being written", index)
			}
		}
		for range 5 {
			q.Push(&work.Completion{})
		}
		q.Publish()
		if !visible() || q.Unpolled() != 5 {
			t.Fatalf("from %d on, %d completions are published", index, q.Unpolled())
		}
		be.PutUint32(space.Bytes, index+5)
	}
}

func TestArmingBehindTheProducerFiresOnce(t *testing.T) {
	b, space := newBuffer(t)
	q, _ := cqBuffer(b).NewCompletionQueue(7)
	events := 0
	b.context.WatchCQ(q, func() { events++ })
	q.Push(&work.Completion{})
	q.Publish()
	for _, c := range []struct {
		arm  uint32
		want int
	}{{1<<28 | armSolicited, 0}, {1<<28 | armAny | 1, 0}, {1<<28 | armAny, 1}, {1<<28 | armAny, 1}, {2<<28 | armAny, 2}} {
		be.PutUint32(space.Bytes[armRecord:], c.arm)
		be.PutUint32(b.context.UAR.Bytes[mellanox.CQDoorbell:], c.arm)
		b.context.PollDoorbells()
		if events != c.want {
			t.Errorf("after the request %#x there are %d events, want %d", c.arm, events, c.want)
		}
	}
}
