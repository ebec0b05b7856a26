// Package pma is the performance management agent of every node: it presents
// the fabric's own counts as port counters and samples.
//
// A name such as process_perf is a function of the PMA in Linux 6.12's drivers/infiniband/hw/qib/qib_mad.c.
package pma

import (
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/mgmt/agent"
)

// Agents are the performance management agents of one fabric.
type Agents struct {
	layer     *agent.Layer
	baselines map[*fabric.Port]*[len(counters)]baseline
	samplers  map[*fabric.Node]*sampler
}

// New starts the agents.
func New(l *agent.Layer) *Agents {
	a := &Agents{layer: l, baselines: map[*fabric.Port]*[len(counters)]baseline{}, samplers: map[*fabric.Node]*sampler{}}
	l.Intercept(mad.ClassPerformance, a.receive)
	return a
}

func (a *Agents) receive(m *agent.Message) bool {
	if m.MAD.Method().IsResponse() {
		return false
	}
	a.layer.Reply(m, a.Execute(m.Port, m.MAD))
	return true
}

// Execute runs a request, and leaves the attribute in its data. It checks the class version, the method and the attribute, in the order of process_perf.
func (a *Agents) Execute(at *fabric.Port, request mad.MAD) mad.Status {
	set, data := request.Method() == mad.Set, request.Data()
	id := request.Attribute()
	switch {
	case request.ClassVersion() != mad.PerformanceVersion:
		return mad.StatusBadVersion
	case !set && request.Method() != mad.Get:
		return mad.StatusUnsupportedMethod
	case id == mad.AttrClassPortInfo && !set:
		putClassPortInfo(at.Node, data)
		return mad.StatusOK
	case id == portCounters || id == portCountersExt || id == xmitDiscardDetails || id == rcvErrorDetails:
		return a.accessCounters(at, id, set, data)
	case id == mad.AttrSamplesControl:
		return a.sampler(at).control(at, set, data)
	case (id == mad.AttrSamplesResult || id == mad.AttrSamplesResultExtended) && !set:
		a.sampler(at).putResult(id == mad.AttrSamplesResultExtended, data)
		return mad.StatusOK
	}
	return mad.StatusUnsupportedAttribute
}

const (
	capAllPorts        = 1 << 8
	capExtendedWidth   = 1 << 9
	capXmitWait        = 1 << 12
	cap2ExtendedErrors = 1 << 1

	respTimeValue = 18 // 4.096 us times two to this power: about a second
)

// putClassPortInfo follows pma_get_classportinfo, and adds the capabilities for the counters that qib lacks.
func putClassPortInfo(n *fabric.Node, data []byte) {
	capabilities := uint16(capExtendedWidth | capXmitWait)
	if n.Kind == fabric.Switch {
		capabilities |= capAllPorts
	}
	clear(data)
	mad.ClassBaseVersion.Set(data, mad.BaseVersion)
	mad.ClassVersion.Set(data, mad.PerformanceVersion)
	mad.ClassCapabilityMask.Set(data, capabilities)
	mad.ClassCapabilityMask2.Set(data, cap2ExtendedErrors)
	mad.ClassRespTimeValue.Set(data, respTimeValue)
}
