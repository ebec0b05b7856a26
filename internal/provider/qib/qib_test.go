package qib

import (
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/abi"
	"github.com/softib/softib/internal/provider"
	"github.com/softib/softib/internal/provider/arena"
	"github.com/softib/softib/internal/provider/providertest"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

const testDepth, testSGEs = 5, 2

func newQueues(t testing.TB, a *arena.Arena) (*receiveQueue, *completionQueue) {
	rq, err := rings{a}.NewReceiveQueue(testDepth, testSGEs)
	cq, cqErr := rings{a}.NewCompletionQueue(testDepth)
	if err != nil || cqErr != nil {
		t.Fatal(err, cqErr)
	}
	t.Cleanup(func() { rq.Close(); cq.Close() })
	return rq.(*receiveQueue), cq.(*completionQueue)
}

// post and poll do as the provider does, with its own sums for where things lie.
func (q *receiveQueue) post(id uint64, sges uint8) {
	head := q.header.Head.Load()
	slot := q.bytes[8+head*(16+16*testSGEs):]
	binary.NativeEndian.PutUint64(slot, id)
	slot[8] = sges
	binary.NativeEndian.PutUint64(slot[16:], id<<8)
	q.header.Head.Store((head + 1) % uint32(q.Depth()+1))
}

func (q *completionQueue) poll() (ids []uint64) {
	for tail := &q.header.Tail; tail.Load() != q.header.Head.Load(); tail.Store((tail.Load() + 1) % uint32(q.Depth()+1)) {
		ids = append(ids, binary.NativeEndian.Uint64(q.bytes[8+48*tail.Load():]))
	}
	return ids
}

func TestQIBRingsKeepOrderAcrossWrapsAndResizes(t *testing.T) {
	rq, cq := newQueues(t, providertest.NewArena(t))
	random, next := rand.New(rand.NewPCG(1, 2)), uint64(0)
	for range 200 {
		var want []uint64
		for range random.IntN(cq.Depth() + 1) {
			next++
			want = append(want, next)
			rq.post(next, 1)
			if !cq.Push(&work.Completion{WRID: next}) {
				t.Fatalf("completion %d of %d did not fit", len(want), cq.Depth())
			}
		}
		if len(want) == cq.Depth() && cq.Push(&work.Completion{}) {
			t.Fatal("a full queue took another completion")
		}
		cq.Publish()
		if random.IntN(4) == 0 {
			depth := max(1, len(want)+random.IntN(3))
			if err := errors.Join(rq.Resize(depth), cq.Resize(depth)); err != nil || rq.Depth() != depth || cq.Depth() != depth {
				t.Fatalf("resizing to %d gave %d and %d: %v", depth, rq.Depth(), cq.Depth(), err)
			}
		}
		var received []uint64
		for range rq.Pending() {
			var wr work.ReceiveRequest
			rq.Fetch(&wr)
			if len(wr.SGEs) != 1 || wr.SGEs[0].Addr != wr.WRID<<8 {
				t.Fatalf("fetched %+v", wr)
			}
			received = append(received, wr.WRID)
		}
		if polled := cq.poll(); !slices.Equal(received, want) || !slices.Equal(polled, want) || cq.Unpolled() != 0 {
			t.Fatalf("received %v and polled %v, want %v", received, polled, want)
		}
	}
}

func TestQIBRingsIgnoreHostileIndices(t *testing.T) {
	rq, cq := newQueues(t, providertest.NewArena(t))
	cq.Push(&work.Completion{})
	cq.Push(&work.Completion{})
	cq.Publish()
	cq.Push(&work.Completion{})
	for _, index := range []uint32{testDepth + 1, 1 << 31, 1<<32 - 1} {
		rq.header.Head.Store(index)
		rq.Clear()
		if rq.Pending() != 0 || rq.header.Tail.Load() != 0 {
			t.Errorf("a head of %d gave %d receives and the tail %d", index, rq.Pending(), rq.header.Tail.Load())
		}
	}
	for _, index := range []uint32{3, testDepth, testDepth + 1, 1<<32 - 1} {
		cq.header.Tail.Store(index)
		if cq.Unpolled() != 3 {
			t.Errorf("a tail of %d, past what was published, left %d of 3 completions", index, cq.Unpolled())
		}
	}
	rq.header.Head.Store(0)
	rq.header.Tail.Store(3) // ours, which we never read
	rq.post(7, testSGEs+1)
	var wr work.ReceiveRequest
	rq.Fetch(&wr)
	if wr.WRID != 7 || wr.Malformed == "" || len(wr.SGEs) != 0 {
		t.Errorf("a receive with too many SGEs gave %+v", wr)
	}
}

func encodeCommand(wrs []abi.SendWR, sges []work.SGE) []byte {
	in := abi.PostSend{QPHandle: 9, WRCount: uint32(len(wrs)), SGECount: uint32(len(sges)), WqeSize: uint32(abi.Size[abi.SendWR]())}
	data := slices.Clone(abi.Bytes(&in))
	for i := range wrs {
		data = append(data, abi.Bytes(&wrs[i])...)
	}
	for i := range sges {
		data = append(data, abi.Bytes(&sges[i])...)
	}
	return data
}

func sampleCommand() []byte {
	wrs := []abi.SendWR{
		{WRID: 1, Opcode: uint32(work.SendImmediate), SendFlags: uint32(work.Inline | work.Signaled), Immediate: 4, NumSGE: 2},
		{WRID: 2, Opcode: uint32(work.FetchAdd), NumSGE: 1},
	}
	copy(wrs[1].WR[:], abi.Bytes(&abi.SendAtomic{RemoteAddr: 5, CompareAdd: 6, Swap: 7, RKey: 8}))
	return encodeCommand(wrs, []work.SGE{{Addr: 10}, {Addr: 11}, {Addr: 12}})
}

func TestSendCommandGivesEachRequestItsSGEs(t *testing.T) {
	c, err := parseSendCommand(sampleCommand())
	var got []work.SendRequest
	for err == nil && c.More() {
		got = append(got, work.SendRequest{})
		_, err = c.Next(&got[len(got)-1], false)
	}
	want := []work.SendRequest{
		{WRID: 1, Opcode: work.SendImmediate, Flags: work.Signaled, Immediate: 4, SGEs: []work.SGE{{Addr: 10}, {Addr: 11}}},
		{WRID: 2, Opcode: work.FetchAdd, RemoteAddr: 5, RKey: 8, Operands: wire.Operands{SwapOrAdd: 6}, SGEs: []work.SGE{{Addr: 12}}},
	}
	if err != nil || c.QPHandle != 9 || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v and %v, want %+v", got, err, want)
	}
}

