package fabric

import (
	"time"

	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/wire"
)

// Timing is a fabric's links when they take time. Its durations are on the loop's clock.
type Timing interface {
	// OpenFlow returns a flow for a sender of datagrams that is no queue pair.
	OpenFlow(*Port, TimedSender) TimedFlow
	// Lag returns how far the links have yet to catch up with the loop's clock.
	Lag() time.Duration
	// HasSpareRoom reports whether the ports take packets that are sent outside a flow's turn.
	HasSpareRoom() bool
	// QueuedBytes returns how much waits to leave by a port.
	QueuedBytes(*Port) int
	// MADDelay returns how much longer a timeout that has passed must run, because the MADs of its transaction were on their way.
	MADDelay(tid mad.TID, timeout time.Duration) time.Duration
	// NeededSlowdown returns a slowdown at which the machine would have kept up, or 0 if it has.
	NeededSlowdown() float64
}

// MADDelay is Timing.MADDelay for any fabric.
func (f *Fabric) MADDelay(tid mad.TID, timeout time.Duration) time.Duration {
	if f.Timing == nil {
		return 0
	}
	return f.Timing.MADDelay(tid, timeout)
}

// TimedFlow is a flow on a link that takes time. Whatever is sent between Grant and EndTurn is the flow's. Grant's room
// serves for requests and again for responses. An acknowledgement needs no room, but only a turn.
type TimedFlow interface {
	Flow
	// Unsent returns how many of its packets have yet to leave the port whole.
	Unsent() int
	// InTransit returns how many of its requests, and of the responses to them, are on their way.
	InTransit() int
	// Holdup says whether the flow would be within a timeout if the links were not slowed, given that it waits for them.
	// If not, cause says what holds it up.
	Holdup(timeout time.Duration) (isInTime bool, cause string)
}

// TimedSender is what a link that takes time needs of a Sender.
type TimedSender interface {
	// Wake schedules a turn.
	Wake()
	// NextPath returns the service level and the static rate of what it will send next.
	NextPath() (wire.SL, mad.RateCode)
	// Warn tells the sender's program of a problem.
	Warn(text string)
}
