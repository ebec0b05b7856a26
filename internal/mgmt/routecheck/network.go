package routecheck

import (
	"encoding/binary"
	"iter"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/topology"
	"github.com/softib/softib/internal/wire"
)

// A network is the hosts' ports that cables and switches join, even cables that are pulled. They should all reach each other.
type network struct {
	ports   []*port
	sources []*sources
	byLID   map[wire.LID]int // an index of sources
	// inactive counts the ports that are not Active, which are in none of the sources.
	inactive int
}

// sources are Active ports on one switch whose packets all take the same links and lanes, so that one of them can stand for all.
type sources struct {
	first, second *port // the second is nil if there is only one
	count         int
}

// sourceKey has all that decides the way of a port's packets.
type sourceKey struct {
	neighbour      *node
	own            fabric.SL2VL
	operationalVLs uint8
	switchMaps     string // the switch's maps for the port that they come in by
	port           *port  // set if the port can stand only for itself
}

func keyOf(p *port) sourceKey {
	if !p.peer.isOnSwitch() || p.peer.State != fabric.Active {
		return sourceKey{port: p}
	}
	var maps []byte
	for _, out := range p.peer.node.ports {
		maps = binary.NativeEndian.AppendUint64(maps, uint64(p.peer.node.tables.SL2VL(p.peer.Num, out.Num)))
	}
	return sourceKey{neighbour: p.peer.node, own: p.SL2VL, operationalVLs: p.qos.OperationalVLs, switchMaps: string(maps)}
}

// findNetworks divides the hosts' ports that have cables. The rails of a cluster are separate networks.
func (s *Snapshot) findNetworks() (networks []*network) {
	components := topology.NewComponents(s.ports)
	for p := range s.allPorts() {
		if p.peer != nil {
			components.Join(p.vertex(), p.peer.vertex())
		}
	}
	byComponent, byKey := map[int32]*network{}, map[sourceKey]int{}
	for p := range s.allPorts() {
		if !p.node.isHost || p.peer == nil {
			continue
		}
		component := components.Of(p.vertex())
		if byComponent[component] == nil {
			byComponent[component] = &network{byLID: map[wire.LID]int{}}
			networks = append(networks, byComponent[component])
		}
		byComponent[component].add(p, byKey)
	}
	return networks
}

// vertex is the same for all the ports of a switch. An adapter forwards nothing between its ports.
func (p *port) vertex() int32 {
	if p.isOnSwitch() {
		return int32(p.node.ports[0].index)
	}
	return int32(p.index)
}

func (n *network) add(p *port, byKey map[sourceKey]int) {
	n.ports = append(n.ports, p)
	if p.State != fabric.Active {
		n.inactive++
		return
	}
	key := keyOf(p)
	i, known := byKey[key]
	if !known {
		i = len(n.sources)
		byKey[key] = i
		n.sources = append(n.sources, &sources{first: p})
	}
	group := n.sources[i]
	group.count++
	if group.count == 2 {
		group.second = p
	}
	p.group = group
	for lid := range p.lids() {
		n.byLID[lid] = i
	}
}

// serviceLevels yields each service level that the records give to any of a group of sources. Ports with no record share
// no partition with the destination, and send it nothing. If there are no records at all, every port uses SL 0.
func (n *network) serviceLevels(records []mad.PathRecord) iter.Seq2[*sources, wire.SL] {
	levels := make([]uint16, len(n.sources))
	for _, record := range records {
		if i, ok := n.byLID[record.SLID]; ok {
			levels[i] |= 1 << record.SL
		}
	}
	return func(yield func(*sources, wire.SL) bool) {
		for i, mask := range levels {
			if len(records) == 0 {
				mask = 1
			}
			for sl := wire.SL(0); mask>>sl != 0; sl++ {
				if mask>>sl&1 != 0 && !yield(n.sources[i], sl) {
					return
				}
			}
		}
	}
}
