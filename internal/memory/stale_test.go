package memory

import (
	"testing"

	"pgregory.net/rapid"
)

// A page is stale in a region exactly if a loss has covered it since the region was registered.
func TestLossesSpoilOnlyWhatTheyCover(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const unit, units = 1 << 18, 40
		p := OpenProcess(0, -1, -1)
		type model struct {
			first, count uint64
			lost         [2 * units]bool
		}
		regions := map[*Region]*model{}
		var order []*Region
		for range rapid.IntRange(1, 30).Draw(t, "steps") {
			first, count := rapid.Uint64Range(0, units).Draw(t, "first"), rapid.Uint64Range(1, units).Draw(t, "count")
			switch step := rapid.IntRange(0, 4).Draw(t, "step"); {
			case step < 2:
				r := ByAddress(p, first*unit)
				r.pin = &pin{owner: p, region: r, length: count * unit}
				p.pins.add(r.pin)
				regions[r], order = &model{first: first, count: count}, append(order, r)
			case step == 2 && len(order) > 0:
				r := order[int(first)%len(order)]
				r.Release()
				delete(regions, r)
			default:
				p.Lose(Loss{Addr: first * unit, Length: count * unit, Serial: p.pins.serial})
				for _, m := range regions {
					for i := range count {
						m.lost[first+i] = true
					}
				}
			}
		}
		var pinned uint64
		for r, m := range regions {
			pinned += m.count * unit
			for i := range m.count {
				if stale := r.Span(i*unit, unit).IsStale(); stale != m.lost[m.first+i] {
					t.Fatalf("unit %d of the region at unit %d: stale is %v", i, m.first, stale)
				}
			}
		}
		if p.pins.bytes != pinned {
			t.Fatalf("%d bytes count as pinned, want %d", p.pins.bytes, pinned)
		}
	})
}
