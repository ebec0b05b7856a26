package adapter

import (
	"fmt"
	"slices"
	"testing"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/model"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

// modelRig returns a rig whose first two adapters are of these models, with the inline data that the rig asks for.
func modelRig(t *testing.T, a, b *model.Model) *rig {
	r := newRig(t, fabric.InfiniBand)
	r.a.adapter.Model, r.b.adapter.Model = *a, *b
	r.a.adapter.Model.MaxInlineData, r.b.adapter.Model.MaxInlineData = model.Soft.MaxInlineData, model.Soft.MaxInlineData
	return r
}

func modelPair(t *testing.T, first, second *model.Model, changes ...func(a, b *QPAttr)) (a, b *side) {
	r := modelRig(t, first, second).connect(wire.RC, changes...)
	return r.a, r.b
}

// lacked has the opcodes that each card is without.
var lacked = map[*model.Model][]work.Opcode{
	&model.MLX4: {work.AtomicWrite, work.Flush},
	&model.MLX5: {work.AtomicWrite, work.Flush},
	&model.QIB: {work.AtomicWrite, work.Flush, work.MaskedCompareSwap, work.MaskedFetchAdd, work.SendInvalidate,
		work.LocalInvalidate, work.BindWindow, work.Nop},
	&model.MTHCA: {work.AtomicWrite, work.Flush, work.MaskedCompareSwap, work.MaskedFetchAdd, work.SendInvalidate,
		work.LocalInvalidate, work.BindWindow, work.Nop, work.FastRegister},
}

// anyRequest returns a request of 8 bytes that is sound on an adapter that has its opcode.
func (s *side) anyRequest(op work.Opcode, peer *side) work.SendRequest {
	wr := s.request(op, peer, 8)
	wr.Inline, wr.FlushLength, wr.Placement.Visible = []byte("8 bytes!"), 8, true
	wr.Operands = wire.Operands{SwapOrAdd: 1, SwapMask: 1}
	return wr
}

func TestAModelSendsNoOpcodeThatItLacks(t *testing.T) {
	for m, opcodes := range lacked {
		for _, op := range opcodes {
			t.Run(fmt.Sprint(m.Name, "/", op), func(t *testing.T) {
				a, b := modelPair(t, m, &model.Soft)
				a.post(a.anyRequest(op, b))
				a.wantFailure(work.LocalOperationError, "has no such operation")
				b.wantState(RTS)
			})
		}
	}
}

func TestAModelServesOnlyTheOpcodesThatItHas(t *testing.T) {
	for _, m := range model.All {
		for _, op := range []work.Opcode{work.AtomicWrite, work.Flush, work.MaskedCompareSwap, work.MaskedFetchAdd, work.FetchAdd} {
			t.Run(fmt.Sprint(m.Name, "/", op), func(t *testing.T) {
				a, b := modelPair(t, &model.Soft, m)
				a.post(a.anyRequest(op, b))
				if !slices.Contains(lacked[m], op) {
					a.want(work.Success)
					return
				}
				a.wantFailure(work.RemoteInvalidRequest, "has no such operation")
				b.wantState(Error, QPRequestError)
				if slices.Max(b.bytes[:8]) != 0 {
					t.Errorf("the target is now %x", b.bytes[:8])
				}
			})
		}
	}
}

func TestAPeerCannotInvalidateAKeyOfQIB(t *testing.T) {
	a, b := modelPair(t, &model.Soft, &model.QIB)
	key := must(b.pd.AllocFastMR(&b.heap, 1)).Key()
	b.post(work.SendRequest{Opcode: work.FastRegister, Flags: work.Signaled, Binding: work.Binding{
		Key: key, NewKey: key, Length: pageSize, Access: work.RemoteRead, Pages: []uint64{base}, PageSize: pageSize,
	}})
	b.want(work.Success)
	b.postReceive(0, b.sge(0, 8))
	wr := a.request(work.SendInvalidate, b, 8)
	wr.Immediate = uint32(key)
	a.post(wr)
	a.wantFailure(work.RemoteInvalidRequest, "has no such operation")
}

func TestOnlyMLX4RefusesLongAtomicsAndEmptyReadSGEs(t *testing.T) {
	for _, m := range model.All {
		for _, test := range []struct {
			op      work.Opcode
			lengths []int
			onMLX4  work.Status
		}{
			{work.CompareSwap, []int{9}, work.LocalLengthError},
			{work.FetchAdd, []int{8, 8}, work.LocalLengthError},
			{work.FetchAdd, []int{8}, work.Success},
			{work.Read, []int{0}, work.LocalOperationError},
			{work.Read, []int{8, 0}, work.LocalOperationError},
			{work.Read, nil, work.Success},
			{work.Write, []int{0}, work.Success},
		} {
			t.Run(fmt.Sprint(m.Name, "/", test.op, test.lengths), func(t *testing.T) {
				a, b := modelPair(t, m, m)
				wr := a.request(test.op, b, 0)
				wr.SGEs = nil
				for i, length := range test.lengths {
					wr.SGEs = append(wr.SGEs, a.sge(16*i, length))
				}
				a.post(wr)
				if m == &model.MLX4 {
					a.want(test.onMLX4)
				} else {
					a.want(work.Success)
				}
			})
		}
	}
}

type counts map[string]uint64

func wantCounts(t *testing.T, counters []Counter, want counts) {
	t.Helper()
	found := 0
	for _, c := range counters {
		if c.Value != want[c.Name] {
			t.Errorf("%s is %d, want %d", c.Name, c.Value, want[c.Name])
		}
		if want[c.Name] != 0 {
			found++
		}
	}
	if found != len(want) {
		t.Errorf("some of %v are not among %v", want, counters)
	}
}

func TestMLX4CountersCountTheirEvents(t *testing.T) {
	changed := func(op work.Opcode, change func(*work.SendRequest)) func(a, b *side) {
		return func(a, b *side) {
			wr := a.request(op, b, 8)
			change(&wr)
			a.post(wr)
		}
	}
	sendInto := func(receive func(b *side) work.SGE) func(a, b *side) {
		return func(a, b *side) {
			b.postReceive(0, receive(b))
			b.postReceive(1, b.sge(0, 8))
			a.post(a.request(work.Send, b, 8), a.request(work.Write, b, 8))
		}
	}
	for name, test := range map[string]struct {
		act  func(a, b *side)
		a, b counts
	}{
		"success":     {changed(work.Write, func(*work.SendRequest) {}), nil, nil},
		"bad rkey":    {changed(work.Write, func(wr *work.SendRequest) { wr.RKey ^= 1 }), counts{"sq_num_rae": 1}, counts{"rq_num_rae": 1}},
		"bad lkey":    {changed(work.Write, func(wr *work.SendRequest) { wr.SGEs[0].Key ^= 1 }), counts{"sq_num_lpe": 1}, nil},
		"long atomic": {changed(work.FetchAdd, func(wr *work.SendRequest) { wr.SGEs[0].Length++ }), counts{"sq_num_lle": 1}, nil},
		"odd atomic":  {changed(work.FetchAdd, func(wr *work.SendRequest) { wr.RemoteAddr++ }), counts{"sq_num_rire": 1}, counts{"rq_num_rire": 1}},
		"bad opcode":  {changed(work.Flush, func(*work.SendRequest) {}), counts{"sq_num_lqpoe": 1}, nil},
		"bad bind":    {changed(work.BindWindow, func(*work.SendRequest) {}), counts{"sq_num_mwbe": 1}, nil},
		"no receive": {
			changed(work.Send, func(*work.SendRequest) {}), counts{"sq_num_rnr": 2, "sq_num_rree": 1}, counts{"rq_num_rnr": 2},
		},
		"short receive": {
			sendInto(func(b *side) work.SGE { return b.sge(0, 4) }),
			counts{"sq_num_rire": 1, "sq_num_wrfe": 1}, counts{"rq_num_lle": 1, "rq_num_rire": 1, "rq_num_wrfe": 1},
		},
		"receive outside its region": {
			sendInto(func(b *side) work.SGE { return b.sge(heapSize, 8) }),
			counts{"sq_num_roe": 1, "sq_num_wrfe": 1}, counts{"rq_num_lpe": 1, "rq_num_wrfe": 1},
		},
		"lost request": {func(a, b *side) {
			a.loseOne()
			a.post(a.request(work.Write, b, 8))
			a.post(a.request(work.Write, b, 8))
		}, counts{"sq_num_oos": 1}, counts{"rq_num_oos": 1}},
		"lost acknowledgement": {func(a, b *side) {
			b.loseOne()
			a.post(a.request(work.Write, b, 8))
		}, counts{"sq_num_to": 1}, counts{"rq_num_dup": 1}},
		"peer gone": {func(a, b *side) {
			wr := a.request(work.Write, b, 8)
			b.ctx.Close()
			a.post(wr)
		}, counts{"sq_num_to": 8, "sq_num_tree": 1}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			a, b := modelPair(t, &model.MLX4, &model.MLX4, func(a, _ *QPAttr) { a.RNRRetry = 1 })
			test.act(a, b)
			a.wait()
			for s, want := range map[*side]counts{a: test.a, b: test.b} {
				wantCounts(t, s.adapter.Counters(s.port(1)), want)
				wantCounts(t, s.adapter.Counters(s.port(2)), nil)
				wantCounts(t, s.adapter.DeviceCounters(), want)
			}
		})
	}
}

func TestMLX4CountsOverrunsAndUnreceivedDatagramsForTheDevice(t *testing.T) {
	r := modelRig(t, &model.MLX4, &model.MLX4)
	r.a.cq = must(r.a.ctx.CreateCQ(1, 0, work.Local{}))
	r.connect(wire.UD)
	wr := r.a.request(work.Send, r.b, 8)
	r.a.post(wr, wr)
	r.wait()
	wantCounts(t, r.a.adapter.DeviceCounters(), counts{"num_cqovf": 1})
	wantCounts(t, r.b.adapter.DeviceCounters(), counts{"rq_num_udsdprd": 2})
}
