package timed

import (
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/wire"
)

const (
	highLimitUnit = 4096 // bytes
	noHighLimit   = 255
)

// arbiter chooses among a port's data lanes, as OpenSM's opensm(8) describes qos_high_limit and the two tables.
type arbiter struct {
	qos       *fabric.QoS // that the tables were read from
	high, low arbitrationTable
	highBytes int // since the low table's latest packet
}

// arbitrationTable shares the link among its lanes by their weights. It uses start-time fair queuing, since a round
// of whole packets would give the same to all weights that are below one packet.
type arbitrationTable struct {
	weights [fabric.DataVLs]int64
	served  laneSet
	finish  [fabric.DataVLs]int64
	clock   int64
}

// follow reads the tables again if a manager has changed them.
func (a *arbiter) follow(qos *fabric.QoS) {
	if a.qos != qos {
		*a = arbiter{qos: qos, high: readTable(&qos.High), low: readTable(&qos.Low)}
	}
}

func readTable(entries *fabric.VLArbTable) (t arbitrationTable) {
	for _, e := range entries {
		if e.VL < fabric.DataVLs && e.Weight > 0 {
			t.weights[e.VL] += int64(e.Weight)
			t.served |= 1 << e.VL
		}
	}
	return t
}

func (a *arbiter) serves(vl wire.VL) bool { return (a.high.served|a.low.served)&(1<<vl) != 0 }

// choose returns one of the ready lanes and its table, or nil if neither table has any of them.
func (a *arbiter) choose(ready laneSet) (*arbitrationTable, wire.VL) {
	high, low, limit := ready&a.high.served, ready&a.low.served, int(a.qos.VLHighLimit)
	isLowDue := limit != noHighLimit && a.highBytes > 0 && a.highBytes >= limit*highLimitUnit
	switch {
	case high != 0 && (low == 0 || !isLowDue):
		return &a.high, a.high.earliest(high)
	case low != 0:
		return &a.low, a.low.earliest(low)
	}
	return nil, 0
}

func (t *arbitrationTable) earliest(ready laneSet) wire.VL {
	best := ready.first()
	for rest := ready & (ready - 1); rest != 0; rest &= rest - 1 {
		if t.finish[rest.first()] < t.finish[best] {
			best = rest.first()
		}
	}
	return best
}

// charge notes that a lane of one of the arbiter's tables sends a packet.
func (a *arbiter) charge(t *arbitrationTable, vl wire.VL, octets int) {
	const precision = 1024
	t.clock = max(t.clock, t.finish[vl])
	t.finish[vl] = t.clock + int64(octets)*precision/t.weights[vl]
	if t == &a.high {
		a.highBytes += octets
	} else {
		a.highBytes = 0
	}
}
