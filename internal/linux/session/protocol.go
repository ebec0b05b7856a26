package session

import (
	"github.com/softib/softib/internal/linux"
	"github.com/softib/softib/internal/memory"
)

// These are the messages of the shim's protocol.h, which describes them.

const (
	version       = 12
	maxInline     = 4096
	maxStores     = 8
	maxStaleFiles = 4
	maxNamed      = 2
	maxFDs        = 3

	maxChannels = 64
	callBytes   = 1024
	frameBytes  = 2560
)

type op uint32

const (
	opSession op = iota + 1
	opChannel
	opStderr
	opOpen
	opQuery
	opIoctl
	opRead
	opWrite
	opMmap
	opClosed
	opExit
	opAdopt
	opUnmapping
	opUnmapped
	opDiscarded
	opDetached
	opTrimming
	opTrimmed
	opPosted
	opMoved
	opUnmoving
	opAliased
	opUserfault
	opRemoved
	opFileLoss
	opClosing
	opCameBack
	opLook
)

type writer uint64

const (
	writerOpener writer = iota
	writerOtherProcess
	writerOtherCredentials
)

type outcome uint32

const (
	outcomeDone outcome = iota
	outcomeInstall
	outcomeWait
	outcomeAsk
	outcomeFaultIn
)

// fileID is random: knowing it is the right to use the file.
type fileID uint64

type greeting struct {
	version uint32
	error   int32
	text    [248]byte
}

type named struct {
	fd   int64
	file fileID
}

type request struct {
	op         op
	namedCount uint32
	named      [maxNamed]named
	file       fileID
	value      uint64
	address    linux.Address
	length     uint64
	progress   memory.Progress
}

type fileLoss struct {
	device, inode  uint64
	offset, length uint64
	by             [32]byte
}

type span struct {
	address linux.Address
	length  uint64
}

type staleTokens struct {
	file   fileID
	tokens uint64
}

type description struct {
	file             fileID
	major, minor     uint32
	hasInbox         uint32
	fatalEventLength uint32
	fatalEvent       [16]byte
}

type reply struct {
	result      int64
	error       int32
	outcome     outcome
	storeCount  uint32
	staleCount  uint32
	stores      [maxStores]span
	staleTokens [maxStaleFiles]staleTokens
	number      span
	installed   description
	remap       memory.RemapRequest
	faultIn     memory.RemapRequest
	cleaning    linux.CQCleaning
	arming      linux.Arming
}
