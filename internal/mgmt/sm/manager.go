// Package sm is the built-in subnet manager. It reads the fabric and writes its
// tables directly, with no management packets, and answers as a manager does.
//
// Each connected part of the fabric is a subnet with the manager on its first
// switch. A subnet in which a program runs a manager is left to that program.
//
// A name such as lid_mgr_get_port_lid is a function of OpenSM.
package sm

import (
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/topology"
	"github.com/softib/softib/internal/wire"
)

// SubnetTimeout bounds a packet's life. It is OSM_DEFAULT_SUBNET_TIMEOUT, about a second.
const SubnetTimeout wire.Timeout = 18

// Config is what a manager starts with.
type Config struct {
	Partitions []topology.Partition
	// Progress, if set, is told how far the first routing has come.
	Progress func(done, total int)
}

// A Manager keeps a fabric's ports Active and its tables right. On RoCE it
// fills the hidden tables that stand in for Ethernet's.
type Manager struct {
	fabric     *fabric.Fabric
	partitions []topology.Partition

	graph       graph
	subnets     []*Subnet
	externalSMs map[*fabric.Port]bool // where programs run managers
	byLID       []*fabric.Port        // by LID, among the managed ports
	router      router
	uplinks     []*fabric.Port // by switch, in the trees that multicast follows
	groups      map[wire.LID]*group

	task               loop.Task
	sweeping           bool
	switchLinksChanged bool // since the last sweep
	actCount           uint32
}

// New brings a fabric up before it returns, and then follows its changes.
func New(f *fabric.Fabric, c Config) *Manager {
	m := &Manager{
		fabric: f, partitions: c.Partitions, switchLinksChanged: true,
		externalSMs: map[*fabric.Port]bool{}, groups: map[wire.LID]*group{},
	}
	m.task.Run = m.Sweep
	m.router.progress = c.Progress
	m.applyPartitions(func(*fabric.Port) bool { return true })
	m.Sweep()
	m.router.progress = nil
	f.Listen(m.portChanged)
	return m
}

func (m *Manager) portChanged(p *fabric.Port, e fabric.Event) {
	switch {
	case m.sweeping:
		return
	case e == fabric.LinkUp || e == fabric.LinkDown:
		m.switchLinksChanged = m.switchLinksChanged || p.Node.Kind == fabric.Switch && p.Peer.Node.Kind == fabric.Switch
	case e != fabric.LIDChanged && e != fabric.PortInactive:
		return
	}
	// While an external SM runs the subnet, only link changes need a sweep.
	if s := m.subnetOf(p); s != nil && s.external && e != fabric.LinkUp && e != fabric.LinkDown {
		return
	}
	m.fabric.Loop.Schedule(&m.task)
}

// SetExternalSM notes that a program has started or stopped managing from a port. When the last one in a subnet
// stops, the built-in manager takes over again. There is no SMInfo handover: the built-in manager yields to
// any program that opens issm.
func (m *Manager) SetExternalSM(p *fabric.Port, running bool) {
	if running {
		m.externalSMs[p] = true
	} else {
		delete(m.externalSMs, p)
	}
	m.switchLinksChanged = true
	m.Sweep()
}

// Sweep makes the fabric's addresses, tables and port states match its links.
// It follows every change by itself; calling it only makes that happen at once.
func (m *Manager) Sweep() {
	m.sweeping = true
	defer func() { m.sweeping = false }()
	m.actCount++

	inherited := m.findSubnets()
	if len(inherited) > 0 {
		m.applyPartitions(func(p *fabric.Port) bool { return inherited[p.EndPort()] })
	}
	before := m.byLID
	m.assignLIDs()
	m.router.follow(&m.graph, before, m.byLID)
	if m.switchLinksChanged {
		m.rebuildSpanningTrees()
	}
	m.switchLinksChanged = false
	for _, s := range m.subnets {
		if !s.external {
			s.activate(inherited)
		}
	}
}

// activate tells a subnet's ports where their manager is, and lets data flow.
func (s *Subnet) activate(inherited map[*fabric.Port]bool) {
	for _, p := range s.Ports {
		if p.IsRoCE() {
			return
		}
		p.SubnetTimeout = SubnetTimeout
		if p.SMLID != s.SMPort.LID || p.SMSL != 0 {
			p.SMLID, p.SMSL = s.SMPort.LID, 0
			p.DispatchEvent(fabric.SMChanged)
		}
		if inherited[p] {
			p.DispatchEvent(fabric.ClientReregister)
		}
	}
	for _, p := range s.Ports {
		if p.Num != 0 {
			activateLink(p)
			continue
		}
		p.SetState(fabric.Active)
		for i := 1; i < len(p.Node.Ports); i++ {
			activateLink(&p.Node.Ports[i])
		}
	}
}

func activateLink(p *fabric.Port) {
	if p.State != fabric.Down && p.EndPort().LID != 0 && p.Peer.EndPort().LID != 0 {
		p.Peer.SetState(fabric.Active)
		p.SetState(fabric.Active)
	}
}
