package mlx5

import (
	"cmp"
	"fmt"
	"math/bits"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/abi"
	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/model"
	"github.com/softib/softib/internal/provider"
	"github.com/softib/softib/internal/provider/mellanox"
	"github.com/softib/softib/internal/why"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

// A queue pair's doorbell record counts its receives, and then the blocks of its sends.
const (
	sendRecord = 4
	recordSize = 8
)

// eceVersion has the bits of a word of ECE options that give its version. The others are not public, and none is granted.
const eceVersion = 0xf << 28

// qpRings is a work.QPRings. The buffer has the receive ring, if there is one, and then the send ring.
type qpRings struct {
	context *context
	buffer
	uar          *uar
	sendBlocks   uint32
	sendSize     int // the bytes that the provider allows for each request; 0 if the program places them itself
	receives     uint32
	receiveShift uint8
	signatures   bool // each receive starts with a segment for a checksum, which is not checked here
}

func isRingSize(n uint32) bool { return n <= maxRingEntries && bits.OnesCount32(n) <= 1 }

func (r qpRings) receiveRing() mellanox.Ring {
	return mellanox.Ring{Location: r.entries, Shift: r.receiveShift, Count: r.receives}
}

func (r qpRings) NewReceiveQueue(_, _ int) (work.ReceiveQueue, error) {
	const minShift = 4
	if !isRingSize(r.receives) || r.receives > 0 && (r.receiveShift < minShift || r.receiveShift > maxRecvWQEShift) {
		return nil, invalid("the receive queue would have %d entries of 2^%d bytes, and must have a power of two up to %d, of %d to %d bytes",
			r.receives, r.receiveShift, maxRingEntries, 1<<minShift, 1<<maxRecvWQEShift)
	}
	q := &mellanox.ReceiveQueue{Ring: r.receiveRing(), Context: r.context.Context, Record: r.record, Counts: true}
	if r.signatures {
		q.HeaderSize = mellanox.SegmentSize
	}
	return q, q.Check()
}

func (r qpRings) NewSendQueue(service wire.Service, _, _, _ int) (work.SendQueue, error) {
	switch {
	case !isRingSize(r.sendBlocks):
		return nil, invalid("the send queue would have %d blocks, and must have a power of two up to %d", r.sendBlocks, maxRingEntries)
	case r.record.Addr%sendRecord != 0:
		return nil, invalid("the doorbell record at %#x is not aligned", r.record.Addr)
	}
	receives := r.receiveRing()
	q := &sendQueue{
		ring: mellanox.Ring{Location: r.entries, Shift: blockShift, Count: r.sendBlocks}, record: r.record,
		context: r.context, uar: r.uar, service: service,
	}
	q.ring.Addr += receives.Size()
	q.record.Addr += sendRecord
	q.depth = int(q.ring.Size()) / max(r.sendSize, blockSize)
	q.addresses.Depth = int(r.sendBlocks)
	copier := &r.context.Copier
	return q, cmp.Or(copier.Check("doorbell record", r.record, recordSize), copier.Check("send queue", q.ring.Location, q.ring.Size()))
}

// CreateQP follows mlx5_ib_create_qp.
func (c *context) CreateQP(u *provider.UData, init *provider.QPInit) (*adapter.QP, error) {
	in := abi.Decode[abi.MLX5CreateQP](u.In)
	if err := cmp.Or(checkQPInput(&in), chooseDC(&in, init)); err != nil {
		return nil, fmt.Errorf("%s: %w", provider.VerbCreateQP, err)
	}
	if in.Flags&abi.MLX5QPTypeDCT != 0 {
		return c.createDCT(u, &in, init)
	}
	rings, err := c.ringsOf(u, &in, init)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", provider.VerbCreateQP, err)
	}
	inline := init.Inline
	init.Inline = leastInlineAsked(&init.Capacity, &c.File.Adapter.Model.Limits)
	qp, err := init.Create(rings)
	if err != nil {
		return nil, err
	}
	qp.Inline, qp.ReceiveSGEs = inline, 0
	if r, ok := qp.ReceiveQueue.(*mellanox.ReceiveQueue); ok && r.Count > 0 {
		qp.ReceiveSGEs = (1<<r.Shift - r.HeaderSize) / mellanox.SegmentSize
	}
	c.attach(qp, in.UIdx)
	scatterAsAsked(qp, in.Flags)
	provider.Respond(u, abi.MLX5CreateQPResp{ECEOptions: in.ECEOptions & eceVersion})
	return qp, nil
}

