package agent

import (
	"slices"
	"time"

	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/quota"
)

// MaxMessage is the size of the largest RMPP message.
const MaxMessage = 256 << 20

const (
	rmppVersion   = 1
	receiveWindow = 64      // segments, which is Linux's default window_size; one bit each in outOfOrder
	maxRMPPRecvs  = 1 << 16 // in the whole fabric

	// A whole transfer may take 40 s (start_rmpp). For 10 s afterwards, duplicates are acknowledged (complete_rmpp).
	totalTimeout = 40 * time.Second
	cleanupDelay = 10 * time.Second
)

// rmppStatus is the status in an RMPP header. The values are those of IB_MGMT_RMPP_STATUS_RESX and its
// siblings.
type rmppStatus uint8

const (
	rmppNormal             rmppStatus = 0
	rmppResourcesExhausted rmppStatus = 1
	rmppTotalTimeTooLong   rmppStatus = 118
	rmppBadLength          rmppStatus = 119
	rmppBadSegment         rmppStatus = 120
	rmppBadType            rmppStatus = 121
	rmppWindowTooSmall     rmppStatus = 122
	rmppSegmentTooBig      rmppStatus = 123
	rmppBadStatus          rmppStatus = 124
	rmppUnsupportedVersion rmppStatus = 125
)

// rmppRecv is the receiving side of one RMPP transfer, like struct mad_rmpp_recv.
type rmppRecv struct {
	agent          *Agent
	key            transaction
	message        Message // the first segment's headers, then the data; only the headers once complete
	size           int     // of a full segment
	segNum         int     // the last segment that has arrived with no gap before it
	outOfOrder     uint64  // bit i: segment segNum+1+i has arrived
	last, length   int     // the last segment and the message's length, once that has come
	lastACK        int
	windowEnd      int
	responseWindow int
	timer          loop.Timer
}

// processRMPP handles an RMPP MAD as ib_process_rmpp_recv_wc does. matched is the agent's send in the same
// transaction, if any.
func (a *Agent) processRMPP(m *Message, matched *request) {
	sending := matched != nil && matched.rmpp.segments > 0
	var fault rmppStatus
	kind, status := mad.RMPPType.Get(m.MAD), rmppStatus(mad.RMPPStatus.Get(m.MAD))
	switch {
	case kind == mad.RMPPStop || kind == mad.RMPPAbort:
		// A STOP or ABORT ends the send (abort_send) and here the receive too. Linux responds with an ABORT
		// if its status is invalid (process_rmpp_stop, process_rmpp_abort); this never responds, so it cannot loop.
		if s := a.layer.rmppRecvs[m.transaction()]; s != nil {
			s.destroy()
		}
		if sending {
			matched.abort(status)
		}
	case mad.RMPPVersion.Get(m.MAD) != rmppVersion:
		fault = rmppUnsupportedVersion
	case status != rmppNormal:
		fault = rmppBadStatus
	case kind == mad.RMPPData:
		fault = a.processData(m, matched)
	case kind != mad.RMPPAck:
		fault = rmppBadType
	case sending:
		fault = matched.processACK(m)
	case mad.RMPPSegmentNumber.Get(m.MAD) == 0:
		// The ACK that reverses a double-sided transfer sets the response's first window (process_ds_ack).
		if s := a.layer.rmppRecvs[m.transaction()]; s != nil {
			s.responseWindow = min(max(1, mad.RMPPNewWindowLast.Get(m.MAD)), receiveWindow)
		}
	}
	if fault == rmppNormal {
		return
	}
	nack := mad.RMPPAbort
	if fault == rmppResourcesExhausted {
		nack = mad.RMPPStop
	}
	a.layer.sendRMPPControl(m, nack, fault, 0, 0)
	if sending {
		matched.abort(fault)
	}
}

// sendRMPPControl responds to an RMPP MAD with an ACK, STOP or ABORT. It copies the headers and inverts the
// method's response bit (format_ack, nack_recv).
func (l *Layer) sendRMPPControl(to *Message, kind mad.RMPPKind, status rmppStatus, segment, windowEnd int) {
	m := mad.MAD(l.control[:])
	clear(m)
	copy(m, to.MAD[:to.MAD.Class().DataOffset()])
	clear(m[mad.HeaderLen:mad.RMPPHeaderEnd])
	m.SetMethod(m.Method() ^ mad.ResponseBit)
	mad.RMPPVersion.Set(m, rmppVersion)
	mad.RMPPType.Set(m, kind)
	mad.RMPPActive.Set(m, true)
	mad.RMPPStatus.Set(m, uint8(status))
	mad.RMPPSegmentNumber.Set(m, segment)
	mad.RMPPNewWindowLast.Set(m, windowEnd)
	l.sendResponse(to, m)
}

