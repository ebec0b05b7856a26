package cm

import (
	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/why"
	"github.com/softib/softib/internal/wire"
)

const firstAttribute mad.Attribute = 0x10

// privateSizes is how many bytes at the end of each message are the consumer's. They equal
// IB_CM_REQ_PRIVATE_DATA_SIZE and its siblings.
var privateSizes = [messageKinds]int{
	REQ: 92, MRA: 222, REJ: 148, REP: 196, RTU: 224, DREQ: 220, DREP: 224,
	SIDRREQ: 216, SIDRREP: 136, LAP: 168, APR: 148,
}

// PrivateSize returns how much private data the message carries. The receiver
// always gets that much, padded with zeros.
func (m Message) PrivateSize() int { return privateSizes[m] }

func (m Message) checkPrivate(data []byte) error {
	if len(data) > m.PrivateSize() {
		return why.Errorf(unix.EINVAL, "%d bytes of private data: a %v message holds %d", len(data), m, m.PrivateSize())
	}
	return nil
}

func newMessage(kind Message, tid mad.TID, private []byte) mad.MAD {
	m := make(mad.MAD, mad.Size).Init(mad.ClassCM, mad.CMVersion, mad.Send, kind.Attribute(), 0)
	m.SetTID(tid)
	copy(privateData(m), private)
	return m
}

// newResponse starts the response to a message that has no ID here, by swapping its communication IDs
// (cm_issue_rej, cm_issue_drep).
func newResponse(kind Message, to mad.MAD) mad.MAD {
	m := newMessage(kind, to.TID(), nil)
	localCommID.Set(m, remoteCommID.Get(to))
	remoteCommID.Set(m, localCommID.Get(to))
	return m
}

// Attribute returns the attribute ID of the message's MADs.
func (m Message) Attribute() mad.Attribute { return firstAttribute + mad.Attribute(m) }

func kindOf(m mad.MAD) Message { return Message(m.Attribute() - firstAttribute) }

func privateData(m mad.MAD) []byte { return m[mad.Size-kindOf(m).PrivateSize() : mad.Size] }

// at returns the offset of a bit, counted as the specification's tables do:
// from the end of the common header.
func at(byteOffset, bit int) int { return 8*(mad.HeaderLen+byteOffset) + bit }

// Every message starts with the communication IDs, of which the local one is its sender's.
// A REQ has no remote one, and the SIDR messages have only a request ID, in the place of the local one.
var (
	localCommID  = mad.Bits[commID](at(0, 0), 32)
	remoteCommID = mad.Bits[commID](at(4, 0), 32)
)

// qpFields are the fields that a REQ and a REP share, in different places.
type qpFields struct {
	guid                                         mad.Field[wire.GUID]
	qpn                                          mad.Field[wire.QPN]
	psn                                          mad.Field[wire.PSN]
	responderResources, initiatorDepth, rnrRetry mad.Field[uint8]
	flowControl, srq                             mad.Flag
	vendor                                       [3]mad.Field[uint32] // high byte first
}

func octet(byteOffset int) mad.Field[uint32] { return mad.Bits[uint32](at(byteOffset, 0), 8) }

