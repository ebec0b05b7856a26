// Package stock tests softib with unmodified programs: the verbs examples, perftest, qperf, and
// programs that know nothing of RDMA.
package stock
