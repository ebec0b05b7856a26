package sma

import (
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/mgmt/agent"
)

// This file has the agent as a card's firmware, to which a guest's driver passes the SMPs that it has received.

// Execute runs a Get, Set or TrapRepress, and leaves the attribute in its data. With checksMKey it does
// nothing for an SMP that has the wrong M_Key, and admitted is false.
func (s *Agents) Execute(m *agent.Message, checksMKey bool) (_ mad.Status, admitted bool) {
	method := m.MAD.Method()
	switch {
	case m.MAD.ClassVersion() != mad.SMPVersion:
		return mad.StatusBadVersion, true
	case method != mad.Get && method != mad.Set && method != mad.TrapRepress:
		return mad.StatusUnsupportedMethod, true
	case checksMKey && !s.checkMKeys(m):
		return 0, false
	case method == mad.TrapRepress:
		s.repressTrap(m.Port, m.MAD.TID())
		return mad.StatusOK, true
	}
	return s.process(m), true
}

// ClearQKeyViolations restarts PortInfo's count of bad Q_Keys.
func (s *Agents) ClearQKeyViolations(end *fabric.Port) {
	s.security(end).clearedQKeys = end.Counters.QKeyViolations
}

// ForgetManager does what a reset of the card does to an end port: it loses its subnet manager, its
// M_Key and the traps that it has not had repressed. It keeps its LID, which a manager would give it again.
func (s *Agents) ForgetManager(end *fabric.Port) {
	g := s.security(end)
	for _, t := range g.traps {
		end.Node.Fabric.Loop.Stop(&t.timer)
	}
	*g = security{clearedPKeys: end.Counters.PKeyViolations, clearedQKeys: end.Counters.QKeyViolations}
	end.SMLID, end.SMSL = 0, 0
}
