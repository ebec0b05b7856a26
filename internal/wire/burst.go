package wire

import "slices"

// Op is what a message does, apart from how it is cut into packets.
type Op uint8

// The operations. Those from ReadResponse on flow from responder to requester.
const (
	Send Op = iota
	Write
	Read
	CompareSwap
	FetchAdd
	MaskedCompareSwap
	MaskedFetchAdd
	MaskedCompareSwap32
	MaskedFetchAdd32
	Flush
	AtomicWrite
	Connect
	Disconnect
	ReadResponse
	Ack
	AtomicAck
	ConnectAck
)

var opNames = [...]string{
	"SEND", "WRITE", "READ", "compare-and-swap", "fetch-and-add", "masked compare-and-swap",
	"masked fetch-and-add", "32-bit masked compare-and-swap", "32-bit masked fetch-and-add", "FLUSH", "atomic write",
	"connect", "disconnect", "READ response", "ACK", "atomic ACK", "connect ACK",
}

func (o Op) String() string { return opNames[o] }

// IsResponse reports whether a responder sends o.
func (o Op) IsResponse() bool { return o >= ReadResponse }

// IsAtomic reports whether o is answered with the value that it replaced.
func (o Op) IsAtomic() bool { return o >= CompareSwap && o <= MaskedFetchAdd32 }

// AtomicSize returns how many bytes an atomic operation or an atomic write changes.
func (o Op) AtomicSize() int {
	if o == MaskedCompareSwap32 || o == MaskedFetchAdd32 {
		return 4
	}
	return 8
}

// Flags mark a burst's place in its message, and what its last packet carries.
type Flags uint8

// The flags. All but First belong to the burst's last packet.
const (
	First Flags = 1 << iota
	Last
	AckRequest
	Solicited
	WithImmediate
	WithInvalidate

	Only = First | Last
)

// Operands are an atomic operation's values. Only the masked forms use the masks.
type Operands struct {
	Compare, SwapOrAdd    uint64
	CompareMask, SwapMask uint64 // for masked fetch-and-add, SwapMask marks each field's top bit
}

// Placement says what a FLUSH must achieve, and for which bytes.
type Placement struct {
	Visible, Persistent bool
	WholeRegion         bool
}

// Burst is a run of consecutive packets of one message. Every packet but a
// message's last is as large as the train's MTU.
type Burst struct {
	Op        Op
	Flags     Flags
	Syndrome  Syndrome  // AETH
	Placement Placement // FETH
	PSN       PSN       // of the first packet
	MSN       MSN       // AETH
	Immediate uint32    // ImmDt in the byte order of memory, or the key of an IETH
	RKey      Key       // RETH, AtomicETH
	Length    uint32    // RETH: the whole message's
	SRQ       SRQN      // XRCETH
	Addr      uint64    // RETH, AtomicETH
	Operands  Operands  // AtomicETH
	Original  uint64    // AtomicAckETH

	// Payload is valid only during the call that delivers the burst.
	Payload []byte
}

// Has reports whether any of the flags is set.
func (b *Burst) Has(f Flags) bool { return b.Flags&f != 0 }

// Packets returns how many packets the burst stands for.
func (b *Burst) Packets(mtu MTU) int { return mtu.Packets(len(b.Payload)) }

// CutsDiffer reports whether the burst's packets at the MTU that it was sent with are not those that a receiver expects at its own.
func (b *Burst) CutsDiffer(sent, expected MTU) bool {
	return sent != expected && (!b.Has(Last) || len(b.Payload) > min(sent, expected).Bytes())
}

// Cut returns packets from up to, but not including, to as a burst of their own.
func (b *Burst) Cut(mtu MTU, from, to int) Burst {
	part := *b
	part.PSN = b.PSN.Add(from)
	part.Payload = b.Payload[from*mtu.Bytes() : min(to*mtu.Bytes(), len(b.Payload))]
	if from > 0 {
		part.Flags &^= First
	}
	if to < b.Packets(mtu) {
		part.Flags &= First
	}
	return part
}

