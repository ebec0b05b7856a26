package adapter

import (
	"bytes"
	"encoding/binary"
	"flag"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "20261225") // the command line still overrides it
	os.Exit(m.Run())
}

// program is a random run of requests from a to b, with the result that doing them one by one gives.
type program struct {
	mtu                wire.MTU
	psn                wire.PSN
	reads              uint8
	requests           []work.SendRequest
	receives           [][]work.SGE
	wantA, wantB       []byte
	wantSent, wantTook []work.Completion
}

// Sources lie in the lower half of a heap and are never written; each request has its own place in the upper.
const upperHalf = heapSize / 2

func drawProgram(t *rapid.T, a, b *side, opcodes []work.Opcode) *program {
	p := &program{
		mtu:   wire.MTU(rapid.IntRange(1, 5).Draw(t, "mtu")),
		psn:   wire.PSN(0).Add(-rapid.IntRange(0, 100).Draw(t, "psn")),
		reads: uint8(rapid.IntRange(1, 8).Draw(t, "reads")),
	}
	a.fill()
	b.fill()
	p.wantA, p.wantB = slices.Clone(a.bytes), slices.Clone(b.bytes)
	const counter = heapSize - 8
	free := upperHalf
	for id := range uint64(rapid.IntRange(1, 40).Draw(t, "requests")) {
		wr := work.SendRequest{WRID: id, Opcode: rapid.SampledFrom(opcodes).Draw(t, "opcode"), RKey: b.mr.Key(), Immediate: uint32(id)}
		wr.Flags = rapid.SampledFrom([]work.SendFlags{0, work.Signaled, work.Signaled | work.Fence}).Draw(t, "flags")
		n := max(0, rapid.IntRange(0, 3).Draw(t, "packets")*p.mtu.Bytes()+rapid.IntRange(-2, 40).Draw(t, "rest"))
		source, place := rapid.IntRange(0, upperHalf-n).Draw(t, "source"), free
		free += n + 8
		took := work.Completion{WRID: uint64(len(p.receives)), Opcode: work.WCReceive, Bytes: uint32(n)}
		switch wr.Opcode {
		case work.Read:
			wr.SGEs, wr.RemoteAddr = drawList(t, a, place, n), base+uint64(source)
			copy(p.wantA[place:], b.bytes[source:][:n])
		case work.FetchAdd, work.CompareSwap:
			n, wr.SGEs, wr.RemoteAddr = 8, drawList(t, a, place, 8), base+counter
			old := binary.NativeEndian.Uint64(p.wantB[counter:])
			copy(p.wantA[place:], p.wantB[counter:])
			wr.Operands = wire.Operands{Compare: old + rapid.Uint64Range(0, 1).Draw(t, "miss"), SwapOrAdd: id + 1}
			if wr.Opcode == work.FetchAdd {
				binary.NativeEndian.PutUint64(p.wantB[counter:], old+id+1)
			} else if wr.Operands.Compare == old {
				binary.NativeEndian.PutUint64(p.wantB[counter:], id+1)
			}
		default:
			wr.SGEs, wr.RemoteAddr = drawList(t, a, source, n), base+uint64(place)
			if n <= 256 && rapid.Bool().Draw(t, "inline") {
				wr.Flags, wr.Inline, wr.SGEs = wr.Flags|work.Inline, a.bytes[source:][:n], nil
			}
			copy(p.wantB[place:], a.bytes[source:][:n])
			if wr.Opcode == work.SendImmediate || wr.Opcode == work.WriteImmediate {
				took.Flags, took.Immediate = work.HasImmediate, wr.Immediate
			}
			if wr.Opcode == work.WriteImmediate {
				took.Opcode = work.WCReceiveWriteImmediate
				p.receives, p.wantTook = append(p.receives, nil), append(p.wantTook, took)
			} else if wr.Opcode != work.Write {
				p.receives, p.wantTook = append(p.receives, drawList(t, b, place, n+3)), append(p.wantTook, took)
			}
		}
		p.requests = append(p.requests, wr)
		if wr.Flags&work.Signaled != 0 {
			p.wantSent = append(p.wantSent, work.Completion{WRID: id, Bytes: uint32(n)})
		}
	}
	return p
}

func drawList(t *rapid.T, s *side, offset, n int) (list []work.SGE) {
	for range rapid.IntRange(0, 3).Draw(t, "cuts") {
		part := rapid.IntRange(0, n).Draw(t, "part")
		list, offset, n = append(list, s.sge(offset, part)), offset+part, n-part
	}
	return append(list, s.sge(offset, n))
}

