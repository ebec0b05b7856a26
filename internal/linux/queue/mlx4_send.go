package queue

import (
	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

// A request's first word has its ownership bit and its opcode, and the second its size.
const (
	mlx4Owner     = 1 << 31
	mlx4Checksums = 3 << 4 // among the flags
	mlx4Prefetch  = 2048   // the bytes of a send queue that a provider keeps free
)

type mlx4SendQueue struct {
	sendRing
	rung bool // there may be requests past the window
}

// WatchQP has the doorbells serve a queue pair whose queues m made. It takes over OnStateChange.
func (m *MLX4) WatchQP(qp *adapter.QP) {
	// The provider takes the geometry of its receive ring from these, and an XRC queue pair has none.
	qp.ReceiveDepth, qp.ReceiveSGEs = 0, 0
	if r, ok := qp.ReceiveQueue.(*receiveRing); ok {
		qp.ReceiveDepth, qp.ReceiveSGEs = int(r.count), 1<<r.shift/sgeSize
	}
	if q, ok := qp.SendQueue.(*mlx4SendQueue); ok { // or it only receives, for XRC
		q.serve(qp)
	}
}

func (q *mlx4SendQueue) telltale() place { return q.slot(q.fetched + q.loaded) }

func (q *mlx4SendQueue) hasNews(word []byte, _ uint64) bool {
	news := q.isPosted(q.fetched+q.loaded, word)
	q.rung = q.rung || news
	return news
}

// isPosted reads the ownership bit, whose sense flips with each lap of the ring.
func (q *mlx4SendQueue) isPosted(index uint32, entry []byte) bool {
	return (be.Uint32(entry)&mlx4Owner != 0) == (index&q.count != 0)
}

func (q *mlx4SendQueue) Depth() int { return max(0, int(q.count)-(mlx4Prefetch>>q.shift+1)) }

// Pending reads twice: one copy is in no order, so it might show an entry's ownership bit and not yet the rest.
func (q *mlx4SendQueue) Pending() int {
	if q.loaded > 0 || !q.rung {
		return int(q.loaded)
	}
	by, n := &q.maker.reach, uint32(0)
	if entries := by.scratch(int(q.run(q.fetched, q.count)) << q.shift); by.read(q.slot(q.fetched), entries) {
		for ; len(entries) > 0 && q.isPosted(q.fetched+n, entries); n++ {
			entries = entries[1<<q.shift:]
		}
	}
	if q.rung = n > 0 && q.load(by, q.fetched, n); q.rung {
		q.loaded = n
	}
	return int(q.loaded)
}

func (q *mlx4SendQueue) Fetch(wr *work.SendRequest) {
	index, entry := q.take()
	code, size, flags := be.Uint32(entry)&wqeOpcodeMask, be.Uint32(entry[4:]), be.Uint32(entry[8:])
	units := int(size & wqeSizeMask)
	if units == 0 { // the 64 units of the largest request spill over into the fence bit
		units, size = wqeSizeMask+1, 0
	}
	wr.ID, wr.SRQ = requestID(uint32(uint16(index)), code), wire.SRQN(flags>>8)
	q.decode(wr, entry, descriptor{code, units, size&wqeFence != 0})
	if q.datagrams {
		wr.Flags |= flagIf(flags&mlx4Checksums, work.Checksum)
	}
}

func (q *mlx4SendQueue) Clear() {
	q.sendRing.Clear()
	q.rung = false
}

func (q *mlx4SendQueue) knows(code uint32) bool { return operations[code].known }

func (q *mlx4SendQueue) amend(address adapter.Address) adapter.Address {
	if q.maker.isRoCE(address.Port) { // a priority has three bits
		address.SL >>= 1
	}
	return address
}

func (m *Mellanox) isRoCE(num fabric.PortNum) bool {
	port := m.node.Node.Port(num)
	return port != nil && port.IsRoCE()
}
