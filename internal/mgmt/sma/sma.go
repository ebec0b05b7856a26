// Package sma is the subnet management agent of every node: it answers and
// applies SMPs, guards them with the M_Key, and raises traps.
//
// On most adapters the SMA is firmware. The qib driver has it in software, so the rules follow that: a name
// such as process_subn is a function of Linux 6.12's drivers/infiniband/hw/qib/qib_mad.c. Linux has no SMA for
// a switch, so those attributes follow the layouts in OpenSM's ib_types.h.
package sma

import (
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/mgmt/agent"
)

// Agents are the subnet management agents of one fabric.
type Agents struct {
	// OnSM, if set, is told of every SetIsSM, even one that changes nothing.
	OnSM func(p *fabric.Port, isSM bool)

	layer   *agent.Layer
	nodes   []*nodeState // by Node.Index, made on first use
	lastTID mad.TID

	fullTables []tableKind // those that have been explained
}

// nodeState is what only management knows of a node. The rest is in the fabric.
type nodeState struct {
	ports                  []portState
	switchStored           [len(storedSwitchFields)]uint8
	portStateChangeCleared bool // a manager has cleared PortStateChange since the last change
}

type portState struct {
	linkDownDefault uint8     // 0 until it is set; it changes nothing
	security        *security // nil until an end port has an M_Key, a violation or a trap
}

// New starts the agents. Call it once the fabric has its nodes and rates.
func New(l *agent.Layer) *Agents {
	f := l.Fabric
	s := &Agents{layer: l, nodes: make([]*nodeState, len(f.Nodes))}
	for _, n := range f.Nodes {
		initCapabilityMasks(n)
	}
	if !f.Has(fabric.InfiniBand) {
		return s
	}
	l.Intercept(mad.ClassSubnLIDRouted, s.receive)
	l.Intercept(mad.ClassSubnDirectedRoute, s.receive)
	f.Listen(s.portChanged)
	f.ListenForViolations(s.keyViolated)
	return s
}

func (s *Agents) node(n *fabric.Node) *nodeState {
	if s.nodes[n.Index] == nil {
		s.nodes[n.Index] = &nodeState{ports: make([]portState, len(n.Ports))}
	}
	return s.nodes[n.Index]
}

func (s *Agents) port(p *fabric.Port) *portState { return &s.node(p.Node).ports[p.Num] }

// An access reads an attribute into data, or applies data to the node that via belongs to.
type access func(s *Agents, via *fabric.Port, modifier uint32, data []byte) mad.Status

type attribute struct {
	get, set   access
	switchOnly bool
}

var attributes = map[mad.Attribute]attribute{
	mad.AttrNodeDescription:  {get: (*Agents).getNodeDescription},
	mad.AttrNodeInfo:         {get: (*Agents).getNodeInfo},
	mad.AttrPortInfo:         {get: (*Agents).getPortInfo, set: (*Agents).setPortInfo},
	mad.AttrPortInfoExtended: {get: (*Agents).getPortInfoExtended},
	mad.AttrMellanoxPortInfo: {get: (*Agents).getMellanoxPortInfo, set: (*Agents).setMellanoxPortInfo},
	mad.AttrGUIDInfo:         {get: (*Agents).getGUIDInfo, set: (*Agents).setGUIDInfo},
	mad.AttrPKeyTable:        {get: (*Agents).getPKeyTable, set: (*Agents).setPKeyTable},
	mad.AttrSL2VLTable:       {get: (*Agents).getSL2VL, set: (*Agents).setSL2VL},
	mad.AttrVLArbitration:    {get: (*Agents).getVLArb, set: (*Agents).setVLArb},
	mad.AttrSwitchInfo:       {get: (*Agents).getSwitchInfo, set: (*Agents).setSwitchInfo, switchOnly: true},
	mad.AttrLFT:              {get: (*Agents).getLFT, set: (*Agents).setLFT, switchOnly: true},
	mad.AttrMFT:              {get: (*Agents).getMFT, set: (*Agents).setMFT, switchOnly: true},
}

// Get writes an attribute into mad.SMPDataLen bytes of data, as if an SMP had
// asked for it by way of a port. It checks no M_Key, and reveals none.
func (s *Agents) Get(via *fabric.Port, id mad.Attribute, modifier uint32, data []byte) mad.Status {
	clear(data[:mad.SMPDataLen])
	a := attributes[id]
	if a.get == nil || a.switchOnly && via.Node.Kind != fabric.Switch {
		return mad.StatusUnsupportedAttribute
	}
	return a.get(s, via, modifier, data)
}

// Set applies an attribute, and then replaces data as Get does. An invalid Set changes nothing, whereas
// subn_set_portinfo still applies the valid fields.
func (s *Agents) Set(via *fabric.Port, id mad.Attribute, modifier uint32, data []byte) mad.Status {
	a := attributes[id]
	if a.set == nil || a.switchOnly && via.Node.Kind != fabric.Switch {
		return mad.StatusUnsupportedAttribute
	}
	status := a.set(s, via, modifier, data)
	clear(data[:mad.SMPDataLen])
	a.get(s, via, modifier, data)
	return status
}

// SetIsSM says in an end port's capability mask whether a subnet manager runs there.
func (s *Agents) SetIsSM(p *fabric.Port, isSM bool) {
	if isSM != (p.CapabilityMask&mad.CapIsSM != 0) {
		p.CapabilityMask ^= mad.CapIsSM
		p.DispatchEvent(fabric.CapabilitiesChanged)
	}
	if s.OnSM != nil {
		s.OnSM(p, isSM)
	}
}

// receive sees every SMP before any agent. As in process_subn, it checks the class version and then the M_Key.
// It leaves responses and traps to the subnet manager, and SMInfo too if the port has IsSM set.
func (s *Agents) receive(m *agent.Message) bool {
	smp := m.MAD
	method := smp.Method()
	switch {
	case method != mad.Get && method != mad.Set && method != mad.TrapRepress:
		return false
	case smp.ClassVersion() != mad.SMPVersion:
		if method != mad.TrapRepress {
			s.layer.Reply(m, mad.StatusBadVersion)
		}
	case !s.checkMKeys(m):
		// An M_Key violation gets no response.
	case method == mad.TrapRepress:
		return s.repressTrap(m.Port, smp.TID())
	case smp.Attribute() == mad.AttrSMInfo && m.Port.CapabilityMask&mad.CapIsSM != 0:
		return false
	default:
		s.layer.Reply(m, s.process(m))
	}
	return true
}

// process runs a Get or Set. The response to a PortInfo shows the M_Key if that is allowed, and keeps the
// ClientReregister bit (o14-12.2.1, as subn_set_portinfo quotes it).
func (s *Agents) process(m *agent.Message) mad.Status {
	smp, data := m.MAD, m.MAD.Data()
	operation := s.Get
	if smp.Method() == mad.Set {
		operation = s.Set
	}
	if smp.Attribute() != mad.AttrPortInfo {
		return operation(m.Via, smp.Attribute(), smp.Modifier(), data)
	}
	reregister := smp.Method() == mad.Set && mad.PortClientReregister.Get(data)
	status := operation(m.Via, mad.AttrPortInfo, smp.Modifier(), data)
	if p := m.Via.Select(fabric.PortNum(smp.Modifier())); p != nil && p == p.EndPort() {
		mad.PortMKey.Set(data, s.port(p).security.visibleMKey(smp))
		mad.PortClientReregister.Set(data, reregister)
	}
	return status
}
