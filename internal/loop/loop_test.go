package loop

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"
)

// script sets timers and tasks, and returns when each ran.
func script(l *Loop) *[]time.Duration {
	times := new([]time.Duration)
	note := func() { *times = append(*times, time.Duration(l.Now())) }
	l.Do(func() {
		l.After(3*time.Second, func() { l.Soon(note) })
		l.Set(l.After(time.Hour, note), time.Second)
		l.Stop(l.After(2*time.Second, note))
		task := &Task{Run: note}
		l.Schedule(task)
		l.Schedule(task)
	})
	return times
}

var scripted = []time.Duration{0, time.Second, 3 * time.Second}

func TestVirtualTime(t *testing.T) {
	l := NewVirtual()
	times := script(l)
	if l.Advance(2 * time.Hour); !slices.Equal(*times, scripted) {
		t.Errorf("ran at %v", *times)
	}
}

func TestInlineLoopKeepsABubblesTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := New()
		defer l.Close()
		times := script(l)
		time.Sleep(2 * time.Hour)
		l.Do(func() {
			if !slices.Equal(*times, scripted) {
				t.Errorf("ran at %v", *times)
			}
		})
	})
}

func TestABusyPollerStillServesAll(t *testing.T) {
	p, err := NewPoller()
	if err != nil {
		t.Fatal(err)
	}
	defer p.Close()
	ended := make(chan struct{})
	go func() { p.Run(); close(ended) }()
	event, _ := unix.Eventfd(0, 0)
	defer unix.Close(event)
	served := make(chan struct{})
	var endless Task
	endless.Run = func() { p.Schedule(&endless) }
	p.Do(func() {
		p.Schedule(&endless)
		err = p.Watch(event, unix.EPOLLIN, func(uint32) {
			p.Unwatch(event)
			p.After(time.Millisecond, func() { close(served) })
		})
	})
	if err != nil {
		t.Fatal(err)
	}
	_, _ = unix.Write(event, []byte{1, 7: 0})
	select {
	case <-served:
	case <-time.After(time.Minute):
		t.Error("the descriptor or the timer was never served")
	}
	p.Stop()
	<-ended
}
