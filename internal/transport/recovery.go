package transport

import (
	"cmp"
	"fmt"
	"time"

	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

const (
	// longestBackoff bounds the doubled timeouts. It is about half a second, which a ConnectX makes of any shorter timeout.
	longestBackoff wire.Timeout = 17
	// silenceWarningDelay is how long a requester with no timeout waits for an answer before that is reported.
	silenceWarningDelay = 500 * time.Millisecond
	// lastRetryPoll is how often a requester asks whether its last retry must still be put off.
	lastRetryPoll = 200 * time.Microsecond
	// rnrWarningDelay is how long endless RNR retries go on before they are reported.
	rnrWarningDelay = time.Second
	// maxRNRBackoff bounds how much longer than asked an endless RNR retry waits.
	maxRNRBackoff = 10 * time.Millisecond
)

// recovery is an RC requester's state for credits, timeouts and retries.
type recovery struct {
	taken           uint64 // the peer's receives that finished requests used
	credit          uint64 // how many in all the peer has promised
	unlimitedCredit bool   // the peer gives no credits
	probeEnd        seq    // one past a packet that went with no credit

	deadline        loop.Time
	linkBusy        loop.Time
	timerArmed      bool // the deadline holds
	rnrWait         bool // it ends an RNR delay, not a wait for an ACK
	responseRetried bool // a lost response has been asked for again
	warned          bool
	retries         uint8
	rnrRetries      uint8
	gotRNR          bool
	firstRNRAt      loop.Time
	loss            string // why a packet was last dropped
}

// lacksCredit reports whether w needs a receive that the peer has not promised: see rvt_rc_credit_avail.
func (r *Requester) lacksCredit(w *sendWQE) bool {
	return w.consumesReceive && !r.unlimitedCredit && w.receives > r.credit && r.acked <= w.first
}

// takeCredits reads an ACK's credit count. The invalid count lifts the limit: see rvt_get_credit.
func (r *Requester) takeCredits(s wire.Syndrome) {
	n, counted := s.Credits()
	r.credit, r.unlimitedCredit = r.taken+uint64(n), !counted
}

// resetRetryCounters refills both retry counts after any progress, as reset_retry_counters in rxe_comp.c does.
func (r *Requester) resetRetryCounters() {
	r.retries, r.rnrRetries = r.Config.RetryCount, r.Config.RNRRetry
	r.timerArmed, r.rnrWait, r.responseRetried, r.warned, r.gotRNR = false, false, false, false, false
	r.loss = ""
}

// Lost records why a packet of this connection was dropped, in case the retries run out.
func (r *Requester) Lost(cause string) { r.loss = cause }

// Deadline returns when Step must next be called, if no train comes first.
func (r *Requester) Deadline() (loop.Time, bool) { return r.deadline, r.timerArmed }

// checkTimer starts the wait for an ACK, or ends a wait whose time has come, which it reports.
// It runs only when there is nothing to send, so after any answer that came at once.
func (r *Requester) checkTimer() bool {
	if !r.timerArmed {
		r.startTimer()
		return false
	}
	now := r.Host.Now()
	if now < r.deadline {
		return false
	}
	if r.isLastRetry() && r.Host.AwaitsPeer() {
		r.deadline = now.Add(lastRetryPoll)
		return false
	}
	if r.rnrWait {
		r.timerArmed, r.rnrWait = false, false
		return true
	}
	if r.outlastLink() || r.Config.Timed && r.outlastTimedLinks() {
		return false
	}
	if r.Config.Timeout == 0 {
		r.warnOfSilence()
		return false
	}
	r.Counters.Timeouts++
	r.responseRetried = false
	r.retry()
	r.retire()
	return true
}

// startTimer times the oldest packet that is not acknowledged, as reset_retry_timer in rxe_comp.c does. Doubling the timeout
// is softib's own, and only for a peer on another machine.
func (r *Requester) startTimer() {
	if r.isWaiting() {
		r.armTimer()
	}
}

func (r *Requester) armTimer() {
	timeout := r.Config.Timeout
	switch {
	case timeout == 0 && r.warned:
		return
	case timeout == 0:
		r.deadline = r.Host.Now().Add(silenceWarningDelay)
	case r.Config.Metered && !r.Config.Timed: // another machine may just be busy, so each retry waits twice as long
		backoff := min(timeout+wire.Timeout(r.Config.RetryCount-r.retries), longestBackoff)
		r.deadline = r.Host.Now().Add(max(timeout, backoff).Duration())
	default:
		r.deadline = r.Host.Now().Add(timeout.Duration())
	}
	r.timerArmed = true
}

// isLastRetry reports whether the request fails if what is sent at the deadline fares no better.
func (r *Requester) isLastRetry() bool {
	if r.rnrWait {
		return r.rnrRetries == 0 && r.Config.RNRRetry != InfiniteRNRRetry
	}
	return r.retries == 1
}

// warnOfSilence explains a hang. A timeout of 0 waits for ever: see rxe_qp_from_attr.
func (r *Requester) warnOfSilence() {
	r.timerArmed, r.warned = false, true
	r.Host.Warn(fmt.Sprintf("%v has had no answer for %v, and with timeout 0 it is never sent again and never fails: %s",
		r.ring.at(r.finished), silenceWarningDelay, cmp.Or(r.loss, "its packets or their acknowledgements were lost or delayed")))
}

// onLostResponse retries once, however many later responses show the same gap: see RVT_R_RDMAR_SEQ in do_rc_ack.
func (r *Requester) onLostResponse() {
	if !r.responseRetried {
		r.responseRetried = true
		r.Counters.LostResponses++
		r.retry()
	}
}

// retry goes back to the oldest packet that is not acknowledged. With no retries left it migrates if it is armed, and
// otherwise fails the request: see qib_restart_rc. So 7 means seven, where rxe_completer retries for ever. During an RNR
// delay it does nothing, as in rxe_requester.
func (r *Requester) retry() {
	switch {
	case r.rnrWait:
		return
	case r.retries > 0:
		r.retries--
	case r.Host.Migrate():
		r.retries = r.Config.RetryCount
	default:
		r.Counters.RetryExceeded++
		r.ring.at(r.finished).fail(work.RetryExceeded, fmt.Sprintf("no answer after %d retries: %s",
			r.Config.RetryCount, cmp.Or(r.loss, "its packets or their acknowledgements were lost")))
		return
	}
	r.Counters.Retransmits++
	r.timerArmed = false
	r.rewind(r.acked)
}

// onRNR waits for the time that an RNR NAK names and then sends again, until rnr_retry is used up: see do_rc_ack, which also
// ignores a NAK that comes during the wait. Waiting longer during endless retries is softib's own.
func (r *Requester) onRNR(timer wire.RNRTimer, nakCause string) {
	if r.rnrWait {
		return
	}
	r.Counters.RNRNaks++
	w, now, delay := r.ring.at(r.finished), r.Host.Now(), timer.Duration()
	nakCause = cmp.Or(nakCause, "the peer has no receive posted")
	if !r.gotRNR {
		r.gotRNR, r.firstRNRAt = true, now
	}
	waited := now.Sub(r.firstRNRAt)
	switch {
	case r.Config.RNRRetry == InfiniteRNRRetry:
		delay = max(delay, min(waited/8, maxRNRBackoff)) // the timer is a minimum, and a stuck program should cost little
		if waited >= rnrWarningDelay && !r.warned {
			r.warned = true
			r.Host.Warn(fmt.Sprintf("%v has been retried for %v, and with rnr_retry 7 will be for ever: %s", w, rnrWarningDelay, nakCause))
		}
	case r.rnrRetries == 0:
		r.Counters.RNRExceeded++
		w.fail(work.RNRRetryExceeded, fmt.Sprintf("%s, and rnr_retry %d is used up", nakCause, r.Config.RNRRetry))
		return
	default:
		r.rnrRetries--
	}
	r.retries, r.credit, r.unlimitedCredit = r.Config.RetryCount, r.taken, false
	r.deadline, r.timerArmed, r.rnrWait = now.Add(delay), true, true
	r.rewind(r.acked)
}