// checkQPInput follows process_vendor_flags and get_qp_user_index.
func checkQPInput(in *abi.MLX5CreateQP) error {
	const known = abi.MLX5QPSignature | abi.MLX5QPScatter | abi.MLX5QPAllowScatter | abi.MLX5QPHasUAR | dcFlags
	switch {
	case in.Flags&^known != 0:
		return invalid("this adapter lacks the provider's flags %#x", in.Flags&^known)
	case in.UIdx > mask24:
		return invalid("the user index %#x has more than 24 bits", in.UIdx)
	}
	return nil
}

// ringsOf checks the private input as create_user_qp does.
func (c *context) ringsOf(u *provider.UData, in *abi.MLX5CreateQP, init *provider.QPInit) (qpRings, error) {
	hasReceives := init.SRQ == nil && init.Type != abi.QPTypeXRCSend && init.Service != wire.DC
	if in.RQWQECount > 0 && !hasReceives {
		return qpRings{}, invalid("this queue pair has no receive queue of its own, so max_recv_wr must be 0")
	}
	page, err := c.uarNumbered(in.BFRegIndex)
	return qpRings{
		context: c, buffer: bufferAt(u, in.BufAddr, in.DBAddr), uar: page,
		sendBlocks: in.SQWQECount, sendSize: sendSizeOf(init.Service, init.Inline),
		receives: in.RQWQECount, receiveShift: uint8(min(in.RQWQEShift, 32)), signatures: in.Flags&abi.MLX5QPSignature != 0,
	}, err
}

// sendSizeOf returns the room that the provider allows for each request. It does not tell the driver, but it makes
// max_inline_data fill that room after the headers, and each size of headers leaves another remainder: see mlx5_calc_sq_size.
func sendSizeOf(service wire.Service, inline int) int {
	size := transportSize(service) + inlineHeader + inline
	if size%blockSize == 0 { // with the headers of a UMR, which the provider allows for by default
		return size + umrBindSize
	}
	return (size + blockSize - 1) &^ (blockSize - 1)
}

// leastInlineAsked undoes the provider's rounding of max_inline_data, so that the adapter can hold it to a limit that the user has set.
// The card itself limits only the size of a request.
func leastInlineAsked(c *adapter.Capacity, limits *model.Limits) int {
	if c.Inline < c.SendSGEs*mellanox.SegmentSize+blockSize || limits.MaxInlineData == model.MLX5.MaxInlineData {
		return 0
	}
	return c.Inline - (blockSize - 1)
}

// attach makes a new queue pair known to its CQs and its UAR. It sets the queue pair's OnStateChange.
func (c *context) attach(qp *adapter.QP, userIndex uint32) {
	c.qpUserIndexes[qp.Num] = userIndex
	if q, ok := qp.SendQueue.(*sendQueue); ok {
		q.qp, qp.OnStateChange = qp, q.onStateChange
	}
}

// ModifyQP follows mlx5_ib_modify_qp.
func (c *context) ModifyQP(u *provider.UData, qp *adapter.QP, attr *adapter.QPAttr, mask adapter.AttrMask) error {
	in := abi.Decode[abi.MLX5ModifyQP](u.In)
	if in.CompMask != 0 {
		return why.Errorf(unix.EOPNOTSUPP, "modify QP %v: the provider's comp_mask is %#x, and must be 0", qp.Num, in.CompMask)
	}
	if err := qp.Modify(attr, mask); err != nil {
		return err
	}
	provider.Respond(u, abi.MLX5ModifyQPResp{
		ResponseLength: uint32(abi.Size[abi.MLX5ModifyQPResp]()), DCTN: dctNumber(qp), ECEOptions: in.ECEOptions & eceVersion,
	})
	return nil
}

// DestroyQP implements provider.Context.
func (c *context) DestroyQP(_ *provider.UData, qp *adapter.QP) error {
	err := qp.Destroy()
	if err == nil {
		delete(c.qpUserIndexes, qp.Num)
	}
	return err
}
