package adapter

import (
	"testing"

	"github.com/softib/softib/internal/model"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

// Each case lists all the counters that are not 0 afterwards.
func TestMLX5CountersCountTheirEvents(t *testing.T) {
	send := func(a, b *side) { a.post(a.request(work.Send, b, 8)) }
	for name, test := range map[string]struct {
		service wire.Service
		act     func(a, b *side)
		a, b    counts
	}{
		"requests": {wire.RC, func(a, b *side) {
			a.post(a.request(work.Write, b, 5000), a.request(work.Write, b, 0), a.request(work.Read, b, 5000), a.request(work.FetchAdd, b, 8))
		}, nil, counts{"rx_write_requests": 2, "rx_read_requests": 1, "rx_atomic_requests": 1}},
		"lost request": {wire.RC, func(a, b *side) {
			a.loseOne()
			a.post(a.request(work.Write, b, 8))
			a.post(a.request(work.Write, b, 8))
		}, counts{"packet_seq_err": 1}, counts{"rx_write_requests": 3, "out_of_sequence": 1}},
		"lost acknowledgement": {wire.RC, func(a, b *side) {
			b.postReceive(0, b.sge(0, 8))
			b.loseOne()
			send(a, b)
		}, counts{"local_ack_timeout_err": 1}, counts{"duplicate_request": 1}},
		"lost response": {wire.RC, func(a, b *side) {
			b.loseOne()
			a.post(a.request(work.Read, b, 8))
			a.post(a.request(work.Write, b, 8))
		}, counts{"implied_nak_seq_err": 1}, counts{"rx_read_requests": 2, "rx_write_requests": 2, "duplicate_request": 2}},
		"peer gone": {wire.RC, func(a, b *side) {
			wr := a.request(work.Send, b, 8)
			b.ctx.Close()
			a.post(wr, wr)
		}, counts{"local_ack_timeout_err": 8, "req_transport_retries_exceeded": 1, "req_cqe_flush_error": 1, "req_cqe_error": 2}, nil},
		"no receive":       {wire.RC, send, counts{"rnr_nak_retry_err": 2, "req_rnr_retries_exceeded": 1, "req_cqe_error": 1}, counts{"out_of_buffer": 2}},
		"no receive on UC": {wire.UC, send, nil, counts{"out_of_buffer": 1}},
		"no receive on UD": {wire.UD, send, nil, counts{"out_of_buffer": 1}},
		"short receive": {wire.RC, func(a, b *side) {
			b.postReceive(0, b.sge(0, 4))
			b.postReceive(1, b.sge(0, 8))
			send(a, b)
		}, counts{"req_remote_invalid_request": 1, "req_cqe_error": 1}, counts{"resp_local_length_error": 1, "resp_cqe_flush_error": 1, "resp_cqe_error": 2}},
		"bad rkey": {wire.RC, func(a, b *side) {
			wr := a.request(work.Write, b, 8)
			wr.RKey ^= 1
			a.post(wr)
		}, counts{"req_remote_access_errors": 1, "req_cqe_error": 1}, counts{"rx_write_requests": 1, "resp_remote_access_errors": 1}},
	} {
		t.Run(name, func(t *testing.T) {
			r := modelRig(t, &model.MLX5, &model.MLX5).connect(test.service, func(a, _ *QPAttr) { a.RNRRetry = 1 })
			test.act(r.a, r.b)
			r.wait()
			wantCounts(t, r.a.adapter.Counters(r.a.port(1)), test.a)
			wantCounts(t, r.b.adapter.Counters(r.b.port(1)), test.b)
		})
	}
}

func TestDeviceMemoryPinsNoPages(t *testing.T) {
	a := modelRig(t, &model.MLX5, &model.MLX5).a
	before := a.adapter.RegisteredPages()
	dm := must(a.ctx.AllocDM(64, func(length int) ([]byte, error) { return make([]byte, length), nil }))
	must(a.pd.RegisterDM(dm, 0, 64, work.ZeroBased))
	if before == 0 || a.adapter.RegisteredPages() != before {
		t.Errorf("%d pages were pinned, and now %d are", before, a.adapter.RegisteredPages())
	}
}
