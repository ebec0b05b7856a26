package rxe

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"github.com/softib/softib/internal/abi/abitest"
	"github.com/softib/softib/internal/provider"
	"github.com/softib/softib/internal/provider/arena"
	"github.com/softib/softib/internal/provider/providertest"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

func TestLayoutsMatchTheHeaders(t *testing.T) {
	headers := []string{"stddef.h", "netinet/in.h", "rdma/rdma_user_rxe.h", "infiniband/verbs.h"}
	abitest.Structs(t, headers, map[string]any{
		"rxe_queue_buf": queueHeader{}, "rxe_dma_info": dmaInfo{}, "rxe_recv_wqe": recvWQE{}, "ib_uverbs_wc": provider.WC{},
	})
	w := new(sendWQE)
	in := func(field any) uint64 { // the offset of a field of w, or of a view of its union
		return uint64(reflect.ValueOf(field).Pointer() - reflect.ValueOf(w).Pointer())
	}
	rdma, atomic, ud, mw := operands[rdmaOperands](w), operands[atomicOperands](w), operands[udOperands](w), operands[bindOperands](w)
	constants := map[string]uint64{
		"sizeof(struct ib_uverbs_wc)": provider.WCSize, "sizeof(struct rxe_send_wqe)": uint64(sendWQESize), "sizeof(struct rxe_sge)": uint64(unsafe.Sizeof(work.SGE{})),
		"offsetof(struct rxe_sge, lkey)": uint64(unsafe.Offsetof(work.SGE{}.Key)),

		"IBV_WR_RDMA_READ": uint64(work.Read), "IBV_WR_SEND_WITH_INV": uint64(work.SendInvalidate), "IBV_WR_ATOMIC_WRITE": uint64(work.AtomicWrite),
		"IBV_SEND_INLINE": uint64(work.Inline), "IBV_ACCESS_HUGETLB": uint64(work.HugeTLB), "IBV_WC_WITH_INV": uint64(work.HasInvalidated),
		"IBV_WC_LOCAL_INV": uint64(work.WCLocalInvalidate), "IBV_WC_ATOMIC_WRITE": uint64(work.WCAtomicWrite),
		"IBV_WC_RECV_RDMA_WITH_IMM": uint64(work.WCReceiveWriteImmediate), "IBV_WC_RNR_RETRY_EXC_ERR": uint64(work.RNRRetryExceeded),
	}
	for name, field := range map[string]any{
		"wr.wr_id": &w.WRID, "wr.opcode": &w.Opcode, "wr.send_flags": &w.SendFlags, "wr.ex": &w.Immediate, "dma": &w.DMA,
		"wr.wr.rdma.remote_addr": &rdma.RemoteAddr, "wr.wr.rdma.rkey": &rdma.RKey,
		"wr.wr.atomic.compare_add": &atomic.CompareAdd, "wr.wr.atomic.swap": &atomic.Swap, "wr.wr.atomic.rkey": &atomic.RKey,
		"wr.wr.ud.remote_qpn": &ud.RemoteQPN, "wr.wr.ud.remote_qkey": &ud.RemoteQKey, "wr.wr.ud.ah_num": &ud.AHNum,
		"wr.wr.mw.length": &mw.Length, "wr.wr.mw.mr_lkey": &mw.MRLKey, "wr.wr.mw.mw_rkey": &mw.MWRKey,
		"wr.wr.mw.rkey": &mw.RKey, "wr.wr.mw.access": &mw.Access,
	} {
		constants["offsetof(struct rxe_send_wqe, "+name+")"] = in(field)
	}
	abitest.Constants(t, headers, constants)
}

func newRings(t testing.TB) (*rings, *[]string) {
	warnings := new([]string)
	return &rings{providertest.NewArena(t), func(s string) { *warnings = append(*warnings, s) }}, warnings
}

func TestAFreedQueueComesBackClean(t *testing.T) {
	r, _ := newRings(t)
	first, _ := r.NewReceiveQueue(100, 1)
	at := mappingOf(first)
	first.(*receiveQueue).slots[5000] = 1
	first.Close()
	second, _ := r.NewReceiveQueue(100, 1)
	if mappingOf(second) != at || second.(*receiveQueue).slots[5000] != 0 {
		t.Error("the place was not reused, or not cleared")
	}
}

