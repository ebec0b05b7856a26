package uverbs

import (
	"encoding/binary"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/abi"
	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/linux"
	"github.com/softib/softib/internal/model"
	"github.com/softib/softib/internal/work"
)

func TestDeviceAndPort(t *testing.T) {
	bothWays(t, func(t *testing.T, p *program) {
		device := ask[abi.QueryDeviceResp](p, abi.CmdQueryDevice, uint64(0))
		if binary.BigEndian.Uint64(device.NodeGUID[:]) != uint64(p.adapter.Node.GUID) || device.PhysPortCnt != 1 ||
			int(device.MaxCQE) != model.Soft.MaxCQE {
			t.Errorf("got %+v", device)
		}
		ex := ask[abi.ExQueryDeviceResp](p, abi.CmdExtended|abi.CmdQueryDevice, abi.ExQueryDevice{})
		if ex.Base != device || ex.ODPCaps.GeneralCaps != 3 || int(ex.ResponseLength) != abi.Size[abi.ExQueryDeviceResp]() {
			t.Errorf("got %+v", ex)
		}
		older := ask[[184]byte](p, abi.CmdExtended|abi.CmdQueryDevice, abi.ExQueryDevice{})
		newer := ask[[400]byte](p, abi.CmdExtended|abi.CmdQueryDevice, [2]uint64{})
		if abi.Decode[abi.ExQueryDeviceResp](older[:]).ResponseLength != 184 || newer[399] != 0 {
			t.Error("the response should be cut, or padded with zeros, to the program's size")
		}
		wantErrno(t, "an unknown field", p.try(abi.CmdExtended|abi.CmdQueryDevice, [2]uint64{0, 1}), unix.EOPNOTSUPP)

		port := ask[abi.QueryPortResp](p, abi.CmdQueryPort, abi.QueryPort{PortNum: 1})
		if port.State != 4 || port.LID != uint16(p.cluster.At("node1:1").LID) || port.LinkLayer != abi.LinkLayerInfiniBand {
			t.Errorf("got %+v", port)
		}
		wantErrno(t, "port 2", p.try(abi.CmdQueryPort, abi.QueryPort{PortNum: 2}), unix.EINVAL)
	})
}

func TestRegionsWindowsAndAddresses(t *testing.T) {
	bothWays(t, func(t *testing.T, p *program) {
		pd := ask[uint32](p, abi.CmdAllocPD, uint64(0))
		region := abi.RegMR{PDHandle: pd, Start: uint64(p.Put(make([]byte, 100))), Length: 100, AccessFlags: uint32(work.LocalWrite)}
		region.HCAVA = region.Start
		mr := ask[abi.RegMRResp](p, abi.CmdRegMR, region)
		mw := ask[abi.AllocMWResp](p, abi.CmdAllocMW, abi.AllocMW{PDHandle: pd, MWType: 2})
		ah, driver := askDriver[uint32, abi.RXECreateAHResp](p, abi.CmdCreateAH, abi.CreateAH{PDHandle: pd, Attr: abi.AHAttr{PortNum: 1, DLID: 1}})
		if mr.LKey == mw.RKey || driver.AHNum == 0 {
			t.Errorf("got keys %#x and %#x, and address number %d", mr.LKey, mw.RKey, driver.AHNum)
		}
		region.HCAVA++
		wantErrno(t, "an iova at another offset in its page", p.try(abi.CmdRegMR, region), unix.EINVAL)
		region.Start, region.HCAVA = 8, 8
		wantErrno(t, "unmapped memory", p.try(abi.CmdRegMR, region), unix.EFAULT)
		for command, handle := range map[abi.Command]uint32{abi.CmdDeregMR: mr.MRHandle, abi.CmdDeallocMW: mw.MWHandle, abi.CmdDestroyAH: ah} {
			wantErrno(t, "a PD in use", p.try(abi.CmdDeallocPD, pd), unix.EBUSY)
			ask[nothing](p, command, handle)
			wantErrno(t, "freeing twice", p.try(command, handle), unix.ENOENT)
		}
		ask[nothing](p, abi.CmdDeallocPD, pd)
	})
}

