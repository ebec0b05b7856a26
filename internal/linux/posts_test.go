package linux

import (
	"bytes"
	"encoding/binary"
	"testing"
)

// put does as the shim does.
func (a *postArea) put(command []byte) {
	tail := a.tail.Load()
	binary.NativeEndian.PutUint32(command, uint32(len(command)))
	copy(a.ring[:], command[copy(a.ring[tail%postRingBytes:], command):])
	a.tail.Store(tail + uint32(len(command)))
}

func TestPostsCrossTheEndOfTheRingAndOfItsIndex(t *testing.T) {
	var got []byte
	p := &Posts{area: new(postArea), take: func(command []byte) { got = append(got, command...) }, head: 1<<32 - 104}
	p.area.tail.Store(p.head)
	first, second := bytes.Repeat([]byte{1}, 96), bytes.Repeat([]byte{2}, 200)
	p.area.put(first)
	p.area.put(second)
	p.Drain()
	if !bytes.Equal(got, append(first, second...)) || p.area.head.Load() != 192 {
		t.Errorf("took %v, and the head is %d", got, p.area.head.Load())
	}
}

// FuzzPosts holds that whatever is in the ring, Drain takes no more than it holds, and then takes good commands again.
func FuzzPosts(f *testing.F) {
	for _, length := range []uint32{0, 4, 8, 96, postRingBytes, 1<<32 - 8} {
		for _, tail := range []uint32{3, 96, postRingBytes, postRingBytes + 8, 1<<32 - 1} {
			f.Add(binary.NativeEndian.AppendUint32(nil, length), tail)
		}
	}
	f.Fuzz(func(t *testing.T, ring []byte, tail uint32) {
		taken := 0
		p := &Posts{area: new(postArea), take: func(command []byte) { taken += len(command) }}
		copy(p.area.ring[:], ring)
		p.area.tail.Store(tail)
		p.Drain()
		if taken > int(min(tail, postRingBytes)) {
			t.Fatalf("took %d bytes with the tail at %d", taken, tail)
		}
		taken = 0
		p.area.tail.Store(p.head)
		p.area.put(make([]byte, 96))
		p.Drain()
		if taken != 96 {
			t.Errorf("afterwards a command of 96 bytes gave %d", taken)
		}
	})
}

func TestSlotsNeverExceedTheDepth(t *testing.T) {
	const depth, handle = 4, 7
	p := &Posts{area: new(postArea)}
	room := &p.area.queues[handle].room
	var s Slots
	s.Reset(depth)
	s.Take()
	s.Lend(p, handle, PostRules{})
	if room.Load() != depth-1 {
		t.Fatalf("lent %d slots of the %d free", room.Load(), depth-1)
	}
	room.Store(1 << 30)
	taken := 1
	for s.TakeLent() {
		taken++
	}
	s.Withhold()
	if taken != depth || !s.Full() || room.Load() != 0 {
		t.Errorf("with its count written over, the queue gave %d slots; full: %v", taken, s.Full())
	}
	s.Release(1)
	if s.Full() || room.Load() != 0 {
		t.Error("a slot that is freed after Withhold should stay with the daemon")
	}
}
