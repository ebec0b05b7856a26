package sma

import (
	"cmp"
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/wire"
)

const respTimeValue = 16 // 4.096 us times two to this power: 268 ms, since the machine may be busy

// getPortInfo follows subn_get_portinfo. A switch's external ports have no addresses or keys of their own.
func (s *Agents) getPortInfo(via *fabric.Port, modifier uint32, data []byte) mad.Status {
	p := via.Select(fabric.PortNum(modifier))
	if p == nil {
		return mad.StatusInvalidValue
	}
	mad.PortLinkDownDefault.Set(data, cmp.Or(s.port(p).linkDownDefault, uint8(fabric.PhysPolling)))
	putRates(p, data)
	mad.PortLocalPort.Set(data, int(via.Num))
	mad.PortState.Set(data, uint8(p.State))
	mad.PortPhysicalState.Set(data, uint8(p.Phys))
	mad.PortNeighborMTU.Set(data, p.MTU)
	mad.PortMTUCap.Set(data, p.MaxMTU)
	putQoS(p.QoS(), data)
	mad.PortEnforceInbound.Set(data, p.EnforceIn)
	mad.PortEnforceOutbound.Set(data, p.EnforceOut)
	mad.PortLocalPhyErrors.Set(data, p.LocalPhyErrors)
	mad.PortOverrunErrors.Set(data, p.OverrunErrors)
	if p != p.EndPort() {
		return mad.StatusOK
	}
	mad.PortGIDPrefix.Set(data, p.Prefix)
	mad.PortLID.Set(data, p.LID)
	mad.PortLMC.Set(data, p.LMC)
	mad.PortSMLID.Set(data, p.SMLID)
	mad.PortSMSL.Set(data, p.SMSL)
	mad.PortCapabilityMask.Set(data, p.CapabilityMask)
	mad.PortCapabilityMask2.Set(data, Capabilities2(p))
	mad.PortGUIDCap.Set(data, int(p.GIDTableLen))
	mad.PortSubnetTimeout.Set(data, uint8(p.SubnetTimeout))
	mad.PortRespTimeValue.Set(data, respTimeValue)
	s.putKeyFields(p, data)
	return mad.StatusOK
}

// getPortInfoExtended has nothing to fill in: no port offers error correction.
func (s *Agents) getPortInfoExtended(via *fabric.Port, modifier uint32, _ []byte) mad.Status {
	if via.Select(fabric.PortNum(modifier)) == nil {
		return mad.StatusInvalidValue
	}
	return mad.StatusOK
}

// setPortInfo follows subn_set_portinfo, and changes the port state last. It also applies a Set for another
// port of the adapter, which qib treats as a Get.
func (s *Agents) setPortInfo(via *fabric.Port, modifier uint32, data []byte) mad.Status {
	p := via.Select(fabric.PortNum(modifier))
	if p == nil {
		return mad.StatusInvalidValue
	}
	isEnd, hasLink := p == p.EndPort(), p.Num != 0
	disabled, validRates := disabledRates(p, data)
	if isEnd && !validAddresses(data) || hasLink && !(validRates && validLink(p, data)) {
		return mad.StatusInvalidValue
	}
	linkDownDefault := mad.PortLinkDownDefault.Get(data)
	if linkDownDefault != 0 && linkDownDefault <= uint8(fabric.PhysPolling) {
		s.port(p).linkDownDefault = linkDownDefault
	}
	p.LocalPhyErrors, p.OverrunErrors = mad.PortLocalPhyErrors.Get(data), mad.PortOverrunErrors.Get(data)
	setQoS(p, data)
	if isEnd {
		s.setKeyFields(p, data)
		setAddresses(p, data)
	} else {
		p.EnforceIn, p.EnforceOut = mad.PortEnforceInbound.Get(data), mad.PortEnforceOutbound.Get(data)
	}
	if hasLink {
		p.DisabledRates, p.MTU = disabled, mad.PortNeighborMTU.Get(data)
		setStates(p, data)
	}
	if isEnd && mad.PortClientReregister.Get(data) {
		p.DispatchEvent(fabric.ClientReregister)
	}
	return mad.StatusOK
}

