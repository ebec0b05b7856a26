package adapter

import "github.com/softib/softib/internal/work"

// diagCounters lists diag_basic and diag_ext of Linux's mlx4_ib. Those that start
// with sq are the requester's, and those that start with rq the responder's.
func (c *portCounters) diagCounters() []Counter {
	sq, rq := &c.failedSends, &c.failedReceives
	return []Counter{
		{"rq_num_lle", rq[work.LocalLengthError]},
		{"sq_num_lle", sq[work.LocalLengthError]},
		{"rq_num_lqpoe", rq[work.LocalOperationError]},
		{"sq_num_lqpoe", sq[work.LocalOperationError]},
		{"rq_num_lpe", rq[work.LocalProtectionError]},
		{"sq_num_lpe", sq[work.LocalProtectionError]},
		{"rq_num_wrfe", rq[work.Flushed]},
		{"sq_num_wrfe", sq[work.Flushed]},
		{"sq_num_mwbe", sq[work.WindowBindError]},
		{"sq_num_bre", sq[work.BadResponse]},
		{"sq_num_rire", sq[work.RemoteInvalidRequest]},
		{"rq_num_rire", c.InvalidNaksSent},
		{"sq_num_rae", sq[work.RemoteAccessError]},
		{"rq_num_rae", c.AccessNaksSent},
		{"sq_num_roe", sq[work.RemoteOperationError]},
		{"sq_num_tree", sq[work.RetryExceeded]},
		{"sq_num_rree", sq[work.RNRRetryExceeded]},
		{"rq_num_rnr", c.RNRNaksSent},
		{"sq_num_rnr", c.RNRNaks},
		{"rq_num_oos", c.OutOfSequence},
		{"sq_num_oos", c.SequenceNaks},
		{"rq_num_dup", c.Duplicates},
		{"sq_num_to", c.Timeouts},
	}
}

// DeviceCounters returns the hardware counters of a whole adapter that has DiagCounters:
// the sums over its ports, and then diag_device_only.
func (a *Adapter) DeviceCounters() []Counter {
	sums := new(portCounters).diagCounters()
	var unreceived uint64
	for num := range a.counters {
		port := &a.counters[num]
		for i, counter := range port.diagCounters() {
			sums[i].Value += counter.Value
		}
		unreceived += port.UnreceivedDatagrams
	}
	sums = append(sums, Counter{"num_cqovf", a.cqOverruns}, Counter{"rq_num_udsdprd", unreceived})
	for num := range a.counters {
		sums = a.withRaised(&a.counters[num], sums)
	}
	return sums
}
