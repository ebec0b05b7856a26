package sma

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/why"
	"github.com/softib/softib/internal/wire"
)

// selectBlock returns a whole table, given its first entries, and the part of it that one SMP carries.
// That part is empty if the table has no such block.
func selectBlock[T wire.GUID | wire.PKey](entries []T, length, perBlock int, index uint32) (table, block []T) {
	table = make([]T, length)
	copy(table, entries)
	first := int(min(uint64(index)*uint64(perBlock), uint64(length)))
	return table, table[first:min(first+perBlock, length)]
}

func selectGUIDs(p *fabric.Port, index uint32) (table, block []wire.GUID) {
	return selectBlock(append([]wire.GUID{p.GUID}, p.AliasGUIDs...), int(p.GIDTableLen), mad.GUIDsPerBlock, index)
}

// getGUIDInfo follows subn_get_guidinfo: a block beyond the table is invalid.
func (s *Agents) getGUIDInfo(via *fabric.Port, index uint32, data []byte) mad.Status {
	_, block := selectGUIDs(via.EndPort(), index)
	if len(block) == 0 {
		return mad.StatusInvalidValue
	}
	for i, guid := range block {
		binary.BigEndian.PutUint64(data[8*i:], uint64(guid))
	}
	return mad.StatusOK
}

// setGUIDInfo leaves the first entry, which is the port's own GUID and read-only (subn_set_guidinfo).
func (s *Agents) setGUIDInfo(via *fabric.Port, index uint32, data []byte) mad.Status {
	p := via.EndPort()
	table, block := selectGUIDs(p, index)
	if len(block) == 0 {
		return mad.StatusInvalidValue
	}
	for i := range block {
		block[i] = wire.GUID(binary.BigEndian.Uint64(data[8*i:]))
	}
	if replace(&p.AliasGUIDs, table[1:]) {
		p.DispatchEvent(fabric.GIDChanged)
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

func selectPKeys(via *fabric.Port, modifier uint32) (p *fabric.Port, table, block []wire.PKey) {
	p = selectTable(via, modifier>>16)
	if p != nil {
		table, block = selectBlock(p.PKeys, p.Node.PKeyTableLen, mad.PKeysPerBlock, modifier&0xffff)
	}
	return p, table, block
}

// getPKeyTable follows subn_get_pkeytable: the low half of the modifier is the block. On a switch the high half is
// the port.
func (s *Agents) getPKeyTable(via *fabric.Port, modifier uint32, data []byte) mad.Status {
	_, _, block := selectPKeys(via, modifier)
	if len(block) == 0 {
		return mad.StatusInvalidValue
	}
	for i, key := range block {
		binary.BigEndian.PutUint16(data[2*i:], uint16(key))
	}
	return mad.StatusOK
}

// setPKeyTable follows subn_set_pkeytable, and raises PKEY_CHANGE only if the table changes (set_pkeys).
func (s *Agents) setPKeyTable(via *fabric.Port, modifier uint32, data []byte) mad.Status {
	p, table, block := selectPKeys(via, modifier)
	if len(block) == 0 {
		return mad.StatusInvalidValue
	}
	for i := range block {
		block[i] = wire.PKey(binary.BigEndian.Uint16(data[2*i:]))
	}
	if replace(&p.PKeys, table) {
		p.DispatchEvent(fabric.PKeyChanged)
		s.explainFullTable(p)
	}
	return mad.StatusOK
}

// explainFullTable warns once of each kind of P_Key table that a manager has filled. No SMP says what did not fit.
func (s *Agents) explainFullTable(p *fabric.Port) {
	kind := tableKind{p.Node.Kind, p.Node.PKeyTableLen}
	if p.Num == 0 || len(p.PKeys) < kind.length || slices.Contains(p.PKeys, 0) || slices.Contains(s.fullTables, kind) {
		return
	}
	text := fmt.Sprintf("the subnet manager has filled the P_Key table of %v, which holds %d keys. ", p, kind.length)
	if p.Node.Kind != fabric.Switch {
		text += "Such a port is left out of any further partitions, and OpenSM then logs ERR 0512. The models mlx4 and mlx5 hold 128, and a topology can set pkey_tbl_len"
	} else if p.Peer != nil && len(p.Peer.PKeys) > kind.length {
		text += fmt.Sprintf("%v has more, so the switch cannot enforce its partitions, and only the adapters check P_Keys", p.Peer)
	} else {
		return
	}
	s.fullTables = append(s.fullTables, kind)
	p.Node.Fabric.Why.Record(nil, why.Warning, 0, text)
}

type tableKind struct {
	node   fabric.NodeType
	length int
}

// getSL2VL follows subn_get_sl_to_vl. A switch has a table for each input and output port, which the modifier
// names.
func (s *Agents) getSL2VL(via *fabric.Port, modifier uint32, data []byte) mad.Status {
	in, out := selectTable(via, modifier>>8), selectTable(via, modifier)
	switch {
	case in == nil || out == nil:
		return mad.StatusInvalidValue
	case via.Node.Kind == fabric.Switch:
		binary.BigEndian.PutUint64(data, uint64(via.Node.Tables.SL2VL(in.Num, out.Num)))
	default:
		binary.BigEndian.PutUint64(data, uint64(via.SL2VL))
	}
	return mad.StatusOK
}

// setSL2VL follows subn_set_sl_to_vl.
func (s *Agents) setSL2VL(via *fabric.Port, modifier uint32, data []byte) mad.Status {
	in, out := selectTable(via, modifier>>8), selectTable(via, modifier)
	lanes := fabric.SL2VL(binary.BigEndian.Uint64(data))
	switch {
	case in == nil || out == nil:
		return mad.StatusInvalidValue
	case via.Node.Kind == fabric.Switch:
		via.Node.Tables.SetSL2VL(in.Num, out.Num, lanes)
	default:
		via.SL2VL = lanes
	}
	return mad.StatusOK
}

// selectVLArb accepts blocks 1 and 3, the first of the low-priority and of the high-priority table
// (subn_get_vl_arb). It returns a copy of the port's settings, and the table within that, or nil.
func selectVLArb(via *fabric.Port, modifier uint32) (*fabric.Port, *fabric.QoS, *fabric.VLArbTable) {
	p, block := selectTable(via, modifier), modifier>>16
	if p == nil || block != 1 && block != 3 {
		return nil, nil, nil
	}
	qos := *p.QoS()
	if block == 1 {
		return p, &qos, &qos.Low
	}
	return p, &qos, &qos.High
}

func (s *Agents) getVLArb(via *fabric.Port, modifier uint32, data []byte) mad.Status {
	_, _, table := selectVLArb(via, modifier)
	if table == nil {
		return mad.StatusInvalidValue
	}
	for i, entry := range table {
		data[2*i], data[2*i+1] = byte(entry.VL), entry.Weight
	}
	return mad.StatusOK
}

func (s *Agents) setVLArb(via *fabric.Port, modifier uint32, data []byte) mad.Status {
	p, qos, table := selectVLArb(via, modifier)
	if table == nil {
		return mad.StatusInvalidValue
	}
	for i := range table {
		table[i] = fabric.VLArbEntry{VL: wire.VL(data[2*i] & 15), Weight: data[2*i+1]}
	}
	p.SetQoS(*qos)
	return mad.StatusOK
}
