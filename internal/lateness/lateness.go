// Package lateness holds softib's one rule about time: it forgives only lateness that the machine caused.
//
// On a cluster each program has cores of its own, and an adapter that is never behind. Here programs
// share a few cores with each other and with the daemon. So where being late would make a program fail,
// the fabric waits for it, and counts only the program's own time: what it spends computing or asleep,
// and not what it spends waiting for a core or for the daemon.
package lateness

import (
	"time"

	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/why"
	"github.com/softib/softib/internal/wire"
)

const (
	// Allowance is how much of its own time a program may be late by. It stands for the time that
	// a real network and a real kernel take, in which a program on a cluster gets things done.
	Allowance = 500 * time.Microsecond
	// LongestWait bounds what the machine may add to any wait. It is less than the time
	// after which the connection manager repeats a request.
	LongestWait = 4 * time.Second

	// A program's forgiveness for one cause is recorded this often, so that it cannot crowd errors out of the log.
	recordInterval = time.Second
	maxRemembered  = 1024
)

// Cause is what a program is late with.
type Cause uint8

// The causes.
const (
	NoReceive     Cause = iota // a UC or UD message is due, and no receive is posted
	RNRRetry                   // an RC sender is down to its last RNR retry
	RCTimeout                  // an RC sender is down to its last retry, and its peer is not yet in RTR
	NoListener                 // a connection request has come before rdma_listen
	FullBacklog                // connection requests come faster than the listener reads them
	ClosedChannel              // one thread closes an event channel that another is about to wait on
	PostedWork                 // the daemon is the late one: a call has overtaken sends that an adapter would have finished
)

var outcomes = [...]string{
	NoReceive:     "a sender was held back until this queue pair had a receive posted; an adapter drops a UC or UD message that finds none",
	RNRRetry:      "a sender's last RNR retry was put off until this queue pair had a receive posted; an adapter retries on time",
	RCTimeout:     "a sender's last retry was put off until this queue pair had reached RTR; an adapter retries on time",
	NoListener:    "a connection request was kept until the program had called rdma_listen; Linux rejects a request that finds no listener",
	FullBacklog:   "a connection request was kept until the listener's backlog had room; Linux drops it, and the peer repeats it seconds later",
	ClosedChannel: "the closing of an event channel was put off until another thread was waiting on it again; that thread would have got EBADF",
	PostedWork:    "sends that the program had not waited for were finished before its next call or its exit, since an adapter would have had the time",
}

// Tracker applies the rule to a fabric's programs. The fabric's loop owns it.
type Tracker struct {
	loop   *loop.Loop
	log    *why.Log
	strict *bool
	// threads is Threads, unless a test has replaced it.
	threads func(pid int) ([]Thread, error)

	clocks   map[*why.Program]*clock // of the programs that are being waited for
	recorded map[recordKey]loop.Time
}

type recordKey struct {
	program *why.Program
	cause   Cause
}

// NewTracker returns the tracker of a fabric. While *strict is set, it forgives only RC timeouts.
func NewTracker(l *loop.Loop, log *why.Log, strict *bool) *Tracker {
	return &Tracker{
		loop: l, log: log, strict: strict, threads: Threads,
		clocks: map[*why.Program]*clock{}, recorded: map[recordKey]loop.Time{},
	}
}

// Forgives reports whether a program that is late in this way is waited for at all.
func (tr *Tracker) Forgives(cause Cause) bool { return !*tr.strict || cause == RCTimeout }

// CountCall records that the daemon has served a call, for which the program had to wait.
func (tr *Tracker) CountCall(program *why.Program) {
	c := tr.clocks[program]
	if c != nil {
		c.calls++
	}
}

// RecordForgiven records that waiting for a program has changed an outcome. The queue pair may be 0.
func (tr *Tracker) RecordForgiven(cause Cause, program *why.Program, qp wire.QPN) {
	key, now := recordKey{program, cause}, tr.loop.Now()
	if latest, ok := tr.recorded[key]; ok && now.Sub(latest) < recordInterval {
		return
	}
	if len(tr.recorded) == maxRemembered {
		clear(tr.recorded)
	}
	tr.recorded[key] = now
	tr.log.Record(program, why.Forgiven, qp, "softib forgave lateness: "+outcomes[cause])
}
