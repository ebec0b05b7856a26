package adapter

import (
	"bytes"
	"syscall"
	"testing"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/model"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

func TestDatagramLandsAfterItsGRH(t *testing.T) {
	for _, layer := range []fabric.LinkLayer{fabric.InfiniBand, fabric.Ethernet} {
		r := newRig(t, layer).connect(wire.UD)
		r.a.fill()
		r.b.postReceive(7, r.b.sge(0, 30), r.b.sge(30, 110))
		r.a.post(r.a.request(work.Send, r.b, 100))
		r.a.want(work.Success)
		c := r.b.want(work.Success)[0]
		if c.Bytes != 140 || c.SrcQP != r.a.qp.Num || !bytes.Equal(r.b.bytes[40:140], r.a.bytes[:100]) {
			t.Errorf("%v: got %+v, or the wrong bytes", layer, c)
		}
		header, slid, flags := make([]byte, 40), wire.LID(1), work.CompletionFlags(0)
		if layer == fabric.Ethernet {
			slid, flags = 0, work.HasGRH
			copy(header[20:], []byte{0x45, 0, 0, 152, 0, 0, 0x40, 0, 64, 17, 0x3b, 0xb7, 127, 77, 0, 1, 127, 77, 0, 3})
		}
		if c.SLID != slid || c.Flags != flags || !bytes.Equal(r.b.bytes[:40], header) {
			t.Errorf("%v: got %+v with the header % x", layer, c, r.b.bytes[:40])
		}
	}
}

func TestQKeyAndPKeyRules(t *testing.T) {
	for _, c := range []struct {
		qkey               wire.QKey
		ours, theirs       wire.PKey
		badQKeys, badPKeys uint64
	}{
		{testQKey, 0xffff, 0x7fff, 0, 0},
		{testQKey, 0x0005, 0x8005, 0, 0},
		{0x80000000, 0xffff, 0xffff, 0, 0}, // the high bit means the queue pair's own
		{testQKey + 1, 0xffff, 0xffff, 1, 0},
		{testQKey, 0x0005, 0x0005, 0, 1},
		{testQKey, 0x8005, 0x8006, 0, 1},
		{testQKey, 0x8000, 0x8000, 0, 1},
	} {
		a, b := pair(t, wire.UD)
		a.port(1).PKeys, b.port(1).PKeys = []wire.PKey{c.ours}, []wire.PKey{c.theirs}
		b.postReceive(0, b.sge(0, 100))
		wr := a.request(work.Send, b, 8)
		wr.To.QKey = c.qkey
		a.post(wr)
		a.want(work.Success)
		got := b.port(1).Counters
		if got.QKeyViolations != c.badQKeys || got.PKeyViolations != c.badPKeys || uint64(len(b.poll())) != 1-c.badQKeys-c.badPKeys {
			t.Errorf("%+v: counted %+v", c, got)
		}
		if c.badQKeys+c.badPKeys > 0 {
			a.wantLogged("a UD message was dropped: it has")
		}
	}
}

func TestSendErrorStopsOnlyTheSendQueue(t *testing.T) {
	for _, service := range []wire.Service{wire.UC, wire.UD} {
		a, b := pair(t, service)
		good, bad := a.request(work.Send, b, 8), a.request(work.Send, b, 8)
		bad.SGEs[0].Key ^= 1
		a.postReceive(0, a.sge(0, 100))
		a.post(good, bad, good)
		a.want(work.Success, work.LocalProtectionError, work.Flushed)
		a.wantState(SQE)
		b.post(b.request(work.Send, a, 8))
		a.want(work.Success)
		b.want(work.Success)
		a.modify(QPAttr{State: RTS}, AttrState)
		b.postReceive(0, b.sge(0, 100))
		a.post(good)
		a.want(work.Success)
		b.want(work.Success)
	}
}

func TestDatagramLengths(t *testing.T) {
	a, b := pair(t, wire.UD)
	b.postReceive(0, b.sge(0, 100))
	a.post(a.request(work.Send, b, 100), a.request(work.Send, b, 4097))
	a.want(work.Success, work.LocalLengthError)
	b.wantFailure(work.LocalLengthError, "the first 40 are always for the GRH")
}

func TestEachAttachedQueuePairGetsOneCopy(t *testing.T) {
	for _, layer := range []fabric.LinkLayer{fabric.InfiniBand, fabric.Ethernet} {
		r := newRig(t, layer).connect(wire.UD)
		group, second := wire.GID{0: 0xff, 1: 0x0e, 15: 1}, r.newSide(r.b.adapter)
		for _, s := range []*side{r.c, second} {
			s.create(wire.UD, nil)
			s.raiseTo(RTS, defaultAttr())
		}
		for _, s := range []*side{r.a, r.b, r.b, second, r.c} {
			s.postReceive(0, s.sge(0, 100))
			s.postReceive(0, s.sge(0, 100))
			if err := s.qp.AttachMulticast(group, 0xc001); err != nil {
				t.Fatal(err)
			}
		}
		wantRefusal(t, r.c.qp.Destroy(), syscall.EBUSY, "still attached")
		wantRefusal(t, r.c.qp.DetachMulticast(group, 0xc002), syscall.EINVAL, "with LID 0xc002")
		if err := r.c.qp.DetachMulticast(group, 0xc001); err != nil {
			t.Fatal(err)
		}
		wantRefusal(t, r.c.qp.DetachMulticast(group, 0xc001), syscall.EINVAL, "is not attached")
		wr := r.a.request(work.Send, r.b, 8)
		wr.To.AH, wr.To.QP = must(r.a.pd.CreateAH(AHAttr{Port: 1, DLID: 0xc001, Global: true, DGID: group})).Number, wire.MulticastQPN
		r.a.post(wr)
		r.a.want(work.Success, work.Success)
		r.b.want(work.Success)
		second.want(work.Success)
		r.c.want()
	}
}

func TestAFullGroupGivesENOMEM(t *testing.T) {
	a := newRig(t, fabric.InfiniBand).a
	var err error
	for range model.Soft.MaxMcastQPAttach + 1 {
		if err != nil {
			t.Fatal(err)
		}
		a.create(wire.UD, nil)
		err = a.qp.AttachMulticast(wire.GID{0: 0xff}, 0xc000)
	}
	wantRefusal(t, err, syscall.ENOMEM, "already has 240 queue pairs")
}
