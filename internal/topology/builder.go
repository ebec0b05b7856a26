package topology

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/softib/softib/internal/wire"
)

// A position is a line of a file.
type position struct {
	file *string
	line int32
}

func (p position) String() string { return fmt.Sprintf("%s:%d", *p.file, p.line) }

func (p position) errorf(format string, args ...any) error {
	return fmt.Errorf("%v: %w", p, fmt.Errorf(format, args...))
}

const maxWarnings = 20

// A builder collects a topology as it is read. It enforces the rules that all formats share.
type builder struct {
	nodes          []Node
	sources        []source // parallel to nodes
	cables         []Cable
	cablePositions []position
	cableSlots     []int32 // for each port of each node, its cable's index plus one
	switches       int
	ports          int
	partitions     []Partition
	atIndex0       map[wire.GUID]wire.PKey
	traits         map[int32]Traits
	warnings       []string
	unreported     int
}

// A source says where a node came from.
type source struct {
	name      string // as the file calls it
	at        position
	firstPort int32 // in builder.cableSlots
}

func (b *builder) warnf(at position, format string, args ...any) { b.warn(at.errorf(format, args...)) }

func (b *builder) warn(err error) {
	if len(b.warnings) == maxWarnings {
		b.unreported++
		return
	}
	b.warnings = append(b.warnings, err.Error())
}

// add appends a node. Port GUIDs that stay 0 are chosen by complete.
func (b *builder) add(n Node, name string, at position) (int32, error) {
	if n.Kind == Switch {
		b.switches++
	}
	ports := n.Ports
	n.Ports, n.Addresses = 0, nil
	b.nodes = append(b.nodes, n)
	b.sources = append(b.sources, source{name: name, at: at})
	node := int32(len(b.nodes) - 1)
	return node, b.growPorts(node, ports)
}

// growPorts gives a node at least so many ports.
func (b *builder) growPorts(node int32, ports uint8) error {
	n := &b.nodes[node]
	ports = max(ports, n.Ports)
	b.ports += int(ports - n.Ports)
	if len(b.nodes) > maxNodes || b.switches > maxSwitches || b.ports > maxPortTotal {
		return errTooMany
	}
	n.Ports = ports
	n.Addresses = append(n.Addresses, make([]Address, n.addressCount()-len(n.Addresses))...)
	return nil
}

var errTooMany = fmt.Errorf("a topology has at most %d nodes, %d switches and %d ports", maxNodes, maxSwitches, maxPortTotal)

// startCabling comes after the last node and before the first cable.
func (b *builder) startCabling() {
	var next int32
	for i := range b.nodes {
		b.sources[i].firstPort = next
		next += int32(b.nodes[i].Ports)
	}
	b.cableSlots = make([]int32, next)
}

func (b *builder) name(e End) string {
	return fmt.Sprintf("port %d of %.80q", e.Port, b.sources[e.Node].name)
}

func (b *builder) checkPort(e End) error {
	ports := b.nodes[e.Node].Ports
	if e.Port > ports {
		return fmt.Errorf("there is no %s, which has %d (%v)", b.name(e), ports, b.sources[e.Node].at)
	}
	return nil
}

func (b *builder) cableSlot(e End) *int32 {
	return &b.cableSlots[b.sources[e.Node].firstPort+int32(e.Port)-1]
}

// cableAt returns the cable in a port, or nil.
func (b *builder) cableAt(e End) *Cable {
	i := *b.cableSlot(e)
	if i != 0 {
		return &b.cables[i-1]
	}
	return nil
}

func (c *Cable) farEnd(near End) End {
	if c.A == near {
		return c.B
	}
	return c.A
}

// connect lays a cable between two free ports.
func (b *builder) connect(c Cable, at position) error {
	if c.A == c.B {
		return fmt.Errorf("%s is cabled to itself", b.name(c.A))
	}
	for _, e := range [...]End{c.A, c.B} {
		if err := b.checkPort(e); err != nil {
			return err
		}
		other := b.cableAt(e)
		if other != nil {
			return fmt.Errorf("%s is cabled to %s here, but to %s at %v",
				b.name(e), b.name(c.farEnd(e)), b.name(other.farEnd(e)), b.cablePositions[*b.cableSlot(e)-1])
		}
	}
	b.cables = append(b.cables, c)
	b.cablePositions = append(b.cablePositions, at)
	*b.cableSlot(c.A), *b.cableSlot(c.B) = int32(len(b.cables)), int32(len(b.cables))
	return nil
}

