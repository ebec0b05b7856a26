// Package mlx4 is the driver for ConnectX's provider, which allocates its own rings and maps only the UAR.
package mlx4

import (
	"encoding/binary"
	"os"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/abi"
	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/memory"
	"github.com/softib/softib/internal/provider"
	"github.com/softib/softib/internal/provider/mellanox"
	"github.com/softib/softib/internal/why"
)

// Driver is RDMA_DRIVER_MLX4.
var Driver = provider.Driver{ID: 2, ABIVersion: 4, IPBasedGIDs: true, Open: open}

// blueFlameSize is that of a BlueFlame register, whose halves a provider uses in turn.
const blueFlameSize = 512

var be = binary.BigEndian

var config = mellanox.Config{CQEOwner: mellanox.CQEOwner, FirstArmSerial: 1, ReadArmRequest: readArmRequest, ShimSlot: 0}

type context struct{ *mellanox.Context }

func newContext(f *provider.File) (context, error) {
	m := mellanox.NewContext(f, config)
	// BlueFlame is in the second page. A request that is copied there is in its ring too, so the copy is only a doorbell.
	blueFlame := os.Getpagesize()
	return context{m}, m.AddUAR(2, blueFlame, blueFlame+blueFlameSize/2)
}

func open(f *provider.File, u *provider.UData) (provider.Context, error) {
	if err := provider.CheckResponseRoom[abi.MLX4ContextResp](u, provider.VerbGetContext); err != nil {
		return nil, err
	}
	c, err := newContext(f)
	if err != nil {
		return nil, err
	}
	provider.Respond(u, abi.MLX4ContextResp{
		QPTabSize: uint32(f.Adapter.Model.MaxQPN) + 1, CQESize: mellanox.CQESize,
		BFRegSize: blueFlameSize, BFRegsPerPage: uint16(os.Getpagesize() / blueFlameSize),
	})
	return c, nil
}

// bufferOf decodes the two addresses with which the private input for a CQ, an SRQ or a QP starts.
func (c context) bufferOf(u *provider.UData) buffer {
	in, space := abi.Decode[abi.MLX4Buffers](u.In), memory.Pinned(u.Memory())
	return buffer{c.Context, mellanox.At(space, in.BufAddr), mellanox.At(space, in.DBAddr)}
}

func (c context) CreateCQ(u *provider.UData, init *provider.CQInit) (*adapter.CQ, error) {
	return c.CreateCQOn(u, init, cqBuffer(c.bufferOf(u)))
}

func (c context) ResizeCQ(u *provider.UData, cq *adapter.CQ, depth int) error {
	return cqBuffer(c.bufferOf(u)).resize(cq, depth)
}

func (c context) CreateSRQ(u *provider.UData, init *provider.SRQInit) (*adapter.SRQ, error) {
	return c.CreateSRQOn(u, init, srqBuffer(c.bufferOf(u)))
}

func (c context) CreateQP(u *provider.UData, init *provider.QPInit) (*adapter.QP, error) {
	in := abi.Decode[abi.MLX4CreateQP](u.In)
	if in.InlRecvSz != 0 {
		return nil, why.Errorf(unix.EINVAL, "%s: inl_recv_sz is %d, and this adapter has no inline receive", provider.VerbCreateQP, in.InlRecvSz)
	}
	rings := qpBuffer{buffer: c.bufferOf(u), logSends: in.LogSQBBCount, sendShift: in.LogSQStride}
	if init.SRQ == nil {
		rings.receives, rings.receiveSGEs = init.ReceiveDepth, init.ReceiveSGEs
	}
	qp, err := init.Create(rings)
	if err != nil {
		return nil, err
	}
	// The provider takes the geometry of its receive ring from these, and an XRC queue pair has no such ring.
	qp.ReceiveDepth, qp.ReceiveSGEs = 0, 0
	if r, ok := qp.ReceiveQueue.(*mellanox.ReceiveQueue); ok {
		qp.ReceiveDepth, qp.ReceiveSGEs = int(r.Count), 1<<r.Shift/mellanox.SegmentSize
	}
	qp.SendQueue.(*sendQueue).Attach(qp)
	return qp, nil
}
