package connectx

import (
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/mgmt/agent"
	"github.com/softib/softib/internal/wire"
)

// The bits of MAD_IFC's opcode modifier, as mlx4_MAD_IFC sets them.
const (
	ignoreMKey    = 1 << 0
	hasCompletion = 1 << 2 // the MAD was received, and is not the driver's own question
)

// processMAD is MAD_IFC: the driver passes a request to the card's own agents, and sends their response itself.
func (d *Device) processMAD(c *call) error {
	p, err := d.findPort(c.inModifier & 0xff)
	if err != nil {
		return err
	}
	m := mad.MAD(c.outbox(mad.Size))
	copy(m, c.in)
	result := mad.StatusUnsupportedAttribute
	switch {
	case m.BaseVersion() != mad.BaseVersion:
		return refuse(statusBadPacket, "the card does not know MADs of base version %d", m.BaseVersion())
	case m.Class().IsSMP():
		result, err = d.processSMP(c, p, m)
	case m.Class() == mad.ClassPerformance:
		result = d.cluster.PMA.Execute(p.Port, m)
	}
	// The direction bit is the driver's to set: ib_process_mad takes any other status than 0 for a failure.
	m.SetMethod(m.Method().Response())
	m.SetStatus(result)
	if m.Class() == mad.ClassSubnDirectedRoute {
		mad.DirectionBit.Set(m, false)
	}
	return err
}

func (d *Device) processSMP(c *call, p *port, smp mad.MAD) (mad.Status, error) {
	request := agent.Message{Port: p.Port, Via: p.Port, From: agent.SMI(wire.LID(c.inModifier >> 16)), MAD: smp}
	result, admitted := d.cluster.SMA.Execute(&request, c.opModifier&ignoreMKey == 0)
	if !admitted {
		return 0, refuse(statusBadPacket, "%v is protected by an M_Key, and an SMP from LID %d had another", p.Port, request.From.LID)
	}
	if result != mad.StatusOK || c.opModifier&hasCompletion != 0 {
		return result, nil
	}
	switch smp.Attribute() {
	case mad.AttrGUIDInfo:
		d.noteListener(p)
	case mad.AttrPortInfo:
		// mlx4_ib_modify_port writes back the mask that it has read, so it must not see the built-in manager's IsSM.
		about := d.ports.all[p.Select(fabric.PortNum(smp.Modifier())).Num-1]
		mad.PortCapabilityMask.Set(smp.Data(), about.CapabilityMask&^mad.CapIsSM|about.driverCapabilities)
	}
	return result, nil
}
