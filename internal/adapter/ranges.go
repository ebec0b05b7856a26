package adapter

import (
	"fmt"

	"github.com/softib/softib/internal/why"
	"github.com/softib/softib/internal/work"
)

// Linux's core leaves the ranges of a queue pair's retry counts, timers and access flags to the drivers.

// The largest retry count has three bits, and the largest timer five.
const maxRetry, maxTimer = 7, 31

// rxeQPAccess is Soft-RoCE's RXE_ACCESS_SUPPORTED_QP.
const rxeQPAccess = work.LocalWrite | work.Remote | work.WindowBind | work.OnDemand | work.OptionalAccess

// checkRXERanges refuses, on the default model, what Soft-RoCE's rxe_qp_chk_attr does. A ConnectX takes it all.
func (qp *QP) checkRXERanges(c *qpChange) error {
	a := qp.Context.Adapter
	unknown := c.Access &^ rxeQPAccess
	switch {
	case !a.Model.ChecksQPRanges:
	case c.has(AttrAccess) && unknown != 0:
		return invalid("qp_access_flags has %v, which a queue pair cannot have", unknown)
	case c.has(AttrTimeout) && c.Timeout > maxTimer:
		return a.checkRange("timeout", int(c.Timeout), maxTimer)
	case c.has(AttrAlternate):
		return a.checkRange("alt_timeout", int(c.AltTimeout), maxTimer)
	}
	return nil
}

// clampAttributes gives the change the values that the adapter makes of those out of range, and tells the program.
// Mellanox's drivers keep the low bits, as __mlx5_ib_modify_qp does.
func (qp *QP) clampAttributes(c *qpChange) {
	model, asked, fitted := &qp.Context.Adapter.Model, c.QPAttr, *c.QPAttr
	fitted.RetryCount &= maxRetry
	fitted.RNRRetry &= maxRetry
	fitted.MinRNRTimer &= maxTimer
	fitted.Timeout &= maxTimer
	fitted.AltTimeout &= maxTimer
	if model.RDMAVT { // see rvt_timeout_to_jiffies
		fitted.Timeout, fitted.AltTimeout = min(asked.Timeout, maxTimer), min(asked.AltTimeout, maxTimer)
	}
	if model.RNRRetrySpills && c.has(AttrRNRRetry) { // __mlx4_ib_modify_qp lets its high bits run into the next field
		fitted.RetryCount |= asked.RNRRetry >> 3 & maxRetry
	}
	for _, v := range [...]struct {
		attr               AttrMask
		name               string
		asked, used, limit uint8
	}{
		{AttrRetryCount, "retry_cnt", asked.RetryCount, fitted.RetryCount, maxRetry},
		{AttrRNRRetry, "rnr_retry", asked.RNRRetry, fitted.RNRRetry, maxRetry},
		{AttrMinRNRTimer, "min_rnr_timer", uint8(asked.MinRNRTimer), uint8(fitted.MinRNRTimer), maxTimer},
		{AttrTimeout, "timeout", uint8(asked.Timeout), uint8(fitted.Timeout), maxTimer},
		{AttrAlternate, "alt_timeout", uint8(asked.AltTimeout), uint8(fitted.AltTimeout), maxTimer},
	} {
		if c.has(v.attr) && v.asked != v.used {
			qp.Context.record(why.Warning, qp.Num, fmt.Sprintf("%s is %d, and the adapter makes %d of it: its range is 0 to %d",
				v.name, v.asked, v.used, v.limit))
		}
	}
	if fitted != *asked {
		kept := fitted // only this copy is on the heap
		c.QPAttr = &kept
	}
	if c.has(AttrAlternate) {
		c.alternate.timeout = fitted.AltTimeout
	}
}
