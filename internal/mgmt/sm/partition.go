package sm

import (
	"slices"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/topology"
	"github.com/softib/softib/internal/wire"
)

// applyPartitions writes the P_Key tables of the chosen end ports, and has the switch ports that face them
// enforce the same in both directions (pkey_mgr_enforce_partition). Every port is in the default partition, since
// the SA is reached through it (prtn_make_default). It comes first, unless another has index 0 (pkey_mgr_update_port).
func (m *Manager) applyPartitions(chosen func(*fabric.Port) bool) {
	if len(m.partitions) == 0 {
		return
	}
	defaultKey := wire.DefaultPKey
	if slices.ContainsFunc(m.partitions, isDefault) {
		defaultKey = defaultKey.Partition()
	}
	tables := map[wire.GUID][]wire.PKey{}
	enrol := func(members []wire.GUID, key wire.PKey) {
		for _, guid := range members {
			table := tables[guid]
			if table == nil {
				table = []wire.PKey{defaultKey}
			}
			if i := slices.IndexFunc(table, (key | wire.FullMember).Admits); i >= 0 {
				table[i] |= key
			} else {
				table = append(table, key)
			}
			tables[guid] = table
		}
	}
	first := map[wire.GUID]wire.PKey{}
	for _, partition := range m.partitions {
		enrol(partition.Full, partition.Key|wire.FullMember)
		enrol(partition.Limited, partition.Key)
		if partition.AtIndex0 {
			for _, guid := range slices.Concat(partition.Full, partition.Limited) {
				first[guid] = partition.Key
			}
		}
	}
	for p := range m.fabric.EndPorts() {
		if !chosen(p) || p.IsRoCE() {
			continue
		}
		enrol([]wire.GUID{p.GUID}, defaultKey)
		if p.Num == 0 {
			enrol([]wire.GUID{p.GUID}, wire.DefaultPKey)
		}
		table := tables[p.GUID]
		if key, ok := first[p.GUID]; ok && p.Num != 0 {
			table = moveToFront(table, key)
		}
		table = table[:min(len(table), p.Node.PKeyTableLen)]
		if !slices.Equal(p.PKeys, table) {
			p.PKeys = table
			p.DispatchEvent(fabric.PKeyChanged)
		}
		if edge := p.Peer; edge != nil && edge.Node.Kind == fabric.Switch {
			// A switch port that cannot hold all the keys enforces none (pkey_mgr_update_peer_port).
			fits := len(table) <= edge.Node.PKeyTableLen
			edge.PKeys, edge.EnforceIn, edge.EnforceOut = table[:min(len(table), edge.Node.PKeyTableLen)], fits, fits
		}
	}
}

func moveToFront(table []wire.PKey, partition wire.PKey) []wire.PKey {
	i := slices.IndexFunc(table, (partition | wire.FullMember).Admits)
	return slices.Concat(table[i:i+1], table[:i], table[i+1:])
}

func isDefault(p topology.Partition) bool { return p.Key == wire.DefaultPKey.Partition() }
