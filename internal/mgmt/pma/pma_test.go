package pma_test

import (
	"math"
	"testing"
	"time"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/mgmt/agent"
	"github.com/softib/softib/internal/mgmt/mgmttest"
	"github.com/softib/softib/internal/mgmt/pma"
	"github.com/softib/softib/internal/wire"
)

// Where libibmad's field table has the counters.
var (
	linkDowned       = mad.Bits[uint64](56, 8)
	xmitData         = mad.Bits[uint64](192, 32)
	xmitPackets      = mad.Bits[uint64](256, 32)
	extendedXmitData = mad.Bits[uint64](64, 64)
	extendedUnicast  = mad.Bits[uint64](320, 64)
	extendedDowned   = mad.Bits[uint64](704, 64)
)

// madWords is the size of a MAD's packet: LRH, BTH, DETH, 256 bytes and ICRC.
const madWords = 72

type line struct{ *mgmttest.Line }

func newLine(t *testing.T) line {
	l := mgmttest.NewLine(t, fabric.InfiniBand, wire.DefaultRate)
	pma.New(l.Layer)
	return line{l}
}

// near asks the first switch, so the question itself never crosses its port 2.
func (l line) near(method mad.Method, id mad.Attribute, port int, fill func(data []byte)) mad.MAD {
	l.T.Helper()
	request := mgmttest.Request(mad.ClassPerformance, method, id, 0, nil)
	if mad.CountersPort.Set(request.Data(), port); fill != nil {
		fill(request.Data())
	}
	m, err := l.Ask(agent.GSI(2), request)
	if err != nil {
		l.T.Fatal(err)
	}
	return m
}

// traffic sends n MADs across the line.
func (l line) traffic(n int) {
	l.Loop.Do(func() {
		for range n {
			if err := l.Layer.Send(l.A, agent.GSI(l.B.LID), mgmttest.Request(0x09, mad.Send, 0, 0, nil)); err != nil {
				l.T.Error(err)
			}
		}
	})
}

func want(t *testing.T, what string, got, want uint64) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %d, want %d", what, got, want)
	}
}

func TestCountersCountTrafficAndClearBySelection(t *testing.T) {
	l := newLine(t)
	l.traffic(5)
	want(t, "PortXmitData", xmitData.Get(l.near(mad.Get, mad.AttrPortCounters, 2, nil).Data()), 5*madWords)
	want(t, "an idle port's PortXmitData", xmitData.Get(l.near(mad.Get, mad.AttrPortCounters, 3, nil).Data()), 0)
	want(t, "all ports' PortXmitPkts", xmitPackets.Get(l.near(mad.Get, mad.AttrPortCounters, mad.AllPorts, nil).Data()), 5+2)

	l.near(mad.Set, mad.AttrPortCounters, 2, func(data []byte) { mad.CountersSelect.Set(data, 1<<12) })
	l.traffic(1)
	data := l.near(mad.Get, mad.AttrPortCounters, 2, nil).Data()
	want(t, "the cleared PortXmitData", xmitData.Get(data), madWords)
	want(t, "PortXmitPkts", xmitPackets.Get(data), 6)
	want(t, "the status for port 21", uint64(l.near(mad.Get, mad.AttrPortCounters, 21, nil).Status()), uint64(mad.StatusInvalidValue))
}

func TestNarrowCountersStickAndExtendedOnesGoOn(t *testing.T) {
	l := newLine(t)
	l.Near.Port(2).Counters.XmitOctets = 4 * (math.MaxUint32 - 1)
	l.traffic(1)
	l.Loop.Do(func() {
		for range 300 {
			l.Near.Port(2).Enable()
		}
	})
	narrow, extended := l.near(mad.Get, mad.AttrPortCounters, 2, nil).Data(), l.near(mad.Get, mad.AttrPortCountersExtended, 2, nil).Data()
	want(t, "PortXmitData", xmitData.Get(narrow), math.MaxUint32)
	want(t, "LinkDownedCounter", linkDowned.Get(narrow), 255)
	want(t, "the extended PortXmitData", extendedXmitData.Get(extended), math.MaxUint32-1+madWords)
	want(t, "the extended LinkDownedCounter", extendedDowned.Get(extended), 300)
	want(t, "PortUnicastXmitPkts", extendedUnicast.Get(extended), 1)

	l.near(mad.Set, mad.AttrPortCountersExtended, 2, func(data []byte) { mad.CountersExtendedSelect2.Set(data, 1<<2) })
	want(t, "the cleared LinkDownedCounter", linkDowned.Get(l.near(mad.Get, mad.AttrPortCounters, 2, nil).Data()), 0)
}

func TestSampleCountsOnlyItsInterval(t *testing.T) {
	l := newLine(t)
	start := func(tag uint16) []byte {
		return l.near(mad.Set, mad.AttrSamplesControl, 2, func(data []byte) {
			mad.SamplesStart.Set(data, 1000)
			mad.SamplesInterval.Set(data, 2000)
			mad.SamplesTag.Set(data, tag)
			mad.SamplesSelect(0).Set(data, 1)
			mad.SamplesSelect(4).Set(data, 3)
		}).Data()
	}
	result := func(id mad.Attribute) []byte { return l.near(mad.Get, id, 0, nil).Data() }
	want(t, "the status at first", uint64(mad.SamplesStatus.Get(start(7))), uint64(mad.SampleStarted))
	l.traffic(1)
	l.Loop.Advance(time.Millisecond)
	l.traffic(3)
	want(t, "the tag after a second start", uint64(mad.SamplesTag.Get(start(8))), 7)
	want(t, "the status meanwhile", uint64(mad.ResultStatus.Get(result(mad.AttrSamplesResult))), uint64(mad.SampleRunning))
	l.Loop.Advance(2 * time.Millisecond)
	l.traffic(1)
	data := result(mad.AttrSamplesResult)
	want(t, "the status at last", uint64(mad.ResultStatus.Get(data)), uint64(mad.SampleDone))
	want(t, "the sampled data", mad.ResultCounter(0).Uint(data), 3*madWords)
	want(t, "the sampled packets", mad.ResultExtendedCounter(4).Uint(result(mad.AttrSamplesResultExtended)), 3)
}
