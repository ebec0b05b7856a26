package transport

import (
	"fmt"

	"github.com/softib/softib/internal/inet"
	"github.com/softib/softib/internal/memory"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

// takeReceive takes a receive, unless it has one from a message that did not end. With none posted the answer is an RNR NAK,
// and a malformed one is a local QP operation error: see check_resource and RESPST_ERR_MALFORMED_WQE in rxe_resp.c.
func (r *Responder) takeReceive() *nak {
	if !r.hasReceive {
		r.hasReceive = r.receives.Take(&r.receive)
		if !r.hasReceive {
			return &nak{syndrome: wire.RNRNak(r.Config.MinRNRTimer), cause: fmt.Sprintf("%v has no receive posted", r.Host)}
		}
	}
	if r.receive.Malformed != "" {
		return &nak{wire.NakRemoteOperation, work.LocalOperationError, fmt.Sprintf("at %v, %s", r.Host, r.receive.Malformed)}
	}
	return nil
}

// receiveSpans returns the current receive's memory for length bytes from offset. A bad lkey gets the NAK of send_data_in in
// rxe_resp.c, and too long a message that of qib_rc_rcv. The receive's statuses are softib's choice: the ones that enum
// ibv_wc_status has for a local protection error and a local length error.
func (r *Responder) receiveSpans(into []memory.Span, offset, length int) ([]memory.Span, *nak) {
	spans, rest, err := walkSGEs(into, r.receive.SGEs, offset, length, r.receives.Spans)
	if err != nil {
		return nil, &nak{wire.NakRemoteOperation, work.LocalProtectionError, fmt.Sprintf("in the receive of %v, %v", r.Host, err)}
	}
	if rest > 0 {
		note := ""
		if r.Config.Service == wire.UD {
			note = fmt.Sprintf(", of which the first %d are always for the GRH", wire.GRHLen)
		}
		return nil, &nak{wire.NakInvalidRequest, work.LocalLengthError,
			fmt.Sprintf("the message is longer than the receive of %v, which holds %d bytes%s", r.Host, work.TotalLength(r.receive.SGEs), note)}
	}
	r.Scratch.reuseSpans(spans)
	return spans, nil
}

// stage puts a burst's copy in the batch.
func (r *Responder) stage(b *wire.Burst, spans []memory.Span) *stagedWrite {
	r.Scratch.writes.Add(spans, b.Payload, len(r.Scratch.staged))
	return r.Scratch.stage(b)
}

func (s *Scratch) stage(b *wire.Burst) *stagedWrite {
	n := len(s.staged)
	if n == cap(s.staged) {
		s.staged = append(s.staged, stagedWrite{})
	}
	s.staged = s.staged[:n+1]
	c := &s.staged[n]
	c.op, c.psn, c.bytes, c.completes = b.Op, b.PSN, len(b.Payload), false
	return c
}

// completeReceive attaches the current receive's completion to a message's last burst. Its fields follow do_complete in
// rxe_resp.c.
func (r *Responder) completeReceive(c *stagedWrite, b *wire.Burst, from *work.Completion, opcode work.WCOpcode, bytes int) {
	r.hasReceive, c.completes, c.completion = false, true, *from
	wc := &c.completion
	wc.WRID, wc.Opcode, wc.Bytes, wc.Solicited = r.receive.WRID, opcode, uint32(bytes), b.Has(wire.Solicited)
	if b.Has(wire.WithImmediate) {
		wc.Flags, wc.Immediate = wc.Flags|work.HasImmediate, b.Immediate
	} else if b.Has(wire.WithInvalidate) {
		wc.Flags, wc.Immediate = wc.Flags|work.HasInvalidated, b.Immediate
	}
}

func (r *Responder) executeSend(b *wire.Burst, from *work.Completion) *nak {
	refused := r.takeReceive()
	if refused != nil {
		return refused
	}
	offset := r.offset
	if b.Has(wire.First) {
		offset = 0
	}
	spans, refused := r.receiveSpans(r.Scratch.spans[:0], offset, len(b.Payload))
	if refused != nil {
		return refused
	}
	if b.Has(wire.WithInvalidate) {
		if !r.Config.Opcodes.Has(work.SendInvalidate) {
			return r.nakUnknownOpcode()
		}
		// The key is invalidated before the receive completes, as in rxe_resp.c's execute. A key that cannot be invalidated
		// stops the queue pair there too, but only softib sends a NAK for it.
		if err := r.Host.Invalidate(wire.Key(b.Immediate)); err != nil {
			return nakRemoteAccess(err)
		}
	}
	if fitsCQE(len(b.Payload), r.Config.Scatter.Receives) && b.Flags&wire.Only == wire.Only {
		r.scatterReceive(b, from)
		return nil
	}
	r.offset = offset + len(b.Payload)
	c := r.stage(b, spans)
	if b.Has(wire.Last) {
		r.completeReceive(c, b, from, work.WCReceive, r.offset)
	}
	return nil
}

// checkQPAccess checks the queue pair's own access flags. They come before any key's, and lacking one makes the request
// invalid: see check_op_valid in rxe_resp.c.
func (r *Responder) checkQPAccess(need work.Access) *nak {
	if r.Config.Access&need != need {
		return nakInvalidRequest("the qp_access_flags of %v lack %v", r.Host, need&^r.Config.Access)
	}
	return nil
}

func (r *Responder) executeWrite(b *wire.Burst, from *work.Completion) *nak {
	offset, addr, rkey, length := r.offset, r.addr, r.rkey, r.length
	if b.Has(wire.First) {
		offset, addr, rkey, length = 0, b.Addr, b.RKey, int(b.Length)
		refused := r.checkQPAccess(work.RemoteWrite)
		if refused != nil {
			return refused
		}
		if !b.Has(wire.Last) { // the whole range is checked before any of it is written: see check_rkey in rxe_resp.c
			if err := r.checkRemote(rkey, addr, length, work.RemoteWrite); err != nil {
				return nakRemoteAccess(err)
			}
		}
	}
	end := offset + len(b.Payload)
	if end > length || b.Has(wire.Last) && end != length { // see check_rkey
		return nakInvalidRequest("its packets carry %d bytes, and its header says %d", end, length)
	}
	spans, err := r.remoteSpans(rkey, addr+uint64(offset), len(b.Payload), work.RemoteWrite)
	if err != nil {
		return r.nakWriteAccess(b, err)
	}
	if b.Has(wire.WithImmediate) {
		refused := r.takeReceive()
		if refused != nil {
			return refused
		}
	}
	r.offset, r.addr, r.rkey, r.length = end, addr, rkey, length
	c := r.stage(b, spans)
	// Programs poll a WRITE's last bytes to see it arrive, so those are stored last. rvt_copy_sge has copy_last for the same
	// purpose.
	if b.Has(wire.Last) && len(spans) > 0 {
		r.Scratch.writes.OrderEnd()
	}
	if b.Has(wire.WithImmediate) {
		r.completeReceive(c, b, from, work.WCReceiveWriteImmediate, length)
	}
	return nil
}

// nakWriteAccess fails a receive too, if the refused packet is the one with the immediate data.
// google/rdma-unit-test has that from a ConnectX.
func (r *Responder) nakWriteAccess(b *wire.Burst, err error) *nak {
	refused, c := nakRemoteAccess(err), r.Config
	if b.Has(wire.WithImmediate) && b.Packets(c.MTU) == 1 && c.Service.IsReliable() && !c.RKeyBeforeReceive && r.takeReceive() == nil {
		refused.status = work.LocalAccessError
	}
	return refused
}

// receiveDatagram stores a datagram after the 40 bytes that a receive keeps for its GRH: see ibv_post_recv(3). As in
// qib_ud_rcv, another opcode or the lack of a receive drops it. That function also drops one that is too long for its
// receive, where softib fails the receive.
func (r *Responder) receiveDatagram(t *wire.Train, b *wire.Burst, from *work.Completion) {
	if b.Op != wire.Send || b.Flags&wire.Only != wire.Only || b.Has(wire.WithInvalidate) || b.Packets(t.MTU) != 1 {
		r.drop(t, b, "a datagram is a SEND of one packet")
		return
	}
	refused := r.takeReceive()
	if refused != nil && refused.syndrome.IsRNR() {
		r.Counters.UnreceivedDatagrams++
		r.drop(t, b, refused.cause)
		return
	}
	var spans []memory.Span
	if refused == nil {
		spans, refused = r.receiveSpans(r.Scratch.spans[:0], 0, wire.GRHLen)
	}
	header := len(spans)
	if refused == nil {
		spans, refused = r.receiveSpans(spans, wire.GRHLen, len(b.Payload))
	}
	if refused != nil {
		t.ReportBurstDrop(b, refused.cause)
		r.reject(b.Op, refused)
		return
	}
	if t.Global {
		grh := r.Scratch.grhs[len(r.Scratch.staged)][:]
		t.PutGRH(grh, b)
		r.Scratch.writes.Add(spans[:header], grh, len(r.Scratch.staged))
	}
	c := r.stage(b, spans[header:])
	r.completeReceive(c, b, from, work.WCReceive, wire.GRHLen+len(b.Payload))
	// This is the flag that mlx4_ib_ipoib_csum_ok reads.
	if r.Config.Offloads && inet.ChecksumsValid(b.Payload) {
		c.completion.Flags |= work.ChecksumOK
	}
	if len(r.Scratch.staged) == len(r.Scratch.grhs) {
		r.commitWrites()
	}
}