var (
	reqQP = qpFields{
		guid:               mad.Bits[wire.GUID](at(16, 0), 64),
		qpn:                mad.Bits[wire.QPN](at(32, 0), 24),
		responderResources: mad.Bits[uint8](at(35, 0), 8),
		initiatorDepth:     mad.Bits[uint8](at(39, 0), 8),
		flowControl:        mad.Bit(at(43, 7)),
		psn:                mad.Bits[wire.PSN](at(44, 0), 24),
		rnrRetry:           mad.Bits[uint8](at(50, 5), 3),
		srq:                mad.Bit(at(51, 4)),
		vendor:             [3]mad.Field[uint32]{octet(5), octet(6), octet(7)},
	}
	reqService           = mad.Bits[ServiceID](at(8, 0), 64)
	reqRemoteTimeout     = mad.Bits[wire.Timeout](at(43, 0), 5)
	reqTransport         = mad.Bits[uint8](at(43, 5), 2)
	reqLocalTimeout      = mad.Bits[wire.Timeout](at(47, 0), 5)
	reqRetryCount        = mad.Bits[uint8](at(47, 5), 3)
	reqPKey              = mad.Bits[wire.PKey](at(48, 0), 16)
	reqMTU               = mad.Bits[wire.MTU](at(50, 0), 4)
	reqMaxRetries        = mad.Bits[uint8](at(51, 0), 4)
	reqExtendedTransport = mad.Bits[uint8](at(51, 5), 3)
	reqPrimary           = pathAt(52, 40, 39)
	reqAlternate         = pathAt(96, 40, 39)

	repQP = qpFields{
		qpn:                mad.Bits[wire.QPN](at(12, 0), 24),
		psn:                mad.Bits[wire.PSN](at(20, 0), 24),
		responderResources: mad.Bits[uint8](at(24, 0), 8),
		initiatorDepth:     mad.Bits[uint8](at(25, 0), 8),
		flowControl:        mad.Bit(at(26, 7)),
		rnrRetry:           mad.Bits[uint8](at(27, 0), 3),
		srq:                mad.Bit(at(27, 3)),
		guid:               mad.Bits[wire.GUID](at(28, 0), 64),
		vendor:             [3]mad.Field[uint32]{octet(15), octet(19), octet(23)},
	}
	repXRCQPN         = mad.Bits[wire.QPN](at(16, 0), 24)
	repTargetAckDelay = mad.Bits[wire.Timeout](at(26, 0), 5)

	// An MRA's Message MRAed and a REJ's Message REJected lie in the same place.
	msgResponse       = mad.Bits[responseTo](at(8, 0), 2)
	mraServiceTimeout = mad.Bits[wire.Timeout](at(9, 0), 5)
	rejARILength      = mad.Bits[int](at(9, 0), 7)
	rejReason         = mad.Bits[RejectReason](at(10, 0), 16)
	rejARIGUID        = mad.Bits[wire.GUID](at(12, 0), 64)
	rejARIGID         = mad.GIDAt(at(12, 0))

	dreqQPN = mad.Bits[wire.QPN](at(8, 0), 24)

	lapQPN     = mad.Bits[wire.QPN](at(12, 0), 24)
	lapTimeout = mad.Bits[wire.Timeout](at(15, 0), 5)
	lapPath    = pathAt(20, 39, 41)
	aprStatus  = mad.Bits[APRStatus](at(9, 0), 8)

	sidrReqPKey    = mad.Bits[wire.PKey](at(4, 0), 16)
	sidrReqService = mad.Bits[ServiceID](at(8, 0), 64)
	sidrRepStatus  = mad.Bits[SIDRStatus](at(4, 0), 8)
	sidrRepQPN     = mad.Bits[wire.QPN](at(8, 0), 24)
	sidrRepService = mad.Bits[ServiceID](at(12, 0), 64)
	sidrRepQKey    = mad.Bits[wire.QKey](at(20, 0), 32)
)

// responseTo is the message that an MRA or a REJ responds to, as in enum cm_msg_response.
type responseTo uint8

const (
	responseToREQ responseTo = iota
	responseToREP
	responseToOther // a LAP in an MRA; none in a REJ
)

// The values of a REQ's transport fields.
const (
	serviceRC       = 0
	serviceUC       = 1
	serviceExtended = 3
	extendedXRC     = 1
)

func (f *qpFields) put(m mad.MAD, guid wire.GUID, p Params) {
	f.guid.Set(m, guid)
	f.qpn.Set(m, p.QPN)
	f.psn.Set(m, p.StartingPSN)
	f.responderResources.Set(m, p.ResponderResources)
	f.initiatorDepth.Set(m, p.InitiatorDepth)
	f.rnrRetry.Set(m, min(p.RNRRetry, maxQPRetries))
	f.flowControl.Set(m, p.FlowControl)
	f.srq.Set(m, p.SRQ)
	for i, part := range f.vendor {
		part.Set(m, p.ECE.VendorID>>(16-8*i))
	}
	m.SetModifier(p.ECE.AttrMod)
}

