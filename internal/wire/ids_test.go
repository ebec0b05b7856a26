package wire

import (
	"testing"
	"time"
)

func TestPSNsWrap(t *testing.T) {
	last := PSN(mask24)
	if last.Add(2) != 1 || PSN(1).Sub(last) != 2 || last.Sub(1) != -2 || PSN(PSNWindow).Sub(0) != -PSNWindow {
		t.Error("the arithmetic does not wrap at 24 bits")
	}
}

func TestCreditsNeverPromiseTooMuch(t *testing.T) {
	for have, want := range map[int]int{0: 0, 4: 4, 5: 4, 6: 6, 47: 32, 48: 48, 32767: 24576, 1 << 20: 32768} {
		if got, counted := AckWith(have).Credits(); got != want || !counted {
			t.Errorf("%d receives promise %d, want %d", have, got, want)
		}
	}
}

func TestRNRDelays(t *testing.T) {
	// The values of Linux's enum ib_rnr_timeout.
	for code, micros := range map[RNRTimer]time.Duration{0: 655360, 1: 10, 3: 30, 5: 60, 12: 640, 14: 1280, 30: 327680, 31: 491520} {
		if got := RNRNak(code).RNRTimer().Duration(); got != micros*time.Microsecond {
			t.Errorf("timer %d is %v, want %d us", code, got, micros)
		}
	}
}