// validAddresses requires a unicast LID and SM LID (subn_set_portinfo).
func validAddresses(data []byte) bool {
	unicast := func(lid wire.LID) bool { return lid != 0 && lid <= wire.MaxUnicastLID }
	return unicast(mad.PortLID.Get(data)) && unicast(mad.PortSMLID.Get(data))
}

// validLink checks the MTU, OperationalVLs and the states. The port state may be set only to Down, Armed or
// Active, and the physical state only with Down or no change (subn_set_portinfo).
func validLink(p *fabric.Port, data []byte) bool {
	if mtu := mad.PortNeighborMTU.Get(data); !mtu.Valid() || mtu > p.MaxMTU {
		return false
	}
	if mad.PortOperationalVLs.Get(data) > fabric.AllVLs || mad.PortLinkDownDefault.Get(data) > uint8(fabric.PhysPolling) {
		return false
	}
	next, physical := fabric.State(mad.PortState.Get(data)), fabric.PhysState(mad.PortPhysicalState.Get(data))
	switch next {
	case 0, fabric.Down:
		return physical <= fabric.PhysDisabled
	case fabric.Armed, fabric.Active:
		// The current state is allowed too, so that a Set whose response was lost can be repeated.
		return physical == 0 && (p.State == next-1 || p.State == next)
	}
	return false
}

// setAddresses raises an event for each address that changes, as subn_set_portinfo does for the LID and the
// SM.
func setAddresses(p *fabric.Port, data []byte) {
	p.SubnetTimeout = wire.Timeout(mad.PortSubnetTimeout.Get(data))
	if prefix := mad.PortGIDPrefix.Get(data); prefix != p.Prefix {
		p.Prefix = prefix
		p.DispatchEvent(fabric.GIDChanged)
	}
	if lid, lmc := mad.PortLID.Get(data), mad.PortLMC.Get(data); lid != p.LID || lmc != p.LMC {
		p.LID, p.LMC = lid, lmc
		p.DispatchEvent(fabric.LIDChanged)
	}
	if lid, sl := mad.PortSMLID.Get(data), mad.PortSMSL.Get(data); lid != p.SMLID || sl != p.SMSL {
		p.SMLID, p.SMSL = lid, sl
		p.DispatchEvent(fabric.SMChanged)
	}
}

// setStates takes Sleep as Polling, since the other end would wake the port at once.
func setStates(p *fabric.Port, data []byte) {
	next, physical := fabric.State(mad.PortState.Get(data)), fabric.PhysState(mad.PortPhysicalState.Get(data))
	switch {
	case physical == fabric.PhysDisabled:
		p.Disable()
	case physical != 0, next == fabric.Down && p.Phys != fabric.PhysDisabled:
		p.Enable()
	case next >= fabric.Armed:
		p.SetState(next)
	}
}

func putQoS(q *fabric.QoS, data []byte) {
	mad.PortVLCap.Set(data, fabric.AllVLs)
	mad.PortVLHighCap.Set(data, fabric.DataVLs)
	mad.PortVLLowCap.Set(data, fabric.DataVLs)
	mad.PortOperationalVLs.Set(data, q.OperationalVLs)
	mad.PortVLHighLimit.Set(data, q.VLHighLimit)
	mad.PortVLStallCount.Set(data, q.VLStallCount)
	mad.PortHOQLife.Set(data, q.HOQLife)
}

// setQoS takes an OperationalVLs of 0 as no change (subn_set_portinfo).
func setQoS(p *fabric.Port, data []byte) {
	q := *p.QoS()
	lanes := mad.PortOperationalVLs.Get(data)
	if lanes != 0 && lanes <= fabric.AllVLs {
		q.OperationalVLs = lanes
	}
	q.VLHighLimit, q.VLStallCount, q.HOQLife = mad.PortVLHighLimit.Get(data), mad.PortVLStallCount.Get(data), mad.PortHOQLife.Get(data)
	p.SetQoS(q)
}
