package sma

import (
	"fmt"
	"math"
	"time"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/mgmt/agent"
)

// The M_Key protection levels. A Set needs the key at every level.
const (
	revealKey  = 0 // anyone may Get, and so learn the key
	hideKey    = 1 // anyone may Get, but the key reads as 0
	protectGet = 2 // and 3
)

// guard is an end port's M_Key, its counts of bad keys, and its traps.
type guard struct {
	key        uint64
	protection uint8
	lease      uint16    // seconds; 0 is for ever
	leaseEnd   loop.Time // 0 unless a violation has started the countdown

	badMKeys                   uint64
	clearedPKeys, clearedQKeys uint64 // the fabric's counts when a manager last cleared them

	traps []*trap
}

func (s *Agents) guard(end *fabric.Port) *guard {
	state := s.port(end)
	if state.guard == nil {
		state.guard = new(guard)
	}
	return state.guard
}

// admit checks an SMP's M_Key against the port it came to, and against another
// port of the adapter if it is about that one.
func (s *Agents) admit(m *agent.Message) bool {
	admitted := s.checkKey(m.Port, m)
	if m.MAD.Attribute() == mad.AttrPortInfo {
		if p := m.Via.Select(fabric.PortNum(m.MAD.Modifier())); p != nil && p.EndPort() != m.Port {
			admitted = s.checkKey(p, m) && admitted
		}
	}
	return admitted
}

func (s *Agents) checkKey(end *fabric.Port, m *agent.Message) bool {
	g := s.port(end).guard
	if g == nil || g.key == 0 {
		return true
	}
	now := end.Node.Fabric.Loop.Now()
	if g.leaseEnd != 0 && now >= g.leaseEnd {
		// No manager with the key has come by, so another may now read it and take over.
		g.protection, g.leaseEnd = revealKey, 0
	}
	if mad.MKey.Get(m.MAD) == g.key {
		g.leaseEnd = 0
		return true
	}
	if m.MAD.Method() == mad.Get && g.protection < protectGet {
		return true
	}
	g.badMKeys++
	if g.leaseEnd == 0 && g.lease != 0 {
		g.leaseEnd = now.Add(time.Duration(g.lease) * time.Second)
	}
	m.Blame(fmt.Sprintf("%v is protected by an M_Key, and the SMP had another", end))
	s.raiseBadMKey(end, m)
	return false
}

// keyShownTo returns the M_Key as the response to an admitted SMP shows it.
func (g *guard) keyShownTo(smp mad.MAD) uint64 {
	if g == nil || smp.Method() == mad.Get && g.protection >= hideKey && mad.MKey.Get(smp) != g.key {
		return 0
	}
	return g.key
}

func (s *Agents) putGuard(end *fabric.Port, data []byte) {
	g := s.port(end).guard
	if g == nil {
		g = new(guard)
	}
	sticky := func(n uint64) uint16 { return uint16(min(n, math.MaxUint16)) }
	mad.PortMKeyLease.Set(data, g.lease)
	mad.PortMKeyProtection.Set(data, g.protection)
	mad.PortMKeyViolations.Set(data, sticky(g.badMKeys))
	mad.PortPKeyViolations.Set(data, sticky(end.Counters.PKeyViolations-g.clearedPKeys))
	mad.PortQKeyViolations.Set(data, sticky(end.Counters.QKeyViolations-g.clearedQKeys))
}

func (s *Agents) setGuard(end *fabric.Port, data []byte) {
	key, protection, lease := mad.PortMKey.Get(data), mad.PortMKeyProtection.Get(data), mad.PortMKeyLease.Get(data)
	if s.port(end).guard == nil && key == 0 && protection == 0 && lease == 0 {
		return // a violation would have made one
	}
	g := s.guard(end)
	g.key, g.protection, g.lease = key, protection, lease
	if mad.PortMKeyViolations.Get(data) == 0 {
		g.badMKeys = 0
	}
	if mad.PortPKeyViolations.Get(data) == 0 {
		g.clearedPKeys = end.Counters.PKeyViolations
	}
	if mad.PortQKeyViolations.Get(data) == 0 {
		g.clearedQKeys = end.Counters.QKeyViolations
	}
}
