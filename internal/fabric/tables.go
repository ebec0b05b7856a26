package fabric

import (
	"maps"
	"slices"

	"github.com/softib/softib/internal/wire"
)

// NoRoute is the entry of a linear table that discards.
const NoRoute PortNum = 0xff

// PortMask is a set of a switch's ports.
type PortMask [4]uint64

// Has reports whether the port is in the set.
func (s *PortMask) Has(n PortNum) bool { return s[n/64]>>(n%64)&1 != 0 }

// Add puts the port in the set.
func (s *PortMask) Add(n PortNum) { s[n/64] |= 1 << (n % 64) }

// SL2VL gives each service level's virtual lane, with level 0 in the top four
// bits, as the SLtoVLMappingTable attribute does.
type SL2VL uint64

// DefaultSL2VL spreads the levels over eight lanes.
const DefaultSL2VL SL2VL = 0x01234567_01234567

// VL returns a service level's virtual lane.
func (m SL2VL) VL(sl wire.SL) wire.VL { return wire.VL(m>>(60-4*(sl&15))) & 15 }

// Tables are what a switch forwards by.
type Tables struct {
	// Flood sends multicast to every node, whatever the multicast table says.
	Flood bool
	// Lifetime is SwitchInfo's LifeTimeValue: how long a packet may stay in the switch.
	Lifetime uint8

	LFT    []PortNum             // the linear forwarding table, by LID; LIDs past its end have no route
	LFTTop wire.LID              // the highest LID that is looked up
	MFT    map[wire.LID]PortMask // the multicast forwarding table
	sl2vl  map[[2]PortNum]SL2VL
	visits visits
}

// CloneUnicast returns a copy of what Route and SL2VL read.
func (t *Tables) CloneUnicast() *Tables {
	return &Tables{LFT: slices.Clone(t.LFT), LFTTop: t.LFTTop, sl2vl: maps.Clone(t.sl2vl)}
}

// Route returns the port that leads to a unicast LID.
func (t *Tables) Route(lid wire.LID) PortNum {
	if int(lid) >= len(t.LFT) || lid > t.LFTTop {
		return NoRoute
	}
	return t.LFT[lid]
}

// SL2VL returns the map for packets that pass from one port to another.
func (t *Tables) SL2VL(in, out PortNum) SL2VL {
	if m, ok := t.sl2vl[[2]PortNum{in, out}]; ok {
		return m
	}
	return DefaultSL2VL
}

// SetSL2VL replaces the map for packets that pass from one port to another.
func (t *Tables) SetSL2VL(in, out PortNum, m SL2VL) {
	if m == DefaultSL2VL {
		delete(t.sl2vl, [2]PortNum{in, out})
		return
	}
	if t.sl2vl == nil {
		t.sl2vl = map[[2]PortNum]SL2VL{}
	}
	t.sl2vl[[2]PortNum{in, out}] = m
}
