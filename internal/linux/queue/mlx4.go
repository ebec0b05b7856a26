package queue

import (
	"math/bits"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/memory"
	"github.com/softib/softib/internal/why"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

// MLX4BlueFlameSize is that of a BlueFlame register, whose halves a provider uses in turn.
const MLX4BlueFlameSize = 512

// The doorbells in the first page. BlueFlame has the second.
const (
	mlx4SendDoorbell = 0x14
	mlx4CQDoorbell   = 0x20
)

// MLX4 makes the queues of the mlx4 provider, over buffers that the provider has made.
type MLX4 struct {
	*UAR
	// Next is where the queues that are made next lie.
	Next MLX4Buffers

	node    *adapter.Adapter
	warn    func(string)
	reach   reach
	places  []place
	senders watchList[*mlx4SendQueue]
	cqs     watchList[*mlx4CompletionQueue] // those that have a channel
}

// MLX4Buffers is what the provider says of a CQ, an SRQ, or the two queues of a QP.
type MLX4Buffers struct {
	Space          memory.Space
	Buffer, Record uint64
	// Shared marks an SRQ.
	Shared bool
	// The rest is for a QP. Its receive queue, unless it has an SRQ, shares the buffer with its send queue.
	LogSends, SendShift   uint8
	Receives, ReceiveSGEs int
}

// NewMLX4 takes a context's doorbell pages from its arena.
func NewMLX4(a *adapter.Adapter, l *loop.Loop, arena *Arena, warn func(string)) (*MLX4, error) {
	uar, err := newUAR(l, arena, 2)
	if err != nil {
		return nil, err
	}
	m := &MLX4{UAR: uar, node: a, warn: warn}
	uar.watch(mlx4SendDoorbell, m.scanSends)
	uar.watch(mlx4CQDoorbell, m.scanArms)
	for half := range 2 { // a request that is copied there is in its ring too
		uar.watch(pageSize+half*MLX4BlueFlameSize/2+mlx4SizeWord, m.scanSends)
	}
	return m, nil
}

func ceilLog2(n int) uint8 { return uint8(bits.Len(uint(max(n, 1) - 1))) }

func (b *MLX4Buffers) record() place { return place{b.Space, b.Record} }

// rings lays out a QP's buffer: the queue with the larger entries comes first.
func (b *MLX4Buffers) rings() (send, receive privateRing) {
	send = privateRing{place: place{b.Space, b.Buffer}, shift: b.SendShift, count: 1 << b.LogSends}
	receive = privateRing{place: send.place, shift: ceilLog2(max(b.ReceiveSGEs, 1) * sgeSize), count: 1 << ceilLog2(b.Receives)}
	if b.ReceiveSGEs > 0 && receive.shift > send.shift {
		send.addr += receive.size()
	} else {
		receive.addr += send.size()
	}
	return send, receive
}

// NewSendQueue implements work.Queues.
func (m *MLX4) NewSendQueue(service wire.Service, _, _, _ int) (work.SendQueue, error) {
	const minShift, maxShift, maxLogSends = 6, 10, 16
	if b := &m.Next; b.SendShift < minShift || b.SendShift > maxShift || b.LogSends > maxLogSends {
		return nil, why.Errorf(unix.EINVAL, "the send queue would have 2^%d entries of 2^%d bytes, and %s takes up to 2^%d of 64 to 1,024: "+
			"ask for less inline data or fewer SGEs", b.LogSends, b.SendShift, m.node.Name, maxLogSends)
	}
	q := &mlx4SendQueue{maker: m, datagrams: service == wire.UD}
	q.privateRing, _ = m.Next.rings()
	return q, m.reach.check("send queue", q.place, q.size())
}

// NewReceiveQueue implements work.Queues.
func (m *MLX4) NewReceiveQueue(depth, sges int) (work.ReceiveQueue, error) {
	q := &mlx4ReceiveQueue{maker: m, record: m.Next.record(), linked: m.Next.Shared}
	if _, q.privateRing = m.Next.rings(); q.linked {
		q.privateRing = privateRing{place: place{m.Next.Space, m.Next.Buffer}, shift: ceilLog2((1 + sges) * sgeSize), count: 1 << ceilLog2(depth+1)}
	}
	if err := m.reach.check("doorbell record", q.record, 4); err != nil {
		return nil, err
	}
	return q, m.reach.check("receive queue", q.place, q.size())
}

// NewCompletionQueue implements work.Queues.
func (m *MLX4) NewCompletionQueue(depth int) (work.CompletionQueue, error) {
	q := &mlx4CompletionQueue{maker: m, record: m.Next.record(), armSerial: 1}
	err := m.reach.check("doorbell record", q.record, 8)
	if err == nil {
		q.privateRing, err = m.claimCompletions(depth, 0)
	}
	return q, err
}

// watchList holds the queues that a doorbell may have been for, in no order.
type watchList[T comparable] struct {
	queues []T
	index  map[T]int
}

func (l *watchList[T]) add(q T) {
	if l.index == nil {
		l.index = map[T]int{}
	}
	if _, listed := l.index[q]; !listed {
		l.index[q], l.queues = len(l.queues), append(l.queues, q)
	}
}

func (l *watchList[T]) remove(q T) {
	i, listed := l.index[q]
	if !listed {
		return
	}
	last := len(l.queues) - 1
	l.queues[i], l.index[l.queues[last]] = l.queues[last], i
	clear(l.queues[last:])
	l.queues = l.queues[:last]
	delete(l.index, q)
}
