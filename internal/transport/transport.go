// Package transport holds the requester and the responder of RC, XRC, DC, UC and UD. They are state machines: they are handed
// trains and the time, and reach everything else through a Host.
//
// Each protocol rule names the code of Linux 6.12 or the man page that it follows. The files rxe_req.c, rxe_comp.c and
// rxe_resp.c are Soft-RoCE's requester, completer and responder. Functions that begin with qib_ or rvt_, and do_rc_ack, are
// TrueScale's software transport, in hw/qib and sw/rdmavt. Clauses of the InfiniBand specification are given as those
// sources quote them. Where adapters differ, softib takes the side that fails a doubtful program.
package transport

import (
	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/memory"
	"github.com/softib/softib/internal/model"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

// InfiniteRNRRetry is the rnr_retry that never gives up: see COMPST_RNR_RETRY in rxe_completer.
const InfiniteRNRRetry = 7

// One train is what a queue pair sends in one turn. A longer one spreads its own
// cost more thinly, and keeps the other queue pairs waiting for longer.
const (
	trainBursts     = 64
	shortTrainBytes = 256 << 10 // of one that may well be lost
	longTrainBytes  = 1 << 20
	// stageBytes is the most that a train copies twice, which is several times as slow. It fits a second-level cache.
	stageBytes = 512 << 10
)

// Config is the part of a queue pair's attributes that the transport obeys.
// Its owner may change it between calls.
type Config struct {
	Service         wire.Service
	MTU             wire.MTU
	SignalAll       bool
	Access          work.Access
	Timeout         wire.Timeout // 0 waits for ever
	RetryCount      uint8
	RNRRetry        uint8
	MinRNRTimer     wire.RNRTimer
	MaxRdAtomic     uint8 // reads and atomics in flight as requester
	MaxDestRdAtomic uint8 // and as responder
	SendDepth       int
	MessageSize     int // the longest that it sends, up to wire.MaxMessage
	ReadSGEs        int
	Offloads        bool // IPoIB checksums and large send
	Metered         bool // its link may hold it back: see StepWithin
	Timed           bool // it is Metered by a link that takes time
	Scatter         ScatterToCQE
	model.Features
}

// Host is the queue pair around a requester and a responder.
type Host interface {
	// LocalSpans appends the memory that an SGE names.
	LocalSpans(into []memory.Span, sge work.SGE, write bool) ([]memory.Span, error)
	// RemoteSpans appends the memory that a peer names, if it has the rights.
	RemoteSpans(into []memory.Span, key wire.Key, addr uint64, length int, need work.Access) ([]memory.Span, error)
	// CheckRemote says whether a peer has the rights over a range. It takes no longer for a long one.
	CheckRemote(key wire.Key, addr uint64, length int, need work.Access) error
	// Invalidate ends a key at a peer's request.
	Invalidate(key wire.Key) error
	// DoLocalOp does a request that sends nothing.
	DoLocalOp(*work.SendRequest) error
	// CheckDatagram says whether a UD request can be addressed.
	CheckDatagram(work.Datagram) error

	// Request sends bursts to the peer, or for UD to the given place.
	Request(bursts []wire.Burst, to work.Datagram)
	// Respond sends bursts to the peer. If they end in a NAK, nakCause says why.
	Respond(bursts []wire.Burst, nakCause string)
	// Delivered counts payload that reached the program.
	Delivered(bytes int)

	// CompleteSend and CompleteReceive take completions.
	CompleteSend(*work.Completion)
	CompleteReceive(*work.Completion)
	// Fail says that a half cannot go on. The host then flushes what must be flushed.
	Fail(Failure, string)
	// Migrate moves to the alternate path, and reports whether there was one.
	Migrate() bool
	// AwaitsPeer reports whether the last retry should wait for a peer that the machine has held up.
	AwaitsPeer() bool
	// AwaitsLinks reports whether a Timed requester has had no answer only because links are slowed.
	AwaitsLinks() bool
	// Warn tells of a program that is stuck, though nothing has failed.
	Warn(string)

	Now() loop.Time
	// String names the queue pair in explanations.
	String() string
}

// Failure is the kind of an error that stops a queue.
type Failure uint8

// The failures.
const (
	SendFailed     Failure = iota // reported by a send completion
	ReceiveFailed                 // reported by a receive completion
	InvalidRequest                // the peer's, with no completion to report it
	AccessViolated                // likewise
	ResponderFault                // our own, likewise
)

// Counters count an adapter's transport events.
type Counters struct {
	Retransmits, Timeouts           uint64
	SequenceNaksSent, SequenceNaks  uint64
	RNRNaksSent, RNRNaks            uint64
	InvalidNaksSent, AccessNaksSent uint64
	Acks, FatalNaks                 uint64 // received
	CreditProbes, LostResponses     uint64
	Duplicates, OutOfSequence       uint64
	RetryExceeded, RNRExceeded      uint64
	Dropped                         uint64 // UC and UD messages
	UnreceivedDatagrams             uint64 // those of them that were UD, and found no receive
	UnreceivedUC                    uint64 // and those that were UC
	DCConnects                      uint64 // that DC targets accepted
}

func (c *Counters) countFatalNak(sent wire.Syndrome) {
	switch sent {
	case wire.NakInvalidRequest:
		c.InvalidNaksSent++
	case wire.NakRemoteAccess:
		c.AccessNaksSent++
	}
}

// Scratch is working space that all queue pairs of one loop share. A train is
// received while it is being sent, so each direction has its own.
type Scratch struct {
	out trainBuilder

	offloadReads memory.Batch
	largeSend    []byte // room for one before it is cut

	writes     memory.Batch
	spans      []memory.Span
	staged     []stagedWrite
	completion work.Completion
	originals  [trainBursts][atomicSize]byte // what atomic operations returned
	grhs       [trainBursts][wire.GRHLen]byte
}

// Discard drops the copies that a panic left half done.
func (s *Scratch) Discard() {
	s.out.reads, s.offloadReads, s.writes, s.staged = memory.Batch{}, memory.Batch{}, memory.Batch{}, nil
}

// reuseSpans saves the capacity of a list of spans that has outgrown ours, for the next one.
func (s *Scratch) reuseSpans(spans []memory.Span) {
	if cap(spans) > cap(s.spans) {
		s.spans = spans
	}
}

// Env is what a requester and a responder are made with.
type Env struct {
	Config   *Config
	Host     Host
	Scratch  *Scratch
	Counters *Counters
	// Interceptor is nil on the plain path. Its owner may change it between calls.
	Interceptor Interceptor
}

// Interceptor sees each valid send request before it starts.
type Interceptor interface {
	// FailSend returns the status that the request is to fail with and why, or Success to let it go.
	FailSend(work.WCOpcode) (work.Status, string)
}

// walkSGEs appends the memory of length bytes, from offset within a list, and returns how many lie past its end. Like rxe's
// copy_data, it checks only the entries that it reaches.
func walkSGEs(into []memory.Span, sges []work.SGE, offset, length int,
	translate func([]memory.Span, work.SGE) ([]memory.Span, error)) (spans []memory.Span, rest int, err error) {
	for i := 0; i < len(sges) && length > 0; i++ {
		sge := sges[i]
		if offset >= int(sge.Length) {
			offset -= int(sge.Length)
			continue
		}
		n := min(int(sge.Length)-offset, length)
		sge.Addr, sge.Length = sge.Addr+uint64(offset), uint32(n)
		if into, err = translate(into, sge); err != nil {
			return nil, 0, err
		}
		offset, length = 0, length-n
	}
	return into, length, nil
}

// localSpans returns the memory of a part of a send request's list.
func (e *Env) localSpans(sges []work.SGE, offset, length int, write bool) (spans []memory.Span, err error) {
	if isWholeEntry(sges, offset, length) {
		spans, err = e.Host.LocalSpans(e.Scratch.spans[:0], sges[0], write)
	} else {
		spans, _, err = walkSGEs(e.Scratch.spans[:0], sges, offset, length, func(into []memory.Span, sge work.SGE) ([]memory.Span, error) {
			return e.Host.LocalSpans(into, sge, write)
		})
	}
	e.Scratch.reuseSpans(spans)
	return spans, err
}

// isWholeEntry reports the usual case, which needs no walk.
func isWholeEntry(sges []work.SGE, offset, length int) bool {
	return len(sges) == 1 && offset == 0 && length > 0 && length == int(sges[0].Length)
}

// remoteSpans returns the memory that a peer names. An empty range needs no key: see check_rkey in rxe_resp.c, and C9-88.
func (e *Env) remoteSpans(key wire.Key, addr uint64, length int, need work.Access) ([]memory.Span, error) {
	if length == 0 {
		return nil, nil
	}
	spans, err := e.Host.RemoteSpans(e.Scratch.spans[:0], key, addr, length, need)
	e.Scratch.reuseSpans(spans)
	return spans, err
}

// checkRemote is remoteSpans for a whole message, of which only a part may move now.
func (e *Env) checkRemote(key wire.Key, addr uint64, length int, need work.Access) error {
	if length == 0 {
		return nil
	}
	return e.Host.CheckRemote(key, addr, length, need)
}
