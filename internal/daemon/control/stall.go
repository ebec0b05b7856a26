package control

import (
	"fmt"
	"time"
)

const (
	// answerTimeout is how long a daemon may be silent before the client asks why.
	answerTimeout = 3 * time.Second
	// recheckTimeout is the same for a daemon that has already been given up on.
	recheckTimeout = 500 * time.Millisecond
	// unseenTimeout is how long the client waits for a daemon whose process it cannot see.
	unseenTimeout = 30 * time.Second
	// stallSteps cuts the wait into parts, so that a client that was itself stopped does not blame the daemon.
	stallSteps = 6
	// A daemon that uses less than 1/idleShare of a core counts as stalled. Go's runtime alone uses less.
	idleShare = 100
)

// OnBusy, if set, is told once in a call that the daemon is slow to answer. The call goes on waiting.
var OnBusy func(*StalledError)

// StalledError says that a daemon does not answer.
type StalledError struct {
	Fabric string
	PID    int // 0 if the process cannot be seen
	State  DaemonState
}

// DaemonState is why a daemon does not answer.
type DaemonState uint8

// The states.
const (
	Busy    DaemonState = iota // it is using the CPU, waits for a core or a disk, or cannot be seen
	Blocked                    // it sleeps
	Stopped                    // by a signal or a debugger
)

func (e *StalledError) Error() string {
	cause := fmt.Sprintf("its daemon (pid %d) is busy", e.PID)
	switch {
	case e.PID == 0:
		cause = "its daemon's process cannot be seen from here"
	case e.State == Blocked:
		cause = fmt.Sprintf("its daemon (pid %d) has stalled", e.PID)
	case e.State == Stopped:
		cause = fmt.Sprintf("its daemon (pid %d) is stopped; kill -CONT %[1]d resumes it", e.PID)
	}
	return fmt.Sprintf("fabric %s does not answer: %s; softib down ends it", e.Fabric, cause)
}

// stallDetector watches a daemon that has yet to answer. A loaded machine or a large fabric can make
// one slow, so the client gives up only on one that is stopped or uses no CPU time.
type stallDetector struct {
	client  *Client
	timeout time.Duration
	steps   int
	before  daemonSample // at the first step of this round
	told    bool
}

func newStallDetector(c *Client, timeout time.Duration) *stallDetector {
	return &stallDetector{client: c, timeout: timeout}
}

func (s *stallDetector) step() time.Duration { return s.timeout / stallSteps }

// check is called after each step, and returns an error when it is time to give up.
func (s *stallDetector) check(impatient bool) error {
	s.steps++
	if s.steps%stallSteps == 1 {
		s.before = sampleDaemon(s.client.lock)
	}
	if s.steps%stallSteps != 0 {
		return nil
	}
	now := sampleDaemon(s.client.lock)
	err := &StalledError{Fabric: s.client.Place.Name(), PID: now.pid}
	switch {
	case now.pid == 0:
		impatient = impatient || time.Duration(s.steps)*s.step() >= unseenTimeout
	case now.stopped && s.before.stopped:
		err.State = Stopped
	case now.cpu-s.before.cpu < s.timeout/idleShare && !(now.busy && s.before.busy):
		err.State = Blocked
	}
	if err.State != Busy || impatient {
		return err
	}
	if !s.told && OnBusy != nil {
		s.told = true
		OnBusy(err)
	}
	return nil
}
