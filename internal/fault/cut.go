package fault

import (
	"slices"

	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/wire"
)

// cut steers a connection to the Loss at which its retries ran out in a recorded run, and no further.
type cut struct {
	*Loss
	order int         // among the recorded failures
	qp    *adapter.QP // nil until it has sent
}

func sendsOf(qp *adapter.QP) string { return seriesKey{from: partyOfQP(qp), what: sends}.String() }

// cutOf takes a queue pair that may be nil.
func (p *replay) cutOf(qp *adapter.QP) *cut {
	if p == nil || qp == nil || len(p.cuts) == 0 {
		return nil
	}
	c := p.cuts[sendsOf(qp)]
	if c != nil {
		c.qp = qp
	}
	return c
}

// steering is what a replay does to one train.
type steering struct {
	own  *cut // of its requester
	peer *cut // of the queue pair that it asks
	// spared keeps the rules from a request that did not fail in the recorded run, and from one that has reached its cut.
	spared bool
}

func (p *replay) steeringOf(f *flow) (s steering) {
	if p == nil || f.requester == nil {
		return s
	}
	s.own = p.cutOf(f.requester)
	if f.requester == f.source {
		s.peer = p.cutOf(f.dest)
	}
	s.spared = f.position.IsLastTry || s.own != nil && f.position.Acknowledged >= s.own.Acknowledged
	return s
}

// steer returns the cut that loses a packet, or nil. A response that goes too far becomes an ACK that goes just far enough.
func (s steering) steer(f *flow, packet *wire.Burst) *cut {
	if s.own == nil && s.peer == nil || !f.isSequenced(packet) {
		return nil
	}
	index := f.position.Index(packet.PSN)
	switch {
	case s.peer != nil && s.peer.Received != nil && index >= *s.peer.Received:
		return s.peer
	case s.own == nil:
	case !packet.Op.IsResponse():
		if index >= s.own.Arrived {
			return s.own
		}
	case index < s.own.Acknowledged:
	case f.position.Acknowledged >= s.own.Acknowledged:
		return s.own
	default:
		if !packet.Syndrome.IsAck() {
			packet.Syndrome = wire.AckWith(0)
		}
		packet.Op, packet.Flags, packet.Payload = wire.Ack, wire.Only, nil
		packet.PSN = f.position.PSN(s.own.Acknowledged - 1)
	}
	return nil
}

// isReached reports whether as much has crossed the connection, in both directions, as had in the recorded run.
func (c *cut) isReached() bool {
	if c.qp == nil {
		return false
	}
	own, peer := c.qp.Position(), peerOf(c.qp)
	if peer == nil || c.Received == nil {
		return own.Acknowledged >= c.Acknowledged
	}
	return own.Acknowledged >= c.Acknowledged && own.Index(peer.ExpectedPSN()) >= c.Arrived &&
		peer.Position().Index(c.qp.ExpectedPSN()) >= *c.Received && peer.Position().Acknowledged >= c.Answered
}

// areCutsReady reports whether a rule can strike at a moment without stopping a connection sooner than it did.
func (p *replay) areCutsReady(r *rule, m Moment) bool {
	next := len(p.recorded.Failures)
	if r.script.moments+1 < len(r.script.Moments) {
		next = r.script.Moments[r.script.moments+1].Failures
	}
	for _, c := range p.cuts {
		isInUse := c.Acknowledged > 0 || c.qp != nil
		if c.Rule == r.text && m.Failures <= c.order && c.order < next && isInUse && !c.isReached() {
			return false
		}
	}
	return true
}

// postpones keeps a queue pair from failing before all has happened that came first in the recorded run.
func (p *replay) postpones(qp *adapter.QP) bool {
	if p == nil {
		return false
	}
	own, peer, acknowledged := p.cutOf(qp), p.cutOf(peerOf(qp)), qp.Position().Acknowledged
	isAtOwnCut := own != nil && acknowledged >= own.Acknowledged
	isAtPeersCut := peer != nil && peer.Received != nil && acknowledged >= *peer.Received
	if isAtOwnCut && p.isDue(own) || !isAtOwnCut && !isAtPeersCut {
		return false
	}
	name := sendsOf(qp)
	since, waiting := p.waitingSince[name]
	if !waiting {
		p.waitingSince[name] = p.loop.Now()
	}
	return !waiting || p.isPatient(since)
}

func (p *replay) isDue(c *cut) bool {
	awaitsRule := slices.ContainsFunc(p.rules, func(r *rule) bool { return r.text == c.Rule && r.isTimedFault() && r.fired == 0 })
	return c.isReached() && !awaitsRule && (c.order == 0 || p.firstFailed)
}

// isPatient reports whether a wait may go on. On a busy machine it takes long, but the programs keep making steps.
func (p *replay) isPatient(since loop.Time) bool {
	now := p.loop.Now()
	return now.Sub(max(since, p.recorder.lastStep)) < replayPatience && now.Sub(since) < longestReplayWait
}
