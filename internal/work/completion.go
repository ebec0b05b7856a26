package work

import (
	"fmt"

	"github.com/softib/softib/internal/wire"
)

// Status is how a work request ended.
type Status uint32

// The statuses.
const (
	Success              Status = 0
	LocalLengthError     Status = 1
	LocalOperationError  Status = 2
	LocalProtectionError Status = 4
	Flushed              Status = 5
	WindowBindError      Status = 6
	BadResponse          Status = 7
	LocalAccessError     Status = 8
	RemoteInvalidRequest Status = 9
	RemoteAccessError    Status = 10
	RemoteOperationError Status = 11
	RetryExceeded        Status = 12
	RNRRetryExceeded     Status = 13
)

var statusNames = map[Status]string{
	Success: "success", LocalLengthError: "local length error", LocalOperationError: "local QP operation error",
	LocalProtectionError: "local protection error", Flushed: "work request flushed", WindowBindError: "memory window bind error",
	BadResponse: "bad response", LocalAccessError: "local access error", RemoteInvalidRequest: "remote invalid request",
	RemoteAccessError: "remote access error", RemoteOperationError: "remote operation error",
	RetryExceeded: "transport retry counter exceeded", RNRRetryExceeded: "RNR retry counter exceeded",
}

func (s Status) String() string {
	if name, ok := statusNames[s]; ok {
		return name
	}
	return fmt.Sprintf("status %d", uint32(s))
}

// Done is what a completion reports to have been done.
type Done uint32

// The kinds of completion.
const (
	DoneSend Done = iota
	DoneWrite
	DoneRead
	DoneCompareSwap
	DoneFetchAdd
	DoneBindWindow
	DoneLocalInvalidate
	DoneFlush       Done = 8
	DoneAtomicWrite Done = 9

	DoneMaskedCompareSwap = Done(MaskedCompareSwap)
	DoneMaskedFetchAdd    = Done(MaskedFetchAdd)
	DoneFastRegister      = Done(FastRegister)
	DoneNop               = Done(Nop)

	DoneReceive               Done = 1 << 7
	DoneReceiveWriteImmediate Done = DoneReceive + 1
)

// CompletionFlags say which of a completion's fields hold something.
type CompletionFlags uint32

// The completion flags.
const (
	HasGRH         CompletionFlags = 1 << 0
	HasImmediate   CompletionFlags = 1 << 1
	ChecksumOK     CompletionFlags = 1 << 2
	HasInvalidated CompletionFlags = 1 << 3
)

// Completion reports the end of a work request.
type Completion struct {
	ID        uint64
	Status    Status
	Done      Done
	Flags     CompletionFlags
	Bytes     uint32
	Immediate uint32 // in the byte order of memory; or the key that was invalidated
	QP        wire.QPN
	Port      uint8

	// The sender of a received message.
	SrcQP     wire.QPN
	SLID      wire.LID
	SL        wire.SL
	PathBits  uint8
	PKeyIndex uint16
	Solicited bool

	// Cause explains any status but Success.
	Cause string
}
