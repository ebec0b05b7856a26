package wire

import (
	"sort"
	"time"
)

// Syndrome is the first byte of an AETH: an ACK with credits, an RNR NAK with a
// delay, or a NAK with its reason.
type Syndrome uint8

// The syndromes that stand alone.
const (
	AckWithoutCredits Syndrome = 0x1f // the responder does not count its receives

	NakSequence        Syndrome = 0x60
	NakInvalidRequest  Syndrome = 0x61
	NakRemoteAccess    Syndrome = 0x62
	NakRemoteOperation Syndrome = 0x63
)

const (
	syndromeKind  = 0x60
	syndromeValue = 0x1f
	kindRNR       = 0x20
)

// credits decodes an ACK's value: the scale doubles every second step.
var credits = func() (table [31]int) {
	table[1] = 1
	for code := 2; code < len(table); code++ {
		table[code] = (2 + code%2) << (code/2 - 1)
	}
	return table
}()

// AckWith returns an ACK that promises no more than n receives.
func AckWith(n int) Syndrome {
	if n < 5 {
		return Syndrome(n)
	}
	return Syndrome(sort.SearchInts(credits[:], n+1) - 1)
}

// RNRNak returns a receiver-not-ready NAK that asks for a delay.
func RNRNak(delay RNRTimer) Syndrome { return kindRNR | Syndrome(delay)&syndromeValue }

// IsAck reports whether s acknowledges its packet.
func (s Syndrome) IsAck() bool { return s&syndromeKind == 0 }

// IsRNR reports whether s is a receiver-not-ready NAK.
func (s Syndrome) IsRNR() bool { return s&syndromeKind == kindRNR }

// Credits returns how many receives an ACK promises, if it counts them.
func (s Syndrome) Credits() (n int, counted bool) {
	if s&syndromeValue == AckWithoutCredits {
		return 0, false
	}
	return credits[s&syndromeValue], true
}

// RNRTimer returns the delay that an RNR NAK asks for.
func (s Syndrome) RNRTimer() RNRTimer { return RNRTimer(s & syndromeValue) }

// RNRTimer is a delay in five bits, as in ibv_modify_qp(3)'s min_rnr_timer.
type RNRTimer uint8

// Duration returns the delay: the scale of credits in steps of 10 us, with 0 the longest.
func (t RNRTimer) Duration() time.Duration {
	const step = 10 * time.Microsecond
	switch t & syndromeValue {
	case 0:
		return 65536 * step
	case 31:
		return 49152 * step
	}
	return time.Duration(credits[t&syndromeValue]) * step
}

// Timeout is a time in five bits: 4.096 us times two to its power.
type Timeout uint8

// Duration returns the time.
func (t Timeout) Duration() time.Duration { return 4096 * time.Nanosecond << (t & 0x1f) }