// complete checks the addresses, fills in those that are missing, and returns
// the topology.
func (b *builder) complete() (*Topology, error) {
	if err := b.completeGUIDs(); err != nil {
		return nil, err
	}
	b.checkLIDs()
	if b.unreported > 0 {
		b.warnings = append(b.warnings, fmt.Sprintf("%s: %d more warnings", *b.sources[0].at.file, b.unreported))
	}
	return &Topology{Nodes: b.nodes, Cables: b.cables, Partitions: b.partitions, Traits: b.traits, Warnings: b.warnings}, nil
}

func (b *builder) completeGUIDs() error {
	nodeOwners := make(map[wire.GUID]int32, len(b.nodes))
	portOwners := make(map[wire.GUID]int32, len(b.nodes))
	claim := func(owners map[wire.GUID]int32, what string, guid wire.GUID, node int) error {
		other, taken := owners[guid]
		if taken {
			this, that := b.sources[node], b.sources[other]
			return this.at.errorf("%.80q has the %s GUID %v, and so has %.80q at %v", this.name, what, guid, that.name, that.at)
		}
		owners[guid] = int32(node)
		return nil
	}
	for i := range b.nodes {
		if err := claim(nodeOwners, "node", b.nodes[i].GUID, i); err != nil {
			return err
		}
		for _, a := range b.nodes[i].Addresses {
			if a.GUID == 0 {
				continue
			}
			if err := claim(portOwners, "port", a.GUID, i); err != nil {
				return err
			}
		}
	}
	spare := spareGUIDBase
	for i := range b.nodes {
		n := &b.nodes[i]
		for j := range n.Addresses {
			if n.Addresses[j].GUID != 0 {
				continue
			}
			guid := n.usualPortGUID(j)
			for _, taken := portOwners[guid]; taken || guid == 0; _, taken = portOwners[guid] {
				spare++
				guid = spare
			}
			n.Addresses[j].GUID, portOwners[guid] = guid, int32(i)
		}
	}
	return nil
}

// spareGUIDBase starts the GUIDs of ports whose usual one is taken. Its
// "locally administered" bit keeps it apart from manufacturers'.
const spareGUIDBase wire.GUID = 0x02000000_00000000

// checkLIDs forgets the LIDs that a subnet manager could not keep. A fabric
// that was dumped without a manager really has such LIDs.
func (b *builder) checkLIDs() {
	var owners []int32 // node plus one
	for i := range b.nodes {
		from := &b.sources[i]
		for j := range b.nodes[i].Addresses {
			a := &b.nodes[i].Addresses[j]
			if a.LID == 0 {
				continue
			}
			first, count := int(a.LID), 1<<a.LMC
			if first%count != 0 {
				b.warnf(from.at, "LID %d of %.80q is not a multiple of %d, as LMC %d requires; it gets another", a.LID, from.name, count, a.LMC)
				a.LID = 0
				continue
			}
			owners = append(owners, make([]int32, max(0, first+count-len(owners)))...)
			block := owners[first : first+count]
			for _, owner := range block {
				if owner != 0 && a.LID != 0 {
					other := b.sources[owner-1]
					b.warnf(from.at, "LID %d of %.80q also belongs to %.80q at %v; it gets another", a.LID, from.name, other.name, other.at)
					a.LID = 0
				}
			}
			for k := 0; a.LID != 0 && k < count; k++ {
				block[k] = int32(i + 1)
			}
		}
	}
}

// maxPartitions is what fits the longest P_Key table beside the default partition.
const maxPartitions = 127

func (b *builder) addPartition(keyText string) error {
	key, err := parsePartitionKey(keyText)
	switch {
	case err != nil:
		return err
	case slices.ContainsFunc(b.partitions, func(p Partition) bool { return p.Key == key }):
		return fmt.Errorf("partition %v is defined twice", key)
	case len(b.partitions) == maxPartitions:
		return fmt.Errorf("a topology has at most %d partitions", maxPartitions)
	}
	b.partitions = append(b.partitions, Partition{Key: key})
	return nil
}

func (p *Partition) setIndex0(text string) (err error) {
	p.AtIndex0, err = strconv.ParseBool(text)
	if err != nil {
		return fmt.Errorf("indx0 is true or false, not %.40q", text)
	}
	return nil
}

// addMember refuses a port whose index 0 two partitions want.
func (b *builder) addMember(p *Partition, kind Kind, port wire.GUID, full bool) error {
	if p.AtIndex0 && kind != Switch {
		first, isTaken := b.atIndex0[port]
		if isTaken && first != p.Key {
			return fmt.Errorf("the partitions %v and %v both have indx0, and the port %v is in both", first, p.Key, port)
		}
		if b.atIndex0 == nil {
			b.atIndex0 = map[wire.GUID]wire.PKey{}
		}
		b.atIndex0[port] = p.Key
	}
	if full {
		p.Full = append(p.Full, port)
	} else {
		p.Limited = append(p.Limited, port)
	}
	return nil
}