func TestQuirksOfRDMACore44(t *testing.T) {
	r, warnings := newRings(t)
	queue, _ := r.NewSendQueue(wire.RC, 4, 2, 32)
	q := queue.(*sendQueue)
	post := func(length, sges uint32, data ...byte) (wr work.SendRequest) {
		slot := q.slot(q.header.ProducerIndex.Add(1) - 1)
		*arena.View[sendWQE](slot) = sendWQE{Opcode: uint32(work.Send), DMA: dmaInfo{Length: length, NumSGE: sges}}
		copy(slot[sendWQESize:], data)
		q.Fetch(&wr)
		q.Release(1)
		return wr
	}
	if wr := post(2, 2, []byte{8: 1, 24: 5}...); work.TotalLength(wr.SGEs) != 6 {
		t.Errorf("a miscounted list gave %+v", wr)
	}
	if wr := post(2, 0, 'h', 'i'); string(wr.Inline) != "hi" || wr.Flags != work.Inline {
		t.Errorf("inline data with no flag gave %+v", wr)
	}
	for range 10 {
		post(0, 0)
	}
	if len(*warnings) != 0 {
		t.Errorf("empty sends gave %q", *warnings)
	}
	post(0, 0, 'x')
	if len(*warnings) != 1 || !strings.Contains((*warnings)[0], "ibv_wr_set_inline_data_list") {
		t.Errorf("lost inline data gave %q", *warnings)
	}

	completions, _ := r.NewCompletionQueue(4)
	cq := completions.(*completionQueue)
	cq.header.ConsumerIndex.Store(1)
	pushed := cq.Push(&work.Completion{WRID: 9})
	cq.Publish()
	if !pushed || len(*warnings) != 2 || cq.Unpolled() != 1 || arena.View[provider.WC](cq.slot(1)).WRID != 9 {
		t.Errorf("after the consumer passed the producer: pushed %v, %d unpolled, %q", pushed, cq.Unpolled(), *warnings)
	}
}

func TestResizeKeepsCompletionsThatWrap(t *testing.T) {
	r, _ := newRings(t)
	queue, _ := r.NewCompletionQueue(3)
	cq := queue.(*completionQueue)
	for id := range uint64(5) {
		if id == 3 {
			if cq.Push(&work.Completion{}) {
				t.Fatal("a full queue took another")
			}
			cq.header.ConsumerIndex.Store(2)
		}
		cq.Push(&work.Completion{WRID: id})
		cq.Publish()
	}
	if err := cq.Resize(100); err != nil {
		t.Fatal(err)
	}
	var got []uint64
	for i := range cq.header.ProducerIndex.Load() {
		got = append(got, arena.View[provider.WC](cq.slot(i)).WRID)
	}
	if !slices.Equal(got, []uint64{2, 3, 4}) || cq.Depth() != 127 {
		t.Errorf("got %v in a depth of %d", got, cq.Depth())
	}
}

// FuzzRXERings lays the input over all three rings, headers too.
func FuzzRXERings(f *testing.F) {
	for seed := range byte(20) {
		garbage := make([]byte, 2048)
		_, _ = rand.NewChaCha8([32]byte{seed}).Read(garbage)
		for i := range garbage {
			garbage[i] &= 0xff >> (i % 4 * int(seed%3) * 4) // small numbers get further
		}
		f.Add(garbage)
	}
	r, warnings := newRings(f)
	f.Fuzz(func(t *testing.T, garbage []byte) {
		*warnings = nil
		sq, _ := r.NewSendQueue(wire.UD, 7, 2, 40)
		rq, _ := r.NewReceiveQueue(7, 2)
		cq, _ := r.NewCompletionQueue(7)
		for _, ring := range []*ring{&sq.(*sendQueue).ring, &rq.(*receiveQueue).ring, &cq.(*completionQueue).ring} {
			copy(ring.bytes, garbage)
			defer ring.Close()
		}
		if sq.Pending() > 7 || rq.Pending() > 7 || cq.Unpolled() > 7 {
			t.Fatal("a queue holds more than its depth")
		}
		for range sq.Pending() {
			var wr work.SendRequest
			sq.Fetch(&wr)
			if len(wr.SGEs) > 2 || len(wr.Inline) > 40 {
				t.Fatalf("fetched %+v", wr)
			}
		}
		_, _ = rq.Resize(7), cq.(*completionQueue).Resize(7)
		for range rq.Pending() {
			var wr work.ReceiveRequest
			rq.Fetch(&wr)
			if len(wr.SGEs) > 2 {
				t.Fatalf("fetched %+v", wr)
			}
		}
		cq.Push(&work.Completion{})
		cq.Publish()
	})
}
