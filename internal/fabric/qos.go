package fabric

import "github.com/softib/softib/internal/wire"

// DataVLs is how many virtual lanes for data a port has.
const DataVLs = 8

// VLArbEntry is an entry of an arbitration table. Its weight is in blocks of 64 bytes, and with 0 it is skipped.
type VLArbEntry struct {
	VL     wire.VL
	Weight uint8
}

// VLArbTable is a port's arbitration table for one priority.
type VLArbTable [DataVLs]VLArbEntry

// QoS is what a subnet manager sets of a port's virtual lanes. Only links that take time obey it.
type QoS struct {
	High, Low VLArbTable
	// These are encoded as in PortInfo.
	OperationalVLs, VLHighLimit uint8
	HOQLife, VLStallCount       uint8
}

// AllVLs is the OperationalVLs of VL0 to VL7.
const AllVLs = 4

// Ports and switches start with the lifetimes that OpenSM gives them by default, and the built-in manager keeps those:
// OSM_DEFAULT_SWITCH_PACKET_LIFE, OSM_DEFAULT_HEAD_OF_QUEUE_LIFE, its LEAF_ form, and OSM_DEFAULT_VL_STALL_COUNT.
const (
	defaultSwitchLifetime = 18
	defaultHOQLife        = 18
	defaultLeafHOQLife    = 16
	defaultVLStallCount   = 7
)

var adapterQoS, switchQoS, leafQoS = defaultQoS(0, 0), defaultQoS(defaultHOQLife, defaultVLStallCount), defaultQoS(defaultLeafHOQLife, defaultVLStallCount)

func defaultQoS(hoqLife, stallCount uint8) *QoS {
	q := &QoS{OperationalVLs: AllVLs, HOQLife: hoqLife, VLStallCount: stallCount}
	for vl := range wire.VL(DataVLs) {
		q.High[vl], q.Low[vl] = VLArbEntry{VL: vl}, VLArbEntry{VL: vl, Weight: 1}
	}
	return q
}

// QoS returns the port's settings. Ports share them, so change a copy, and give that to SetQoS.
func (p *Port) QoS() *QoS {
	switch {
	case p.qos != nil:
		return p.qos
	case p.Node.Kind != Switch || p.Num == 0:
		return adapterQoS
	case p.Peer != nil && p.Peer.Node.Kind != Switch:
		return leafQoS
	}
	return switchQoS
}

// SetQoS replaces the port's settings.
func (p *Port) SetQoS(q QoS) {
	if q != *p.QoS() {
		p.qos = new(q)
	}
}

// VL returns the lane on which a service level leaves the port, by the map for the port that it came in by. A port with one
// operational lane ignores the map. Links that take time discard a packet whose lane is not operational.
func (p *Port) VL(m SL2VL, sl wire.SL) (vl wire.VL, isOperational bool) {
	return p.QoS().VL(m, sl)
}

// VL is Port.VL for a port with these settings.
func (q *QoS) VL(m SL2VL, sl wire.SL) (vl wire.VL, isOperational bool) {
	lanes := wire.VL(1) << (q.OperationalVLs - 1)
	if lanes == 1 {
		return 0, true
	}
	vl = m.VL(sl)
	return vl, vl < lanes
}
