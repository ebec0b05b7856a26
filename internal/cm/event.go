package cm

import "github.com/softib/softib/internal/wire"

// Event is something that happened to an ID: one of the types in this file.
// Its private data is valid only until the handler returns.
type Event interface{ event() }

// Handler is told of an ID's events, on the loop and never from inside a call
// to this package, except Establish. It may call any method of the ID.
type Handler func(Event)

// maxQPRetries is the most that a three-bit retry count holds.
const maxQPRetries = 7

// Params are what one end says about its QP in a REQ or a REP. In an event
// they are turned to the receiver's view: ResponderResources is how many reads
// the receiver must serve at once, and InitiatorDepth how many it may start.
type Params struct {
	QPN                wire.QPN
	PSN                wire.PSN // the first that this end expects
	ResponderResources uint8
	InitiatorDepth     uint8
	RetryCount         uint8 // for both ends; only in a REQ
	RNRRetry           uint8 // for the other end
	FlowControl        bool
	SRQ                bool
	Options            VendorOptions
	PrivateData        []byte
}

// VendorOptions are the options of enhanced connection establishment, which
// the CM carries without reading.
type VendorOptions struct {
	Vendor uint32 // 24 bits
	Bits   uint32
}

// Requested is a REQ, the first event of a passive ID. Answer with Accept or Reject.
type Requested struct{ Params }

// Replied is a REP. Answer with Ready or Reject.
type Replied struct{ Params }

// Established is an RTU, or the result of Establish.
type Established struct{ PrivateData []byte }

// Rejected is a REJ.
type Rejected struct {
	Reason      RejectReason
	PrivateData []byte
}

// Delayed is an MRA: the peer needs longer to answer.
type Delayed struct {
	ServiceTimeout wire.Timeout
	PrivateData    []byte
}

// Unanswered says that a message was sent as often as allowed, to no avail.
type Unanswered struct {
	Message Message
	Sent    int
}

// DisconnectRequested is a DREQ. Answer with Disconnect.
type DisconnectRequested struct{ PrivateData []byte }

// Disconnected is a DREP.
type Disconnected struct{ PrivateData []byte }

// TimeWaitEnded says that no packet of the connection is left in the fabric,
// so its QP may be used again.
type TimeWaitEnded struct{}

// AlternateRequested is a LAP. Answer with AnswerAlternate.
type AlternateRequested struct {
	Path        Path
	PrivateData []byte
}

// AlternateAnswered is an APR.
type AlternateAnswered struct {
	Status      AlternateStatus
	PrivateData []byte
}

// LookupRequested is a SIDR_REQ, the only event of its ID. Answer with AnswerLookup.
type LookupRequested struct{ PrivateData []byte }

// LookupAnswer is a SIDR_REP: the datagram QP that provides a service.
type LookupAnswer struct {
	Status      LookupStatus
	QPN         wire.QPN
	QKey        wire.QKey
	PrivateData []byte
}

func (Requested) event()           {}
func (Replied) event()             {}
func (Established) event()         {}
func (Rejected) event()            {}
func (Delayed) event()             {}
func (Unanswered) event()          {}
func (DisconnectRequested) event() {}
func (Disconnected) event()        {}
func (TimeWaitEnded) event()       {}
func (AlternateRequested) event()  {}
func (AlternateAnswered) event()   {}
func (LookupRequested) event()     {}
func (LookupAnswer) event()        {}
