package adapter

import (
	"syscall"
	"testing"

	"github.com/softib/softib/internal/model"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

// loseOne loses the next train that the side sends.
func (s *side) loseOne() { s.port(1).Tap = func(*wire.Train) { s.port(1).Tap = nil } }

func TestDiagnosticCountersCountTheirEvents(t *testing.T) {
	for name, test := range map[string]struct {
		act  func(a, b *side)
		a, b counts
	}{
		"acknowledged": {func(a, b *side) { a.post(a.request(work.Write, b, 8)) }, counts{"rc_acks": 1}, nil},
		"lost request": {func(a, b *side) {
			a.loseOne()
			a.post(a.request(work.Write, b, 8))
			a.post(a.request(work.Write, b, 8))
		}, counts{"seq_naks": 1, "rc_resends": 1, "rc_acks": 1}, counts{"rc_seqnak": 1}},
		"lost acknowledgement": {func(a, b *side) {
			b.loseOne()
			a.post(a.request(work.Write, b, 8))
		}, counts{"rc_timeouts": 1, "rc_resends": 1, "rc_acks": 1}, counts{"rc_dupreq": 1}},
		"lost response": {func(a, b *side) {
			b.loseOne()
			a.post(a.request(work.Read, b, 8))
			a.post(a.request(work.Write, b, 8))
		}, counts{"rdma_seq": 1, "rc_resends": 1, "rc_acks": 2}, counts{"rc_dupreq": 2}},
		"no receive": {func(a, b *side) {
			a.post(a.request(work.Send, b, 8))
			b.postReceive(0, b.sge(0, 8))
		}, counts{"rc_crwaits": 2, "rnr_naks": 1, "rc_acks": 1}, nil},
		"bad key": {func(a, b *side) {
			wr := a.request(work.Write, b, 8)
			wr.RKey ^= 1
			a.post(wr)
		}, counts{"other_naks": 1}, nil},
		"peer gone": {func(a, b *side) {
			wr := a.request(work.Write, b, 8)
			b.ctx.Close()
			a.post(wr)
		}, counts{"rc_timeouts": 8, "rc_resends": 7}, counts{"pkt_drops": 8}},
	} {
		a, b := pair(t, wire.RC)
		test.act(a, b)
		a.wait()
		for s, want := range map[*side]counts{a: test.a, b: test.b} {
			for _, c := range s.adapter.DiagnosticCounters(s.port(1)) {
				if c.Value != want[c.Name] {
					t.Errorf("%s: %s of %v is %d, want %d", name, c.Name, s.adapter.Node, c.Value, want[c.Name])
				}
			}
		}
	}
}

func TestQIBKeyTableFillsAndEmpties(t *testing.T) {
	a, _ := pair(t, wire.RC)
	a.adapter.Model = model.QIB
	register := func() (*MR, error) { return a.pd.RegisterMR(&a.heap, a.sge(0, 8).Addr, 8, a.sge(0, 8).Addr, 0) }
	var last *MR
	for a.adapter.Counts().MRs < 65536 {
		last = must(register())
	}
	_, err := register()
	wantRefusal(t, err, syscall.ENOMEM, "65536 memory regions")
	must(0, last.Deregister())
	must(register())
}
