package mlx4

import (
	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/memory"
	"github.com/softib/softib/internal/provider/mellanox"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

// A request's first word has its ownership bit and its opcode, and the second its size.
const (
	wqeOwner      = 1 << 31
	wqeChecksums  = 3 << 4 // among the flags
	prefetchBytes = 2048   // the bytes of a send queue that a provider keeps free
)

type sendQueue struct {
	mellanox.SendQueue
	mayHaveMore bool         // there may be requests past the window
	pageLists   memory.Space // nil unless the queue may have fast registrations
}

func (q *sendQueue) PostIndicator() mellanox.Location { return q.Slot(q.Fetched + q.Loaded) }

func (q *sendQueue) NotePosts(word []byte, _ uint64) bool {
	posted := q.isPosted(q.Fetched+q.Loaded, word)
	q.mayHaveMore = q.mayHaveMore || posted
	return posted
}

// isPosted reads the ownership bit, whose sense flips with each lap of the ring.
func (q *sendQueue) isPosted(index uint32, entry []byte) bool {
	return (be.Uint32(entry)&wqeOwner != 0) == (index&q.Count != 0)
}

func (q *sendQueue) Depth() int { return max(0, int(q.Count)-(prefetchBytes>>q.Shift+1)) }

// Pending reads the entries twice. The bytes of one copy are read in any order, so it might show an entry's ownership bit and stale contents.
func (q *sendQueue) Pending() int {
	if q.Loaded > 0 || !q.mayHaveMore {
		return int(q.Loaded)
	}
	copier, n := &q.Context.Copier, uint32(0)
	entries := copier.Scratch(int(q.Contiguous(q.Fetched, q.Count)) << q.Shift)
	if ok := copier.Read(q.Slot(q.Fetched), entries); ok {
		for ; len(entries) > 0 && q.isPosted(q.Fetched+n, entries); n++ {
			entries = entries[1<<q.Shift:]
		}
	}
	q.mayHaveMore = n > 0 && q.Load(copier, q.Fetched, n)
	if q.mayHaveMore {
		q.Loaded = n
	}
	return int(q.Loaded)
}

func (q *sendQueue) Fetch(wr *work.SendRequest) {
	index, entry := q.Take()
	code, size, flags := be.Uint32(entry)&mellanox.WQEOpcodeMask, be.Uint32(entry[4:]), be.Uint32(entry[8:])
	segments := int(size & mellanox.WQESizeMask)
	if segments == 0 { // the 64 segments of the largest request spill over into the fence bit
		segments, size = mellanox.WQESizeMask+1, 0
	}
	wr.WRID, wr.SRQ = mellanox.RequestID(uint32(uint16(index)), code), wire.SRQN(flags>>8)
	q.Decode(wr, entry, mellanox.Descriptor{Code: code, Segments: segments, Fence: size&mellanox.WQEFence != 0})
	if q.IsUD {
		wr.Flags |= mellanox.FlagIf(flags&wqeChecksums, work.Checksum)
	} else if wr.Opcode == work.FastRegister && wr.Malformed == "" {
		q.readFastRegistration(wr, entry[mellanox.SegmentSize:])
	}
}

func (q *sendQueue) Clear() {
	q.SendQueue.Clear()
	q.mayHaveMore = false
}

func (q *sendQueue) Supports(code uint32) bool {
	opcode, ok := mellanox.OpcodeOf(code)
	return ok && (opcode != work.FastRegister || q.pageLists != nil)
}

func (q *sendQueue) AdjustAddress(address adapter.AHAttr) adapter.AHAttr {
	if q.Context.IsRoCE(address.Port) { // a priority has three bits
		address.SL >>= 1
	}
	return address
}
