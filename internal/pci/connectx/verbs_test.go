package connectx

// This file adds to the test driver what mlx4_ib does. It has offsets of its own, so that it checks the card's.

import (
	"bytes"
	"math/bits"
	"slices"
	"testing"
	"time"

	"github.com/softib/softib/internal/cluster/clustertest"
	"github.com/softib/softib/internal/pci"
	"github.com/softib/softib/internal/provider/mellanox"
)

const (
	testUAR = eqUARs + 1
	testPD  = reservedPDs

	ringEntries = 64 // of a work queue
	sendShift   = 8
	receiveSize = 32
)

// The rights in an MPT entry.
const (
	permLocalWrite  = 1 << 11
	permRemoteRead  = 1 << 12
	permRemoteWrite = 1 << 13
	permBind        = 1 << 15
	permAll         = 0xfc00
)

// The opcodes of requests, and the syndromes of completions.
const (
	opNop, opSendInvalidate, opWrite, opSend, opLargeSend, opRead = 0x00, 0x01, 0x08, 0x0a, 0x0e, 0x10
	opFetchAdd, opMaskedCompareSwap, opMaskedFetchAdd             = 0x12, 0x14, 0x15
	opBind, opFastRegister, opLocalInvalidate                     = 0x18, 0x19, 0x1b

	succeeded, localOperationError, localProtectionError, flushed, bindError, remoteAccessError = 0, 0x02, 0x04, 0x05, 0x06, 0x13
)

// words returns big-endian words.
func words(values ...uint32) (b []byte) {
	for _, v := range values {
		b = be.AppendUint32(b, v)
	}
	return b
}

func long(values ...uint64) (b []byte) {
	for _, v := range values {
		b = be.AppendUint64(b, v)
	}
	return b
}

func sge(addr uint64, length int, key uint32) []byte {
	return append(words(uint32(length), key), long(addr)...)
}

func remote(addr uint64, key uint32) []byte { return append(long(addr), words(key, 0)...) }

func padded(b []byte) []byte { return append(b, make([]byte, -len(b)&15)...) }

func inline(data []byte) []byte { return padded(append(words(1<<31|uint32(len(data))), data...)) }

// settle lets the fabric do all that needs no retry.
func (g *driver) settle() { g.cluster.Fabric.Loop.Advance(time.Millisecond) }

// filled returns new memory that holds a pattern.
func (g *driver) filled(size int) (addr uint64, data []byte) {
	addr = g.alloc(size)
	data = g.bytes(addr, size)
	for i := range data {
		data[i] = byte(i>>8 + i*7 + int(addr>>pageShift))
	}
	return addr, data
}

func keyOf(index uint32) uint32 { return index << 8 }

// regionEntry is what mlx4_mr_enable writes.
func regionEntry(index, rights uint32, iova, length, mtt uint64) []byte {
	return slices.Concat(words(0xf<<28|1<<17|1<<8|rights, 0, index, 3<<24|testPD), long(iova, length), words(0, 0, 0), long(mtt), words(0, pageShift, 0))
}

// register makes a region of pages, and returns its key.
func (g *driver) register(index, rights uint32, iova, length uint64, pages ...uint64) uint32 {
	g.t.Helper()
	g.do(cmdSW2HWMPT, args{mailbox: regionEntry(index, rights, iova, length, g.writeMTT(pages...)), modifier: index})
	return keyOf(index)
}

// registerAll makes a physical region, as mlx4_ib_get_dma_mr does.
func (g *driver) registerAll(index uint32) uint32 {
	g.t.Helper()
	g.do(cmdSW2HWMPT, args{mailbox: regionEntry(index, permAll|1<<9, 0, 1<<64-1, 0), modifier: index})
	return keyOf(index)
}

func (g *driver) allocFastRegion(index, maxPages uint32) uint32 {
	g.t.Helper()
	entry := regionEntry(index, 0, 0, 0, 0)
	entry[0], entry[0x0c] = 0x30, 0x1b
	copy(entry[0x34:], words(maxPages, 0))
	g.do(cmdSW2HWMPT, args{mailbox: entry, modifier: index})
	return keyOf(index)
}

// cqRing is the driver's side of a completion queue.
type cqRing struct {
	g                *driver
	number, consumed uint32
	entries, record  []byte
	armSerial        uint32
}

// cqe is a struct mlx4_cqe.
type cqe []byte

func (e cqe) qp() uint32        { return be.Uint32(e) & indexMask }
func (e cqe) immediate() uint32 { return be.Uint32(e[4:]) }
func (e cqe) source() uint32    { return be.Uint32(e[8:]) & indexMask }
func (e cqe) length() int       { return int(be.Uint32(e[20:])) }
func (e cqe) index() int        { return int(be.Uint16(e[24:])) }
func (e cqe) opcode() byte      { return e[31] & 0x1f }

