package web

import (
	"cmp"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/softib/softib/internal/daemon/control"
	"github.com/softib/softib/internal/fabric"
)

// family is a metric that each T has.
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
	{"port_xmit_wait_total", "PortXmitWait: ticks in which the port had data and sent none.", func(p control.PortSample) uint64 { return p.XmitWait }},
	{"port_queued_bytes", "Bytes that wait to leave by the port.", func(p control.PortSample) uint64 { return p.QueuedBytes }},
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

// serveMetrics asks the daemon before it writes anything, so that a failure is an error and not an empty scrape.
func (h *handler) serveMetrics(w http.ResponseWriter, r *http.Request) error {
	s := scrape{graph: h.fabric.Graph}
	if err := h.call(control.Request{Op: control.OpSample}, &s.sample); err != nil {
		return err
	}
	if err := h.call(control.Request{Op: control.OpFaults}, &s.faults); err != nil {
		return err
	}
	registry := prometheus.NewRegistry()
	if err := registry.Register(&s); err != nil {
		return err
	}
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(w, r)
	return nil
}

// A scrape is a prometheus.Collector of a fabric at one instant.
type scrape struct {
	graph  control.Graph
	sample control.Sample
	faults control.Faults
}

// Describe sends nothing, which makes the collector an unchecked one. It is alone in its registry.
func (*scrape) Describe(chan<- *prometheus.Desc) {}

func (s *scrape) Collect(out chan<- prometheus.Metric) {
	out <- newMetric("delivered_bytes_total", "Payload placed in programs' memory.").with(s.sample.Bytes)
	out <- newMetric("programs", "Running programs that have used the fabric.").with(uint64(len(s.sample.Programs)))
	s.collectPorts(out)
	s.collectPortHealth(out)
	for _, f := range hostFamilies {
		m := newMetric(f.name, f.help, "node")
		for _, host := range s.sample.Hosts {
			out <- m.with(f.value(host), s.graph.Vertices[host.Vertex].ID)
		}
	}
	fired := newMetric("fault_fired_total", "Times that a fault rule fired.", "id", "rule")
	for _, rule := range s.faults.Rules {
		out <- fired.with(rule.Fired, fmt.Sprint(rule.ID), rule.Rule)
	}
}

var portLabels = []string{"node", "name", "port"}

func (s *scrape) portLabelValues(end control.End) []string {
	v := s.graph.Vertices[end.Vertex]
	return []string{v.ID, v.Name, strconv.Itoa(end.Port)}
}

// collectPorts gives every cabled port its state, but counters only to those of links that have been used.
func (s *scrape) collectPorts(out chan<- prometheus.Metric) {
	inactive := map[int]bool{}
	for _, link := range s.sample.Links {
		inactive[link.Link] = link.State != "ACTIVE"
	}
	portActive := newMetric("port_active", "1 if the port's link is active.", portLabels...)
	for i, link := range s.graph.Links {
		for _, end := range link {
			out <- portActive.with(oneIf(!inactive[i]), s.portLabelValues(end)...)
		}
	}
	for _, f := range portFamilies {
		m := newMetric(f.name, f.help, portLabels...)
		for _, link := range s.sample.Links {
			for side, counters := range link.Ends {
				out <- m.with(f.value(counters), s.portLabelValues(s.graph.Links[link.Link][side])...)
			}
		}
	}
}

// collectPortHealth gives the signs of errors, congestion and a low rate.
func (s *scrape) collectPortHealth(out chan<- prometheus.Metric) {
	errors := newMetric("port_errors_total", "An error counter of the port, by its name in sysfs.", append(portLabels, "counter")...)
	degraded := newMetric("port_degraded", "1 if the link runs narrower or slower than both its ends support.", portLabels...)
	belowPeers := newMetric("port_below_peers", "1 if the link runs below the rate of its peers.", portLabels...)
	waited := newMetric("port_xmit_wait_seconds_total", "Real time in which the port had data and no credits.", portLabels...)
	for _, link := range s.sample.Links {
		slow := cmp.Or(link.Slow, &control.SlowLink{})
		for side, end := range s.graph.Links[link.Link] {
			out <- waited.withFloat(link.Ends[side].Waited.Seconds(), s.portLabelValues(end)...)
			out <- belowPeers.with(oneIf(slow.Peers != ""), s.portLabelValues(end)...)
			out <- degraded.with(oneIf(slow.Supported != ""), s.portLabelValues(end)...)
			for _, counter := range fabric.ErrorCounters {
				out <- errors.with(link.Errors[side][counter.Name], append(s.portLabelValues(end), counter.Name)...)
			}
		}
	}
}

func oneIf(condition bool) uint64 {
	if condition {
		return 1
	}
	return 0
}

type metric struct {
	desc      *prometheus.Desc
	valueType prometheus.ValueType
}

// newMetric makes a counter of a name that ends in _total, and a gauge of any other.
func newMetric(name, help string, labels ...string) metric {
	m := metric{prometheus.NewDesc("softib_"+name, help, labels, nil), prometheus.GaugeValue}
	if strings.HasSuffix(name, "_total") {
		m.valueType = prometheus.CounterValue
	}
	return m
}

func (m metric) with(value uint64, labelValues ...string) prometheus.Metric {
	return m.withFloat(float64(value), labelValues...)
}

// withFloat cannot panic on a label's value: those were decoded from JSON, so they are UTF-8.
func (m metric) withFloat(value float64, labelValues ...string) prometheus.Metric {
	return prometheus.MustNewConstMetric(m.desc, m.valueType, value, labelValues...)
}
