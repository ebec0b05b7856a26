package timed

import (
	"maps"
	"time"

	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/wire"
)

// generationSize is how many transactions are remembered at the least.
const generationSize = 1 << 13

// transaction follows the MADs that have one transaction id: a request and its response, or a connection's CM messages.
type transaction struct {
	inTransit int
	since     picoseconds // when the latest set out
	arrivedAt loop.Time
	blockage  *blockage
}

// transactions holds two generations, and forgets the older when the newer is full.
type transactions struct {
	newer, older map[mad.TID]*transaction
	limit        int
}

// forgetOlder keeps those that have a MAD on its way.
func (ts *transactions) forgetOlder() {
	maps.DeleteFunc(ts.older, func(_ mad.TID, t *transaction) bool { return t.inTransit == 0 })
	kept := map[mad.TID]*transaction{}
	maps.Copy(kept, ts.older)
	ts.newer, ts.older, ts.limit = kept, ts.newer, 2*len(kept)+generationSize
}

func (ts *transactions) find(tid mad.TID) *transaction {
	t := ts.newer[tid]
	if t == nil {
		return ts.older[tid]
	}
	return t
}

// enter notes a new packet, if it is a MAD.
func (ts *transactions) enter(p *packet, now picoseconds) {
	if p.train.Service != wire.UD || p.train.DestQP > wire.QP1 || len(p.data) < mad.HeaderLen {
		return
	}
	tid := mad.MAD(p.data).TID()
	t := ts.find(tid)
	if t == nil {
		t = new(transaction)
	}
	if len(ts.newer) >= ts.limit {
		ts.forgetOlder()
	}
	ts.newer[tid], p.transaction = t, t
	if t.inTransit == 0 {
		t.since = now
	}
	t.inTransit++
}

func (t *transaction) leave(now loop.Time) {
	t.inTransit--
	t.arrivedAt = now
}

// MADDelay implements fabric.Timing. A timeout runs from when the latest MAD arrived or was lost.
func (n *Network) MADDelay(tid mad.TID, timeout time.Duration) time.Duration {
	n.sync()
	t := n.transactions.find(tid)
	switch {
	case t == nil:
		return 0
	case t.inTransit == 0:
		return max(0, t.arrivedAt.Add(timeout).Sub(n.loop.Now()))
	case n.isCurrent(t.blockage) || n.now-t.since > picosecondsOf(max(timeout, shortestTimeout)):
		return 0
	}
	return max(timeout, time.Millisecond)
}
