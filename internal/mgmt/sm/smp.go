package sm

import (
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/mgmt/agent"
)

// Serve has the manager answer SMInfo, and respond to each trap with a TrapRepress (trap_rcv_process_request).
// It reads the fabric directly, so it needs nothing from the trap.
func (m *Manager) Serve(l *agent.Layer) {
	answer := func(request *agent.Message) bool {
		smp := request.MAD
		if !m.IsSMPort(request.Port) {
			return false
		}
		method := smp.Method()
		switch {
		case method == mad.Trap:
			l.Reply(request, mad.StatusOK)
		case method == mad.Get && smp.Attribute() == mad.AttrSMInfo:
			m.SMInfo(request.Port, smp.Data())
			l.Reply(request, mad.StatusOK)
		default:
			return false
		}
		return true
	}
	l.IsManagerPort = m.IsSMPort
	l.Serve(mad.ClassSubnLIDRouted, answer)
	l.Serve(mad.ClassSubnDirectedRoute, answer)
}

// IsSMPort reports whether the built-in manager answers on a port.
func (m *Manager) IsSMPort(p *fabric.Port) bool {
	s := m.Subnet(p)
	return s != nil && s.SMPort == p
}

// SMInfo writes the SMInfo of the manager on a port: master, at the lowest priority, with no SM_Key
// (smi_rcv_process_get_request).
func (m *Manager) SMInfo(smPort *fabric.Port, data []byte) {
	m.actCount++
	clear(data)
	mad.SMInfoGUID.Set(data, smPort.GUID)
	mad.SMInfoActCount.Set(data, m.actCount)
	mad.SMInfoState.Set(data, mad.SMMaster)
}
