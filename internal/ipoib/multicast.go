package ipoib

import (
	"errors"
	"fmt"
	"time"

	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/inet"
	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/mgmt/saclient"
	"github.com/softib/softib/internal/wire"
)

const (
	// maxGroups bounds an interface's groups of each kind: those that it receives, and those that it only sends to.
	maxGroups = 1024
	// A failed join is tried again after firstBackoff, and then twice as late each time (IPOIB_MAX_BACKOFF_SECONDS).
	firstBackoff, maxBackoff = 2 * time.Second, 16 * time.Second
	// sendOnlyLife is how long a group that is only sent to outlasts its latest packet (__ipoib_reap_neigh).
	sendOnlyLife = time.Minute

	// The components are those of ipoib_mcast_join. Any group but the broadcast group takes that one's properties.
	broadcastComponents = mad.MemberMGID | mad.MemberPortGID | mad.MemberPKey | mad.MemberJoinState
	groupComponents     = broadcastComponents | mad.MemberQKey | mad.MemberMTUSelector | mad.MemberMTU | mad.MemberTrafficClass |
		mad.MemberRateSelector | mad.MemberRate | mad.MemberSL | mad.MemberFlowLabel | mad.MemberHopLimit
)

// group is an interface's place in a multicast group, like struct ipoib_mcast.
type group struct {
	mgid       wire.GID
	isSendOnly bool
	membership *saclient.Membership // nil unless it is joining or has joined
	isJoined   bool
	record     mad.MCMemberRecord
	waiting    queue
	backoff    time.Duration
	lastSend   loop.Time
	timer      loop.Timer // the next try, or once a send-only group is joined, its end
}

// isJoined reports whether the interface has the broadcast group's properties, which all else needs.
func (i *Interface) isJoined() bool { return i.broadcast != nil && i.broadcast.isJoined }

// updateGroups joins the groups that the stack is in, and leaves the others (ipoib_mcast_restart_task).
func (i *Interface) updateGroups() {
	broadcast := mad.BroadcastMGID(i.pkey)
	wanted := map[wire.GID]bool{broadcast: true}
	for _, own := range i.config.Addresses {
		if own.Addr().Is6() { // a stack that does no neighbour discovery does not join these
			wanted[mgidOf(solicitedNode(own.Addr()), i.pkey)] = true
		}
	}
	for _, address := range i.config.Groups {
		wanted[mgidOf(address, i.pkey)] = true
	}
	receiving := 0
	for _, g := range i.groups {
		if !g.isSendOnly && !wanted[g.mgid] {
			i.removeGroup(g)
		} else if !g.isSendOnly {
			receiving++
		}
	}
	if i.broadcast == nil {
		i.broadcast = i.addGroup(broadcast, false)
		i.join(i.broadcast)
	}
	for _, mgid := range sortedGIDs(wanted) {
		old := i.groups[mgid]
		if old != nil && !old.isSendOnly {
			continue
		}
		if receiving >= maxGroups {
			i.Warn("it receives only %d multicast groups, and its programs have joined more", maxGroups)
			return
		}
		receiving++
		var waiting queue
		if old != nil {
			waiting, old.waiting = old.waiting, queue{}
			i.removeGroup(old)
		}
		g := i.addGroup(mgid, false)
		g.waiting = waiting
		i.join(g)
	}
}

func (i *Interface) addGroup(mgid wire.GID, isSendOnly bool) *group {
	g := &group{mgid: mgid, isSendOnly: isSendOnly}
	g.timer.Fire = func() { i.groupTimerFired(g) }
	i.groups[mgid] = g
	return g
}

func (i *Interface) removeGroup(g *group) {
	if g.membership != nil {
		g.membership.Leave()
	}
	i.qp.DetachMulticast(g.mgid)
	i.loop.Stop(&g.timer)
	i.drain(&g.waiting)
	delete(i.groups, g.mgid)
}

