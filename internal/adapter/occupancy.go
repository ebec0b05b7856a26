package adapter

import (
	"fmt"
	"slices"

	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

// occupancy finds the posts that a model with RetiresOnPoll would refuse, where the program's own ring has taken them.
// It hears of a post only afterwards, when more may have been polled. So it can miss an overrun, but never invents one.
// The zero value watches nothing.
type occupancy struct {
	context *Context
	qp      wire.QPN // 0 for a shared receive queue
	kind    *queueKind
	depth   int

	unpolled *unpolled // nil until the first completion, which keeps an unused queue pair small
}

// unpolled lists the completions of a work queue that are not known to be polled.
type unpolled struct {
	completions []unpolledCompletion // from head on
	head        int
	slots       int // that they hold
}

type queueKind struct{ name, limit string }

var (
	sendQueueKind    = queueKind{"send queue", "max_send_wr"}
	receiveQueueKind = queueKind{"receive queue", "max_recv_wr"}
	sharedQueueKind  = queueKind{"shared receive queue", "max_wr"}
)

type unpolledCompletion struct {
	cq     *CQ
	number uint64 // in the CQ, from 1
	slots  int
}

func (c *Context) newOccupancy(qp wire.QPN, kind *queueKind, depth int) occupancy {
	if !c.FreesSlotsEarly {
		return occupancy{}
	}
	return occupancy{context: c, qp: qp, kind: kind, depth: depth}
}

// restartOccupancy is for a queue pair that is new, reset or destroyed.
func (qp *QP) restartOccupancy() {
	qp.sends = qp.Context.newOccupancy(qp.Num, &sendQueueKind, qp.SendDepth)
	qp.receives.occupancy = qp.Context.newOccupancy(qp.Num, &receiveQueueKind, qp.ReceiveDepth)
	if qp.SRQ != nil { // some of its completions are about to be removed, and their slots freed
		qp.SRQ.occupancy.forget()
	}
}

// trackSlots notes the slots that the latest completion of a CQ will free when it is polled.
func (qp *QP) trackSlots(cq *CQ, c *work.Completion) {
	switch {
	case c.Opcode&work.WCReceive == 0:
		qp.sends.add(cq, int(c.Slots))
	case qp.SRQ != nil:
		qp.SRQ.occupancy.add(cq, 1)
	default:
		qp.receives.occupancy.add(cq, 1)
	}
}

func (o *occupancy) add(cq *CQ, slots int) {
	if o.context == nil {
		return
	}
	if o.unpolled == nil {
		o.unpolled = new(unpolled)
	}
	o.unpolled.completions = append(o.unpolled.completions, unpolledCompletion{cq, cq.produced, slots})
	o.unpolled.slots += slots
}

func (o *occupancy) forget() { o.unpolled = nil }

// held returns the slots that completions may still hold.
func (o *occupancy) held() int {
	if o.unpolled == nil {
		return 0
	}
	return o.unpolled.slots
}

// check is given how many requests have been seen posted and have no completion yet.
func (o *occupancy) check(uncompleted int) {
	if uncompleted+o.held() > o.depth && o.context != nil {
		o.recheck(o.depth - uncompleted)
	}
}

// recheck looks at what has been polled, first cheaply, and reports an overrun once.
func (o *occupancy) recheck(room int) {
	if o.unpolled != nil {
		o.unpolled.dropOldestPolled()
		if o.held() > room {
			o.unpolled.dropAllSeen()
		}
	}
	if o.held() <= room {
		return
	}
	o.context.record(o.context.Adapter.misuseKind(), o.qp, fmt.Sprintf("the %s overran: it holds more requests than %s, which is %d; on a ConnectX "+
		"a request keeps its slot until its completion is polled, and the post would fail", o.kind.name, o.kind.limit, o.depth))
	*o = occupancy{}
}

func (u *unpolled) dropOldestPolled() {
	var cq *CQ
	var polled uint64
	for ; u.head < len(u.completions); u.head++ {
		c := &u.completions[u.head]
		if c.cq != cq {
			cq, polled = c.cq, c.cq.polled()
		}
		if c.number > polled {
			break
		}
		u.slots -= c.slots
	}
	if 2*u.head >= len(u.completions) {
		kept := copy(u.completions, u.completions[u.head:])
		u.completions, u.head = u.completions[:kept], 0
	}
}

// dropAllSeen allows for a shared queue's several CQs, which are polled in any order, and for polls that have not ended.
func (u *unpolled) dropAllSeen() {
	seen := map[*CQ]uint64{}
	kept := slices.DeleteFunc(u.completions[u.head:], func(c unpolledCompletion) bool {
		if _, ok := seen[c.cq]; !ok {
			seen[c.cq] = c.cq.seen()
		}
		if c.number > seen[c.cq] {
			return false
		}
		u.slots -= c.slots
		return true
	})
	u.completions = u.completions[:u.head+len(kept)]
}

// polled returns how many completions have left the queue.
func (cq *CQ) polled() uint64 {
	if cq.destroyed {
		return cq.produced
	}
	return cq.produced - uint64(cq.Queue.Unpolled())
}

// seen is like polled, but also counts those that the program has been given since ibv_start_poll.
func (cq *CQ) seen() uint64 {
	if cq.destroyed || cq.Unseen == nil {
		return cq.polled()
	}
	return cq.produced - uint64(cq.Unseen())
}