func TestQPAttributesComeBack(t *testing.T) {
	bothWays(t, func(t *testing.T, p *program) {
		o := p.makeObjects(abi.QPTypeRC)
		if slots(p.mmap(o.rings.Send)) < 10 || slots(p.mmap(o.rings.Recv)) < 20 {
			t.Error("the rings are smaller than was asked")
		}
		wantErrno(t, "posting in RESET", p.try(abi.CmdPostSend, abi.PostSend{QPHandle: o.qp.QPHandle}), unix.EINVAL)
		set := p.connect(o.qp)
		ask[uint32](p, abi.CmdPostSend, abi.PostSend{QPHandle: o.qp.QPHandle})
		want := abi.QueryQPResp{
			Cap: o.qp.Cap, QPState: 3, CurQPState: 3, Dest: set.Dest, PortNum: 1, QPAccessFlags: 6, DestQPNum: o.qp.QPN, PathMTU: 3,
			RQPSN: set.RQPSN, SQPSN: set.SQPSN, MaxRdAtomic: 4, MaxDestRdAtomic: 8, MinRNRTimer: 12, Timeout: 14, RetryCnt: 5, RNRRetry: 6,
		}
		if got := ask[abi.QueryQPResp](p, abi.CmdQueryQP, abi.QueryQP{QPHandle: o.qp.QPHandle}); got != want {
			t.Errorf("got  %+v\nwant %+v", got, want)
		}
		set.AttrMask = 1 << 25
		wantErrno(t, "a rate limit", p.try(abi.CmdExtended|abi.CmdModifyQP, abi.ExModifyQP{Base: set}), unix.EOPNOTSUPP)
	})
}

func TestExtendedCreation(t *testing.T) {
	bothWays(t, func(t *testing.T, p *program) {
		o := p.makeObjects(abi.QPTypeUC)
		cq, ring := askDriver[abi.ExCreateCQResp, abi.RXEMapping](p, abi.CmdExtended|abi.CmdCreateCQ, abi.ExCreateCQ{CQE: 100, CompChannel: -1})
		if cq.Base.CQE < 100 || slots(p.mmap(ring)) < 100 {
			t.Errorf("got %+v", cq)
		}
		qp, _ := askDriver[abi.ExCreateQPResp, abi.RXECreateQPResp](p, abi.CmdExtended|abi.CmdCreateQP, abi.ExCreateQP{QPInit: o.qpInit(abi.QPTypeUD)})
		if qp.Base.QPN == o.qp.QPN || qp.Base.Cap.MaxInlineData < 64 {
			t.Errorf("got %+v", qp)
		}
		wantErrno(t, "a raw QP", p.try(abi.CmdCreateQP, abi.CreateQP{QPInit: o.qpInit(8)}), unix.EOPNOTSUPP)
		wantErrno(t, "timestamps", p.try(abi.CmdExtended|abi.CmdCreateCQ, abi.ExCreateCQ{CQE: 1, Flags: 1}), unix.EOPNOTSUPP)
		wantErrno(t, "the wrong kind of file", p.try(abi.CmdCreateCQ, abi.CreateCQ{CQE: 1, CompChannel: int32(p.asyncFD)}), unix.EBADF)
	})
}

func TestResizing(t *testing.T) {
	bothWays(t, func(t *testing.T, p *program) {
		o := p.makeObjects(abi.QPTypeRC)
		cq, ring := askDriver[abi.ResizeCQResp, abi.RXEMapping](p, abi.CmdResizeCQ, abi.ResizeCQ{CQHandle: o.cq.CQHandle, CQE: 1000})
		if cq.CQE < 1000 || slots(p.mmap(ring)) < 1000 {
			t.Errorf("got %+v", cq)
		}
		srq, _ := askDriver[abi.CreateSRQResp, abi.RXECreateSRQResp](p, abi.CmdCreateSRQ, abi.CreateSRQ{PDHandle: o.pd, MaxWR: 10, MaxSGE: 1})
		modify := abi.ModifySRQ{SRQHandle: srq.SRQHandle, AttrMask: 3, MaxWR: 500, SRQLimit: 5}
		wantErrno(t, "no room for the mapping", p.try(abi.CmdModifySRQ, modify), unix.EINVAL)
		at := p.Put(make([]byte, abi.Size[abi.RXEMapping]()))
		if _, err := p.command(abi.CmdModifySRQ, encode(modify), encode(at), 0, 0); err != nil {
			t.Fatal(err)
		}
		got := ask[abi.QuerySRQResp](p, abi.CmdQuerySRQ, abi.HandleRequest{Handle: srq.SRQHandle})
		if got.MaxWR < 500 || got.SRQLimit != 5 || slots(p.mmap(abi.Decode[abi.RXEMapping](p.Bytes(at, 16)))) < 500 {
			t.Errorf("got %+v", got)
		}
		ask[uint32](p, abi.CmdDestroySRQ, abi.HandleRequest{Handle: srq.SRQHandle})
	})
}