func (p *program) attributes(a, b *QPAttr) {
	a.PathMTU, b.PathMTU, a.SendPSN, b.ReceivePSN, a.MaxRdAtomic, b.MaxDestRdAtomic = p.mtu, p.mtu, p.psn, p.psn, p.reads, p.reads
}

func (p *program) check(t *rapid.T, a, b *side) {
	var sent, took []work.Completion
	for _, c := range a.poll() {
		sent = append(sent, work.Completion{WRID: c.WRID, Status: c.Status, Bytes: c.Bytes, Cause: c.Cause})
	}
	for _, c := range b.poll() {
		took = append(took, work.Completion{WRID: c.WRID, Status: c.Status, Opcode: c.Opcode, Flags: c.Flags, Bytes: c.Bytes, Immediate: c.Immediate, Cause: c.Cause})
	}
	if diff := cmp.Diff(p.wantSent, sent) + cmp.Diff(p.wantTook, took); diff != "" {
		t.Fatalf("completions differ (-want +got):\n%s", diff)
	}
	if !bytes.Equal(a.bytes, p.wantA) || !bytes.Equal(b.bytes, p.wantB) {
		t.Fatalf("memory differs from what the requests in order give")
	}
}

var (
	ucOpcodes = []work.Opcode{work.Send, work.SendImmediate, work.Write, work.WriteImmediate}
	rcOpcodes = append(slices.Clone(ucOpcodes), work.Read, work.Read, work.FetchAdd, work.CompareSwap)
)

// packets returns a train's packets, each a train that owns its payload.
func packets(t *wire.Train) (all []*wire.Train) {
	for _, b := range t.Bursts {
		for i := range b.Packets(t.MTU) {
			all = append(all, t.With(b.Cut(t.MTU, i, i+1)))
		}
	}
	return all
}

// impair makes a port drop, repeat and reorder what it sends.
func impair(p *fabric.Port, random *rand.Rand, drop, repeat, reorder float64) {
	p.Tap = func(t *wire.Train) {
		for _, packet := range packets(t) {
			for again := random.Float64() >= drop; again; again = random.Float64() < repeat {
				delay := time.Microsecond
				if random.Float64() < reorder {
					delay += time.Duration(random.IntN(20)) * time.Microsecond
				}
				p.Node.Fabric.Loop.After(delay, func() { p.Peer.Arrive(packet) })
			}
		}
	}
}

func TestRCDeliversExactlyOnceOverABadLink(t *testing.T) {
	var retransmits, duplicates, rnr uint64
	rapid.Check(t, func(t *rapid.T) {
		r := newRig(t, bothLayers.Draw(t, "layer"))
		p := drawProgram(t, r.a, r.b, rcOpcodes)
		r.connect(wire.RC, p.attributes)
		badLinks(t, r.a, r.b)
		late := rapid.Bool().Draw(t, "late receives")
		for id, sges := range p.receives {
			if late {
				r.loop.After(time.Duration(id)*time.Millisecond, func() { r.b.postReceive(uint64(id), sges...) })
			} else {
				r.b.postReceive(uint64(id), sges...)
			}
		}
		for batch := range slices.Chunk(p.requests, rapid.IntRange(1, 40).Draw(t, "batch")) {
			r.a.post(batch...)
			r.loop.Advance(time.Microsecond)
		}
		r.wait()
		p.check(t, r.a, r.b)
		retransmits += r.a.adapter.counters[1].Retransmits
		rnr += r.a.adapter.counters[1].RNRNaks
		duplicates += r.b.adapter.counters[1].Duplicates
	})
	if retransmits == 0 || duplicates == 0 || rnr == 0 {
		t.Errorf("%d retransmits, %d duplicates and %d RNR NAKs: the link was too kind to prove anything", retransmits, duplicates, rnr)
	}
}

// cutUp makes a port pass on every burst in pieces, each as a train of its own.
func cutUp(p *fabric.Port, random *rand.Rand) {
	p.Tap = func(t *wire.Train) {
		for _, b := range t.Bursts {
			for from, n := 0, b.Packets(t.MTU); from < n; {
				to := from + 1 + random.IntN(n-from)
				p.Peer.Arrive(t.With(b.Cut(t.MTU, from, to)))
				from = to
			}
		}
	}
}

