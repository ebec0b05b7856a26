package adapter

import (
	"syscall"
	"testing"

	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

func TestReregisteringNeedsNoRoomForAnotherRegion(t *testing.T) {
	a, b := pair(t, wire.RC)
	b.adapter.Model.Reregistration, b.adapter.Model.MaxMR = true, 1
	to := b.mr.Registration()
	to.Addr, to.Length = base+pageSize, 5
	if err := b.mr.Reregister(&b.heap, to); err != nil {
		t.Fatal(err)
	}
	to.Length = 0
	wantRefusal(t, b.mr.Reregister(&b.heap, to), syscall.EINVAL, "the length is 0")
	copy(a.bytes, "hello")
	a.post(a.request(work.Write, b, 5))
	a.want(work.Success)
	if string(b.bytes[pageSize:][:5]) != "hello" {
		t.Error("the bytes went elsewhere")
	}
	to.PD, to.Length = must(b.ctx.AllocPD()), 5
	if err := b.mr.Reregister(&b.heap, to); err != nil || b.pd.Users() != 1 || to.PD.Users() != 1 {
		t.Errorf("moving it gave %v, and left the domains %d and %d objects", err, b.pd.Users(), to.PD.Users())
	}
}
