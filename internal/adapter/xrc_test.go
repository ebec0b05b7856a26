package adapter

import (
	"errors"
	"slices"
	"syscall"
	"testing"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/model"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

// xrcRig connects a to queues in a domain of b, each of which reports to a CQ of its own.
type xrcRig struct {
	*rig
	domain *XRCD
	hold   *XRCTargetRef
}

var xrcFile = FileID{Inode: 1}

func newXRCRig(t *testing.T, strict bool) *xrcRig {
	r := &xrcRig{rig: newRig(t, fabric.InfiniBand)}
	r.a.adapter.Model, r.b.adapter.Model = model.MLX4, model.MLX4
	r.a.qp = must(r.a.pd.CreateXRCInitiator(QPInit{SendCQ: r.a.cq, Capacity: Capacity{SendDepth: 8}}, work.Local{}))
	r.fabric.Strict = strict
	r.domain = must(r.b.ctx.OpenXRCD(xrcFile, syscall.O_CREAT))
	r.hold = must(r.domain.CreateTarget())
	r.b.qp = r.hold.QP
	r.connect(wire.XRC)
	return r
}

// sendToNewQueue leaves no time for what is late.
func (r *xrcRig) sendToNewQueue() (*SRQ, *CQ) {
	srq, cq := must(r.b.pd.CreateSRQ(1, 1, work.Local{})), must(r.b.ctx.CreateCQ(4, 0, work.Local{}))
	srq.Queue.(*work.LocalReceiveQueue).Post()
	r.a.post(work.SendRequest{Opcode: work.Send, Flags: work.Signaled, SRQ: r.domain.Add(srq, cq)})
	r.a.want(work.Success)
	return srq, cq
}

func (r *xrcRig) destroy(srq *SRQ, cq *CQ) {
	if err := errors.Join(srq.Destroy(), cq.Destroy()); err != nil {
		r.t.Fatalf("%v", err)
	}
}

func TestHeldXRCCompletionsGoToTheirOwnQueues(t *testing.T) {
	r, holder := newXRCRig(t, false), &completionHolder{opcode: work.WCReceive}
	r.b.adapter.driver.SetFaultInjector(holder)
	_, first := r.sendToNewQueue()
	r.destroy(r.sendToNewQueue())
	_, last := r.sendToNewQueue()
	for _, release := range slices.Backward(holder.releases) {
		r.loop.Do(release)
	}
	if first.Queue.Unpolled() != 1 || last.Queue.Unpolled() != 1 {
		t.Errorf("the queues have %d and %d completions, want one each", first.Queue.Unpolled(), last.Queue.Unpolled())
	}
	r.b.wantState(RTS)
}

func TestLateXRCCompletionSparesADestroyedQueue(t *testing.T) {
	r := newXRCRig(t, true)
	r.destroy(r.sendToNewQueue())
	r.wait()
	r.b.wantState(RTS)
}

func TestLateXRCCompletionComesThoughTheOldestHolderLeaves(t *testing.T) {
	r := newXRCRig(t, true)
	must(must(r.b.adapter.Open(Client{}).OpenXRCD(xrcFile, 0)).OpenTarget(r.b.qp.Num))
	_, cq := r.sendToNewQueue()
	if err := r.hold.Release(); err != nil {
		t.Fatal(err)
	}
	r.wait()
	if cq.Queue.Unpolled() != 1 {
		t.Error("the receive never completed")
	}
}
