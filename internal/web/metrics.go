package web

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"

	"github.com/softib/softib/internal/daemon/control"
)

// family is a metric that each T has. Those named _total are counters, and the rest gauges.
type family[T any] struct {
	name, help string
	value      func(T) uint64
}

var portFamilies = []family[control.PortSample]{
	{"port_sent_bytes_total", "Bytes sent, with headers.", func(p control.PortSample) uint64 { return p.SentBytes }},
	{"port_received_bytes_total", "Bytes received, with headers.", func(p control.PortSample) uint64 { return p.ReceivedBytes }},
	{"port_sent_packets_total", "Packets sent.", func(p control.PortSample) uint64 { return p.SentPackets }},
	{"port_received_packets_total", "Packets received.", func(p control.PortSample) uint64 { return p.ReceivedPackets }},
	{"port_discarded_packets_total", "Packets that the port discarded.", func(p control.PortSample) uint64 { return p.Discards }},
	{"port_link_downs_total", "Times that the link went down.", func(p control.PortSample) uint64 { return p.Downed }},
}

var hostFamilies = []family[control.HostSample]{
	{"node_contexts", "Open device contexts.", func(h control.HostSample) uint64 { return uint64(h.Objects.Contexts) }},
	{"node_queue_pairs", "Queue pairs.", func(h control.HostSample) uint64 { return uint64(h.Objects.QPs) }},
	{"node_completion_queues", "Completion queues.", func(h control.HostSample) uint64 { return uint64(h.Objects.CQs) }},
	{"node_memory_regions", "Memory regions.", func(h control.HostSample) uint64 { return uint64(h.Objects.MRs) }},
	{"node_retransmits_total", "Retransmissions.", func(h control.HostSample) uint64 { return h.Retransmits }},
	{"node_ack_timeouts_total", "Acknowledgements that did not come in time.", func(h control.HostSample) uint64 { return h.Timeouts }},
	{"node_rnr_naks_total", "Receiver-not-ready NAKs received.", func(h control.HostSample) uint64 { return h.RNRNaks }},
	{"node_retries_exceeded_total", "Requests that ran out of retries.", func(h control.HostSample) uint64 { return h.RetriesExceeded }},
}

func (s *Server) metrics() (response, error) {
	var sample control.Sample
	var faults control.Faults
	if err := s.call(control.Request{Op: control.OpSample}, &sample); err != nil {
		return response{}, err
	}
	if err := s.call(control.Request{Op: control.OpFaults}, &faults); err != nil {
		return response{}, err
	}
	var e exposition
	e.begin("delivered_bytes_total", "Payload placed in programs' memory.")
	e.add("", sample.Bytes)
	e.begin("programs", "Running programs that have used the fabric.")
	e.add("", uint64(len(sample.Programs)))
	e.addPorts(s.graph, sample.Links)
	for _, f := range hostFamilies {
		e.begin(f.name, f.help)
		for _, h := range sample.Hosts {
			e.add(labels("node", s.graph.Vertices[h.Vertex].ID), f.value(h))
		}
	}
	e.begin("fault_fired_total", "Times that a fault rule fired.")
	for _, rule := range faults.Rules {
		e.add(labels("id", fmt.Sprint(rule.ID), "rule", rule.Rule), rule.Fired)
	}
	return response{status: statusOK, contentType: "text/plain; version=0.0.4; charset=utf-8", body: e.text.Bytes()}, nil
}

// exposition writes Prometheus's text format.
type exposition struct {
	text bytes.Buffer
	name string // of the family being written
}

func (e *exposition) begin(name, help string) {
	kind := "gauge"
	if strings.HasSuffix(name, "_total") {
		kind = "counter"
	}
	e.name = "softib_" + name
	fmt.Fprintf(&e.text, "# HELP %[1]s %s\n# TYPE %[1]s %[3]s\n", e.name, help, kind)
}

func (e *exposition) add(labels string, value uint64) {
	fmt.Fprintf(&e.text, "%s%s %d\n", e.name, labels, value)
}

// addPorts gives every cabled port its state, but counters only to those of links that have been used.
func (e *exposition) addPorts(g control.Graph, sampled []control.LinkSample) {
	names, inactive := make([][2]string, len(g.Links)), map[int]bool{}
	for _, link := range sampled {
		inactive[link.Link] = link.State != "ACTIVE"
	}
	e.begin("port_active", "1 if the port's link is active.")
	for i, link := range g.Links {
		active := uint64(1)
		if inactive[i] {
			active = 0
		}
		for side, end := range link {
			v := g.Vertices[end.Vertex]
			names[i][side] = labels("node", v.ID, "name", v.Name, "port", strconv.Itoa(end.Port))
			e.add(names[i][side], active)
		}
	}
	for _, f := range portFamilies {
		e.begin(f.name, f.help)
		for _, link := range sampled {
			for side, end := range link.Ends {
				e.add(names[link.Link][side], f.value(end))
			}
		}
	}
}

var labelEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// labels takes names and values in turn.
func labels(pairs ...string) string {
	var written []string
	for i := 0; i < len(pairs); i += 2 {
		written = append(written, pairs[i]+`="`+labelEscapes.Replace(pairs[i+1])+`"`)
	}
	return "{" + strings.Join(written, ",") + "}"
}
