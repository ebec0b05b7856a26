// Package sched decides how the daemon shares the machine's cores with programs: when it spins, when
// it asks programs to sleep or change core, and when other cores help with a copy.
// None of it changes a result. The layers that carry traffic only report facts to it.
//
// The shim's sched_*.c are the programs' side. docs/performance.md says what each heuristic gains.
package sched

import (
	"fmt"
	"os"

	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/memory"
	"github.com/softib/softib/internal/quota"
)

// Variable is the environment variable that turns all host scheduling off.
const Variable = "SOFTIB_SCHED"

// Scheduler holds the heuristics of one daemon. Its methods are for code within the loop.
//
// A nil Scheduler means that scheduling is off: the loop sleeps as soon as it has no work, and asks nothing of programs.
type Scheduler struct {
	// OpenContexts, if set, counts the open verbs contexts. Each is taken to have a thread that polls.
	OpenContexts func() int

	poller    *loop.Poller
	daemonCPU *DaemonCPU
	memfd     int // of daemonCPU
	cpu       int // where the loop runs
	cpuRead   loop.Time

	posts    postSpin
	calls    callSpin
	pingPong pingPongAffinity
	turns    turnTaking
	garbage  *garbageAllowance
}

// Start returns the scheduler that the environment asks for, which is nil with SOFTIB_SCHED=off.
// It takes over the poller's waiting and the process's large copies, until Stop.
func Start(poller *loop.Poller) (*Scheduler, error) {
	value := os.Getenv(Variable)
	if value == "off" {
		return nil, nil
	}
	if value != "" && value != "on" {
		return nil, fmt.Errorf("%s is %q: use on or off", Variable, value)
	}
	daemonCPU, memfd, err := memory.ShareReadOnly[DaemonCPU]("softib-daemon-cpu")
	if err != nil {
		return nil, fmt.Errorf("share the daemon's CPU number: %w", err)
	}
	s := &Scheduler{poller: poller, daemonCPU: daemonCPU, memfd: memfd, garbage: newGarbageAllowance(poller.Loop, quota.AllowGarbage)}
	poller.Policy = s
	memory.SetCopyPool(&copyPool{freeCores: freeCores})
	return s, nil
}

// Stop undoes Start.
func (s *Scheduler) Stop() {
	if s == nil {
		return
	}
	s.poller.Policy = nil
	memory.SetCopyPool(nil)
	memory.Unshare(s.daemonCPU, s.memfd)
}

// BeginTurn implements loop.WaitPolicy.
func (s *Scheduler) BeginTurn(now loop.Time) { s.daemonCPU.publish(s.readCPU(now)) }

// Spin implements loop.WaitPolicy.
func (s *Scheduler) Spin(now loop.Time) bool {
	return s.spinForPost(now) || s.spinForCall(now) || s.yieldForPost(now)
}

// BeforeSleep implements loop.WaitPolicy.
func (s *Scheduler) BeforeSleep() { s.daemonCPU.clear() }