func (e cqe) syndrome() byte {
	if e.opcode() != 0x1e {
		return succeeded
	}
	return e[27]
}

func cqContext(entries int, mtt, record uint64) []byte {
	return slices.Concat(words(0, 0, 0, uint32(mellanox.CeilLog2(entries))<<24|testUAR, 0, completionEQN), long(mtt, 0, 0, 0, record))
}

func (g *driver) createCQ(number uint32, entries int) *cqRing {
	g.t.Helper()
	addr, mtt := g.allocTranslated(entries * 32)
	record := g.alloc(8)
	g.do(cmdSW2HWCQ, args{mailbox: cqContext(entries, mtt, record), modifier: number})
	return &cqRing{g: g, number: number, entries: g.bytes(addr, entries*32), record: g.bytes(record, 8), armSerial: 1}
}

// next takes a completion as mlx4_ib_poll_one does, or returns nil.
func (r *cqRing) next() cqe {
	count := uint32(len(r.entries) / 32)
	e := cqe(r.entries[r.consumed%count*32:][:32])
	if (e[31]&0x80 != 0) != (r.consumed&count != 0) {
		return nil
	}
	r.consumed++
	be.PutUint32(r.record, r.consumed&indexMask)
	return slices.Clone(e)
}

// want takes all the completions that come, which must have these syndromes.
func (r *cqRing) want(syndromes ...byte) (all []cqe) {
	r.g.t.Helper()
	r.g.settle()
	var got []byte
	for e := r.next(); e != nil; e = r.next() {
		all, got = append(all, e), append(got, e.syndrome())
	}
	if !bytes.Equal(got, syndromes) {
		r.g.t.Fatalf("the completions have the syndromes %#x, want %#x:\n%s", got, syndromes, r.g.explanations())
	}
	return all
}

func (r *cqRing) arm() {
	request := r.armSerial&3<<28 | 2<<24
	be.PutUint32(r.record[4:], request|r.consumed&indexMask)
	r.g.dev.Write(pci.BAR2, testUAR*pageSize+0x20, words(request|r.number, r.consumed&indexMask))
}

// queuePair is the driver's side of a queue pair of the kernel, with a completion queue of its own.
type queuePair struct {
	g                       *driver
	number                  uint32
	context                 []byte // for RST2INIT_QP
	sends, receives, record []byte
	posted, received        uint32
	cq                      *cqRing
}

// newQP returns a queue pair in RESET.
func (g *driver) newQP(number, service uint32) *queuePair {
	g.t.Helper()
	const sendBytes, size = ringEntries << sendShift, ringEntries * (1<<sendShift + receiveSize)
	addr, mtt := g.allocTranslated(size)
	record, buffer := g.alloc(4), g.bytes(addr, size)
	q := &queuePair{g: g, number: number, sends: buffer[:sendBytes], receives: buffer[sendBytes:], record: g.bytes(record, 4), context: make([]byte, 0xf8)}
	q.cq = g.createCQ(reservedCQs+uint32(len(g.dev.queues.cqs)), 2*ringEntries)
	for i := 0; i < sendBytes; i += 64 { // the owner bits and the stamps
		be.PutUint32(q.sends[i:], 0xffffffff)
	}
	logEntries := uint32(bits.TrailingZeros(ringEntries))
	copy(q.context, words(service<<16|3<<11, testPD, (logEntries<<3|1)<<16|(logEntries<<3|sendShift-4)<<8|1<<4, testUAR))
	copy(q.context[0x70:], words(1<<11, 0, 0, q.cq.number))
	copy(q.context[0x90:], words(7<<13, 0, 0, q.cq.number))
	copy(q.context[0xa0:], append(long(record), words(testQKey)...))
	copy(q.context[0xc8:], long(mtt))
	return q
}

const testQKey = 0x11111111

func (q *queuePair) args(options uint32, context []byte) args {
	return args{mailbox: append(words(options, 0), context...), modifier: q.number}
}

func (g *driver) lid() uint32 { return uint32(g.dev.adapter.Node.Port(1).LID) }

// readyContext has the attributes of INIT2RTR_QP and RTR2RTS_QP.
func (q *queuePair) readyContext(peer *queuePair) []byte {
	c := slices.Clone(q.context)
	c[0x08] = 3<<5 | 30
	copy(c[0x14:], words(peer.number, 0, peer.g.lid(), 14<<27))
	c[0x38] = 0x83
	copy(c[0x70:], words(2<<21|6<<16|5<<13, 0, 0x123456))
	copy(c[0x90:], words(3<<21|7<<13, 12<<24|0x123456))
	return c
}

// connect takes a queue pair from RESET to RTS.
func (q *queuePair) connect(peer *queuePair) {
	q.g.t.Helper()
	q.g.do(cmdRST2INIT, q.args(0, q.context))
	q.g.do(cmdINIT2RTR, q.args(0, q.readyContext(peer)))
	q.g.do(cmdRTR2RTS, q.args(0, q.readyContext(peer)))
}

