package fabric

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/softib/softib/internal/wire"
)

// PortNum numbers a node's ports from 1.
type PortNum uint8

// State is a port's logical state, numbered as in PortInfo.
type State uint8

// The logical states.
const (
	Down State = iota + 1
	Init
	Armed
	Active
)

func (s State) String() string { return [...]string{"NOP", "DOWN", "INIT", "ARMED", "ACTIVE"}[s] }

// PhysState is a port's physical state, numbered as in PortInfo.
type PhysState uint8

// The physical states that a port rests in.
const (
	PhysPolling  PhysState = 2
	PhysDisabled PhysState = 3
	PhysLinkUp   PhysState = 5
)

func (s PhysState) String() string {
	return map[PhysState]string{PhysPolling: "Polling", PhysDisabled: "Disabled", PhysLinkUp: "LinkUp"}[s]
}

// The sizes of a port's tables, unless its adapter's model has others.
const (
	PKeyTableLen = 32
	GIDTableLen  = 8
)

// Port is one end of a cable, or a switch's port 0.
type Port struct {
	Node *Node
	Peer *Port // the cable's other end, even while it is pulled
	Num  PortNum
	// Layer may be changed until the port has a cable or an address. A switch has the same on all its ports.
	Layer LinkLayer

	State         State     // set by SetState
	Phys          PhysState // set by the cable, Disable and Enable
	pulled        bool
	MaxRate       wire.Rate // what the port trains to at most
	Rate          wire.Rate // what it did train to
	DisabledRates Rates     // what a manager has told it not to train to
	CableLacks    Rates     // what its cable is too poor to carry
	MTU           wire.MTU  // in use towards the neighbour
	MaxMTU        wire.MTU
	LinkMTU       wire.MTU // if not 0, a link that trains runs at no more
	GIDTableLen   uint8    // the length of its GID table
	HasRoCEv1     bool     // its GID table has each address for RoCE v1 too; set before it has an address

	// A switch keeps these on port 0. On RoCE the LID stands in for a MAC address.
	GUID           wire.GUID
	Prefix         wire.SubnetPrefix
	LID, SMLID     wire.LID
	LMC            uint8
	SMSL           wire.SL
	SubnetTimeout  wire.Timeout
	CapabilityMask uint32      // PortInfo's CapabilityMask
	AliasGUIDs     []wire.GUID // GUID table entries 1 and up; 0 is an empty one
	addresses      []netip.Addr
	roceGIDs       []roceGID // the GID table after its default entries

	// PKeys may be shorter than PKeyTableLen: the rest is zeros. Ports share the
	// slice, so replace it, never write to it.
	PKeys []wire.PKey
	// EnforceIn and EnforceOut make a switch port hold packets to PKeys.
	EnforceIn, EnforceOut bool
	// LocalPhyErrors and OverrunErrors are PortInfo's thresholds for an integrity error and for an excessive buffer overrun.
	LocalPhyErrors, OverrunErrors uint8
	// SL2VL maps service levels for packets that start here.
	SL2VL SL2VL
	qos   *QoS // nil while it is the default

	// Counters may lack the latest errors of an idle link, which CurrentCounters adds.
	Counters Counters

	// Link carries the trains that leave by this port, and Loopback those that it sends
	// to itself. Where they are nil, trains arrive at once and no sender is held back.
	Link, Loopback Link
	// Tap, if set, gets the trains that have passed the links, in place of the cable.
	// Tests use it to look at, lose or reorder packets, and pass them on with the peer's Arrive.
	Tap func(*wire.Train)
	// PulledBy, if set, says why the cable is pulled.
	PulledBy string

	// CountIdleErrors, if set, counts the errors that the link has had since it was last called.
	CountIdleErrors func()
}

var defaultPKeys = []wire.PKey{wire.DefaultPKey}

func (p *Port) init(n *Node, num PortNum) {
	*p = Port{
		Node: n, Num: num, Layer: n.Fabric.layer, State: Down, Phys: PhysPolling, MaxRate: wire.DefaultRate, Rate: wire.DefaultRate,
		MTU: wire.MTU4096, MaxMTU: wire.MTU4096, GIDTableLen: GIDTableLen, GUID: n.GUID, Prefix: wire.DefaultPrefix,
		PKeys: defaultPKeys, SL2VL: DefaultSL2VL, LocalPhyErrors: defaultErrorThreshold, OverrunErrors: defaultErrorThreshold,
	}
	if n.Kind != Switch {
		p.GUID += wire.GUID(num)
	}
}

func (p *Port) String() string { return fmt.Sprintf("%v port %d", p.Node, p.Num) }

// IsRoCE reports whether the port is addressed by IP.
func (p *Port) IsRoCE() bool { return p.Layer == Ethernet }

// EndPort returns the port that holds p's addresses: on a switch, port 0.
func (p *Port) EndPort() *Port {
	if p.Node.Kind == Switch {
		return &p.Node.Ports[0]
	}
	return p
}

// Select returns the port that a management request at p means by num, or nil. On an adapter, 0 is p itself.
func (p *Port) Select(num PortNum) *Port {
	if num == 0 {
		return p.EndPort()
	}
	return p.Node.Port(num)
}

// HasLID reports whether lid is one of the port's.
func (p *Port) HasLID(lid wire.LID) bool { return p.LID != 0 && lid>>p.LMC == p.LID>>p.LMC }

// PathBits returns the part of one of the port's LIDs that LMC leaves free.
func (p *Port) PathBits(lid wire.LID) uint8 { return uint8(lid & (1<<p.LMC - 1)) }

// PKeyTableLen returns the length of the port's P_Key table.
func (p *Port) PKeyTableLen() int {
	if p.IsRoCE() && p.Node.OnePKeyOnRoCE {
		return 1
	}
	return p.Node.PKeyTableLen
}

// PKey returns an entry of the P_Key table, or 0 past its end.
func (p *Port) PKey(index int) wire.PKey {
	if index >= len(p.PKeys) {
		return 0
	}
	return p.PKeys[index]
}

// FindPKey returns the index of an entry that admits key, a full member's if there is one, or -1.
func (p *Port) FindPKey(key wire.PKey) int {
	i := slices.Index(p.PKeys, key|wire.FullMember)
	if i >= 0 && key.Partition() != 0 {
		return i
	}
	return slices.IndexFunc(p.PKeys, key.Admits)
}
