package adapter

import (
	"os"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

// queueCounters lists the counters of Linux's mlx5_ib in the order of mlx5_ib_fill_counters.
// Those that start with req are the requester's, and those that start with resp the responder's.
func (c *portCounters) queueCounters(port *fabric.Port) []Counter {
	sq, rq := c.failedSends[:], c.failedReceives[:]
	list := []Counter{
		{"rx_write_requests", c.opcodes.Messages(func(op wire.Op) bool { return op == wire.Write })},
		{"rx_read_requests", c.opcodes.Messages(func(op wire.Op) bool { return op == wire.Read })},
		{"rx_atomic_requests", c.opcodes.Messages(wire.Op.IsAtomic)},
		{"rx_dct_connect", c.DCConnects},
		{"out_of_buffer", c.RNRNaksSent + c.UnreceivedDatagrams + c.UnreceivedUC},
		{"out_of_sequence", c.OutOfSequence},
		{"duplicate_request", c.Duplicates},
		{"rnr_nak_retry_err", c.RNRNaks},
		{"packet_seq_err", c.SequenceNaks},
		{"implied_nak_seq_err", c.LostResponses},
		{"local_ack_timeout_err", c.Timeouts},
		{"resp_local_length_error", rq[work.LocalLengthError]},
		{"resp_cqe_error", sum(rq)},
		{"req_cqe_error", sum(sq)},
		{"req_remote_invalid_request", sq[work.RemoteInvalidRequest]},
		{"req_remote_access_errors", sq[work.RemoteAccessError]},
		{"resp_remote_access_errors", c.AccessNaksSent},
		{"resp_cqe_flush_error", rq[work.Flushed]},
		{"req_cqe_flush_error", sq[work.Flushed]},
		{"req_transport_retries_exceeded", sq[work.RetryExceeded]},
		{"req_rnr_retries_exceeded", sq[work.RNRRetryExceeded]},
	}
	if !port.IsRoCE() {
		return list
	}
	// The fabric has no congestion control and no adaptive retransmission, so these events never happen.
	for _, name := range []string{
		"roce_adp_retrans", "roce_adp_retrans_to", "roce_slow_restart", "roce_slow_restart_cnps", "roce_slow_restart_trans",
		"rp_cnp_ignored", "rp_cnp_handled", "np_ecn_marked_roce_packets", "np_cnp_sent",
	} {
		list = append(list, Counter{Name: name})
	}
	return append(list, Counter{"rx_icrc_encapsulated", port.Counters.RcvErrors})
}

func sum(counts []uint64) (total uint64) {
	for _, n := range counts {
		total += n
	}
	return total
}

// RegisteredPages returns how many pages the adapter's regions pin. Linux's mlx5/mr.c adds only those of a umem to reg_pages.
func (a *Adapter) RegisteredPages() (pages uint64) {
	size := uint64(os.Getpagesize())
	for _, c := range a.contexts {
		for mr := range c.mrs {
			if mr.dm == nil && mr.length > 0 && mr.access&work.OnDemand == 0 {
				pages += (mr.iova%size + mr.length + size - 1) / size
			}
		}
	}
	return pages
}
