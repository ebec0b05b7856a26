package web

import (
	"testing"

	"github.com/softib/softib/internal/daemon/control"
)

func TestMetricsHaveErrorsAndLoweredRates(t *testing.T) {
	link := control.LinkSample{Link: 1, State: "ACTIVE", Degraded: "1xEDR", Errors: [2]map[string]uint64{{"symbol_error": 70000}, nil}}
	s := serve(t, &fakeDaemon{results: map[control.Op]any{control.OpSample: control.Sample{Links: []control.LinkSample{link}}}})
	s.fetch("GET /metrics", "").want(200,
		`softib_port_degraded{name="leaf \\"a\\\\b\\"",node="0x10",port="2"} 1`,
		`softib_port_degraded{name="node2",node="node2",port="1"} 1`,
	)
}
