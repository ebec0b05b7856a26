package sa_test

import (
	"testing"
	"time"

	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/wire"
)

func TestClientRepeatsItsRequestsAsOftenAsLinux(t *testing.T) {
	f := newFixture(t)
	port, sent := f.At("b:1"), 0
	member := f.SA.Join(port, *f.membership("b:1"), toCreate, func(mad.MCMemberRecord, error) {})
	f.RunPending()
	port.Tap = func(*wire.Train) { sent++ }

	if _, err := f.SA.PathRecord(port, mad.PathRecord{}, 0, time.Second, func(mad.PathRecord, error) {}); err != nil {
		t.Fatal(err)
	}
	f.Fabric.Loop.Advance(time.Second)
	if sent != 11 {
		t.Errorf("a query was sent %d times within its timeout", sent)
	}
	sent = 0
	member.Leave()
	f.Fabric.Loop.Advance(time.Minute)
	if sent != 4*11 {
		t.Errorf("a leave was sent %d times", sent)
	}
}
