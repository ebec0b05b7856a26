package mlx4

import (
	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/memory"
	"github.com/softib/softib/internal/provider"
	"github.com/softib/softib/internal/provider/mellanox"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

// Card makes the rings of a ConnectX on a PCI bus. Linux's driver lays them out as the provider does,
// and the card hears of each store to a doorbell.
type Card struct{ *mellanox.Context }

// NewCard returns the maker of one context's rings.
func NewCard(c *adapter.Context) Card {
	return Card{mellanox.NewTrappingContext(&provider.File{Adapter: c.Adapter, Context: c, Warn: c.Warn}, config)}
}

// Buffer is where an object's entries and its doorbell record lie.
type Buffer struct{ Entries, Record mellanox.Location }

func (c Card) bufferOf(b Buffer) buffer { return buffer{c.Context, b.Entries, b.Record} }

// CQRing returns the ring of a completion queue, which has one entry more than its depth.
func (c Card) CQRing(b Buffer) work.CQRing { return cqBuffer(c.bufferOf(b)) }

// StampCompletions has a new queue put the time in each completion.
func StampCompletions(cq *adapter.CQ) {
	cq.Queue.(*completionQueue).clock = cq.Context.Adapter.Node.Fabric.Loop
}

// ArmCQ takes the two words that mlx4_cq_arm stores to the doorbell.
func ArmCQ(cq *adapter.CQ, command, index uint32) {
	mellanox.RingCQDoorbell(cq, decodeArmRequest(command, index))
}

// ResizeCQ moves a completion queue to other entries.
func (c Card) ResizeCQ(cq *adapter.CQ, depth int, entries mellanox.Location) error {
	return cqBuffer(c.bufferOf(Buffer{Entries: entries})).resize(cq, depth)
}

// SRQRing returns the list of a shared receive queue, which has one entry more than its depth.
func (c Card) SRQRing(b Buffer) work.SRQRing { return srqBuffer(c.bufferOf(b)) }

// QPLayout describes a queue pair's rings.
type QPLayout struct {
	Buffer
	LogSends, SendShift uint8
	// These are 0 for a queue pair that has no receive queue of its own.
	Receives, ReceiveSGEs int
	// PageLists is where the lists of fast registrations lie, or nil if the queue pair may have none.
	PageLists memory.Space
	// SendRaw is set for the MLX transport, and takes its packets.
	SendRaw func(*RawPacket) error
}

// QPRings returns the rings of a queue pair, which must be given to Attach once it exists.
func (c Card) QPRings(l QPLayout) work.QPRings {
	b := qpBuffer{buffer: c.bufferOf(l.Buffer), logSends: l.LogSends, sendShift: l.SendShift, receives: l.Receives, receiveSGEs: l.ReceiveSGEs}
	return cardRings{b, l.PageLists, l.SendRaw}
}

type cardRings struct {
	qpBuffer
	pageLists memory.Space
	sendRaw   func(*RawPacket) error
}

func (r cardRings) NewSendQueue(service wire.Service, depth, sges, inline int) (work.SendQueue, error) {
	queue, err := r.qpBuffer.NewSendQueue(service, depth, sges, inline)
	if err != nil {
		return nil, err
	}
	q := queue.(*sendQueue)
	q.pageLists = r.pageLists
	if r.sendRaw != nil {
		return rawSendQueue{q, r.sendRaw}, nil
	}
	return q, nil
}

// Attach joins a new queue pair to its rings, and returns what a store to its send doorbell does.
func Attach(qp *adapter.QP) (ringDoorbell func()) {
	q := qp.SendQueue.(interface{ ring() *sendQueue }).ring()
	q.Attach(qp)
	return func() {
		q.mayHaveMore = true
		qp.Doorbell()
	}
}

func (q *sendQueue) ring() *sendQueue { return q }
