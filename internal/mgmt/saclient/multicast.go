package saclient

import (
	"container/list"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/wire"
)

// joinTimeout is that of send_join and send_leave.
const joinTimeout = 3 * time.Second

// leaveRetries is how often a group repeats leaves that fail, in all its life (acquire_group, leave_handler).
const leaveRetries = 3

// ErrMembershipReset means that the SA may have forgotten a member, which has to join again.
var ErrMembershipReset = errors.New("the membership was reset")

// Membership is one consumer's share in a port's membership of a group, like struct mcast_member. The SA knows
// only ports, so a port leaves with its last consumer.
type Membership struct {
	// Rejoins makes the member join again by itself after a port event, as IPoIB does. It is then told
	// only if that fails, or gives another MLID.
	Rejoins bool

	group      *group
	request    mad.MCMemberRecord
	components mad.ComponentMask
	done       func(mad.MCMemberRecord, error)
	mlid       wire.LID      // zero until done has reported the join
	element    *list.Element // in the group's active or pending list
}

// group is one port's state in one multicast group, like struct mcast_group. It has one SA query outstanding
// at a time.
type group struct {
	client       *Client
	port         *fabric.Port
	record       mad.MCMemberRecord    // its JoinState is what the administrator holds
	active       list.List             // the members whose join the current SA has accepted
	pending      list.List             // the others, oldest first
	memberCounts map[mad.JoinState]int // how many members have each JoinState
	pkeyIndex    int                   // of the record's P_Key, when the port joined
	busy         bool
	failedLeaves int
	task         loop.Task
}

// Join adds a consumer to the group request.MGID, or if that is zero to a new group that the administrator
// names. done is called with the outcome. If a port event later resets the membership, done is
// called once more with the error. An error ends the membership. A zero MGID never matches
// an existing group (acquire_group).
func (c *Client) Join(port *fabric.Port, request mad.MCMemberRecord, components mad.ComponentMask,
	done func(mad.MCMemberRecord, error)) *Membership {
	var g *group
	known := slices.IndexFunc(c.groups[port], func(g *group) bool { return g.record.MGID == request.MGID })
	if known >= 0 && request.MGID != (wire.GID{}) {
		g = c.groups[port][known]
	} else {
		g = &group{client: c, port: port, record: mad.MCMemberRecord{MGID: request.MGID}, memberCounts: map[mad.JoinState]int{}}
		g.task.Run = g.advance
		c.groups[port] = append(c.groups[port], g)
	}
	m := &Membership{group: g, request: request, components: components, done: done}
	m.element = g.pending.PushBack(m)
	g.memberCounts[request.JoinState]++
	g.schedule()
	return m
}

// Leave ends the membership, or the wait for it. It may be called again.
func (m *Membership) Leave() {
	if g := m.group; g != nil {
		m.group = nil
		g.active.Remove(m.element) // Remove ignores an element of the other list
		g.pending.Remove(m.element)
		g.memberCounts[m.request.JoinState]--
		if g.memberCounts[m.request.JoinState] == 0 {
			delete(g.memberCounts, m.request.JoinState)
		}
		g.schedule()
	}
}

func (m *Membership) fail(err error) {
	if m.group != nil {
		m.Leave()
		m.done(mad.MCMemberRecord{}, err)
	}
}

func (m *Membership) succeed(record mad.MCMemberRecord) {
	g := m.group
	if g == nil {
		return
	}
	m.element = g.active.PushBack(g.pending.Remove(m.element))
	switch {
	case m.mlid == 0:
		m.mlid = record.MLID
		m.done(record, nil)
	case m.mlid != record.MLID:
		m.fail(fmt.Errorf("%w: the group has another multicast LID now", ErrMembershipReset))
	}
}

func (g *group) schedule() { g.client.layer.Fabric.Loop.Schedule(&g.task) }

