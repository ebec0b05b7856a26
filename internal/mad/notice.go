package mad

import "github.com/softib/softib/internal/wire"

// TrapNumber says what a generic notice reports.
type TrapNumber uint16

// The traps that a node's own agent raises.
const (
	TrapLinkChange          TrapNumber = 128
	TrapLinkIntegrity       TrapNumber = 129
	TrapBufferOverrun       TrapNumber = 130
	TrapFlowControlWatchdog TrapNumber = 131
	TrapLocalChange         TrapNumber = 144
	TrapSystemGUID          TrapNumber = 145
	TrapBadMKey             TrapNumber = 256
	TrapBadPKey             TrapNumber = 257
	TrapBadQKey             TrapNumber = 258
)

// NoticeKind is how grave a notice is.
type NoticeKind uint8

// The kinds of notice.
const (
	NoticeFatal NoticeKind = iota
	NoticeUrgent
	NoticeSecurity
	NoticeSubnet
	NoticeInfo
)

// Notice.
var (
	NoticeGeneric   = Bit(0)
	NoticeType      = Bits[NoticeKind](1, 7)
	NoticeProducer  = Bits[uint32](8, 24) // a node type, or 4 for a class manager
	NoticeTrap      = Bits[TrapNumber](32, 16)
	NoticeIssuerLID = Bits[wire.LID](48, 16)
)

// The details of a notice, which depend on its trap number.
var (
	LinkChangeLID = Bits[wire.LID](80, 16)

	ThresholdLID  = Bits[wire.LID](96, 16)
	ThresholdPort = Bits[uint8](112, 8)

	LocalChangeLID           = Bits[wire.LID](96, 16)
	LocalChangeOther         = Bit(127) // the flags below say what else has changed
	LocalChangeCapabilities  = Bits[uint32](128, 32)
	LocalChangeSpeeds        = Bit(173)
	LocalChangeWidths        = Bit(174)
	LocalChangeDescription   = Bit(175)
	LocalChangeCapabilities2 = Bits[uint16](176, 16)

	SystemGUIDChangeLID  = Bits[wire.LID](96, 16)
	SystemGUIDChangeGUID = Bits[wire.GUID](128, 64)

	BadMKeyLID       = Bits[wire.LID](96, 16)
	BadMKeyDirectLID = Bits[wire.LID](112, 16)
	BadMKeyMethod    = Bits[Method](128, 8)
	BadMKeyAttribute = Bits[Attribute](144, 16)
	BadMKeyModifier  = Bits[uint32](160, 32)
	BadMKeyValue     = Bits[uint64](192, 64)
	BadMKeyDirected  = Bit(264)
	BadMKeyTruncated = Bit(265)
	BadMKeyHopCount  = Bits[uint8](266, 6)
	BadMKeyPath      = Span{272, 240}

	BadKeySourceLID = Bits[wire.LID](96, 16)
	BadKeyDestLID   = Bits[wire.LID](112, 16)
	BadKeyValue     = Bits[uint32](128, 32)
	BadKeySL        = Bits[wire.SL](160, 4)
	BadKeySourceQP  = Bits[wire.QPN](168, 24)
	BadKeyDestQP    = Bits[wire.QPN](200, 24)
	BadKeySourceGID = GIDAt(224)
	BadKeyDestGID   = GIDAt(352)
)
