package adapter

import "github.com/softib/softib/internal/fabric"

// DiagnosticCounters returns a port's counters by the names that TrueScale's driver has for them.
func (a *Adapter) DiagnosticCounters(port *fabric.Port) []Counter {
	c := &a.counters[port.Num]
	return a.withRaised(c, []Counter{
		{"rc_acks", c.Acks},
		{"rc_resends", c.Retransmits},
		{"rc_timeouts", c.Timeouts},
		{"rc_crwaits", c.CreditProbes},
		{"rc_dupreq", c.Duplicates},
		{"rc_seqnak", c.SequenceNaksSent},
		{"seq_naks", c.SequenceNaks},
		{"rnr_naks", c.RNRNaks},
		{"other_naks", c.FatalNaks},
		{"rdma_seq", c.LostResponses},
		{"loop_pkts", c.looped},
		{"pkt_drops", c.Dropped + c.unclaimed},
	})
}
