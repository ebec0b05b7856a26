package main

import "testing"

func TestRowJudgesItsTarget(t *testing.T) {
	for want, r := range map[string]row{
		"| bw | 4.00 GiB/s | bare: 5.00 GiB/s | 0.800 | ratio ≥ 0.8 | yes |":  {"bw", "GiB/s", 4, "bare", 5, ratioAtLeast(0.8)},
		"| lat | 12.0 µs | TCP: 10.0 µs | 1.20 | ratio ≤ 1 | **no** |":        {"lat", "µs", 12, "TCP", 10, ratioAtMost(1)},
		"| start | 52.0 ms | alone: 2.00 ms | 26.0 | at most 50 more | yes |": {"start", "ms", 52, "alone", 2, excessAtMost(50)},
		"| rss | 1234 MiB |  |  | under 30 | **no** |":                        {measure: "rss", unit: "MiB", value: 1234.4, target: under(30)},
		"| cpu | 0 % |  |  |  |  |":                                           {measure: "cpu", unit: "%"},
	} {
		if got := r.String(); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestMedian(t *testing.T) {
	s := samples{"odd": {9, 1, 2}, "even": {4, 1, 9, 2}}
	if odd, even := s.median("odd"), s.median("even"); odd != 2 || even != 3 {
		t.Errorf("medians are %v and %v, want 2 and 3", odd, even)
	}
}