func TestMulticast(t *testing.T) {
	bothWays(t, func(t *testing.T, p *program) {
		qp := p.makeObjects(abi.QPTypeUD).qp.QPHandle
		group := abi.AttachMcast{GID: [16]byte{0xff, 0x12, 15: 1}, MLID: 0xc001, QPHandle: qp}
		ask[nothing](p, abi.CmdAttachMcast, group)
		wantErrno(t, "destroying a member", p.try(abi.CmdDestroyQP, abi.HandleRequest{Handle: qp}), unix.EBUSY)
		ask[nothing](p, abi.CmdDetachMcast, group)
		wantErrno(t, "detaching twice", p.try(abi.CmdDetachMcast, group), unix.EINVAL)
	})
}

func TestCompletionEventsAreCountedAndWithdrawn(t *testing.T) {
	bothWays(t, func(t *testing.T, p *program) {
		o := p.makeObjects(abi.QPTypeRC)
		p.moveTo(adapter.Error, 0, p.connect(o.qp))
		ring := p.mmap(o.rings.Recv)
		flushOne := func() {
			ring[producerOffset]++
			ask[uint32](p, abi.CmdPostSend, abi.PostSend{QPHandle: o.qp.QPHandle})
		}
		flushOne()
		if p.Readable(o.channel) {
			t.Error("an event came with the CQ not armed")
		}
		for range 3 {
			ask[nothing](p, abi.CmdReqNotifyCQ, abi.ReqNotifyCQ{CQHandle: o.cq.CQHandle, SolicitedOnly: 1})
			flushOne()
			flushOne()
		}
		_, err := p.read(o.channel, 4)
		wantErrno(t, "a short buffer", err, unix.EINVAL)
		for range 2 {
			if event, err := p.read(o.channel, 64); !cmp.Equal(event, encode(uint64(cqUserHandle))) || !p.Readable(o.channel) {
				t.Errorf("read %x, %v", event, err)
			}
		}
		ask[uint32](p, abi.CmdDestroyQP, abi.HandleRequest{Handle: o.qp.QPHandle})
		if got := ask[abi.DestroyCQResp](p, abi.CmdDestroyCQ, abi.HandleRequest{Handle: o.cq.CQHandle}); got.CompEventsReported != 2 {
			t.Errorf("destroying the CQ counted %+v, want 2 completion events", got)
		}
		if _, err := p.read(o.channel, 64); err != linux.ErrWouldBlock || p.Readable(o.channel) {
			t.Errorf("the third event outlived its CQ: %v", err)
		}
	})
}

func TestAsyncEventsAreCountedAndWithdrawn(t *testing.T) {
	bothWays(t, func(t *testing.T, p *program) {
		o := p.makeObjects(abi.QPTypeRC)
		attr := p.connect(o.qp)
		attr.EnSQDAsyncNotify = 1
		for range 2 {
			p.moveTo(adapter.SQD, adapter.AttrNotifySQD, attr)
			p.moveTo(adapter.RTS, 0, attr)
		}
		p.cluster.At("node1:1").Pull()
		wantEvent := func(element uint64, kind adapter.EventType) {
			t.Helper()
			if event, err := p.read(p.asyncFD, 16); !cmp.Equal(event, encode(element, kind, uint32(0))) {
				t.Errorf("read %x, %v; want %v", event, err, kind)
			}
		}
		wantEvent(qpUserHandle, adapter.SQDrained)
		if read := ask[uint32](p, abi.CmdDestroyQP, abi.HandleRequest{Handle: o.qp.QPHandle}); read != 1 {
			t.Errorf("destroying the QP counted %d events, want 1", read)
		}
		wantEvent(1, adapter.PortError)
	})
}