// newPair returns two queue pairs in RESET, each in a guest of its own.
func newPair(t testing.TB, service uint32) (a, b *queuePair) {
	c := newCluster(t)
	return newActiveDriver(t, c, "node1").newQP(0x48, service), newActiveDriver(t, c, "node2").newQP(0x80049, service)
}

// newActiveDriver returns a guest whose port is active, and which takes no events of ports.
func newActiveDriver(t testing.TB, c clustertest.Cluster, node string) *driver {
	g := newDriver(t, c, node)
	g.do(cmdMapEQ, args{param: 1<<eventPortChange | 1<<eventPortManagement, modifier: 1<<31 | asyncEQN})
	g.do(cmdInitPort, args{modifier: 1})
	c.Fabric.Loop.Advance(time.Second)
	return g
}

func connectedPair(t testing.TB, service uint32) (a, b *queuePair) {
	a, b = newPair(t, service)
	a.connect(b)
	b.connect(a)
	return a, b
}

// write puts a signaled request in the ring, and returns it.
func (q *queuePair) write(opcode, flags, immediate uint32, segments ...[]byte) []byte {
	body, owner := slices.Concat(segments...), q.posted/ringEntries<<31
	entry := q.sends[q.posted%ringEntries<<sendShift:][:16+len(body)]
	copy(entry, append(words(owner|opcode, uint32(len(entry)/16), flags|3<<2, immediate), body...))
	q.posted++
	return entry
}

func (q *queuePair) ring() { q.g.write32(pci.BAR2, testUAR*pageSize+0x14, q.number<<8) }

func (q *queuePair) post(opcode uint32, segments ...[]byte) {
	q.write(opcode, 0, 0, segments...)
	q.ring()
}

// receive posts a receive into new memory.
func (q *queuePair) receive(size int) []byte {
	addr := q.g.alloc(size)
	copy(q.receives[q.received%ringEntries*receiveSize:], append(sge(addr, size, reservedLKey), sge(0, 0, 0x100)...))
	q.received++
	be.PutUint32(q.record, q.received&0xffff)
	return q.g.bytes(addr, size)
}

// address returns the datagram segment that leads to a queue pair.
func (q *queuePair) address() []byte {
	return append(words(1<<24|testPD, q.g.lid(), 0, 0, 0, 0, 0, 0), words(q.number, testQKey, 0, 0)...)
}

func (q *queuePair) state() byte { return q.g.do(cmdQueryQP, args{modifier: q.number}).mailbox[8] >> 4 }

// wantEvents takes the asynchronous events, which must all be about one queue.
func (g *driver) wantEvents(number uint32, kinds ...eventType) {
	g.t.Helper()
	g.settle()
	var got []eventType
	for _, e := range g.async.poll() {
		got = append(got, e.kind)
		if be.Uint32(e.data[:]) != number {
			g.t.Errorf("the event %#x is about queue %#x, want %#x", e.kind, be.Uint32(e.data[:]), number)
		}
	}
	if !slices.Equal(got, kinds) {
		g.t.Errorf("the events are %#x, want %#x:\n%s", got, kinds, g.explanations())
	}
}

// srqList is the driver's side of a shared receive queue, whose entries are used only once.
type srqList struct {
	g               *driver
	entries, record []byte
	posted          uint32
}

func srqContext(number, xrcd, cqn uint32, mtt, record uint64) []byte {
	return slices.Concat(words(uint32(mellanox.CeilLog2(ringEntries))<<24|number, 1<<24|xrcd, cqn, 0), long(mtt), words(testPD, 0, 0, 0), long(record))
}

func (g *driver) createSRQ(number, xrcd, cqn uint32) *srqList {
	g.t.Helper()
	addr, mtt := g.allocTranslated(ringEntries * receiveSize)
	record := g.alloc(4)
	g.do(cmdSW2HWSRQ, args{mailbox: srqContext(number, xrcd, cqn, mtt, record), modifier: number})
	return &srqList{g: g, entries: g.bytes(addr, ringEntries*receiveSize), record: g.bytes(record, 4)}
}

func (s *srqList) receive(size int, key uint32) []byte {
	addr := s.g.alloc(size)
	copy(s.entries[s.posted*receiveSize:], append(words(s.posted+1, 0, 0, 0), sge(addr, size, key)...))
	s.posted++
	be.PutUint32(s.record, s.posted)
	return s.g.bytes(addr, size)
}

func wantBytes(t testing.TB, what string, got, want []byte) {
	t.Helper()
	if !bytes.Equal(got, want) {
		t.Errorf("%s has %d bytes that start %x, want %d that start %x", what, len(got), got[:min(len(got), 16)], len(want), want[:min(len(want), 16)])
	}
}
