package uverbs

import (
	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/linux"
	"github.com/softib/softib/internal/linux/queue"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

// qibSendQueue holds the requests that commands have brought, whether in a call or through the shared page.
type qibSendQueue struct {
	*work.LocalSendQueue
	posts *linux.Posts
	slots linux.Slots
	// addresses keeps each datagram's, since a program may destroy the AH once the call has returned.
	addresses adapter.AddressSlots
}

// NewSendQueue implements work.Queues.
func (p *qib) NewSendQueue(service wire.Service, depth, sges, inline int) (work.SendQueue, error) {
	local, err := work.Local{}.NewSendQueue(service, depth, sges, inline)
	q := &qibSendQueue{LocalSendQueue: local.(*work.LocalSendQueue), posts: p.posts, addresses: adapter.AddressSlots{Depth: depth}}
	q.slots.Reset(depth)
	return q, err
}

func (q *qibSendQueue) Pending() int {
	q.posts.Drain()
	return q.LocalSendQueue.Pending()
}

func (q *qibSendQueue) Release(n int) {
	q.LocalSendQueue.Release(n)
	q.slots.Release(n)
}

func (q *qibSendQueue) Clear() {
	q.posts.Drain()
	q.LocalSendQueue.Clear()
	q.slots.Reset(q.Depth())
}

func (q *qibSendQueue) Close() {
	q.slots.Withhold()
	q.addresses.Close()
	q.LocalSendQueue.Close()
}

// postSend queues requests up to the first bad one, and responds with its position, counted from 1.
func (p *qib) postSend(r *request, qp *adapter.QP, data []byte) error {
	p.posts.Drain()
	command, err := queue.ParseSendCommand(data)
	// A request that cannot be decoded refuses the whole command, as in Linux's ib_uverbs_post_send.
	for c := command; err == nil && c.More(); {
		_, _, err = p.decode(qp, &c, &p.scratch)
	}
	if err == nil {
		err = qp.CheckPost()
	}
	if err != nil {
		return err
	}
	q := qp.SendQueue.(*qibSendQueue)
	q.slots.Withhold()
	var position uint32
	for ; err == nil && command.More(); position++ {
		err = p.postOne(qp, q, &command)
	}
	if err == nil {
		position = 0
	}
	respond(r, position)
	if qp.State() == adapter.RTS {
		q.slots.Lend(p.posts, command.QPHandle, linux.PostRules{
			PD: uint32(qp.PD.ID), Longest: uint32(qp.LongestSend()),
			Opcodes: uint16(qp.Postable()), SGEs: uint8(min(qp.SendSGEs, 255)), Datagrams: qp.Service == wire.UD,
		})
	}
	qp.Posted()
	return err
}

// postOne also tells the shim of the request's regions and address, so that their next use needs no call.
func (p *qib) postOne(qp *adapter.QP, q *qibSendQueue, c *queue.SendCommand) error {
	handle, err := p.accept(qp, q, c, &p.scratch, q.slots.Full())
	if err != nil {
		return err
	}
	q.slots.Take()
	wr := q.Post()
	*wr, p.scratch = p.scratch, *wr
	if qp.Service == wire.UD {
		p.posts.SetAddress(handle, uint32(qp.PD.ID))
	}
	for _, sge := range wr.SGEs {
		if sge.Length > 0 {
			mr := qp.Context.Adapter.Region(sge.Key)
			start, length := mr.Range()
			p.posts.SetRegion(uint32(sge.Key), uint32(qp.PD.ID), start, length, mr.Access()&work.LocalWrite != 0)
		}
	}
	return nil
}

// takePosted queues a command whose call has already returned. The shim has made the same checks, so one
// fails only if another thread got in between or the page was written over. The completion then tells.
func (p *qib) takePosted(data []byte) {
	command, err := queue.ParseSendCommand(data)
	qp := p.file.qps.lookup(command.QPHandle)
	if err != nil || qp == nil || qp.State() < adapter.RTS {
		return
	}
	q := qp.SendQueue.(*qibSendQueue)
	for command.More() && q.slots.TakeLent() {
		wr := q.Post()
		if _, err := p.accept(qp, q, &command, wr, false); err != nil {
			wr.Malformed = err.Error()
		}
	}
}

// accept decodes and checks the next request. For a datagram it returns the handle of its AH.
func (p *qib) accept(qp *adapter.QP, q *qibSendQueue, c *queue.SendCommand, wr *work.SendRequest, full bool) (uint32, error) {
	handle, ah, err := p.decode(qp, c, wr)
	if err == nil {
		err = qp.Vet(wr, ah, full)
	}
	if err == nil && ah != nil {
		wr.To.AH, err = q.addresses.Hold(qp.PD, ah.Address())
	}
	return handle, err
}

func (p *qib) decode(qp *adapter.QP, c *queue.SendCommand, wr *work.SendRequest) (handle uint32, ah *adapter.AH, err error) {
	wr.Reset()
	if handle, err = c.Next(wr, qp.Service == wire.UD); err == nil && qp.Service == wire.UD {
		ah, err = p.file.ahs.get("post send", handle)
	}
	return handle, ah, err
}
