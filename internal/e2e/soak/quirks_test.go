package soak

import (
	"strings"

	"github.com/softib/softib/internal/e2e/harness"
)

// A quirk is a race in a program's own ending, by which one end fails now and then on hardware too.
type quirk int

const (
	_            quirk = iota
	needsLastAck       // an end leaves once it has the last message, so it cannot repeat an ACK that was lost
	overruns           // an end posts until enough sends have completed, so its last ones may find the peer gone
	closesEarly        // an end closes its event channel under the thread that reads it
)

// explains reports whether an end has failed in just that way. The other must still succeed.
func (q quirk) explains(r harness.Result, d disturbance) bool {
	switch {
	case q == needsLastAck && d == loss, q == overruns:
		return strings.Contains(r.Stderr, "Failed status transport retry counter exceeded")
	case q == closesEarly:
		return strings.Contains(r.Stderr, "rdma_get_cm_event: Bad file descriptor") && !strings.Contains(r.Stderr, "failed: ")
	}
	return false
}
