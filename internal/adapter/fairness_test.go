package adapter

import (
	"testing"

	"github.com/softib/softib/internal/memory"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

// watchedStripes calls a function before each write.
type watchedStripes struct {
	stripes
	beforeWrite func()
}

func (s *watchedStripes) Write(pieces []memory.Piece) (int, error) {
	s.beforeWrite()
	return s.stripes.Write(pieces)
}

func TestAnotherQPDoesNotWaitBehindAGiB(t *testing.T) {
	const long, postAt, mostOvertaken = 1 << 30, 16 << 20, 512 << 10
	for _, op := range []work.Opcode{work.Write, work.Read} {
		a, b := pair(t, wire.RC)
		others := *a.rig // a second connection between the same adapters
		others.a, others.b = a.newSide(a.adapter), a.newSide(b.adapter)
		small, target := others.connect(wire.RC).a, others.b
		small.bytes[0] = 1

		space := new(watchedStripes)
		posted, arrivedAt := false, uint64(long)
		space.beforeWrite = func() {
			if space.next >= postAt && !posted {
				posted, *small.qp.SendQueue.(*work.LocalSendQueue).Post() = true, small.request(work.Write, target, 1)
				small.qp.Doorbell()
			} else if target.bytes[0] == 1 {
				arrivedAt = min(arrivedAt, space.next)
			}
		}
		local, remote := must(a.pd.DMARegion(space, allAccess)).Key(), must(b.pd.DMARegion(space, allAccess)).Key()
		a.post(work.SendRequest{Opcode: op, Flags: work.Signaled, SGEs: []work.SGE{{Length: long, Key: local}}, RKey: remote})
		a.want(work.Success)
		small.want(work.Success)
		if arrivedAt > postAt+mostOvertaken {
			t.Errorf("a short write waited for %d bytes of a long %v", arrivedAt-postAt, op)
		}
	}
}
