package web

import (
	"testing"

	"github.com/softib/softib/internal/daemon/control"
)

func TestMetricsHaveErrorsAndLoweredRates(t *testing.T) {
	link := control.LinkSample{Link: 1, State: "ACTIVE", Slow: &control.SlowLink{Rate: "1xEDR", Supported: "4xEDR"}}
	link.Errors[0] = map[string]uint64{"symbol_error": 70000}
	s := serve(t, &fakeDaemon{results: map[control.Op]any{control.OpSample: control.Sample{Links: []control.LinkSample{link}}}})
	s.fetch("GET /metrics", "").want(200,
		`softib_port_errors_total{counter="symbol_error",name="node2",node="node2",port="1"} 70000`,
		`softib_port_errors_total{counter="link_downed",name="node2",node="node2",port="1"} 0`,
		`softib_port_degraded{name="node2",node="node2",port="1"} 1`,
	)
}
