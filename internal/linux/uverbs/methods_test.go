package uverbs

import (
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/abi"
	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/work"
)

func TestObjectsByTheirOwnMethods(t *testing.T) {
	p := open(t, fabric.InfiniBand)
	_, err := p.ioctl(abi.MethodInvokeWrite, p.in(abi.AttrInvokeWriteCmd, uint64(abi.CmdQueryDevice)))
	if err != unix.ENOSPC {
		t.Errorf("the library's probe got %#v, want a bare ENOSPC, which is not logged", err)
	}
	if attrs := p.mustIoctl(abi.MethodGetContext, p.out(abi.AttrContextNumCompVectors, 4)); result[uint32](p, attrs[0]) == 0 {
		t.Error("no completion vectors")
	}
	p.mustIoctl(abi.MethodAsyncEventAlloc, named(abi.AttrHandle, 0))
	second := int(p.mustIoctl(abi.MethodAsyncEventAlloc, named(abi.AttrHandle, 0))[0].Data)
	pd := ask[uint32](p, abi.CmdAllocPD, uint64(0))

	cq := p.mustIoctl(abi.MethodCQCreate, named(abi.AttrHandle, 99), p.out(abi.AttrCQRespEntries, 4), p.out(abi.AttrDriverOut, 16),
		p.in(abi.AttrCQEntries, uint32(50)), p.in(abi.AttrCQUserHandle, uint64(1)), p.in(abi.AttrCQCompVector, uint32(0)))
	if entries := result[uint32](p, cq[1]); entries < 50 || slots(p.mmap(result[abi.RXEMapping](p, cq[2]))) < int(entries) {
		t.Errorf("the CQ has %d entries", entries)
	}
	srq := p.mustIoctl(abi.MethodSRQCreate, named(abi.AttrHandle, 99), p.out(abi.AttrSRQRespMaxWR, 4), p.out(abi.AttrSRQRespMaxSGE, 4),
		p.out(abi.AttrDriverOut, 24), named(abi.AttrSRQPD, pd), p.in(abi.AttrSRQType, uint64(0)), p.in(abi.AttrSRQUserHandle, uint64(2)),
		p.in(abi.AttrSRQMaxWR, uint32(30)), p.in(abi.AttrSRQMaxSGE, uint32(2)), p.in(abi.AttrSRQLimit, uint32(0)))
	qp := p.mustIoctl(abi.MethodQPCreate, named(abi.AttrHandle, 99), p.out(abi.AttrQPRespCap, 20), p.out(abi.AttrQPRespQPN, 4),
		p.out(abi.AttrDriverOut, 32), named(abi.AttrQPPD, pd), named(abi.AttrQPSendCQ, cq[0].Data), named(abi.AttrQPRecvCQ, cq[0].Data),
		named(abi.AttrQPSRQ, srq[0].Data), named(abi.AttrQPEventFD, second), p.in(abi.AttrQPUserHandle, uint64(3)),
		p.in(abi.AttrQPType, uint64(abi.QPTypeRC)), p.in(abi.AttrQPFlags, uint32(abi.QPSignalAll)),
		p.in(abi.AttrQPCap, abi.QPCap{MaxSendWR: 5, MaxSendSGE: 1}))
	created := abi.CreateQPResp{QPHandle: uint32(qp[0].Data), QPN: result[uint32](p, qp[2])}
	queried := ask[abi.QueryQPResp](p, abi.CmdQueryQP, abi.QueryQP{QPHandle: created.QPHandle})
	if result[uint32](p, srq[1]) < 30 || queried.SQSigAll != 1 || queried.Cap != result[abi.QPCap](p, qp[1]) {
		t.Errorf("got %+v", queried)
	}

	p.moveTo(adapter.Error, 0, p.connect(created))
	if event, _ := p.read(second, 16); abi.Decode[abi.AsyncEventDesc](event).EventType != uint32(adapter.LastWQEReached) {
		t.Errorf("the QP's own event file gave %x", event)
	}
	if attrs := p.mustIoctl(abi.MethodQPDestroy, qp[0], p.out(abi.AttrDestroyResp, 4)); result[uint32](p, attrs[1]) != 1 {
		t.Error("destroying the QP should count its event")
	}
	p.mustIoctl(abi.MethodSRQDestroy, srq[0], p.out(abi.AttrDestroyResp, 4))
	p.mustIoctl(abi.MethodCQDestroy, cq[0], p.out(abi.AttrDestroyResp, 8))
	p.mustIoctl(abi.MethodPDDestroy, named(abi.AttrHandle, pd))
	if got := p.adapter.Counts(); got != (adapter.Counts{Contexts: 1}) {
		t.Errorf("%+v are left", got)
	}
}