// processData handles a DATA segment. Only segment 1 has the First flag (process_rmpp_data). An old segment is
// acknowledged again, and one beyond the window is dropped (continue_rmpp).
func (a *Agent) processData(m *Message, matched *request) rmppStatus {
	l, n := a.layer, mad.RMPPSegmentNumber.Get(m.MAD)
	if n == 0 || mad.RMPPFirst.Get(m.MAD) != (n == 1) {
		return rmppBadSegment
	}
	s := l.rmppRecvs[m.transaction()]
	if s == nil {
		switch {
		case n != 1 || m.MAD.Method().IsResponse() && matched == nil:
			// A response that matches no send starts no transfer (ib_mad_complete_recv).
			return rmppNormal
		case len(l.rmppRecvs) >= maxRMPPRecvs:
			return rmppResourcesExhausted
		}
		s = a.newRMPPRecv(m)
	}
	switch {
	case n <= s.lastACK || s.complete():
		s.sendACK()
		return rmppNormal
	case n > s.windowEnd || n <= s.segNum:
		return rmppNormal
	}
	if fault := s.store(n, m.MAD); fault != rmppNormal {
		s.destroy()
		return fault
	}
	// Each new segment of a response restarts the request's timeout. Linux does not restart it.
	if matched != nil && m.MAD.Method().IsResponse() && matched.wait.Timeout > 0 {
		l.Fabric.Loop.Set(&matched.timer, matched.wait.Timeout)
	}
	s.advance(n, matched)
	return rmppNormal
}

func (a *Agent) newRMPPRecv(first *Message) *rmppRecv {
	s := &rmppRecv{agent: a, key: first.transaction(), message: *first, windowEnd: 1, responseWindow: 1}
	s.size = SizeOf(first.MAD, first.Port.Node)
	s.message.MAD, s.message.origin = slices.Clone(first.MAD[:first.MAD.Class().DataOffset()]), nil
	s.timer.Fire = s.expire
	a.layer.rmppRecvs[s.key] = s
	a.layer.Fabric.Loop.Set(&s.timer, totalTimeout)
	return s
}

func (s *rmppRecv) complete() bool { return s.last != 0 && s.segNum >= s.last }

// store copies segment n into the message. The last segment's payload length gives the message's
// (get_mad_len). Linux takes an impossible length for a full segment; here it aborts the transfer.
func (s *rmppRecv) store(n int, segment mad.MAD) rmppStatus {
	headers := segment.Class().DataOffset()
	start, part := headers+(n-1)*(s.size-headers), segment[headers:min(len(segment), s.size)]
	if mad.RMPPLast.Get(segment) {
		used := mad.RMPPPayloadLength.Get(segment) - (headers - mad.RMPPHeaderEnd)
		if used < 0 || used > len(part) {
			return rmppBadLength
		}
		part, s.last, s.length = part[:used], n, start+used
	}
	end := start + len(part)
	if end > MaxMessage || end > cap(s.message.MAD) && quota.CheckHeap() != nil {
		return rmppResourcesExhausted
	}
	s.message.MAD = append(s.message.MAD, make([]byte, max(0, end-len(s.message.MAD)))...)
	copy(s.message.MAD[start:], part)
	s.outOfOrder |= 1 << (n - s.segNum - 1)
	for s.outOfOrder&1 != 0 {
		s.outOfOrder >>= 1
		s.segNum++
	}
	return rmppNormal
}

// advance acts on the arrival of segment n. It sends an ACK when the message or the window is complete
// (continue_rmpp).
func (s *rmppRecv) advance(n int, matched *request) {
	switch {
	case s.complete():
		s.segNum = s.last
		s.sendACK()
		s.agent.layer.Fabric.Loop.Set(&s.timer, cleanupDelay)
		whole := s.message
		whole.MAD = whole.MAD[:s.length]
		s.message.MAD = slices.Clone(whole.MAD[:whole.MAD.Class().DataOffset()])
		s.agent.deliver(&whole, matched)
	case s.segNum == s.windowEnd:
		s.windowEnd += receiveWindow
		s.sendACK()
	case (n == s.windowEnd || n == s.last) && s.segNum > s.lastACK:
		s.sendACK() // tells the sender of a gap, where Linux would let it time out
	}
}

func (s *rmppRecv) sendACK() {
	s.lastACK = s.segNum
	s.agent.layer.sendRMPPControl(&s.message, mad.RMPPAck, rmppNormal, s.segNum, s.windowEnd)
}

// expire aborts a transfer that is incomplete (recv_timeout_handler), or forgets a complete one
// (recv_cleanup_handler). A transfer on links that are slowed down gets longer.
func (s *rmppRecv) expire() {
	if s.complete() {
		s.destroy()
		return
	}
	l := s.agent.layer
	delay := l.Fabric.MADDelay(s.key.tid, totalTimeout)
	if delay > 0 {
		l.Fabric.Loop.Set(&s.timer, delay)
		return
	}
	l.sendRMPPControl(&s.message, mad.RMPPAbort, rmppTotalTimeTooLong, 0, 0)
	s.destroy()
}

func (s *rmppRecv) destroy() {
	s.agent.layer.Fabric.Loop.Stop(&s.timer)
	delete(s.agent.layer.rmppRecvs, s.key)
}
