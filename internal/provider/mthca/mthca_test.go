package mthca

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/provider/mellanox"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

const writeCode, sendCode, bindCode = 0x08, 0x0a, 0x18

func TestRefusesMalformedRequests(t *testing.T) {
	for _, c := range []struct {
		service     wire.Service
		code, units uint32
		segments    []uint32
		want        string
	}{
		{wire.RC, 0x1f, 1, nil, "opcode 0x1f"},
		{wire.RC, bindCode, 3, nil, "opcode 0x18"},
		{wire.RC, sendCode, 0, nil, "and 0 bytes"},
		{wire.RC, writeCode, 1, nil, "and 16 bytes"},
		{wire.RC, sendCode, sendEntry/mellanox.SegmentSize + 1, nil, "and 144 bytes"},
		{wire.RC, sendCode, 2, []uint32{mellanox.WQEInline | 13}, "13 bytes runs past"},
		{wire.RC, sendCode, 3, []uint32{8, 0, 0, 0, mellanox.WQEInline | 1}, "both inline data and SGEs"},
		{wire.UD, sendCode, 3, nil, "and 48 bytes"},
		{wire.UD, sendCode, 4, []uint32{3 << 24}, "no port 3"},
	} {
		p := newProgram(t, c.service)
		p.link(ringEntries-1, 0, c.code, c.units)
		p.store(qpBuffer+sendPosition(0)+mellanox.SegmentSize, c.segments...)
		p.post(1)
		if got := p.sends(); len(got) != 1 || !strings.Contains(got[0].Malformed, c.want) || uint32(got[0].WRID) != sendPosition(0) {
			t.Errorf("fetched %+v, want one request that is malformed with %q", got, c.want)
		}
	}
}

func TestNeverFollowsALinkOfAnEarlierLap(t *testing.T) {
	for name, c := range map[string]struct {
		describe func(*program)
		found    bool
	}{
		"from the entry before": {func(p *program) { p.link(3, 4, sendCode, 1) }, true},
		"from its own entry":    {func(p *program) { p.link(4, 4, sendCode, 1) }, true},
		"by a doorbell":         {func(p *program) { p.ringDoorbell(mellanox.SendDoorbell, (4<<8|sendCode)<<32|uint64(p.qp.Num)<<8|1) }, true},
		"by another's doorbell": {func(p *program) { p.ringDoorbell(mellanox.SendDoorbell, (4<<8|sendCode)<<32|uint64(p.qp.Num+1)<<8|1) }, false},
		"by an older doorbell":  {func(p *program) { p.ringDoorbell(mellanox.SendDoorbell, (3<<8|sendCode)<<32|uint64(p.qp.Num)<<8|1) }, false},
		"nowhere":               {func(*program) {}, false},
	} {
		p := newProgram(t, wire.RC)
		for i := range uint32(ringEntries) {
			p.link(i-1, i, writeCode, 2)
		}
		p.post(ringEntries)
		if lap := p.sends(); len(lap) != ringEntries || slices.ContainsFunc(lap, func(wr work.SendRequest) bool { return wr.Malformed != "" }) {
			t.Fatalf("a full ring gave %+v", lap)
		}
		c.describe(p)
		p.post(ringEntries + 1)
		if wr := p.sends()[0]; c.found && (wr.Opcode != work.Send || wr.Malformed != "") || !c.found && !strings.Contains(wr.Malformed, "no link") {
			t.Errorf("a SEND that is described %s was fetched as %+v", name, wr)
		}
	}
}

func TestFindsAddressesOnTheSecondPort(t *testing.T) {
	p := newProgram(t, wire.UD)
	p.link(ringEntries-1, 0, sendCode, 4)
	const port, global, firstGID = 2 << 24, 0x80 << 16, gidsPerPort << 16
	p.store(qpBuffer+sendPosition(0)+mellanox.SegmentSize, port, global, firstGID, 0, 0, 0, 0, 0, 0x123, 0x456)
	p.post(1)
	if wr := p.sends()[0]; wr.Malformed != "" || wr.To.QP != 0x123 || wr.To.QKey != 0x456 {
		t.Errorf("fetched %+v", wr)
	}
}

func TestRefusesBuffersThatAreTooSmall(t *testing.T) {
	p := newProgram(t, wire.RC)
	b, record := p.buffer(qpBuffer), p.at(0)
	rings := qpRings{b, record, record, adapter.Capacity{ReceiveDepth: 1}}
	_, sends := rings.NewSendQueue(wire.RC, bufferSize/minEntry, 0, 0)
	_, receives := rings.NewReceiveQueue(bufferSize/minEntry+1, 1)
	_, completions := cqRing{b, record, record}.NewCompletionQueue(bufferSize / mellanox.CQESize)
	resize := func(depth int) error { return p.cq.Queue.(*completionQueue).resize(b, depth) }
	for i, err := range []error{sends, receives, completions, p.cq.Resize(bufferSize/mellanox.CQESize, resize)} {
		if !errors.Is(err, unix.EINVAL) || !strings.Contains(err.Error(), "and has 4096") {
			t.Errorf("queue %d: got %v, want EINVAL with the region's size", i, err)
		}
	}
}

func TestShowsNoCompletionUntilItsLastWrite(t *testing.T) {
	p := newProgram(t, wire.RC)
	for index := uint32(0); index < 12; index += 3 {
		owner := &p.Bytes[cqBuffer+index%ringEntries*mellanox.CQESize+mellanox.CQELastByte]
		*owner = mellanox.CQEOwner
		p.BeforeWrite = func() {
			if *owner != mellanox.CQEOwner {
				t.Errorf("completion %d can be polled while its batch is being written", index)
			}
		}
		pushed := 0
		for ; p.cq.Queue.Push(&work.Completion{}); pushed++ {
		}
		p.cq.Queue.Publish()
		if *owner != 0 || pushed != 3 {
			t.Fatalf("from %d on, %d completions fitted, and the first's ownership byte is %#x", index, pushed, *owner)
		}
		p.store(consumerRecord, index+3)
	}
}

func TestErrorEntry(t *testing.T) {
	p := newProgram(t, wire.RC)
	p.cq.Queue.Push(&work.Completion{QP: 0x123456, WRID: mellanox.RequestID(0x180, sendCode), Status: work.RetryExceeded})
	p.cq.Queue.Publish()
	want := [mellanox.CQESize]byte{1: 0x12, 0x34, 0x56, 16: 0x15, 0x81, 26: 0x01, 0x80, 0xff}
	if got := [mellanox.CQESize]byte(p.Bytes[cqBuffer:]); got != want {
		t.Errorf("the entry is\n%x, want\n%x", got, want)
	}
}

func TestArmingBehindTheProducerFiresOnce(t *testing.T) {
	p := newProgram(t, wire.RC)
	p.cq.Queue.Push(&work.Completion{})
	p.cq.Queue.Publish()
	for _, c := range []struct {
		index, serial, kind uint32
		want                int
	}{{0, 1, armSolicited, 0}, {1, 1, armAny, 0}, {0, 1, armAny, 1}, {0, 1, armAny, 1}, {0, 2, armAny, 2}} {
		const recordType = 2 << 5
		p.store(armingRecord, c.index, recordType|c.serial<<armSerialAt|c.kind)
		if p.ringDoorbell(mellanox.CQDoorbell, 1); p.events != c.want {
			t.Errorf("after the request %+v there are %d events", c, p.events)
		}
	}
}
