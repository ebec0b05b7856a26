// Package work defines work requests and completions, and the queues that carry
// them between a program and its adapter. Numbers are those of libibverbs.
package work

import (
	"fmt"
	"strings"

	"github.com/softib/softib/internal/wire"
)

// Opcode is what a send request asks for.
type Opcode uint32

// The opcodes of libibverbs.
const (
	Write Opcode = iota
	WriteImmediate
	Send
	SendImmediate
	Read
	CompareSwap
	FetchAdd
	LocalInvalidate
	BindWindow
	SendInvalidate
	Flush       Opcode = 14
	AtomicWrite Opcode = 15
)

// The opcodes that libibverbs lacks. They come from Go programs, and from those that write a ConnectX's requests themselves.
const (
	MaskedCompareSwap Opcode = 0x20 + iota
	MaskedFetchAdd
	FastRegister
	Nop

	// Only a ConnectX's own work requests have these. A 32-bit atomic operation stores the old value in big-endian order.
	MaskedCompareSwap32
	MaskedFetchAdd32
	ConfigureKey
	SendPacket // on QP0 and QP1, with the headers that the driver has built
)

var opcodeNames = map[Opcode]string{
	Write: "WRITE", WriteImmediate: "WRITE with immediate", Send: "SEND", SendImmediate: "SEND with immediate",
	Read: "READ", CompareSwap: "compare-and-swap", FetchAdd: "fetch-and-add", LocalInvalidate: "local invalidate",
	BindWindow: "bind window", SendInvalidate: "SEND with invalidate", Flush: "FLUSH", AtomicWrite: "atomic write",
	MaskedCompareSwap: "masked compare-and-swap", MaskedFetchAdd: "masked fetch-and-add", FastRegister: "fast register", Nop: "NOP",
	MaskedCompareSwap32: "32-bit masked compare-and-swap", MaskedFetchAdd32: "32-bit masked fetch-and-add", ConfigureKey: "configure key",
	SendPacket: "management packet",
}

func (o Opcode) String() string {
	if name, ok := opcodeNames[o]; ok {
		return name
	}
	return fmt.Sprintf("opcode %d", uint32(o))
}

// SendFlags change how a send request is done.
type SendFlags uint32

// The send flags.
const (
	Fence SendFlags = 1 << iota
	Signaled
	Solicited
	Inline
	Checksum // of an IPoIB frame, by the adapter

	// InlineHeader is for a payload that is inline data, and then the bytes of the SGEs. Only a ConnectX's own requests have it.
	InlineHeader SendFlags = 1 << 31
)

// Access is a set of rights over memory.
type Access uint32

// The access flags.
const (
	LocalWrite Access = 1 << iota
	RemoteWrite
	RemoteRead
	RemoteAtomic
	WindowBind
	ZeroBased
	OnDemand
	HugeTLB
	FlushGlobal
	FlushPersistent

	// OptionalAccess are the hints, such as relaxed ordering, that an adapter may ignore.
	OptionalAccess Access = 1<<30 - 1<<20
	// Remote are the rights that a peer can be given.
	Remote = RemoteWrite | RemoteRead | RemoteAtomic | FlushGlobal | FlushPersistent
)

func (a Access) String() string {
	return FlagNames(a, "LOCAL_WRITE", "REMOTE_WRITE", "REMOTE_READ", "REMOTE_ATOMIC", "MW_BIND", "ZERO_BASED",
		"ON_DEMAND", "HUGETLB", "FLUSH_GLOBAL", "FLUSH_PERSISTENT")
}

// FlagNames spells a set of flags, given the names of its bits from the lowest.
func FlagNames[F ~uint32](flags F, names ...string) string {
	var set []string
	for bit, name := range names {
		if flags&(1<<bit) != 0 && name != "" {
			set, flags = append(set, name), flags&^(1<<bit)
		}
	}
	if flags != 0 || len(set) == 0 {
		set = append(set, fmt.Sprintf("%#x", uint32(flags)))
	}
	return strings.Join(set, "|")
}

// SGE is one entry of a scatter or gather list.
type SGE struct {
	Addr   uint64
	Length uint32
	Key    wire.Key
}

// TotalLength adds up a list's entries.
func TotalLength(sges []SGE) (n int) {
	for _, s := range sges {
		n += int(s.Length)
	}
	return n
}

// AHNumber names an address handle within its adapter. It is never 0.
type AHNumber uint32

// Datagram says where a UD or DC request goes.
type Datagram struct {
	AH   AHNumber
	QP   wire.QPN
	QKey wire.QKey
}

// Binding is what BindWindow or FastRegister makes a key stand for.
type Binding struct {
	Key    wire.Key // the window or region, by its present key
	NewKey wire.Key // only its tag counts
	Addr   uint64
	Length uint64
	Access Access

	Region   wire.Key // BindWindow: the L_Key of the region beneath
	Pages    []uint64 // FastRegister: the address of each page
	PageSize uint64
}

// SendRequest is a work request of a send queue.
type SendRequest struct {
	WRID   uint64
	Opcode Opcode
	Flags  SendFlags
	SGEs   []SGE
	Inline []byte // the payload, with the Inline flag and for AtomicWrite; its start, with InlineHeader

	Immediate   uint32 // in the byte order of memory; or the key to invalidate
	RKey        wire.Key
	RemoteAddr  uint64
	Operands    wire.Operands
	FlushLength uint32
	SRQ         wire.SRQN // at the peer, for XRC
	MSS         uint16    // if not 0, a datagram is cut into TCP segments of this much data
	Placement   wire.Placement
	To          Datagram
	DCKey       uint64 // the access key of the DC target
	Binding     Binding
	KeyChange   *KeyChange // for ConfigureKey

	// Malformed says why the queue's entry was no request at all.
	Malformed string
}

// Reset empties the request, and keeps the room in its slices.
func (r *SendRequest) Reset() {
	sges, inline, pages := r.SGEs[:0], r.Inline[:0], r.Binding.Pages[:0]
	*r = SendRequest{}
	r.SGEs, r.Inline, r.Binding.Pages = sges, inline, pages
}

// ReceiveRequest is a work request of a receive queue.
type ReceiveRequest struct {
	WRID      uint64
	SGEs      []SGE
	Malformed string
}