func TestCuttingABurstChangesNothing(t *testing.T) {
	type outcome struct {
		A, B           []byte
		Sent, Took     []work.Completion
		Ports          []fabric.Counters
		OfA, OfB       []Counter
		Delivered      uint64
		StateA, StateB State
	}
	rapid.Check(t, func(t *rapid.T) {
		service := rapid.SampledFrom([]wire.Service{wire.RC, wire.UC}).Draw(t, "service")
		whole, cut := newRig(t, fabric.InfiniBand), newRig(t, fabric.InfiniBand)
		p := drawProgram(t, whole.a, whole.b, map[wire.Service][]work.Opcode{wire.RC: rcOpcodes, wire.UC: ucOpcodes}[service])
		short := rapid.IntRange(0, 3*len(p.receives)).Draw(t, "the receive that is too short")
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		cutUp(cut.a.port(1), random)
		cutUp(cut.b.port(1), random)
		for _, s := range [][2]*side{{cut.a, whole.a}, {cut.b, whole.b}} { // the program names the keys of the first rig
			s[0].fill()
			s[0].mr.key = s[1].mr.key
			s[0].adapter.keys.mkeys[s[0].mr.key.Index()] = &s[0].mr.mkey
		}
		run := func(r *rig) outcome {
			r.connect(service, p.attributes)
			for id, sges := range p.receives {
				if id == short && len(sges) > 0 {
					sges = sges[:len(sges)-1]
				}
				r.b.postReceive(uint64(id), sges...)
			}
			r.a.post(p.requests...)
			r.wait()
			o := outcome{r.a.bytes, r.b.bytes, r.a.poll(), r.b.poll(), nil,
				r.a.adapter.Counters(r.a.port(1)), r.b.adapter.Counters(r.b.port(1)), r.fabric.Delivered, r.a.qp.state, r.b.qp.state}
			for _, node := range r.fabric.Nodes {
				for _, port := range node.Ports {
					o.Ports = append(o.Ports, port.Counters)
				}
			}
			return o
		}
		if diff := cmp.Diff(run(whole), run(cut), cmp.Comparer(bytes.Equal)); diff != "" {
			t.Fatalf("-whole +cut:\n%s", diff)
		}
	})
}

func TestUCDeliversWholeMessagesOrNone(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, b := pair(t, wire.UC)
		a.fill()
		impair(a.port(1), rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0)), 0.1, 0, 0.1)
		const messages, size = 50, 3000
		for i := range messages {
			b.postReceive(uint64(i), b.sge(i*size, size))
			a.post(work.SendRequest{Opcode: work.SendImmediate, Immediate: uint32(i), SGEs: []work.SGE{a.sge(i*size, size)}})
			a.loop.Advance(30 * time.Microsecond)
		}
		got := b.poll()
		if len(got) == 0 || len(got) == messages {
			t.Fatalf("%d of %d messages arrived, want some lost", len(got), messages)
		}
		for i, c := range got {
			if c.WRID != uint64(i) || c.Status != work.Success || !bytes.Equal(b.bytes[i*size:][:size], a.bytes[c.Immediate*size:][:size]) {
				t.Fatalf("completion %d, %+v, is out of order or has mixed data", i, c)
			}
		}
	})
}

func TestGroupTableAgreesWithAMap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const slots, overflow, members = 3, 4, 3
		hash := func(gid wire.GID) uint32 { return uint32(gid[15]) }
		table := multicastTable{slots: slots, overflow: overflow, members: members, maxGroups: slots + overflow, hash: hash}
		model, qps := map[wire.GID][]*QP{}, []*QP{{}, {}, {}, {}}
		for range 200 {
			gid, qp := wire.GID{0: 0xff, 15: rapid.ByteRange(0, 11).Draw(t, "group")}, rapid.SampledFrom(qps).Draw(t, "qp")
			if i := slices.Index(model[gid], qp); i >= 0 {
				table.detach(gid, qp)
				model[gid] = slices.Delete(model[gid], i, i+1)
				if len(model[gid]) == 0 {
					delete(model, gid)
				}
			} else {
				used := map[uint32]bool{}
				for other := range model {
					used[hash(other)%slots] = true
				}
				full := len(model[gid]) == members || model[gid] == nil && used[hash(gid)%slots] && len(model)-len(used) == overflow
				if err := table.attach(gid, qp); (err != nil) != full {
					t.Fatalf("attach gave %v, and full is %v", err, full)
				} else if !full {
					model[gid] = append(model[gid], qp)
				}
			}
			for gid[15] = 0; gid[15] < 12; gid[15]++ {
				if !slices.Equal(table.find(gid), model[gid]) {
					t.Fatalf("group %v has %d members, want %d", gid, len(table.find(gid)), len(model[gid]))
				}
			}
		}
	})
}