// advance serves the oldest pending join or, if there is none, leaves the JoinStates that no member has
// (mcast_work_handler, get_leave_state).
func (g *group) advance() {
	if g.busy {
		return
	}
	for element := g.pending.Front(); element != nil; element = element.Next() {
		// A member that must join again waits until its port is Active.
		if m := element.Value.(*Membership); m.mlid == 0 || g.port.State == fabric.Active {
			g.join(m)
			return
		}
	}
	surplus := g.record.JoinState
	for wanted := range g.memberCounts {
		surplus &^= wanted
	}
	if surplus != 0 {
		g.leave(surplus)
	} else if len(g.memberCounts) == 0 {
		groups := g.client.groups
		groups[g.port] = slices.DeleteFunc(groups[g.port], func(other *group) bool { return other == g })
	}
}

// join asks the SA (send_join), unless the port already has the JoinState. Then the request need only match
// the group's record (cmp_rec).
func (g *group) join(m *Membership) {
	if g.record.JoinState != 0 && m.request.JoinState&^g.record.JoinState == 0 {
		g.schedule()
		if property := g.record.Mismatch(&m.request, m.components); property != "" {
			m.fail(fmt.Errorf("group %v has another %s: %w", g.record.MGID, property, StatusError(mad.StatusInvalidRequest)))
		} else {
			m.succeed(g.record)
		}
		return
	}
	g.exchange(mad.Set, &m.request, m.components, func(record mad.MCMemberRecord, err error) {
		if err != nil {
			m.fail(err)
			return
		}
		held := g.record.JoinState | m.request.JoinState
		g.record, g.pkeyIndex = record, g.port.FindPKey(record.PKey|wire.FullMember)
		g.record.JoinState, m.request.MGID = held, record.MGID
		m.succeed(record)
	})
}

// leave follows send_leave.
func (g *group) leave(state mad.JoinState) {
	request := g.record
	request.JoinState = state
	g.record.JoinState &^= state
	g.exchange(mad.Delete, &request, mad.MemberMGID|mad.MemberPortGID|mad.MemberJoinState, func(_ mad.MCMemberRecord, err error) {
		if err != nil && g.failedLeaves < leaveRetries { // nobody is left to tell
			g.failedLeaves++
			g.leave(state)
		}
	})
}

func (g *group) exchange(method mad.Method, request *mad.MCMemberRecord, components mad.ComponentMask, done func(mad.MCMemberRecord, error)) {
	finish := func(record mad.MCMemberRecord, err error) {
		g.busy = false
		g.schedule()
		done(record, err)
	}
	m := newRequest(method, mad.AttrMCMemberRecord, components)
	request.Encode(m.Data())
	g.busy = true
	if _, err := g.client.query(g.port, m, joinTimeout, firstRecord(mad.MCMemberRecordLen, mad.DecodeMCMemberRecord, finish)); err != nil {
		finish(mad.MCMemberRecord{}, err)
	}
}

// resetCauses has the events after which the SA may have forgotten a port (mcast_event_handler).
var resetCauses = map[fabric.Event]string{
	fabric.PortInactive:     "is no longer active",
	fabric.LIDChanged:       "has a new LID",
	fabric.ClientReregister: "was told by the subnet manager to register again",
	fabric.PKeyChanged:      "has the group's P_Key at another index, or not at all",
}

// portChanged fails the port's members, and leaves a new join to their consumers (process_group_error).
func (c *Client) portChanged(port *fabric.Port, e fabric.Event) {
	cause, resets := resetCauses[e]
	for _, g := range slices.Clone(c.groups[port]) {
		switch {
		case e == fabric.PKeyChanged && port.FindPKey(g.record.PKey|wire.FullMember) == g.pkeyIndex:
		case resets:
			g.reset(fmt.Errorf("%w: %v %s", ErrMembershipReset, port, cause))
		case e == fabric.PortActive:
			g.schedule()
		}
	}
}

func (g *group) reset(err error) {
	g.record.JoinState = 0
	g.schedule()
	for g.active.Len() > 0 {
		m := g.active.Back().Value.(*Membership)
		if !m.Rejoins {
			m.fail(err)
			continue
		}
		g.active.Remove(m.element)
		m.element = g.pending.PushFront(m)
	}
}
