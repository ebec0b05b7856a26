package sma_test

import (
	"bytes"
	"testing"
	"time"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/mad"
)

// The offsets in these tests are those of OpenSM's ib_mad_notice_attr_t, whose details begin at byte 10.

func TestAThresholdsTrapNamesItsPortAndComesAtALimitedRate(t *testing.T) {
	m := newManager(t)
	edge := m.B.Peer
	overrun := func() { edge.AddErrors(&edge.Counters.BufferOverruns, 1) }
	m.Loop.Do(overrun)
	trap := m.want(mad.TrapBufferOverrun)
	if got, want := trap.Data()[10:15], []byte{0, 0, 0, 3, byte(edge.Num)}; !bytes.Equal(got, want) {
		t.Errorf("the details are %x, want %x", got, want)
	}
	m.repress(trap)
	for range 100 {
		m.Loop.Do(overrun)
	}
	m.Loop.Advance(1100 * time.Millisecond)
	m.repress(m.want(mad.TrapBufferOverrun))
	m.Loop.Advance(time.Hour)
	if len(m.traps) != 0 {
		t.Errorf("%d traps came after the repress", len(m.traps))
	}
}

func TestTrap144HasAllTheChangesThatWereNotRepressed(t *testing.T) {
	m := newManager(t)
	m.Loop.Do(func() {
		m.B.DispatchEvent(fabric.EnabledWidthsChanged)
		m.B.DispatchEvent(fabric.EnabledSpeedsChanged)
	})
	const otherLocalChanges, widthAndSpeed = 1, 0x02 | 0x04
	notice := m.want(mad.TrapLocalChange).Data()
	if notice[15] != otherLocalChanges || notice[21] != widthAndSpeed {
		t.Errorf("the notice is %x", notice)
	}
}
