package transport

import (
	"errors"
	"fmt"

	"github.com/softib/softib/internal/memory"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

// Bounds on what an RC requester has out with no acknowledgement. The values are softib's; rxe_requester has
// RXE_MAX_UNACKED_PSNS for the same purpose.
const (
	windowRequests = 256
	windowBytes    = 1 << 20
)

type requesterState uint8

const (
	stopped requesterState = iota
	sending
	draining // finishes what it began, and begins nothing
	flushing
)

// Requester turns a send queue's requests into bursts, and completes them.
type Requester struct {
	*Env
	queue   work.SendQueue
	state   requesterState
	pending int // what the queue last said it holds

	// The ring's head <= finished <= begun <= its tail, and finished <= cursor <= begun.
	ring     wqeRing
	finished int // requests before this need only their completion
	cursor   int // the request that the next packet belongs to
	begun    int // requests before this have sent a packet

	base     wire.PSN
	acked    seq // the oldest packet not acknowledged
	next     seq // the next to send
	high     seq // one past the latest ever sent
	assigned seq // one past the last fetched request's

	rdAtomicsOut int    // requests between finished and cursor that await a response
	receives     uint64 // of the peer's, that fetched requests ask for
	unreleased   int    // slots of unsignaled requests that are done
	flushCause   string

	recovery
	meter meter
}

// Init readies a requester, which sends nothing until Start.
func (r *Requester) Init(env *Env, queue work.SendQueue) { *r = Requester{Env: env, queue: queue} }

// Reset drops every request with no completion.
func (r *Requester) Reset() {
	r.queue.Clear()
	r.Init(r.Env, r.queue)
}

// Start begins sending from a PSN.
func (r *Requester) Start(psn wire.PSN) {
	r.base = psn
	r.Resume()
}

// Resume goes on after Drain, or for UC and UD after Flush.
func (r *Requester) Resume() {
	r.state = sending
	r.resetRetryCounters()
}

// Drain finishes the requests that have begun, and holds back the others, as req_next_wqe in rxe_req.c does in SQD.
func (r *Requester) Drain() { r.state = draining }

// Drained reports whether every request that began has completed: see req_check_sq_drain_done in rxe_req.c.
func (r *Requester) Drained() bool { return r.ring.head == r.begun }

// Flush completes every request, present and to come, with IBV_WC_WR_FLUSH_ERR: see flush_send_queue in rxe_comp.c.
func (r *Requester) Flush(cause string) { r.state, r.flushCause = flushing, cause }

// Unfinished returns how many of the fetched requests are still on their way.
func (r *Requester) Unfinished() int { return r.ring.tail - r.ring.head }

// Uncompleted returns how many of the requests that it has seen posted have had no completion, of their own or a later one's.
func (r *Requester) Uncompleted() int { return r.pending + r.Unfinished() + r.unreleased }

// FlushPosted, after Flush, completes what has been posted by now, however fast the program posts more.
func (r *Requester) FlushPosted() {
	for r.pending = r.queue.Pending(); r.flushAll(); {
	}
}

// stop ends all sending and completing. It clears the deadline too, since no Step would.
func (r *Requester) stop() { r.state, r.recovery = stopped, recovery{} }

// PSN returns the number of the next new packet.
func (r *Requester) PSN() wire.PSN { return r.psn(r.high) }

func (r *Requester) psn(s seq) wire.PSN { return r.base.Add(int(s)) }

// Pending reports whether any request has yet to be sent.
func (r *Requester) Pending() bool { return r.cursor < r.ring.tail || r.queue.Pending() > 0 }

// TrainsWaiting estimates how many turns the queued requests need, taking them to be like the latest.
func (r *Requester) TrainsWaiting() int {
	if r.pending == 0 || r.ring.tail == 0 || r.state != sending {
		return 0
	}
	bytes := max(shortTrainBytes, r.Scratch.out.latest)
	return r.pending * max(r.ring.at(r.ring.tail-1).length, bytes/trainBursts) / bytes
}

// Step sends one train, in which at most the given number of messages take a
// receive. It reports whether it did anything, and so should be called again.
func (r *Requester) Step(receives int) bool {
	if r.state == stopped {
		return false
	}
	r.pending = r.queue.Pending()
	switch {
	case r.state == flushing:
		return r.flushAll()
	case r.rnrWait, r.pending == 0 && r.ring.head == r.ring.tail:
		return r.checkTimer()
	}
	out := &r.Scratch.out
	out.begin(!r.Config.Metered && r.next == r.high)
	high, from := r.high, r.next
	to := r.build(out, receives)
	if psn, owner, err := out.readPayloads(); err != nil {
		if errors.Is(err, memory.ErrGone) { // nobody is left to tell
			r.stop()
			return false
		}
		// A buffer that cannot be read is a local protection error: see rxe_requester.
		r.ring.at(owner).fail(work.LocalProtectionError, err.Error())
		r.rewind(r.acked + seq(psn.Sub(r.psn(r.acked))))
		r.high = max(high, r.next)
	}
	if len(out.bursts) == 0 {
		// What waits for room to be sent again cannot time out, unless the link says so.
		return r.retire() || !(r.meter.starved && r.next == r.acked && !r.Config.Timed) && r.checkTimer()
	}
	if r.Config.Service.IsReliable() {
		// A train that ends within a message asks for an ACK, so that the window reopens. init_req_packet in rxe_req.c asks
		// at a fixed count of packets instead.
		last := &out.bursts[len(out.bursts)-1]
		if last.Op <= wire.Write && !r.canSkipAck(from) {
			last.Flags |= wire.AckRequest
		}
		r.Host.Request(out.bursts, to)
		return true
	}
	// On UC and UD a request is done once it is sent: see update_wqe_state in rxe_req.c.
	if !r.Config.Timed {
		r.acked, r.finished = r.next, r.cursor
	}
	r.Host.Request(out.bursts, to)
	r.retire()
	return true
}

// build fills a train, and for UD returns where it goes.
func (r *Requester) build(out *trainBuilder, receives int) (to work.Datagram) {
	for !out.full() && (r.cursor < r.ring.tail || r.fetch()) {
		w := r.ring.at(r.cursor)
		if w.status != work.Success || !r.canSend(w) {
			break
		}
		if w.isLocal() {
			r.doLocalOp(w)
			continue
		}
		if r.Config.Service == wire.DC && r.awaitsConnection(out, w) {
			break
		}
		if r.Config.Metered && !r.mayAfford(w, len(out.bursts) == 0) {
			r.meter.starved = true
			break
		}
		if w.consumesReceive && r.next == w.first {
			receives--
			if receives < 0 {
				break
			}
		}
		if r.Config.Service == wire.UD {
			if len(out.bursts) > 0 && w.To != to {
				break
			}
			to = w.To
		}
		from := r.next
		if w.isRdAtomic {
			r.addRdAtomic(out, w)
		} else if w.stride > 0 {
			r.addSegment(out, w)
		} else {
			r.addSendOrWrite(out, w)
		}
		if r.Config.Metered {
			r.meter.room -= int(r.next-from) * r.packetCost(w)
		}
		r.high = max(r.high, r.next)
		r.begun = max(r.begun, r.cursor+1)
		if r.next == w.end {
			r.cursor++
		}
	}
	return to
}

func (r *Requester) fetch() bool {
	if r.pending == 0 || r.state == draining || r.ring.tail-r.ring.head == windowRequests {
		return false
	}
	r.pending--
	w := r.ring.push()
	r.queue.Fetch(&w.SendRequest)
	w.validate(r.Env)
	if (w.Flags&work.Checksum != 0 || w.MSS != 0) && w.status == work.Success {
		r.offload(w)
	}
	if r.Interceptor != nil && w.status == work.Success && r.state != flushing {
		w.fail(r.Interceptor.FailSend(w.wcOpcode))
	}
	w.first = r.assigned
	r.assigned += seq(w.packets(r.Config.MTU))
	w.end, w.part = r.assigned, 0
	if r.Config.Metered {
		r.price(w)
	}
	if w.consumesReceive {
		r.receives++
	}
	w.receives = r.receives
	return true
}

// canSend reports whether the request at the cursor may send its next packet now.
func (r *Requester) canSend(w *sendWQE) bool {
	idle := r.finished == r.cursor && r.next == r.acked
	switch {
	case r.state == draining && r.cursor >= r.begun: // see req_next_wqe in rxe_req.c
		return false
	// rxe_wqe_is_fenced makes a local invalidate wait for all requests before it (10.6.5.1). softib makes every local
	// operation wait, since none can be undone for a retry.
	case w.isLocal():
		return idle
	case !r.Config.Service.IsReliable():
		return true
	case r.acked < r.probeEnd && r.next >= r.probeEnd: // nothing follows a packet that went with no credit until it is acknowledged
		return false
	case idle:
		return true
	case w.Flags&work.Fence != 0 && r.rdAtomicsOut > 0: // see rxe_wqe_is_fenced, and 10.8.3.3
		return false
	case w.isRdAtomic:
		// max_rd_atomic bounds these: see check_init_depth in rxe_req.c. __mlx4_ib_modify_qp keeps it as a power of two, so
		// 0 acts as 1.
		return r.rdAtomicsOut < max(1, int(r.Config.MaxRdAtomic)) && w.end-r.acked < wire.PSNWindow
	}
	return !r.lacksCredit(w) && int(r.next-r.acked)*r.Config.MTU.Bytes() < windowBytes
}

// doLocalOp does a request that sends nothing, as rxe_do_local_ops does.
func (r *Requester) doLocalOp(w *sendWQE) {
	r.begun = r.cursor + 1
	if err := r.Host.DoLocalOp(&w.SendRequest); err != nil {
		status := w.localStatus
		if errors.Is(err, ErrForeignWindow) {
			status = work.WindowBindError
		}
		w.fail(status, err.Error())
		return
	}
	r.cursor++
	r.finished = r.cursor
}

// addSendOrWrite adds as much of a SEND or WRITE as fits. The packets' opcodes follow next_opcode in rxe_req.c.
func (r *Requester) addSendOrWrite(out *trainBuilder, w *sendWQE) {
	mtu := r.Config.MTU
	offset := int(r.next-w.first) * mtu.Bytes()
	n := out.fit(w.length-offset, mtu)
	if r.Config.Metered {
		n = r.afford(w, n)
	}
	if r.Config.Service.IsReliable() && r.lacksCredit(w) {
		// Posting a receive sends no new credit, so one packet goes ahead to ask for it. rvt_rc_credit_avail likewise lets
		// one request go beyond the credit, but whole.
		r.Counters.CreditProbes++
		if w.op == wire.Send {
			n = min(n, mtu.Bytes())
		}
		r.probeEnd = r.next + seq(mtu.Packets(n))
	}
	var spans []memory.Span
	header := w.header()
	inHeader := min(max(len(header)-offset, 0), n)
	if !w.isInline() {
		var err error
		if spans, err = r.localSpans(w.SGEs, max(offset-len(header), 0), n-inHeader, false); err != nil {
			w.fail(work.LocalProtectionError, err.Error())
			return
		}
	}
	b := out.add(r.cursor)
	b.SRQ = w.SRQ
	b.Op, b.PSN, b.Flags = w.op, r.psn(r.next), positionFlags(offset, n, w.length)
	b.Addr, b.RKey, b.Length, b.Immediate = w.RemoteAddr, w.RKey, uint32(w.length), w.Immediate
	if b.Has(wire.Last) {
		b.Flags |= w.lastFlags
		// Only the last packet of a SEND or of a WRITE with immediate is solicited, and every last packet of RC asks for an
		// ACK: see init_req_packet in rxe_req.c.
		if w.consumesReceive && w.Flags&work.Solicited != 0 {
			b.Flags |= wire.Solicited
		}
		if r.Config.Service.IsReliable() {
			b.Flags |= wire.AckRequest
		}
	}
	switch {
	case w.isInline():
		b.Payload = w.Inline[offset:][:n]
	case inHeader > 0:
		out.setPayloadAfter(header[offset:][:inHeader], spans, n)
	default:
		out.setPayload(spans, n)
	}
	r.next += seq(mtu.Packets(n))
}

// addRdAtomic adds a request that has a response of its own. After a loss, a READ asks for just the rest: see req_retry in
// rxe_req.c.
func (r *Requester) addRdAtomic(out *trainBuilder, w *sendWQE) {
	offset := int(r.next-w.first) * r.Config.MTU.Bytes()
	b := out.add(r.cursor)
	b.Op, b.PSN, b.Flags = w.op, r.psn(r.next), wire.Only|wire.AckRequest
	b.Addr, b.RKey, b.Length = w.RemoteAddr+uint64(offset), w.RKey, uint32(w.length-offset)
	b.Operands, b.Placement, b.SRQ = w.Operands, w.Placement, w.SRQ
	if w.op == wire.AtomicWrite {
		b.Payload = w.Inline
	}
	r.rdAtomicsOut++
	r.next = w.partEnd(r.next)
	if r.next < w.end {
		b.Length = uint32(int(r.next-w.first)*r.Config.MTU.Bytes() - offset)
	}
}

// rewind makes to, which has been sent and not acknowledged, the next packet to send. It follows req_retry in rxe_req.c.
func (r *Requester) rewind(to seq) {
	r.next, r.cursor, r.rdAtomicsOut = to, r.finished, 0
	for ; r.cursor < r.ring.tail; r.cursor++ {
		w := r.ring.at(r.cursor)
		if w.end > to || w.end == w.first {
			break
		}
		if w.isRdAtomic {
			r.rdAtomicsOut += w.partsAfter(r.acked)
		}
	}
}

// retire completes the finished requests, and then a failed one. It reports whether there were any. A success has a
// completion only if it is signaled, and a failure always has one: see do_complete in rxe_comp.c, and 10.7.3.1.
func (r *Requester) retire() bool {
	if r.state == flushing {
		return false
	}
	head := r.ring.head
	for r.ring.head < r.finished {
		w := r.ring.at(r.ring.head)
		r.ring.head++
		r.unreleased++
		if r.Config.SignalAll || w.Flags&work.Signaled != 0 {
			r.complete(w, work.Success, "")
		} else if r.unreleased == r.Config.SendDepth {
			r.Host.Warn(fmt.Sprintf("the send queue is full for good: all its %d requests were unsignaled, "+
				"and an adapter frees their slots only with a later completion; signal a request now and then", r.unreleased))
		}
	}
	if r.ring.head == r.ring.tail || r.state == draining && r.Drained() {
		return r.ring.head > head
	}
	w := r.ring.at(r.ring.head)
	if w.status == work.Success {
		return r.ring.head > head
	}
	cause := fmt.Sprintf("%v failed with %v: %s", w, w.status, w.cause)
	if w.status == work.Flushed { // the program is not told of flushes, which mostly have an earlier cause
		r.Host.Warn(cause)
	}
	r.ring.head++
	r.unreleased++
	r.state = flushing
	r.complete(w, w.status, cause)
	r.Host.Fail(SendFailed, cause)
	return true
}

// complete frees the slots before the completion can be seen, since a program may post again at once: see do_complete in
// rxe_comp.c. Unlike rxe, softib keeps an unsignaled request's slot until then, as mlx4_ib_poll_one does.
func (r *Requester) complete(w *sendWQE, status work.Status, cause string) {
	r.queue.Release(r.unreleased)
	c := &r.Scratch.completion
	*c = work.Completion{}
	c.Slots, r.unreleased = uint32(r.unreleased), 0
	c.WRID, c.Status, c.Opcode, c.Bytes, c.Cause = w.WRID, status, w.wcOpcode, uint32(w.length), cause
	if w.isRdAtomic && r.scatters(w) {
		c.Data = &w.Inline
	}
	r.Host.CompleteSend(c)
}

func (r *Requester) flushAll() bool {
	head := r.ring.head
	for r.ring.head-head < windowRequests && (r.ring.head < r.ring.tail || r.fetch()) {
		r.ring.head++
		r.unreleased++
		r.complete(r.ring.at(r.ring.head-1), work.Flushed, r.flushCause)
	}
	r.finished, r.cursor, r.begun = r.ring.head, r.ring.head, r.ring.head
	r.acked, r.next, r.assigned, r.rdAtomicsOut = r.high, r.high, r.high, 0
	r.recovery = recovery{}
	return r.ring.head > head
}

// ErrForeignWindow refuses to invalidate a window of type 2 through another queue pair than the one that bound it.
// A ConnectX gives a local invalidate IBV_WC_MW_BIND_ERR for that, as google/rdma-unit-test recorded.
var ErrForeignWindow = errors.New("was bound through another queue pair")
