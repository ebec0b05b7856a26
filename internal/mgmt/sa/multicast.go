package sa

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/mgmt/sm"
	"github.com/softib/softib/internal/mgmt/sma"
	"github.com/softib/softib/internal/why"
	"github.com/softib/softib/internal/wire"
)

const (
	linkLocalScope = 2

	joinComponents   = mad.MemberPortGID | mad.MemberJoinState
	createComponents = mad.MemberQKey | mad.MemberPKey | mad.MemberSL | mad.MemberFlowLabel | mad.MemberTrafficClass

	fullMemberStates = mad.JoinFull | mad.JoinSendOnlyFull
	receivingStates  = mad.JoinFull | mad.JoinNonMember
)

type group struct {
	mad.MCMemberRecord // with no port
	members            []member
	wellKnown          bool
}

type member struct {
	port  *fabric.Port
	gid   wire.GID
	state mad.JoinState
}

// addBroadcastGroup creates a partition's IPoIB broadcast group, from which rdma_cm takes the properties of
// its own groups. It has the properties that OpenSM gives the default partition's (prtn_make_default).
func (a *administrator) addBroadcastGroup(key wire.PKey) {
	if mgid := mad.BroadcastMGID(key); key.Partition() != 0 && a.byMGID[mgid] == nil {
		g := a.addGroup(mad.MCMemberRecord{
			MGID: mgid, QKey: mad.BroadcastQKey, PKey: key | wire.FullMember, Scope: linkLocalScope,
			MTU: wire.MTU2048, Rate: mad.Rate10G, Lifetime: sm.SubnetTimeout,
		})
		if g != nil {
			g.wellKnown = true
		}
	}
}

// addGroup gives a new group the lowest free MLID. It returns nil if there is none. Its selectors are all
// "exactly" (mcmr_rcv_create_new_mgrp).
func (a *administrator) addGroup(record mad.MCMemberRecord) *group {
	free := slices.Index(a.groups, nil)
	if free < 0 {
		free = len(a.groups)
		if free == sma.MFTCap {
			return nil
		}
		a.groups = append(a.groups, nil)
	}
	record.MLID = wire.FirstMulticastLID + wire.LID(free)
	record.MTUSelector, record.RateSelector, record.LifetimeSelector = mad.Exactly, mad.Exactly, mad.Exactly
	g := &group{MCMemberRecord: record}
	a.groups[free], a.byMGID[g.MGID] = g, g
	return g
}

// update routes a group whose members have changed. When the last full member leaves, the group is deleted
// unless it is well known (osm_mgrp_cleanup).
func (a *administrator) update(g *group) {
	g.members = slices.DeleteFunc(g.members, func(m member) bool { return m.state == 0 })
	if !g.wellKnown && !slices.ContainsFunc(g.members, func(m member) bool { return m.state&fullMemberStates != 0 }) {
		g.members = nil
		a.groups[g.MLID-wire.FirstMulticastLID] = nil
		delete(a.byMGID, g.MGID)
	}
	routed := make([]sm.Member, len(g.members))
	for i, m := range g.members {
		routed[i] = sm.Member{Port: m.port, Receives: m.state&receivingStates != 0}
	}
	a.manager.SetGroup(g.MLID, routed)
}

func (g *group) member(gid wire.GID) *member {
	if i := slices.IndexFunc(g.members, func(m member) bool { return m.gid == gid }); i >= 0 {
		return &g.members[i]
	}
	return nil
}

func (g *group) addRecord(q *query, m member) {
	record := g.MCMemberRecord
	record.PortGID, record.JoinState = m.gid, m.state
	record.Encode(q.record)
	q.addIfMatches()
}

// validateMember checks a join or a leave, and returns the port that it is for. It needs PortGID and JoinState
// (check_join_comp_mask). The requester must be that port: OpenSM's proxy joins are not supported.
func (a *administrator) validateMember(q *query, want *mad.MCMemberRecord) (*fabric.Port, mad.Status) {
	if !q.components.Has(joinComponents) {
		return nil, mad.StatusInsufficientComponents
	}
	p := a.portWithGID(q, want.PortGID)
	switch {
	case p == nil:
		return nil, mad.StatusInvalidGID
	case want.JoinState == 0 || !p.HasLID(q.request.From.LID):
		return nil, mad.StatusInvalidRequest
	}
	return p, mad.StatusOK
}

// join follows mcmr_rcv_join_mgrp. To join an existing group, the request must match it (o15-0.2.4, as quoted
// there), and the port must be in its partition and able to carry it.
func (a *administrator) join(q *query) mad.Status {
	want := mad.DecodeMCMemberRecord(q.template)
	p, status := a.validateMember(q, &want)
	if status != mad.StatusOK {
		return status
	}
	if !q.components.Has(mad.MemberMGID) {
		want.MGID = wire.GID{}
	}
	g := a.byMGID[want.MGID]
	if g == nil {
		g, status = a.create(q, &want, p)
		if status != mad.StatusOK {
			return status
		}
	} else if g.Mismatch(&want, q.components) != "" || p.FindPKey(g.PKey|wire.FullMember) < 0 || !a.canCarry(p, g) {
		return mad.StatusInvalidRequest
	}
	if g.member(want.PortGID) == nil {
		g.members = append(g.members, member{port: p, gid: want.PortGID})
	}
	m := g.member(want.PortGID)
	m.state |= want.JoinState
	g.addRecord(q, *m)
	a.update(g)
	return mad.StatusOK
}

