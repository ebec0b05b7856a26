package transport

import (
	"fmt"
	"slices"

	"github.com/softib/softib/internal/inet"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

// maxLargeSend bounds a large send, whose frames are all made at once.
const maxLargeSend = 128 << 10

// offload turns a datagram that asks for checksums or segmentation into finished frames, which it keeps inline. Adapters do
// this in hardware, so softib follows what is asked of them: IBV_SEND_IP_CSUM in ibv_post_send(3), and the header and MSS of
// mlx4's build_lso_seg.
func (r *Requester) offload(w *sendWQE) {
	mss := int(w.MSS)
	switch {
	case r.state == flushing:
		return
	case !r.Config.Offloads || r.Config.Service != wire.UD || w.Opcode != work.Send:
		w.fail(work.LocalOperationError, "checksum offload and large send are for a plain SEND on a UD queue pair of an mlx4 adapter")
		return
	case mss > 0 && (mss < inet.MinMSS || w.length > maxLargeSend):
		w.fail(work.LocalLengthError, fmt.Sprintf("a large send has at most %d bytes, and an MSS of at least %d", maxLargeSend, inet.MinMSS))
		return
	}
	if mss > 0 { // no request keeps room for a whole large send
		w.Inline, r.Scratch.largeSend = append(r.Scratch.largeSend[:0], w.Inline...), nil
	}
	if err := r.readInline(w); err != nil {
		w.Inline = nil
		w.fail(work.LocalProtectionError, err.Error())
		return
	}
	if mss == 0 {
		inet.SetChecksums(w.Inline)
		return
	}
	whole := w.Inline
	w.Inline, r.Scratch.largeSend = nil, whole
	frames, stride, err := inet.IPoIB.AppendSegments(make([]byte, 0, len(whole)+len(whole)/8), whole, mss)
	mtu := r.Config.MTU.Bytes()
	switch {
	case err != nil:
		w.fail(work.LocalOperationError, err.Error())
	case stride > mtu:
		w.fail(work.LocalLengthError, fmt.Sprintf("its headers and MSS make %d bytes, and the port's MTU is %d", stride, mtu))
	default:
		w.Inline, w.stride = frames, stride
	}
}

func (r *Requester) readInline(w *sendWQE) error {
	if w.isInline() {
		return nil
	}
	header := w.header()
	spans, err := r.localSpans(w.SGEs, 0, w.length-len(header), false)
	if err != nil {
		return err
	}
	batch := &r.Scratch.offloadReads
	w.Inline = slices.Grow(w.Inline[:len(header)], w.length-len(header))[:w.length]
	w.Flags = w.Flags&^work.InlineHeader | work.Inline
	batch.Add(spans, w.Inline[len(header):], 0)
	_, err = batch.Read()
	return err
}

// addSegment adds the next frame of a large send, as a datagram of its own.
func (r *Requester) addSegment(out *trainBuilder, w *sendWQE) {
	rest := w.Inline[int(r.next-w.first)*w.stride:]
	b := out.add(r.cursor)
	b.Op, b.PSN, b.Flags, b.Payload = wire.Send, r.psn(r.next), wire.Only, rest[:min(len(rest), w.stride)]
	r.next++
	if r.next < w.end {
		return
	}
	w.Inline = nil // a datagram is never sent again
	if w.Flags&work.Solicited != 0 {
		b.Flags |= wire.Solicited
	}
}
