package session

import (
	"testing"

	"github.com/softib/softib/internal/linux"
	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/memory"
)

// keepWatching stops the loop from ever sleeping, so that each call that fits a slot takes it.
// What it returns says whether one has.
func (d *daemon) keepWatching() (used *bool) {
	used = new(bool)
	var task loop.Task
	task.Run = func() {
		for _, p := range d.sessions {
			for _, ch := range p.numbered {
				if ch != nil && !ch.closed {
					ch.idle, *used = 0, *used || ch.slot.frame != 0
				}
			}
		}
		d.Poller.Schedule(&task)
	}
	d.Poller.Do(func() { d.Poller.Schedule(&task) })
	return used
}

func TestCallsThroughSlotsAreTheSameCalls(t *testing.T) {
	for _, name := range []string{"basics", "bad_pointers", "copies", "close_all", "forks", "signals", "readiness"} {
		t.Run(name, func(t *testing.T) {
			d := startDaemon(t)
			used := d.keepWatching()
			if output := d.run(t, "./program", name); output != "" {
				t.Errorf("the program printed %q", output)
			}
			d.Poller.Do(func() {
				if !*used {
					t.Error("no call went through a slot")
				}
			})
		})
	}
}

func TestOnlyStoresToTheCallersFrameGoThroughASlot(t *testing.T) {
	const frame = 0x10000
	for store, want := range map[span]bool{
		{frame, frameBytes}: true, {frame + 1, frameBytes}: false, {frame - 1, 8}: false, {0, 8}: false, {1<<64 - 1, 8}: false,
	} {
		r := reply{storeCount: 2, stores: [maxStores]span{{frame, 8}, store}}
		if got := r.storesWithin(frame); got != want {
			t.Errorf("%+v gave %v", store, got)
		}
	}
}

func TestOnlyInputThatLiesWithinTheCopyOfTheStackComesFromIt(t *testing.T) {
	const start = 0x10000
	var cache pageCache
	cache.setStack(span{start, 1 << 63}, []byte("abcdefgh"))
	unreachable := memory.OpenProcess(0, -1, -1)
	for from, want := range map[linux.Address]string{start: "abcd", start + 4: "efgh", start + 5: "", start - 1: "", start + 8: ""} {
		got := make([]byte, 4)
		err := cache.read(unreachable, got, from)
		if err != nil {
			got = nil
		}
		if string(got) != want {
			t.Errorf("at %#x: got %q (%v), want %q", from, got, err, want)
		}
	}
}