// GRH holds the fields of a global route header, or on RoCE of the IP header.
type GRH struct {
	SGID, DGID   GID
	FlowLabel    uint32
	TrafficClass uint8
	HopLimit     uint8
}

// Route says where packets go. On RoCE the LIDs stand in for MAC addresses.
type Route struct {
	SLID, DLID LID
	SL         SL
	Global     bool // GRH is present
	IP         bool // RoCE: GRH stands for IP and UDP headers, unless RoCEv1
	RoCEv1     bool // the GRH itself follows the Ethernet header
	GRH        GRH
}

// Origin hears why a train's packets were dropped or refused, so that its sender can explain
// an error. That is its only use: a sender is held back and woken through a fabric.Link.
type Origin interface {
	ReportDrop(Drop)
}

// Drop says which packets went no further, and why.
type Drop struct {
	Cause string
	// Burst is the first of Train's that was dropped. Both are valid only
	// during the call, and nil for a MAD that was dropped after it had arrived.
	Train *Train
	Burst *Burst
}

// DropObserver hears of each dropped packet, as a capture must.
type DropObserver interface {
	// Dropped takes a burst of t, or a part of one, whose payload is valid only during the call.
	Dropped(t *Train, b Burst, cause string)
}

// Train is a run of bursts from one queue pair to one destination. It is routed
// once, however many packets it stands for.
type Train struct {
	Route
	Service  Service
	MTU      MTU
	PKey     PKey
	Migrated bool // BTH MigReq
	DestQP   QPN
	SrcQP    QPN  // DETH, DCETH; for RC and UC it crosses no real wire
	QKey     QKey // DETH
	DC       DCETH
	Bursts   []Burst

	// IsEthernet marks a train whose payloads are whole Ethernet frames. Of its headers, only the LIDs count.
	IsEthernet bool
	// IsLargeSend marks TCP segments whose checksums the sender's adapter has made.
	IsLargeSend bool

	// LargeRcvBuf marks a train from another machine, if neither end is held to a socket buffer of the default size.
	LargeRcvBuf bool

	// These explain, and cross no real wire.
	DropObserver DropObserver // nil unless the train has been captured
	Origin       Origin       // may be nil
	NakCause     string       // why the train's NAK was sent
	SourceHost   HostID
}

// HostID numbers a fabric's hosts from 1. Switches and other machines have 0.
type HostID uint32

// IsSubnetManagement reports whether the train travels on ManagementVL.
func (t *Train) IsSubnetManagement() bool { return t.DestQP == QP0 && t.Service == UD }

// ReportDrop tells the train's Origin and its DropObserver, if it has them, why it went no further.
func (t *Train) ReportDrop(cause string) {
	if len(t.Bursts) > 0 {
		t.tellOrigin(&t.Bursts[0], cause)
	}
	for i := 0; t.DropObserver != nil && i < len(t.Bursts); i++ {
		t.Discard(&t.Bursts[i], cause)
	}
}

// ReportBurstDrop is ReportDrop for one burst, where the others go on.
func (t *Train) ReportBurstDrop(b *Burst, cause string) {
	t.tellOrigin(b, cause)
	t.Discard(b, cause)
}

func (t *Train) tellOrigin(b *Burst, cause string) {
	if t.Origin != nil {
		t.Origin.ReportDrop(Drop{Cause: cause, Train: t, Burst: b})
	}
}

// Discard tells only the DropObserver of a burst that was dropped in consequence of an earlier loss.
func (t *Train) Discard(b *Burst, cause string) {
	if t.DropObserver != nil {
		t.DropObserver.Dropped(t, *b, cause)
	}
}

// With returns a train with t's headers that owns a copy of the bursts and
// their payloads, and so may outlive the call that delivered them.
func (t *Train) With(bursts ...Burst) *Train {
	own := *t
	own.Bursts = slices.Clone(bursts)
	for i := range own.Bursts {
		own.Bursts[i].Payload = slices.Clone(own.Bursts[i].Payload)
	}
	return &own
}