func TestGIDTable(t *testing.T) {
	p := openContext(t, fabric.Ethernet)
	entry := func(index uint64) ([]abi.Attr, error) {
		return p.ioctl(abi.MethodQueryGIDEntry, p.out(abi.AttrGIDEntryResp, 32), p.in(abi.AttrGIDEntryPort, uint64(1)),
			p.in(abi.AttrGIDEntryIndex, index), p.in(abi.AttrGIDEntryFlags, uint32(0)))
	}
	want := abi.GIDEntry{GID: p.Host().Address().As16(), GIDIndex: 1, PortNum: 1, GIDType: abi.GIDTypeRoCEv2, NetdevIfindex: interfaceIndex}
	if attrs, err := entry(1); err != nil || result[abi.GIDEntry](p, attrs[0]) != want {
		t.Errorf("GID 1: %v", err)
	}
	if _, err := entry(2); err != unix.ENODATA {
		t.Errorf("an unused GID gave %#v, want a bare ENODATA, which is not logged", err)
	}
	_, err := entry(fabric.GIDTableLen)
	wantErrno(t, "past the table", err, unix.EINVAL)

	type wider struct {
		abi.GIDEntry
		_ uint64
	}
	table := func(entries int) []abi.Attr {
		return []abi.Attr{p.out(abi.AttrGIDTableEntries, 40*entries), p.out(abi.AttrGIDTableNumEntries, 8), p.in(abi.AttrGIDTableEntrySize, uint64(40))}
	}
	attrs := p.mustIoctl(abi.MethodQueryGIDTable, table(2)...)
	if got := result[[2]wider](p, attrs[0]); result[uint64](p, attrs[1]) != 2 || got[1].GIDEntry != want {
		t.Errorf("got %+v", got)
	}
	_, err = p.ioctl(abi.MethodQueryGIDTable, table(1)...)
	wantErrno(t, "too little room", err, unix.EINVAL)

	attrs = p.mustIoctl(abi.MethodQueryPort, p.out(abi.AttrQueryPortResp, 48), p.in(abi.AttrQueryPortNum, uint64(1)))
	if port := result[abi.QueryPortResp](p, attrs[0]); port.LID != 0 || port.Flags != abi.PortGRHRequired || port.LinkLayer != abi.LinkLayerEthernet {
		t.Errorf("got %+v", port)
	}
}

func TestAdviseAndQueryRegion(t *testing.T) {
	p := openContext(t, fabric.InfiniBand)
	pd, start := ask[uint32](p, abi.CmdAllocPD, uint64(0)), uint64(p.Put(make([]byte, 100)))
	mr := ask[abi.RegMRResp](p, abi.CmdRegMR, abi.RegMR{PDHandle: pd, Start: start, HCAVA: start, Length: 100, AccessFlags: uint32(work.OnDemand)})
	advise := func(advice uint64, length uint32) error {
		_, err := p.ioctl(abi.MethodAdviseMR, named(abi.AttrAdvisePD, pd), p.in(abi.AttrAdviseAdvice, advice),
			p.in(abi.AttrAdviseFlags, uint32(abi.AdviseFlush)), p.in(abi.AttrAdviseSGEs, abi.SGE{Addr: start, Length: length, LKey: mr.LKey}))
		return err
	}
	if err := advise(abi.AdvicePrefetch, 100); err != nil {
		t.Error(err)
	}
	if advise(abi.AdvicePrefetch, 101) == nil || advise(abi.AdvicePrefetchWrite, 100) == nil {
		t.Error("advice past the region's end or its rights was taken")
	}
	wantErrno(t, "unknown advice", advise(3, 100), unix.EOPNOTSUPP)
	attrs := p.mustIoctl(abi.MethodQueryMR, p.out(abi.AttrQueryMRLKey, 4), p.out(abi.AttrQueryMRRKey, 4), p.out(abi.AttrQueryMRLength, 8),
		named(abi.AttrHandle, mr.MRHandle))
	if result[uint32](p, attrs[0]) != mr.LKey || result[uint64](p, attrs[2]) != 100 {
		t.Error("QUERY_MR does not agree with REG_MR")
	}
	p.mustIoctl(abi.MethodMRDestroy, named(abi.AttrHandle, mr.MRHandle))
}

func TestOnlyARealDMABufIsRefusedWithACause(t *testing.T) {
	p := openContext(t, fabric.InfiniBand)
	pd := ask[uint32](p, abi.CmdAllocPD, uint64(0))
	for fd, wantCause := range map[int32]bool{-1: false, 7: true} {
		_, err := p.ioctl(abi.MethodRegDMABufMR, named(abi.AttrHandle, 0), named(abi.AttrDMABufPD, pd), p.in(abi.AttrDMABufFD, fd),
			p.in(abi.AttrDMABufOffset, uint64(0)), p.in(abi.AttrDMABufLength, uint64(pageSize)), p.in(abi.AttrDMABufIOVA, uint64(0)),
			p.out(abi.AttrDMABufLKey, 4), p.out(abi.AttrDMABufRKey, 4))
		wantErrno(t, "a dma-buf", err, unix.EPROTONOSUPPORT)
		if err != nil && strings.Contains(err.Error(), "has no dma-buf") != wantCause {
			t.Errorf("descriptor %d gave %q", fd, err)
		}
	}
}
