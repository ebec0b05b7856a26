package adapter

import (
	"testing"

	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

func TestSettleFinishesOrdinaryWorkAndCutsShortABacklog(t *testing.T) {
	for _, test := range []struct{ writes, settled int }{{16, 16 * heapSize}, {300, settleBytes}} {
		a, b := pair(t, wire.RC)
		write := a.request(work.Write, b, heapSize)
		a.loop.Do(func() {
			for range test.writes {
				*a.qp.SendQueue.(*work.LocalSendQueue).Post() = write
			}
			a.qp.Doorbell()
			if a.ctx.Settle(); a.fabric.Delivered != uint64(test.settled) {
				t.Errorf("of %d MiB, %d bytes moved before the call, want %d", test.writes, a.fabric.Delivered, test.settled)
			}
		})
		if done := len(a.poll()); done != test.writes {
			t.Errorf("%d of %d writes completed in the end", done, test.writes)
		}
	}
}
