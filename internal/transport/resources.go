package transport

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/softib/softib/internal/memory"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

// responderResource is the response to a READ, an atomic operation or a FLUSH, like struct resp_res in rxe. It is kept
// after it is sent, so that a repeated request is answered and not done twice.
type responderResource struct {
	op         wire.Op
	due        bool // some of it is waiting to be sent
	sentOnce   bool
	first, end wire.PSN
	msn        wire.MSN
	original   uint64

	// What is left to send of a READ's.
	psn       wire.PSN
	begun     bool
	rkey      wire.Key
	addr      uint64
	remaining int
}

// responseState is what an RC responder has yet to send: the responses of its resources in order, then one ACK or NAK.
type responseState struct {
	resources []responderResource // a ring of the latest MaxDestRdAtomic
	oldest    int
	due       int
	replaying bool // the latest request for a resource was a duplicate
	ackDue    bool
	nakDue    wire.Syndrome // to be sent, if not 0
	nakCause  string
	nakSent   bool // the gap at the expected PSN has had its NAK
}

// nakSequence sends one NAK for each gap: see sent_psn_nak in rxe_resp.c's check_psn.
func (r *Responder) nakSequence() {
	if !r.nakSent {
		r.Counters.SequenceNaksSent++
		r.nakDue, r.nakCause, r.nakSent = wire.NakSequence, "", true
	}
}

// executeRdAtomic does a request that has a response of its own. All that came before it is in memory first.
func (r *Responder) executeRdAtomic(b *wire.Burst) *nak {
	r.commitWrites()
	if !r.open {
		return nil
	}
	if !r.Config.supportsOp(b.Op) {
		return r.nakUnknownOpcode()
	}
	// With no resources the request is invalid: see check_resource in rxe_resp.c. So is one that would reuse a resource
	// whose response was never sent: see qib_rc_rcv.
	limit := int(r.Config.MaxDestRdAtomic)
	if limit == 0 || len(r.resources) >= limit && !r.resources[r.oldest].sentOnce {
		return nakInvalidRequest("it exceeds the max_dest_rd_atomic of %v, %d: keep the sender's max_rd_atomic within that", r.Host, limit)
	}
	a := responderResource{op: b.Op, due: true, first: b.PSN, end: b.PSN.Add(1), psn: b.PSN}
	var refused *nak
	switch b.Op {
	case wire.Read:
		refused = r.checkRead(b)
		a.end, a.rkey, a.addr, a.remaining = b.PSN.Add(r.Config.MTU.Packets(int(b.Length))), b.RKey, b.Addr, int(b.Length)
	case wire.Flush:
		refused = r.executeFlush(b)
	default:
		a.original, refused = r.executeAtomic(b)
	}
	if refused != nil || !r.open {
		return refused
	}
	// The MSN advances now, and not when the response is sent: see execute in rxe_resp.c, and C9-148.
	r.msn, r.expectedPSN = r.msn.Add(1), a.end
	r.nakSent, r.nakDue, r.ackDue = false, 0, false
	a.msn = r.msn
	r.storeResource(a, limit)
	return nil
}

// storeResource stores a resource in place of the oldest, as rxe_prepare_res does.
func (r *Responder) storeResource(a responderResource, limit int) {
	r.due, r.replaying = r.due+1, false
	if len(r.resources) < limit {
		if r.oldest != 0 { // the limit was raised while the queue pair was drained
			r.resources, r.oldest = append(r.resources[r.oldest:], r.resources[:r.oldest]...), 0
		}
		r.resources = append(r.resources, a)
		return
	}
	if r.resources[r.oldest].due {
		r.due--
	}
	r.resources[r.oldest] = a
	r.oldest = r.resourceIndex(1)
}

// checkRead follows check_op_valid, rxe_resp_check_length (C9-94) and check_rkey in rxe_resp.c.
func (r *Responder) checkRead(b *wire.Burst) *nak {
	refused := r.checkQPAccess(work.RemoteRead)
	if refused != nil {
		return refused
	}
	if b.Length > wire.MaxMessage {
		return nakInvalidRequest("the longest message is %d bytes", wire.MaxMessage)
	}
	if err := r.checkRemote(b.RKey, b.Addr, int(b.Length), work.RemoteRead); err != nil {
		return nakRemoteAccess(err)
	}
	return nil
}

