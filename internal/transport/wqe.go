package transport

import (
	"fmt"

	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

type services uint8

const (
	onRC services = 1 << iota // and on XRC and DC, which have the same operations
	onUC
	onUD
)

func serviceBit(s wire.Service) services {
	switch s {
	case wire.RC, wire.XRC, wire.DC:
		return onRC
	case wire.UC:
		return onUC
	}
	return onUD
}

// operation is what the transport knows of an opcode.
type operation struct {
	on              services // after the table in ibv_post_send(3), but UC has no packet for a SEND with invalidate
	op              wire.Op
	lastFlags       wire.Flags
	wcOpcode        work.WCOpcode
	localStatus     work.Status // if it sends nothing: the status of its failure
	consumesReceive bool        // takes a receive at the peer
	isRdAtomic      bool        // ends with a response of its own, not with an ACK
}

// operations has a row for each opcode. The completions' opcodes follow wr_to_wc_opcode in rxe_comp.c. The statuses of local
// operations follow rxe_do_local_ops, except that a failed fast registration counts as a failed bind.
var operations = [...]operation{
	work.Write:             {on: onRC | onUC, op: wire.Write, wcOpcode: work.WCWrite},
	work.WriteImmediate:    {on: onRC | onUC, op: wire.Write, wcOpcode: work.WCWrite, lastFlags: wire.WithImmediate, consumesReceive: true},
	work.Send:              {on: onRC | onUC | onUD, op: wire.Send, wcOpcode: work.WCSend, consumesReceive: true},
	work.SendImmediate:     {on: onRC | onUC | onUD, op: wire.Send, wcOpcode: work.WCSend, lastFlags: wire.WithImmediate, consumesReceive: true},
	work.SendInvalidate:    {on: onRC, op: wire.Send, wcOpcode: work.WCSend, lastFlags: wire.WithInvalidate, consumesReceive: true},
	work.Read:              {on: onRC, op: wire.Read, wcOpcode: work.WCRead, isRdAtomic: true},
	work.CompareSwap:       {on: onRC, op: wire.CompareSwap, wcOpcode: work.WCCompareSwap, isRdAtomic: true},
	work.FetchAdd:          {on: onRC, op: wire.FetchAdd, wcOpcode: work.WCFetchAdd, isRdAtomic: true},
	work.MaskedCompareSwap: {on: onRC, op: wire.MaskedCompareSwap, wcOpcode: work.WCMaskedCompareSwap, isRdAtomic: true},
	work.MaskedFetchAdd:    {on: onRC, op: wire.MaskedFetchAdd, wcOpcode: work.WCMaskedFetchAdd, isRdAtomic: true},
	work.Flush:             {on: onRC, op: wire.Flush, wcOpcode: work.WCFlush, isRdAtomic: true},
	work.AtomicWrite:       {on: onRC, op: wire.AtomicWrite, wcOpcode: work.WCAtomicWrite, isRdAtomic: true},
	work.LocalInvalidate:   {on: onRC | onUC, wcOpcode: work.WCLocalInvalidate, localStatus: work.LocalOperationError},
	work.BindWindow:        {on: onRC | onUC, wcOpcode: work.WCBindWindow, localStatus: work.WindowBindError},
	work.FastRegister:      {on: onRC | onUC | onUD, wcOpcode: work.WCFastRegister, localStatus: work.WindowBindError},
	work.Nop:               {on: onRC | onUC | onUD, wcOpcode: work.WCNop, localStatus: work.LocalOperationError},

	work.MaskedCompareSwap32: {on: onRC, op: wire.MaskedCompareSwap32, wcOpcode: work.WCMaskedCompareSwap, isRdAtomic: true},
	work.MaskedFetchAdd32:    {on: onRC, op: wire.MaskedFetchAdd32, wcOpcode: work.WCMaskedFetchAdd, isRdAtomic: true},
	work.ConfigureKey:        {on: onRC | onUC | onUD, wcOpcode: work.WCConfigureKey, localStatus: work.WindowBindError},
	work.SendPacket:          {on: onUD, wcOpcode: work.WCSend, localStatus: work.LocalOperationError}, // the host sends it
}

var unknownOperation operation

const atomicSize = 8

// seq counts a requester's packets from its first. Unlike a PSN it never wraps.
type seq int64

// sendWQE is a send work request on its way.
type sendWQE struct {
	work.SendRequest
	*operation
	length     int
	first, end seq    // its packets, or for a READ those of its response
	receives   uint64 // how many of the peer's receives the queue has asked for, up to and with this one
	costBefore int    // of the requests ahead of it, if metered
	part       seq    // if not 0, the packets in each of the parts that a READ is asked for in
	stride     int    // if not 0, the length of the frames of a large send, which Inline holds
	status     work.Status
	cause      string
}

func (w *sendWQE) fail(status work.Status, cause string) { w.status, w.cause = status, cause }

func (w *sendWQE) isLocal() bool { return w.localStatus != work.Success }

// validate works out what the request is, and fails it if it cannot be sent. The provider has already posted it, so what
// Linux's validate_send_wr (rxe_verbs.c) refuses with EINVAL ends here with a status.
func (w *sendWQE) validate(e *Env) {
	w.stride = 0
	w.operation, w.length, w.status, w.cause = &unknownOperation, 0, work.Success, ""
	if int(w.Opcode) < len(operations) {
		w.operation = &operations[w.Opcode]
	}
	switch {
	case w.isLocal():
	case w.op == wire.Flush:
		w.length = int(w.FlushLength)
	case w.isInline():
		w.length = len(w.Inline)
	default:
		w.length = len(w.header()) + work.TotalLength(w.SGEs)
	}
	service := e.Config.Service
	switch {
	case w.Malformed != "": // as rxe_requester fails a WQE with too many SGEs
		w.fail(work.LocalOperationError, w.Malformed)
	case w.on&serviceBit(service) == 0: // see next_opcode in rxe_req.c
		w.fail(e.Config.statusOfMissing(w.Opcode), fmt.Sprintf("a %v queue pair has no such operation", service))
	case !e.Config.Opcodes.Has(w.Opcode):
		w.fail(work.LocalOperationError, fmt.Sprintf("the adapter of %v has no such operation", e.Host))
	case w.length > e.Config.MessageSize: // see validate_send_wr
		w.fail(work.LocalLengthError, fmt.Sprintf("the longest message is %d bytes", e.Config.MessageSize))
	case w.op == wire.Read && len(w.SGEs) > e.Config.ReadSGEs: // max_sge_rd, as in ibv_query_device(3)
		w.fail(work.LocalOperationError, fmt.Sprintf("it has %d SGEs, and max_sge_rd is %d", len(w.SGEs), e.Config.ReadSGEs))
	case w.op == wire.Read && e.Config.NoEmptyReadSGE && hasEmptySGE(w.SGEs): // only on the models that say so
		w.fail(work.LocalOperationError, "it has an SGE of 0 bytes, which this adapter does not take in a READ: leave the SGE out")
	case w.isRdAtomic && w.Flags&(work.Inline|work.InlineHeader) != 0 && w.op != wire.AtomicWrite: // see IBV_SEND_INLINE in ibv_post_send(3)
		w.fail(work.LocalOperationError, "it has the inline flag, which is only for SEND and WRITE")
	case w.op.IsAtomic() && w.length < w.op.AtomicSize(), w.op == wire.AtomicWrite && w.length != atomicSize: // see rvt_qp_valid_operation
		w.fail(work.LocalLengthError, fmt.Sprintf("an atomic operation takes %d bytes", w.op.AtomicSize()))
	case w.op.IsAtomic() && w.length > w.op.AtomicSize() && e.Config.ExactAtomicLength: // see validate_send_wr
		w.fail(work.LocalLengthError, fmt.Sprintf("on this adapter the SGEs of an atomic operation hold exactly %d bytes", w.op.AtomicSize()))
	case w.op.IsAtomic():
		w.length = w.op.AtomicSize()
	case service != wire.UD || w.isLocal():
	// rxe_requester drops such a datagram and reports success (C10-93.1.1), and qib refuses to post it. softib fails it.
	case w.length > e.Config.MTU.Bytes() && w.MSS == 0:
		w.fail(work.LocalLengthError, fmt.Sprintf("a datagram is one packet, and the port's MTU is %d", e.Config.MTU.Bytes()))
	default:
		// A bad address handle has this status where rxe_requester calls rxe_get_av.
		if err := e.Host.CheckDatagram(w.To); err != nil {
			w.fail(work.LocalOperationError, err.Error())
		}
	}
}

func (w *sendWQE) isInline() bool { return w.Flags&work.Inline != 0 || w.op == wire.AtomicWrite }

// header returns the inline data that go before the bytes of the SGEs.
func (w *sendWQE) header() []byte {
	if w.Flags&work.InlineHeader == 0 {
		return nil
	}
	return w.Inline
}

// packets returns how many PSNs the request takes. A READ takes those of its response, and an empty message one: see
// update_wqe_psn in rxe_req.c.
func (w *sendWQE) packets(mtu wire.MTU) int {
	switch {
	case w.isLocal() || w.status != work.Success:
		return 0
	case w.isRdAtomic && w.op != wire.Read:
		return 1
	case w.stride > 0:
		return (len(w.Inline) + w.stride - 1) / w.stride
	}
	return mtu.Packets(w.length)
}

func (w *sendWQE) String() string {
	if w.isLocal() || w.operation.on == 0 {
		return w.Opcode.String()
	}
	return fmt.Sprintf("%v of %d bytes", w.Opcode, w.length)
}

// wqeRing holds the requests between fetch and completion. It grows with
// use, so an idle queue pair costs nothing. Indexes count up for ever.
type wqeRing struct {
	slots      []sendWQE
	head, tail int
}

func (r *wqeRing) at(i int) *sendWQE { return &r.slots[i&(len(r.slots)-1)] }

func (r *wqeRing) push() *sendWQE {
	if r.tail-r.head == len(r.slots) {
		old := *r
		r.slots = make([]sendWQE, max(1, 2*len(old.slots)))
		for i := r.head; i < r.tail; i++ {
			*r.at(i) = *old.at(i)
		}
	}
	r.tail++
	w := r.at(r.tail - 1)
	w.Reset()
	return w
}
