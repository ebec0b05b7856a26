package sa_test

import (
	"strings"
	"testing"

	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/wire"
)

func TestAPortSlowerThanAGroupMayNotJoinIt(t *testing.T) {
	f := newFixture(t)
	request := mad.MCMemberRecord{MGID: mad.BroadcastMGID(wire.DefaultPKey), PortGID: f.gid("b:1"), JoinState: mad.JoinFull}
	const components = mad.MemberMGID | mad.MemberPortGID | mad.MemberJoinState
	f.At("b:1").Rate = wire.Rate{Width: wire.Width1x, Speed: wire.DDR}
	f.ask("b:1", mad.Set, mad.AttrMCMemberRecord, &request, components, mad.StatusInvalidRequest)
	entries := f.Fabric.Why.Entries()
	if len(entries) != 1 || !strings.Contains(entries[0].Text, "rate is 10 Gb/s, and its link runs at only 5") {
		t.Errorf("the explanations are %v", entries)
	}
	f.At("b:1").Rate.Speed = wire.QDR
	f.ask("b:1", mad.Set, mad.AttrMCMemberRecord, &request, components, mad.StatusOK)
}