// executeFlush makes the checks of check_qp_attr_access and check_rkey in rxe_resp.c. There is nothing more to do: what
// came before is in memory, and softib has no cache of its own.
func (r *Responder) executeFlush(b *wire.Burst) *nak {
	var need work.Access
	if b.Placement.Visible {
		need |= work.FlushGlobal
	}
	if b.Placement.Persistent {
		need |= work.FlushPersistent
	}
	refused := r.checkQPAccess(need)
	if refused != nil {
		return refused
	}
	length := int(b.Length)
	if b.Placement.WholeRegion {
		length = 0
	}
	if err := r.Host.CheckRemote(b.RKey, b.Addr, length, need); err != nil {
		return nakRemoteAccess(err)
	}
	return nil
}

// executeAtomic checks the access flags, the alignment and the rkey, in the order of qib_rc_rcv. It is atomic among the
// fabric's operations, since the loop does one thing at a time.
func (r *Responder) executeAtomic(b *wire.Burst) (original uint64, refused *nak) {
	need := work.RemoteAtomic
	if b.Op == wire.AtomicWrite {
		need = work.RemoteWrite
	}
	refused = r.checkQPAccess(need)
	if refused != nil {
		return 0, refused
	}
	size := b.Op.AtomicSize()
	if b.Addr&uint64(size-1) != 0 {
		return 0, nakInvalidRequest("its address %#x is not a multiple of %d", b.Addr, size)
	}
	spans, err := r.remoteSpans(b.RKey, b.Addr, size, need)
	if err != nil {
		return 0, nakRemoteAccess(err)
	}
	batch, word := &r.Scratch.writes, r.Scratch.originals[0][:size]
	if b.Op == wire.AtomicWrite {
		if len(b.Payload) != atomicSize { // see check_rkey in rxe_resp.c, and oA19-28
			return 0, nakInvalidRequest("it carries %d bytes, not 8", len(b.Payload))
		}
		copy(word, b.Payload)
	} else {
		batch.Add(spans, word, 0)
		_, err = batch.Read()
		original = loadWord(word)
		storeWord(word, applyAtomic(b.Op, original, b.Operands))
	}
	if err == nil && (b.Op == wire.AtomicWrite || loadWord(word) != original) {
		batch.Add(spans, word, 0)
		_, err = batch.Write()
	}
	if errors.Is(err, memory.ErrGone) {
		r.open, r.processGone = false, true
	} else if err != nil {
		return 0, nakRemoteAccess(fmt.Errorf("at %v, %w", r.Host, err))
	}
	r.Host.Delivered(size)
	return original, nil
}

// loadWord reads the 4 or 8 bytes of an atomic operation, which are in the byte order of memory.
func loadWord(word []byte) uint64 {
	if len(word) < atomicSize {
		return uint64(binary.NativeEndian.Uint32(word))
	}
	return binary.NativeEndian.Uint64(word)
}

func storeWord(word []byte, value uint64) {
	if len(word) < atomicSize {
		binary.NativeEndian.PutUint32(word, uint32(value))
	} else {
		binary.NativeEndian.PutUint64(word, value)
	}
}

// applyAtomic returns the value that an atomic operation leaves: see rxe_mr_do_atomic_op. No code in Linux computes the
// masked forms, so for those softib follows the operands of mlx4's set_masked_atomic_seg.
func applyAtomic(op wire.Op, old uint64, o wire.Operands) uint64 {
	switch op {
	case wire.FetchAdd:
		return old + o.SwapOrAdd
	case wire.MaskedFetchAdd, wire.MaskedFetchAdd32: // no carry leaves a field's top bit
		top := o.SwapMask
		return (old&^top + o.SwapOrAdd&^top) ^ (old^o.SwapOrAdd)&top
	case wire.CompareSwap:
		o.CompareMask, o.SwapMask = ^uint64(0), ^uint64(0)
	}
	if (old^o.Compare)&o.CompareMask != 0 {
		return old
	}
	return old&^o.SwapMask | o.SwapOrAdd&o.SwapMask
}

