// Package wire defines what crosses a link: addresses, keys, sequence numbers,
// and the bursts of packets that carry them.
package wire

import (
	"encoding/binary"
	"fmt"
	"net/netip"
)

const mask24 = 1<<24 - 1

// PSN is a 24-bit packet sequence number. It wraps.
type PSN uint32

// PSNWindow is the most packets that may be outstanding: half of the number
// space, so that old and new can be told apart.
const PSNWindow = 1 << 23

// Add returns the PSN n packets later.
func (p PSN) Add(n int) PSN { return (p + PSN(n)) & mask24 }

// Sub returns how far p is after q, in [-PSNWindow, PSNWindow).
func (p PSN) Sub(q PSN) int { return int(int32(p-q) << 8 >> 8) }

// MSN is a 24-bit count of the messages that a responder has completed.
type MSN uint32

// Add returns the MSN n messages later.
func (m MSN) Add(n int) MSN { return MSN(PSN(m).Add(n)) }

// Sub returns how far m is after o.
func (m MSN) Sub(o MSN) int { return PSN(m).Sub(PSN(o)) }

// QPN is a 24-bit queue pair number.
type QPN uint32

// The queue pair numbers with a fixed meaning.
const (
	QP0          QPN = 0 // subnet management
	QP1          QPN = 1 // general services
	MulticastQPN QPN = mask24
)

func (q QPN) String() string { return fmt.Sprintf("%#x", uint32(q)) }

// LID is a port's address within its subnet.
type LID uint16

// The LID ranges: 0 is reserved, then come unicast, multicast and permissive.
const (
	MaxUnicastLID     LID = 0xbfff
	FirstMulticastLID LID = 0xc000
	PermissiveLID     LID = 0xffff
)

// IsMulticast reports whether l names a group.
func (l LID) IsMulticast() bool { return l >= FirstMulticastLID && l != PermissiveLID }

// GUID identifies a node or a port.
type GUID uint64

func (g GUID) String() string { return fmt.Sprintf("0x%016x", uint64(g)) }

// SubnetPrefix is the upper half of a GID.
type SubnetPrefix uint64

// DefaultPrefix is the link-local prefix, which every port starts with.
const DefaultPrefix SubnetPrefix = 0xfe80 << 48

// GID is a global address: a prefix and a GUID, or on RoCE an IP address.
type GID [16]byte

// MakeGID joins a prefix and a port's GUID.
func MakeGID(prefix SubnetPrefix, guid GUID) (g GID) {
	binary.BigEndian.PutUint64(g[:], uint64(prefix))
	binary.BigEndian.PutUint64(g[8:], uint64(guid))
	return g
}

// Prefix returns the upper half.
func (g GID) Prefix() SubnetPrefix { return SubnetPrefix(binary.BigEndian.Uint64(g[:])) }

// GUID returns the lower half.
func (g GID) GUID() GUID { return GUID(binary.BigEndian.Uint64(g[8:])) }

// Addr returns the GID as an IP address, unmapped if it is IPv4.
func (g GID) Addr() netip.Addr { return netip.AddrFrom16(g).Unmap() }

// IsIPv4 reports whether the GID holds a mapped IPv4 address.
func (g GID) IsIPv4() bool { return g.Addr().Is4() }

// IsMulticast reports whether the GID names an InfiniBand or IP group.
func (g GID) IsMulticast() bool { return g.Addr().IsMulticast() }

func (g GID) String() string { return netip.AddrFrom16(g).String() }

// PKey names a partition. Its top bit marks full membership.
type PKey uint16

// The default partition, and the membership bit.
const (
	DefaultPKey PKey = 0xffff
	FullMember  PKey = 0x8000
)

// Partition returns the key without its membership bit. Zero is invalid.
func (k PKey) Partition() PKey { return k &^ FullMember }

// Admits reports whether holders of k and other may talk: they share a
// partition, and at least one is a full member.
func (k PKey) Admits(other PKey) bool {
	return k.Partition() != 0 && k.Partition() == other.Partition() && (k|other)&FullMember != 0
}

func (k PKey) String() string { return fmt.Sprintf("0x%04x", uint16(k)) }

// QKey guards a datagram queue pair.
type QKey uint32

// The bit that marks a controlled Q_Key, and the key of QP1.
const (
	ControlledQKey QKey = 0x80000000
	GSIQKey        QKey = 0x80010000
)

func (k QKey) String() string { return fmt.Sprintf("%#x", uint32(k)) }

// Key is an L_Key or an R_Key: a 24-bit index above an 8-bit tag.
type Key uint32

// Index returns the part that selects the region or window.
func (k Key) Index() uint32 { return uint32(k) >> 8 }

func (k Key) String() string { return fmt.Sprintf("%#x", uint32(k)) }

// SRQN is the number by which XRC requests name a shared receive queue.
type SRQN uint32

// SL is a service level, 0 to 15.
type SL uint8

// VL is a virtual lane. Lane 15 is for subnet management alone.
type VL uint8

// ManagementVL carries QP0's packets. Data mapped onto it is discarded.
const ManagementVL VL = 15

// MTU is a payload size as InfiniBand encodes it.
type MTU uint8

// The path MTUs.
const (
	MTU256 MTU = iota + 1
	MTU512
	MTU1024
	MTU2048
	MTU4096
)

// Valid reports whether m is one of the five sizes.
func (m MTU) Valid() bool { return m >= MTU256 && m <= MTU4096 }

// Bytes returns the payload size.
func (m MTU) Bytes() int { return 128 << m }

// Packets returns how many packets carry n bytes. An empty message takes one.
func (m MTU) Packets(n int) int { return max(1, (n+m.Bytes()-1)>>(7+m)) }