// join follows ipoib_mcast_join. Other groups wait for the broadcast group.
func (i *Interface) join(g *group) {
	request, components := mad.MCMemberRecord{}, broadcastComponents
	if g != i.broadcast {
		if !i.isJoined() {
			return
		}
		b := &i.broadcast.record
		components = groupComponents
		request = mad.MCMemberRecord{
			QKey: b.QKey, MTUSelector: mad.Exactly, MTU: b.MTU, TrafficClass: b.TrafficClass,
			RateSelector: mad.Exactly, Rate: b.Rate, SL: b.SL, FlowLabel: b.FlowLabel, HopLimit: b.HopLimit,
		}
	}
	request.MGID, request.PortGID, request.PKey, request.JoinState = g.mgid, i.gid(), i.pkey, mad.JoinFull
	if g.isSendOnly {
		request.JoinState = mad.JoinSendOnlyFull
	}
	g.membership = i.driver.sa.Join(i.port, request, components, func(record mad.MCMemberRecord, err error) {
		if err == nil && (!record.MTU.Valid() || !record.MLID.IsMulticast()) {
			g.membership.Leave()
			err = errors.New("the subnet administrator's answer has no valid MTU or multicast LID")
		}
		if err != nil {
			i.failJoin(g, err)
		} else {
			i.finishJoin(g, record)
		}
	})
}

// finishJoin follows ipoib_mcast_join_finish.
func (i *Interface) finishJoin(g *group, record mad.MCMemberRecord) {
	g.record, g.isJoined, g.backoff = record, true, 0
	if g.isSendOnly {
		i.loop.Set(&g.timer, sendOnlyLife)
	} else {
		i.qp.AttachMulticast(g.mgid)
	}
	if g == i.broadcast {
		i.finishBroadcastJoin()
	}
	for _, out := range i.drain(&g.waiting) {
		i.sendToGroup(g.mgid, out)
	}
}

// finishBroadcastJoin brings the carrier up, and starts all that has waited.
func (i *Interface) finishBroadcastJoin() {
	record := &i.broadcast.record
	i.qp.Start(uint16(i.pkeyIndex), record.QKey)
	i.groupMTU = record.MTU.Bytes() - inet.IPoIBHeaderLen
	i.applyMTU()
	i.setCarrier(true)
	for _, mgid := range sortedGIDs(i.groups) {
		g := i.groups[mgid]
		if g.membership == nil {
			i.join(g)
		}
	}
	for _, dgid := range sortedGIDs(i.paths) {
		i.queryPath(i.paths[dgid])
	}
}

// failJoin follows ipoib_mcast_join_complete, which tries a send-only join twice.
func (i *Interface) failJoin(g *group, err error) {
	g.membership = nil
	if errors.Is(err, saclient.ErrMembershipReset) {
		i.HandleEvent(adapter.ClientReregister)
		return
	}
	if g == i.broadcast {
		i.Warn("it has no carrier, since it cannot join the broadcast group %v of partition %v: %v", g.mgid, i.pkey, err)
		i.setCarrier(false)
	} else {
		i.Warn("it cannot join the multicast group %v: %v", g.mgid, err)
	}
	if g.isSendOnly && g.backoff > 0 {
		i.removeGroup(g)
		return
	}
	g.backoff = min(max(2*g.backoff, firstBackoff), maxBackoff)
	i.loop.Set(&g.timer, g.backoff)
}

func (i *Interface) groupTimerFired(g *group) {
	idle := i.loop.Now().Sub(g.lastSend)
	switch {
	case !g.isJoined:
		i.join(g)
	case idle < sendOnlyLife:
		i.loop.Set(&g.timer, sendOnlyLife-idle)
	default:
		i.removeGroup(g)
	}
}

// sendToGroup follows ipoib_mcast_send.
func (i *Interface) sendToGroup(mgid wire.GID, out outgoing) {
	g := i.groups[mgid]
	if g == nil && len(i.groups) >= 2*maxGroups {
		i.RecordDrop(fmt.Sprintf("the interface is in %d multicast groups, which is its limit", len(i.groups)))
		return
	}
	if g == nil {
		g = i.addGroup(mgid, true)
		i.join(g)
	}
	g.lastSend = i.loop.Now()
	if !g.isJoined {
		i.enqueueForSA(&g.waiting, out)
		return
	}
	r := &g.record
	out.qpn = wire.MulticastQPN
	i.send(&adapter.AHAttr{
		Port: i.port.Num, DLID: r.MLID, SL: r.SL,
		Global: true, DGID: mgid, FlowLabel: r.FlowLabel, HopLimit: r.HopLimit, TrafficClass: r.TrafficClass,
	}, out)
}