// replay answers a duplicate request again. It drops one that has no resource any more, or a READ that asks for more than
// the first did: see duplicate_request in rxe_resp.c. It looks at the latest resources first, since an old one may have had
// the same PSN.
func (r *Responder) replay(b *wire.Burst) {
	for i := len(r.resources) - 1; i >= 0; i-- {
		a := &r.resources[r.resourceIndex(i)]
		if a.op != b.Op || b.PSN.Sub(a.first) < 0 || b.PSN.Sub(a.end) >= 0 {
			continue
		}
		if b.Op == wire.Read {
			if b.PSN.Add(r.Config.MTU.Packets(int(b.Length))).Sub(a.end) > 0 {
				return
			}
			a.rkey, a.addr, a.remaining = b.RKey, b.Addr, int(b.Length)
		}
		if !a.due {
			r.due++
		}
		a.due, a.begun, a.psn, r.replaying = true, false, b.PSN, true
		return
	}
}

// HasResponses reports whether Step has anything to send.
func (r *Responder) HasResponses() bool { return r.due > 0 || r.ackDue || r.nakDue != 0 }

// Step sends one train of responses. An ACK has the PSN before the expected one, and a NAK the expected one: see qib_rc_rcv.
// The credits are the posted receives, and a shared queue gives none: see rvt_compute_aeth.
func (r *Responder) Step() {
	out := &r.Scratch.out
	out.begin(!r.Config.Metered && !r.replaying)
	r.respond(out)
}

func (r *Responder) respond(out *trainBuilder) {
	credits := wire.AckWithoutCredits
	n, counted := r.receives.Credits()
	if counted {
		credits = wire.AckWith(n)
	}
	for i := r.firstDue(); i < len(r.resources) && r.due > 0 && !out.full(); {
		index := r.resourceIndex(i)
		if r.resources[index].due {
			r.addResponse(out, index, credits) // a long one takes several bursts
		} else {
			i++
		}
	}
	if psn, _, err := out.readPayloads(); err != nil {
		r.failRead(psn, err)
	}
	nakCause := ""
	if r.due == 0 && len(out.bursts) < trainBursts && r.HasResponses() {
		b := out.add(0)
		b.Op, b.Flags, b.MSN, b.PSN, b.Syndrome = wire.Ack, wire.Only, r.msn, r.expectedPSN.Add(-1), credits
		if r.nakDue != 0 {
			b.PSN, b.Syndrome, nakCause = r.expectedPSN, r.nakDue, r.nakCause
		}
		r.ackDue, r.nakDue = false, 0
	}
	if len(out.bursts) > 0 {
		r.Host.Respond(out.bursts, nakCause)
	}
}

// resourceIndex returns where in the ring the i-th oldest resource lies.
func (r *Responder) resourceIndex(i int) int {
	i += r.oldest
	if i >= len(r.resources) {
		return i - len(r.resources)
	}
	return i
}

// firstDue returns how many resources are older than all that are due. Those are nearly always the latest.
func (r *Responder) firstDue() int {
	i := len(r.resources)
	for unseen := r.due; unseen > 0 && i > 0; {
		i--
		if r.resources[r.resourceIndex(i)].due {
			unseen--
		}
	}
	return i
}

// addResponse adds as much of a resource's response as fits. A READ's key is checked again, since it may have gone stale: see
// read_reply and rxe_recheck_mr in rxe_resp.c.
func (r *Responder) addResponse(out *trainBuilder, index int, credits wire.Syndrome) {
	a := &r.resources[index]
	n := out.fit(a.remaining, r.Config.MTU)
	spans, err := r.remoteSpans(a.rkey, a.addr, n, work.RemoteRead)
	if err != nil {
		r.failRead(a.psn, err)
		return
	}
	b := out.add(index)
	b.Op, b.PSN, b.MSN, b.Syndrome, b.Original = wire.ReadResponse, a.psn, a.msn, credits, a.original
	if a.op.IsAtomic() {
		b.Op = wire.AtomicAck
	}
	if !a.begun {
		b.Flags |= wire.First
	}
	out.setPayload(spans, n)
	a.begun, a.psn, a.addr, a.remaining = true, a.psn.Add(r.Config.MTU.Packets(n)), a.addr+uint64(n), a.remaining-n
	if a.remaining == 0 {
		b.Flags |= wire.Last
		a.due, a.sentOnce = false, true
		r.due--
	}
}

// failRead gives up at a READ whose memory cannot be read, with the NAK that read_reply in rxe_resp.c sends.
func (r *Responder) failRead(psn wire.PSN, err error) {
	r.responseState, r.expectedPSN = responseState{}, psn
	if errors.Is(err, memory.ErrGone) {
		r.open, r.processGone = false, true
		return
	}
	r.fail(wire.Read, nakRemoteAccess(fmt.Errorf("at %v, %w", r.Host, err)), nil)
}