func TestSendCommandRefusesCountsThatLie(t *testing.T) {
	const wrCount, sgeCount, wqeSize, firstNumSGE = 12, 16, 20, 32
	for _, lie := range []struct {
		offset int
		value  uint32
		want   unix.Errno
	}{
		{wrCount, 3, unix.ENOSPC}, {wrCount, 1<<32 - 1, unix.ENOSPC}, {sgeCount, 4, unix.ENOSPC}, {sgeCount, 1 << 28, unix.ENOSPC},
		{wqeSize, 1 << 31, unix.ENOSPC}, {wqeSize, 0, unix.EINVAL}, {wqeSize, 55, unix.EINVAL},
		{firstNumSGE, 4, unix.EINVAL}, {firstNumSGE, 1<<32 - 1, unix.EINVAL},
	} {
		data := sampleCommand()
		binary.NativeEndian.PutUint32(data[lie.offset:], lie.value)
		c, err := parseSendCommand(data)
		if err == nil {
			_, err = c.Next(new(work.SendRequest), false)
		}
		if !errors.Is(err, lie.want) {
			t.Errorf("%d at offset %d gave %v, want %v", lie.value, lie.offset, err, unix.ErrnoName(lie.want))
		}
	}
}

// FuzzQIBRings lays the input over both rings, headers too.
func FuzzQIBRings(f *testing.F) {
	for index := range uint64(testDepth + 2) {
		f.Add(append(binary.NativeEndian.AppendUint64(nil, index<<32|index), slices.Repeat([]byte{byte(index)}, 300)...), uint8(index))
	}
	a := providertest.NewArena(f)
	f.Fuzz(func(t *testing.T, garbage []byte, depth uint8) {
		rq, cq := newQueues(t, a)
		for range 2 {
			copy(rq.bytes, garbage)
			copy(cq.bytes, garbage)
			for range depth % 8 {
				cq.Push(&work.Completion{})
				cq.Publish()
			}
			if err := errors.Join(rq.Resize(int(depth)), cq.Resize(int(depth))); err != nil {
				t.Fatal(err)
			}
			if rq.Pending() > int(depth) || cq.Unpolled() > int(depth) {
				t.Fatal("a queue holds more than its depth")
			}
			for range rq.Pending() {
				var wr work.ReceiveRequest
				rq.Fetch(&wr)
				if len(wr.SGEs) > testSGEs {
					t.Fatalf("fetched %+v", wr)
				}
			}
		}
	})
}

// FuzzSendCommand holds that a command never yields more than it has bytes for.
func FuzzSendCommand(f *testing.F) {
	f.Add(sampleCommand(), false)
	f.Add(sampleCommand(), true)
	f.Add(encodeCommand(nil, nil), false)
	f.Fuzz(func(t *testing.T, data []byte, datagram bool) {
		c, err := parseSendCommand(data)
		for used := abi.Size[abi.PostSend](); err == nil && c.More(); {
			var wr work.SendRequest
			_, _ = c.Next(&wr, datagram) // the requests after a bad one are read too
			used += abi.Size[abi.SendWR]() + len(wr.SGEs)*provider.SGESize
			if used > len(data) || wr.Flags&work.Inline != 0 {
				t.Fatalf("%d bytes gave %d bytes of requests, the last %+v", len(data), used, wr)
			}
		}
	})
}