// get returns the sender's parameters as they bind the receiver: the reads
// that the sender may start are those that the receiver must serve.
func (f *qpFields) get(m mad.MAD) Params {
	p := Params{
		QPN:                f.qpn.Get(m),
		StartingPSN:        f.psn.Get(m),
		ResponderResources: f.initiatorDepth.Get(m),
		InitiatorDepth:     f.responderResources.Get(m),
		RNRRetry:           f.rnrRetry.Get(m),
		FlowControl:        f.flowControl.Get(m),
		SRQ:                f.srq.Get(m),
		ECE:                ECE{AttrMod: m.Modifier()},
		PrivateData:        privateData(m),
	}
	for _, part := range f.vendor {
		p.ECE.VendorID = p.ECE.VendorID<<8 | part.Get(m)
	}
	return p
}

// pathFields are a path in a REQ or a LAP, as its sender sees it.
type pathFields struct {
	localLID, remoteLID    mad.Field[wire.LID]
	localGID, remoteGID    mad.GIDField
	flowLabel              mad.Field[uint32]
	trafficClass, hopLimit mad.Field[uint8]
	rate                   mad.Field[mad.RateCode]
	sl                     mad.Field[wire.SL]
	subnetLocal            mad.Flag
	ackTimeout             mad.Field[wire.Timeout]
}

// pathAt describes a path at a byte offset. A REQ and a LAP order the traffic
// class, which the hop limit follows, and the rate differently.
func pathAt(start, trafficClass, rate int) pathFields {
	return pathFields{
		localLID:     mad.Bits[wire.LID](at(start, 0), 16),
		remoteLID:    mad.Bits[wire.LID](at(start+2, 0), 16),
		localGID:     mad.GIDAt(at(start+4, 0)),
		remoteGID:    mad.GIDAt(at(start+20, 0)),
		flowLabel:    mad.Bits[uint32](at(start+36, 0), 20),
		rate:         mad.Bits[mad.RateCode](at(start+rate, 2), 6),
		trafficClass: mad.Bits[uint8](at(start+trafficClass, 0), 8),
		hopLimit:     mad.Bits[uint8](at(start+trafficClass+1, 0), 8),
		sl:           mad.Bits[wire.SL](at(start+42, 0), 4),
		subnetLocal:  mad.Bit(at(start+42, 4)),
		ackTimeout:   mad.Bits[wire.Timeout](at(start+43, 0), 5),
	}
}

// put writes a path as cm_format_req does.
func (f *pathFields) put(m mad.MAD, p Path, ackDelay wire.Timeout) {
	local := p.HopLimit <= 1
	if !local {
		// A path that leaves the subnet carries the permissive LID, which the receiver replaces.
		p.SLID, p.DLID = wire.PermissiveLID, wire.PermissiveLID
	}
	f.localLID.Set(m, p.SLID)
	f.remoteLID.Set(m, p.DLID)
	f.localGID.Set(m, p.SGID)
	f.remoteGID.Set(m, p.DGID)
	f.flowLabel.Set(m, p.FlowLabel)
	f.rate.Set(m, p.Rate)
	f.trafficClass.Set(m, p.TrafficClass)
	f.hopLimit.Set(m, p.HopLimit)
	f.sl.Set(m, p.SL)
	f.subnetLocal.Set(m, local)
	f.ackTimeout.Set(m, ackTimeout(ackDelay, p.Lifetime))
}

// get returns the path as the receiver sees it. The packet lifetime is one less than the local ACK timeout
// (cm_format_paths_from_req, cm_format_path_from_lap).
func (f *pathFields) get(m mad.MAD, pkey wire.PKey, mtu wire.MTU) Path {
	return Path{
		SLID:         f.remoteLID.Get(m),
		DLID:         f.localLID.Get(m),
		SGID:         f.remoteGID.Get(m),
		DGID:         f.localGID.Get(m),
		FlowLabel:    f.flowLabel.Get(m),
		Rate:         f.rate.Get(m),
		TrafficClass: f.trafficClass.Get(m),
		HopLimit:     f.hopLimit.Get(m),
		SL:           f.sl.Get(m),
		Lifetime:     max(f.ackTimeout.Get(m), 1) - 1,
		PKey:         pkey,
		MTU:          mtu,
		Reversible:   true,
		MTUSelector:  mad.Exactly, RateSelector: mad.Exactly, LifetimeSelector: mad.Exactly,
	}
}