// canCarry reports whether a port's link has a group's MTU and rate (validate_port_caps). The SA's answer
// cannot say what is wrong, so a refusal is explained here.
func (a *administrator) canCarry(p *fabric.Port, g *group) bool {
	var lack string
	switch {
	case g.MTU > p.MTU:
		lack = fmt.Sprintf("the group's MTU is %d, and its link's only %d", g.MTU.Bytes(), p.MTU.Bytes())
	case g.Rate.Megabits() > p.Rate.Megabits():
		lack = fmt.Sprintf("the group's rate is %g Gb/s, and its link runs at only %g", float64(g.Rate.Megabits())/1000, float64(p.Rate.Megabits())/1000)
	default:
		return true
	}
	a.layer.Fabric.Why.Record(nil, why.Warning, 0, fmt.Sprintf("%v may not join the multicast group %v: %s", p, g.MGID, lack))
	return false
}

// create follows mcmr_rcv_join_mgrp and mcmr_rcv_create_new_mgrp: only a full member creates a group, with the
// components of check_create_comp_mask. The MTU and rate are the best that the port and the selectors allow
// (mgrp_request_is_realizable). The scope and the packet lifetime are those of the request, whatever its components.
func (a *administrator) create(q *query, want *mad.MCMemberRecord, p *fabric.Port) (*group, mad.Status) {
	c, named := q.components, want.MGID != wire.GID{}
	switch {
	case want.JoinState&fullMemberStates == 0, named && want.MGID[0] != 0xff:
		return nil, mad.StatusInvalidRequest
	case !c.Has(createComponents):
		return nil, mad.StatusInsufficientComponents
	case p.FindPKey(want.PKey|wire.FullMember) < 0:
		return nil, mad.StatusInvalidRequest
	}
	record := mad.MCMemberRecord{
		MGID: want.MGID, QKey: want.QKey, PKey: want.PKey, SL: want.SL, FlowLabel: want.FlowLabel,
		TrafficClass: want.TrafficClass, Scope: want.Scope, Lifetime: want.Lifetime,
	}
	pick(c, mad.MemberHopLimit, &record.HopLimit, want.HopLimit)
	if !named {
		scope := uint8(linkLocalScope)
		pick(c, mad.MemberScope, &scope, want.Scope)
		record.MGID = a.newMGID(scope, p.Prefix)
	}

	var hasMTU, hasRate bool
	limits := limitsOf(p)
	record.MTU, hasMTU = choose(c, mad.MemberMTUSelector, want.MTUSelector, want.MTU, ordinal, limits.mtus())
	record.Rate, hasRate = choose(c, mad.MemberRateSelector, want.RateSelector, want.Rate, mad.RateCode.Megabits, limits.rates())
	if !hasMTU || !hasRate {
		return nil, mad.StatusInvalidRequest
	}
	if g := a.addGroup(record); g != nil {
		return g, mad.StatusOK
	}
	return nil, mad.StatusNoResources
}

// newMGID returns an unused MGID with the signature 0xa01b, which marks those that an SA assigns
// (build_new_mgid).
func (a *administrator) newMGID(scope uint8, prefix wire.SubnetPrefix) wire.GID {
	mgid := wire.GID{0xff, 0x10 | scope, 0xa0, 0x1b}
	binary.BigEndian.PutUint64(mgid[4:], uint64(prefix))
	for {
		a.lastMGID++
		binary.BigEndian.PutUint32(mgid[12:], a.lastMGID)
		if a.byMGID[mgid] == nil {
			return mgid
		}
	}
}

// leave follows mcmr_rcv_leave_mgrp and validate_delete.
func (a *administrator) leave(q *query) mad.Status {
	want := mad.DecodeMCMemberRecord(q.template)
	if !q.components.Has(mad.MemberMGID) {
		return mad.StatusInsufficientComponents
	}
	if _, status := a.validateMember(q, &want); status != mad.StatusOK {
		return status
	}
	g := a.byMGID[want.MGID]
	if g == nil {
		return mad.StatusInvalidRequest
	}
	m := g.member(want.PortGID)
	if m == nil || want.JoinState&^m.state != 0 { // the port must have every JoinState that it leaves
		return mad.StatusInvalidRequest
	}
	m.state &^= want.JoinState
	g.addRecord(q, *m)
	a.update(g)
	return mad.StatusOK
}

// leaveAll removes a port from every group, when it has gone (drop_mgr_remove_port) or was told to reregister.
func (a *administrator) leaveAll(p *fabric.Port) {
	for _, g := range a.groups {
		if g == nil {
			continue
		}
		before := len(g.members)
		g.members = slices.DeleteFunc(g.members, func(m member) bool { return m.port == p })
		if len(g.members) < before {
			a.update(g)
		}
	}
}

// listMembers gives a record for each group, or one for each member if the query names a port or carries an
// SM_Key (mcmr_by_comp_mask).
func (a *administrator) listMembers(q *query) mad.Status {
	c, want := q.components, mad.DecodeMCMemberRecord(q.template)
	ofMembers := c&joinComponents != 0
	for _, g := range a.groups {
		switch {
		case g == nil || c.Has(mad.MemberMGID) && g.MGID != want.MGID || g.Mismatch(&want, c) != "":
		case ofMembers || mad.SASMKey.Get(q.request.MAD) != 0 && len(g.members) > 0:
			for _, m := range g.members {
				if (!c.Has(mad.MemberPortGID) || m.gid == want.PortGID) && (!c.Has(mad.MemberJoinState) || m.state&want.JoinState != 0) {
					g.addRecord(q, m)
				}
			}
		default:
			g.addRecord(q, member{})
		}
	}
	return mad.StatusOK
}
