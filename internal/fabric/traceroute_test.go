package fabric

import (
	"fmt"
	"strings"
	"testing"
)

func TestTraceRouteSaysWhereAndWhyItEnds(t *testing.T) {
	for want, c := range map[string]struct {
		change func(r *ring)
		exits  int
	}{
		"<nil>":                                {func(*ring) {}, 3},
		`"b" has no route to LID 2`:            {func(r *ring) { r.switches[1].Tables.LFT[2] = NoRoute }, 2},
		"round a loop":                         {func(r *ring) { r.switches[1].Tables.LFT[2], r.switches[2].Tables.LFT[2] = 2, 2 }, 4},
		"to host c port 1, whose LID is 3":     {func(r *ring) { r.switches[1].Tables.LFT[2], r.switches[2].Tables.LFT[2] = 2, 1 }, 4},
		"to port 0, which leads nowhere":       {func(r *ring) { r.switches[0].Tables.LFT[2] = 0 }, 1},
		`port 2 and switch "b" port 3 is down`: {func(r *ring) { r.switches[0].Port(2).Pull() }, 2},
		"host a port 1 is in INIT":             {func(r *ring) { r.hosts[0].SetState(Init) }, 1},
		"host b port 1 is in INIT":             {func(r *ring) { r.hosts[1].SetState(Init) }, 3},
	} {
		r := newRing()
		c.change(r)
		exits, err := r.hosts[0].TraceRoute(2)
		if len(exits) != c.exits || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("the route is %v, %v; want %d ports and %q", exits, err, c.exits, want)
		}
	}
}
