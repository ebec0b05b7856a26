package adapter

import (
	"bytes"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/softib/softib/internal/memory"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

// mapped is a Space whose regions need no staging.
type mapped struct{ heap }

func (m *mapped) Register(addr, length uint64, _ bool) (*memory.Region, error) {
	return memory.Local(m.bytes[addr-base:][:length]), nil
}

// newMapped returns bytes that repeat with a period.
func newMapped(size, period int) *mapped {
	stripe := make([]byte, period)
	for i := range stripe {
		stripe[i] = byte(i)
	}
	return &mapped{heap{bytes: bytes.Repeat(stripe, size/period+1)[:size]}}
}

// keyFor registers all of it, mapped or by address.
func (m *mapped) keyFor(s *side, isMapped bool) wire.Key {
	var space memory.Space = &m.heap
	if isMapped {
		space = m
	}
	return must(s.pd.RegisterMR(space, base, uint64(len(m.bytes)), base, allAccess)).Key()
}

// transfer returns a request for the same range at both ends.
func transfer(op work.Opcode, offset, length int, lkey, rkey wire.Key) work.SendRequest {
	sge := work.SGE{Addr: base + uint64(offset), Length: uint32(length), Key: lkey}
	return work.SendRequest{Opcode: op, Flags: work.Signaled, SGEs: []work.SGE{sge}, RemoteAddr: sge.Addr, RKey: rkey}
}

func TestATrainIsLongOnlyIfItIsCheapAndNotARepeat(t *testing.T) {
	const length, first = 2 << 20, 640 << 10 // of two messages, and of the first
	const short, staged, long = 256, 512, 1024
	fourStaged, eightShort := slices.Repeat([]int{staged}, 4), slices.Repeat([]int{short}, 8)
	for _, c := range []struct {
		name              string
		op                work.Opcode
		isMapped, loseOne bool
		wantKiB           []int
	}{
		{"a WRITE by address", work.Write, false, false, fourStaged},
		{"a READ by address", work.Read, false, false, fourStaged},
		{"a mapped WRITE", work.Write, true, false, []int{long, long}},
		{"a mapped READ", work.Read, true, false, []int{long, long}},
		{"a mapped WRITE after a loss", work.Write, true, true, []int{long, short, short, short, short, long}},
		{"a mapped READ after a loss", work.Read, true, true, append([]int{long, long}, eightShort...)},
	} {
		t.Run(c.name, func(t *testing.T) {
			a, b := pair(t, wire.RC)
			near, far := newMapped(length, 251), newMapped(length, 241)
			lkey, rkey := near.keyFor(a, c.isMapped), far.keyFor(b, c.isMapped)
			source, sender := near, a.port(1)
			if c.op == work.Read {
				source, sender = far, b.port(1)
			}
			want := slices.Clone(source.bytes)

			var gotKiB []int
			sender.Tap = func(train *wire.Train) {
				payload := 0
				for i := range train.Bursts {
					payload += len(train.Bursts[i].Payload)
				}
				gotKiB = append(gotKiB, payload>>10)
				if !c.loseOne || len(gotKiB) > 1 {
					sender.Peer.Arrive(train)
				}
			}
			a.post(transfer(c.op, 0, first, lkey, rkey), transfer(c.op, first, length-first, lkey, rkey))
			a.wait()
			a.want(work.Success, work.Success)
			if !slices.Equal(gotKiB, c.wantKiB) {
				t.Errorf("the trains held %v KiB, want %v", gotKiB, c.wantKiB)
			}
			if !bytes.Equal(near.bytes, want) || !bytes.Equal(far.bytes, want) {
				t.Error("the data are wrong")
			}
		})
	}
}

func TestLongTrainsOfAnyMixArriveInOrder(t *testing.T) {
	const size = 4 << 20
	rapid.Check(t, func(t *rapid.T) {
		mtu := wire.MTU(rapid.IntRange(1, 5).Draw(t, "mtu"))
		a, b := pair(t, wire.RC, func(a, b *QPAttr) { a.PathMTU, b.PathMTU = mtu, mtu })
		near, far := newMapped(size, 251), newMapped(size, 241)
		keys := func(s *side, m *mapped) *rapid.Generator[wire.Key] {
			return rapid.SampledFrom([]wire.Key{m.keyFor(s, true), m.keyFor(s, true), m.keyFor(s, false)})
		}
		lkeys, rkeys := keys(a, near), keys(b, far)

		var requests []work.SendRequest
		want := slices.Clone(near.bytes)
		for from := 0; from < size; {
			n := min(size-from, rapid.IntRange(1, 24).Draw(t, "length")<<16+rapid.IntRange(-5000, 5000).Draw(t, "odd"))
			op := rapid.SampledFrom([]work.Opcode{work.Write, work.Read, work.Read}).Draw(t, "opcode")
			if op == work.Read {
				copy(want[from:from+n], far.bytes[from:])
			}
			requests = append(requests, transfer(op, from, n, lkeys.Draw(t, "lkey"), rkeys.Draw(t, "rkey")))
			from += n
		}
		a.post(requests...)
		a.want(make([]work.Status, len(requests))...)
		if !bytes.Equal(near.bytes, want) || !bytes.Equal(far.bytes, want) {
			t.Fatal("the data are wrong")
		}
		if n := a.qp.env.Counters.Retransmits; n > 0 {
			t.Fatalf("a link that loses nothing had %d retransmissions", n)
		}
	})
}
