package sma

import (
	"encoding/binary"
	"slices"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/wire"
)

func (s *Agents) getGUIDs(via *fabric.Port, block uint32, data []byte) mad.Status {
	if block != 0 {
		return mad.StatusInvalidValue
	}
	p := via.EndPort()
	binary.BigEndian.PutUint64(data, uint64(p.GUID))
	for i, alias := range p.Aliases {
		binary.BigEndian.PutUint64(data[8*(i+1):], uint64(alias))
	}
	return mad.StatusOK
}

// setGUIDs leaves the first entry, the port's own.
func (s *Agents) setGUIDs(via *fabric.Port, block uint32, data []byte) mad.Status {
	if block != 0 {
		return mad.StatusInvalidValue
	}
	p := via.EndPort()
	aliases := make([]wire.GUID, p.GIDs-1)
	for i := range aliases {
		aliases[i] = wire.GUID(binary.BigEndian.Uint64(data[8*(i+1):]))
	}
	if replace(&p.Aliases, aliases) {
		p.Announce(fabric.GIDChanged)
	}
	return mad.StatusOK
}

// replace gives a table new entries, less the empty ones at the end, and reports whether they differ.
func replace[T wire.GUID | wire.PKey](table *[]T, entries []T) bool {
	for len(entries) > 0 && entries[len(entries)-1] == 0 {
		entries = entries[:len(entries)-1]
	}
	if slices.Equal(*table, entries) {
		return false
	}
	*table = slices.Clone(entries)
	return true
}

// selectTable returns the port whose table is meant: only a switch takes it from the modifier.
func selectTable(via *fabric.Port, num uint32) *fabric.Port {
	if via.Node.Kind == fabric.Switch {
		return via.Node.Port(fabric.PortNum(num))
	}
	return via
}

func (s *Agents) getPKeys(via *fabric.Port, modifier uint32, data []byte) mad.Status {
	p := selectTable(via, modifier>>16)
	if p == nil || uint16(modifier) != 0 {
		return mad.StatusInvalidValue
	}
	for i, key := range p.PKeys {
		binary.BigEndian.PutUint16(data[2*i:], uint16(key))
	}
	return mad.StatusOK
}

func (s *Agents) setPKeys(via *fabric.Port, modifier uint32, data []byte) mad.Status {
	p := selectTable(via, modifier>>16)
	if p == nil || uint16(modifier) != 0 {
		return mad.StatusInvalidValue
	}
	keys := make([]wire.PKey, p.Node.PKeySlots)
	for i := range keys {
		keys[i] = wire.PKey(binary.BigEndian.Uint16(data[2*i:]))
	}
	if replace(&p.PKeys, keys) {
		p.Announce(fabric.PKeyChanged)
	}
	return mad.StatusOK
}

func (s *Agents) getLanes(via *fabric.Port, modifier uint32, data []byte) mad.Status {
	in, out := selectTable(via, modifier>>8), selectTable(via, modifier)
	switch {
	case in == nil || out == nil:
		return mad.StatusInvalidValue
	case via.Node.Kind == fabric.Switch:
		binary.BigEndian.PutUint64(data, uint64(via.Node.Tables.Lanes(in.Num, out.Num)))
	default:
		binary.BigEndian.PutUint64(data, uint64(via.Lanes))
	}
	return mad.StatusOK
}

func (s *Agents) setLanes(via *fabric.Port, modifier uint32, data []byte) mad.Status {
	in, out := selectTable(via, modifier>>8), selectTable(via, modifier)
	switch lanes := fabric.LaneMap(binary.BigEndian.Uint64(data)); {
	case in == nil || out == nil:
		return mad.StatusInvalidValue
	case via.Node.Kind == fabric.Switch:
		via.Node.Tables.SetLanes(in.Num, out.Num, lanes)
	default:
		via.Lanes = lanes
	}
	return mad.StatusOK
}

// arbitrationCap is the number of entries at each priority: one for each data lane.
const arbitrationCap = 8

// arbitrationTables are pairs of a lane and a weight, at low and at high priority.
// Links are never busy, so the weights are kept and delay nothing.
type arbitrationTables [2][2 * arbitrationCap]byte

var defaultArbitration = arbitrationTables{
	{0, 1, 1, 1, 2, 1, 3, 1, 4, 1, 5, 1, 6, 1, 7, 1},
	{0, 0, 1, 0, 2, 0, 3, 0, 4, 0, 5, 0, 6, 0, 7, 0},
}

// selectArbitration knows blocks 1 and 3, the first of the low and of the high table.
func (s *Agents) selectArbitration(via *fabric.Port, modifier uint32) (state *portState, priority int) {
	p, block := selectTable(via, modifier), int(modifier>>16)
	if p == nil || block != 1 && block != 3 {
		return nil, 0
	}
	return s.port(p), block / 2
}

func (s *Agents) getArbitration(via *fabric.Port, modifier uint32, data []byte) mad.Status {
	switch state, priority := s.selectArbitration(via, modifier); {
	case state == nil:
		return mad.StatusInvalidValue
	case state.arbitration == nil:
		copy(data, defaultArbitration[priority][:])
	default:
		copy(data, state.arbitration[priority][:])
	}
	return mad.StatusOK
}

func (s *Agents) setArbitration(via *fabric.Port, modifier uint32, data []byte) mad.Status {
	state, priority := s.selectArbitration(via, modifier)
	if state == nil {
		return mad.StatusInvalidValue
	}
	if state.arbitration == nil {
		state.arbitration = new(defaultArbitration)
	}
	copy(state.arbitration[priority][:], data)
	return mad.StatusOK
}
