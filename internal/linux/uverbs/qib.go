package uverbs

import (
	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/linux"
	"github.com/softib/softib/internal/linux/queue"
	"github.com/softib/softib/internal/work"
)

// qib serves TrueScale's provider, ipathverbs, which maps the receive and completion rings and puts sends in commands.
type qib struct {
	plainProvider
	queue.QIB
	posts   *linux.Posts
	scratch work.SendRequest
}

func openQIB(f *file, _ *request) (provider, error) {
	p := &qib{plainProvider: plainProvider{f}, QIB: queue.QIB{Arena: f.arena}}
	p.posts = f.doorbell.NewPosts(p.takePosted)
	return p, nil
}

// ringOffset is all the private data that the provider ever gets.
type ringOffset uint64

func offsetOf(q work.Queue) ringOffset { return ringOffset(queue.MappingOf(q).Offset) }

func (*qib) beforeCQ(r *request, verb string) error { return needDriverRoom[ringOffset](r, verb) }

func (*qib) afterCQ(r *request, c *cq) { respondForDriver(r, offsetOf(c.Queue)) }

func (p *qib) beforeResizeCQ(r *request, verb string, _ *cq) error { return p.beforeCQ(r, verb) }

func (p *qib) afterResizeCQ(r *request, c *cq) { p.afterCQ(r, c) }

// beforeQP grants no inline data, and like the driver does not refuse a program for asking.
func (*qib) beforeQP(r *request, init *adapter.QPInit) error {
	init.Inline = 0
	return needDriverRoom[ringOffset](r, createQPVerb)
}

func (*qib) afterQP(r *request, qp *adapter.QP) {
	var offset ringOffset
	if qp.ReceiveQueue != nil {
		offset = offsetOf(qp.ReceiveQueue)
	}
	respondForDriver(r, offset)
	tell, sends := qp.OnStateChange, qp.SendQueue.(*qibSendQueue)
	qp.OnStateChange = func() {
		tell()
		sends.slots.Withhold()
	}
}

func (p *qib) beforeSRQ(r *request, verb string) error { return p.beforeCQ(r, verb) }

func (*qib) afterSRQ(r *request, srq *adapter.SRQ) { respondForDriver(r, offsetOf(srq.Queue)) }

func (*qib) beforeResizeSRQ(r *request) error { return needResizeAddress(r) }

func (*qib) afterResizeSRQ(r *request, srq *adapter.SRQ) { respondToResize(r, offsetOf(srq.Queue)) }

func (p *qib) afterDeregister(mr *adapter.MR) { p.posts.ForgetRegion(uint32(mr.Key())) }

func (p *qib) afterDestroyAH(handle uint32) { p.posts.SetAddress(handle, 0) }

func (p *qib) settle() { p.posts.Drain() }
