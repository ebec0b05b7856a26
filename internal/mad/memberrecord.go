package mad

import "github.com/softib/softib/internal/wire"

// MCMemberRecordLen is the size of an MCMemberRecord.
const MCMemberRecordLen = 52

// JoinState is the set of ways in which a port belongs to a multicast group.
type JoinState uint8

// The kinds of membership. A group lives while it has one of the two full kinds.
const (
	JoinFull JoinState = 1 << iota
	JoinNonMember
	JoinSendOnlyNonMember
	JoinSendOnlyFull
)

// An MCMemberRecord describes a multicast group, and one port's place in it.
type MCMemberRecord struct {
	MGID, PortGID    wire.GID
	QKey             wire.QKey
	MLID             wire.LID
	MTUSelector      Selector
	MTU              wire.MTU
	TrafficClass     uint8
	PKey             wire.PKey
	RateSelector     Selector
	Rate             RateCode
	LifetimeSelector Selector
	Lifetime         wire.Timeout
	SL               wire.SL
	FlowLabel        uint32
	HopLimit         uint8
	Scope            uint8
	JoinState        JoinState
	ProxyJoin        bool
}

// The components of an MCMemberRecord.
const (
	MemberMGID ComponentMask = 1 << iota
	MemberPortGID
	MemberQKey
	MemberMLID
	MemberMTUSelector
	MemberMTU
	MemberTrafficClass
	MemberPKey
	MemberRateSelector
	MemberRate
	MemberLifetimeSelector
	MemberLifetime
	MemberSL
	MemberFlowLabel
	MemberHopLimit
	MemberScope
	MemberJoinState
	MemberProxyJoin
)

func (r *MCMemberRecord) walk(c *codec) {
	c.array(r.MGID[:])
	c.array(r.PortGID[:])
	number(c, &r.QKey, 32)
	number(c, &r.MLID, 16)
	number(c, &r.MTUSelector, 2)
	number(c, &r.MTU, 6)
	number(c, &r.TrafficClass, 8)
	number(c, &r.PKey, 16)
	number(c, &r.RateSelector, 2)
	number(c, &r.Rate, 6)
	number(c, &r.LifetimeSelector, 2)
	number(c, &r.Lifetime, 6)
	number(c, &r.SL, 4)
	number(c, &r.FlowLabel, 20)
	number(c, &r.HopLimit, 8)
	number(c, &r.Scope, 4)
	number(c, &r.JoinState, 4)
	c.flag(&r.ProxyJoin)
}

// Encode writes the record into the first MCMemberRecordLen bytes of b, less its reserved bits.
func (r *MCMemberRecord) Encode(b []byte) { r.walk(&codec{bytes: b, writing: true}) }

// DecodeMCMemberRecord reads the first MCMemberRecordLen bytes of b.
func DecodeMCMemberRecord(b []byte) (r MCMemberRecord) {
	r.walk(&codec{bytes: b})
	return r
}

// Mismatch names a property of the group r that does not meet a query, or returns "". It is the counterpart of
// cmp_rec in Linux's multicast.c.
func (r *MCMemberRecord) Mismatch(query *MCMemberRecord, c ComponentMask) string {
	selected := func(selector ComponentMask, s Selector, have, bound int) bool {
		return !c.Has(selector<<1) || c.Selector(selector, s).Admits(have-bound)
	}
	for _, property := range [...]struct {
		name string
		met  bool
	}{
		{"Q_Key", !c.Has(MemberQKey) || r.QKey == query.QKey},
		{"MLID", !c.Has(MemberMLID) || r.MLID == query.MLID},
		{"MTU", selected(MemberMTUSelector, query.MTUSelector, int(r.MTU), int(query.MTU))},
		{"traffic class", !c.Has(MemberTrafficClass) || r.TrafficClass == query.TrafficClass},
		{"P_Key", !c.Has(MemberPKey) || r.PKey.Partition() == query.PKey.Partition()},
		{"rate", selected(MemberRateSelector, query.RateSelector, r.Rate.Megabits(), query.Rate.Megabits())},
		{"packet lifetime", selected(MemberLifetimeSelector, query.LifetimeSelector, int(r.Lifetime), int(query.Lifetime))},
		{"SL", !c.Has(MemberSL) || r.SL == query.SL},
		{"flow label", !c.Has(MemberFlowLabel) || r.FlowLabel == query.FlowLabel},
		{"hop limit", !c.Has(MemberHopLimit) || r.HopLimit == query.HopLimit},
		{"scope", !c.Has(MemberScope) || r.Scope == query.Scope},
	} {
		if !property.met {
			return property.name
		}
	}
	return ""
}

// BroadcastQKey is the Q_Key that OpenSM gives IPoIB's broadcast groups.
const BroadcastQKey wire.QKey = 0x0b1b

// BroadcastMGID names the IPoIB broadcast group of a partition (RFC 4391).
func BroadcastMGID(key wire.PKey) wire.GID {
	key |= wire.FullMember
	return wire.GID{0xff, 0x12, 0x40, 0x1b, byte(key >> 8), byte(key), 12: 0xff, 0xff, 0xff, 0xff}
}
