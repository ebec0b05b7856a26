package web

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/softib/softib/internal/daemon/control"
	"github.com/softib/softib/internal/fault"
)

const testToken = "a-token-for-the-tests"

// testFabric has two hosts on a switch whose name needs escaping.
var testFabric = fabricInfo{Instance: "second", Name: "lab", Shape: control.Shape{Topology: "star:2"}, Graph: control.Graph{
	Vertices: []control.Vertex{{ID: "node1", Name: "node1"}, {ID: "node2", Name: "node2"}, {ID: "0x10", Name: `leaf "a\b"`}},
	Links: [][2]control.End{
		{{Vertex: 0, Port: 1}, {Vertex: 2, Port: 1}},
		{{Vertex: 1, Port: 1}, {Vertex: 2, Port: 2}},
	},
}}

// fakeDaemon records requests, and answers them through JSON as the real one does.
type fakeDaemon struct {
	results map[control.Op]any
	err     error
	delay   time.Duration

	busy, overlapped atomic.Bool
	mu               sync.Mutex
	requests         []control.Request
}

func (d *fakeDaemon) Call(request control.Request, result any) error {
	if d.busy.Swap(true) {
		d.overlapped.Store(true)
	}
	defer d.busy.Store(false)
	time.Sleep(d.delay)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.requests = append(d.requests, request)
	if d.err != nil || result == nil {
		return d.err
	}
	encoded, err := json.Marshal(d.results[request.Op])
	if err != nil {
		return err
	}
	return json.Unmarshal(encoded, result)
}

func (d *fakeDaemon) wantRequests(t *testing.T, want ...control.Request) {
	t.Helper()
	d.mu.Lock()
	defer d.mu.Unlock()
	if diff := cmp.Diff(want, d.requests); diff != "" {
		t.Errorf("the daemon's requests (-want +got):\n%s", diff)
	}
	d.requests = nil
}

type testServer struct {
	*httptest.Server
	t *testing.T
}

func serve(t *testing.T, d *fakeDaemon) testServer {
	s := httptest.NewUnstartedServer(nil)
	s.Config = newHTTPServer(d, testFabric, testToken)
	s.Start()
	t.Cleanup(s.Close)
	return testServer{s, t}
}

type reply struct {
	t      *testing.T
	route  string
	status int
	header http.Header
	body   string
}

// fetch takes "METHOD PATH", and header names and values in turn. It sends the token unless those replace it.
func (s testServer) fetch(route, body string, headers ...string) reply {
	s.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	request, _ := http.NewRequestWithContext(s.t.Context(), method, s.URL+path, strings.NewReader(body))
	request.Header.Set("Authorization", "Bearer "+testToken)
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	request.Host = request.Header.Get("Host")
	response, err := s.Client().Do(request)
	if err != nil {
		s.t.Error(err)
		return reply{t: s.t, route: route}
	}
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	if err != nil {
		s.t.Error(err)
	}
	return reply{s.t, route, response.StatusCode, response.Header, string(content)}
}

func (r reply) want(status int, parts ...string) reply {
	r.t.Helper()
	if r.status != status {
		r.t.Errorf("%s: status %d, want %d: %.200q", r.route, r.status, status, r.body)
	}
	for _, part := range parts {
		if !strings.Contains(r.body, part) {
			r.t.Errorf("%s: %.2000q lacks %q", r.route, r.body, part)
		}
	}
	return r
}

func TestRefusedRequestsNeverReachTheDaemon(t *testing.T) {
	for name, c := range map[string]struct {
		headers []string
		status  int
	}{
		"no token":                     {[]string{"Authorization", ""}, 401},
		"an empty token":               {[]string{"Authorization", "Bearer "}, 401},
		"part of the token":            {[]string{"Authorization", "Bearer " + testToken[:minTokenLen]}, 401},
		"another origin":               {[]string{"Origin", "http://example.test"}, 403},
		"a sandboxed frame":            {[]string{"Origin", "null"}, 403},
		"another port's script tag":    {[]string{"Sec-Fetch-Site", "same-site", "Sec-Fetch-Dest", "script"}, 403},
		"a Host that starts like ours": {[]string{"Host", "localhost.example.test"}, 403},
	} {
		t.Run(name, func(t *testing.T) {
			var d fakeDaemon
			s := serve(t, &d)
			for _, route := range []string{"GET /", "GET /metrics", "GET /api/graph", "GET /api/state", "POST /api/change", "GET /other"} {
				r := s.fetch(route, `{"op": "link"}`, c.headers...).want(c.status)
				if asks := r.header.Get("WWW-Authenticate") == "Bearer"; asks != (c.status == 401) {
					t.Errorf("%s: status %d with headers %v", route, r.status, r.header)
				}
			}
			d.wantRequests(t)
		})
	}
}

func TestAdmittedRequests(t *testing.T) {
	s := serve(t, &fakeDaemon{})
	s.fetch("GET /?token="+testToken, "", "Authorization", "").want(200)
	s.fetch("GET /", "", "Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "document").want(200) // a link
	s.fetch("GET /api/graph", "", "Origin", s.URL, "Sec-Fetch-Site", "same-origin").want(200)
	for _, tunnel := range []string{"localhost:9", "[::1]:9", "127.0.0.1"} {
		s.fetch("GET /", "", "Host", tunnel).want(200)
	}
}

func TestEveryResponseRestrictsTheBrowser(t *testing.T) {
	s := serve(t, &fakeDaemon{})
	for _, r := range []reply{
		s.fetch("GET /", ""), s.fetch("GET /metrics", ""), s.fetch("GET /api/graph", ""),
		s.fetch("GET /other", ""), s.fetch("GET /api/state?vertex=x", ""), s.fetch("GET /", "", "Authorization", ""),
	} {
		for name, want := range map[string]string{
			"Cache-Control": "no-store", "Referrer-Policy": "same-origin", "X-Content-Type-Options": "nosniff",
			"Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'",
		} {
			if got := r.header.Get(name); !strings.HasPrefix(got, want) {
				t.Errorf("%s, status %d: %s is %q, want %q", r.route, r.status, name, got, want)
			}
		}
	}
}

func TestEachPageHasItsOwnNonce(t *testing.T) {
	s := serve(t, &fakeDaemon{})
	nonce := func() string {
		r := s.fetch("GET /", "")
		match := regexp.MustCompile(`script-src 'nonce-(\w{22,})'`).FindStringSubmatch(r.header.Get("Content-Security-Policy"))
		if match == nil {
			t.Fatalf("no nonce in %v", r.header)
		}
		r.want(200, `<script type="module" nonce="`+match[1]+`">`, `<style nonce="`+match[1]+`">`, "start();</script>")
		return match[1]
	}
	if first, second := nonce(), nonce(); first == second {
		t.Errorf("two pages have the nonce %s", first)
	}
}

func TestGraphAndState(t *testing.T) {
	d := fakeDaemon{results: map[control.Op]any{control.OpSample: 1, control.OpFaults: 2, control.OpDetail: 3}}
	s := serve(t, &d)
	s.fetch("GET /api/graph", "").want(200, `"fabric":"lab"`, `"shape":{"topology":"star:2"`, `"graph":{"vertices":[`)
	d.wantRequests(t)
	sample, faults := control.Request{Op: control.OpSample}, control.Request{Op: control.OpFaults}
	s.fetch("GET /api/state", "").want(200, `{"faults":2,"sample":1}`)
	d.wantRequests(t, sample, faults)
	s.fetch("GET /api/state?vertex=2", "").want(200, `{"detail":3,"faults":2,"sample":1}`)
	d.wantRequests(t, sample, faults, control.Request{Op: control.OpDetail, Vertex: 2})
	s.fetch("GET /api/state?vertex=1&qp=softib0/0x11&max_qps=400", "").want(200)
	d.wantRequests(t, sample, faults, control.Request{Op: control.OpDetail, Vertex: 1, QP: "softib0/0x11", MaxQPs: 400})
	s.fetch("GET /api/state?vertex=1&max_qps=x", "").want(400, `max_qps "x" is not a number`)
	s.fetch("GET /api/state?vertex=1&qp="+strings.Repeat("x", 5000), "").want(400, "qp is at most")
}

func TestAPageOfAnEarlierFabricChangesNothing(t *testing.T) {
	var d fakeDaemon
	s := serve(t, &d)
	const remove = `{"op": "clear-faults", "fault": 1}`
	s.fetch("GET /api/state", "", instanceHeader, "first").want(409, "restarted")
	s.fetch("POST /api/change", remove, instanceHeader, "first").want(409, "restarted")
	d.wantRequests(t)
	s.fetch("GET /api/graph", "", instanceHeader, "first").want(200, `"instance":"second"`)
	s.fetch("POST /api/change", remove, instanceHeader, "second").want(200)
}

func TestOnlyThePagesChangesReachTheDaemon(t *testing.T) {
	var d fakeDaemon
	s := serve(t, &d)
	const pull = `{"op": "link", "port": "node1:1"}`
	s.fetch("POST /api/change", `{"op": "stop"}`).want(400, `no operation "stop"`)
	s.fetch("POST /api/change", "{").want(400, "malformed")
	s.fetch("POST /api/change", pull+strings.Repeat(" ", maxBodyBytes)).want(400, "body is at most 640 bytes")
	s.fetch("POST /api/change", pull, "Cookie", strings.Repeat("x", 2*maxHeaderBytes)).want(431)
	s.fetch("GET /api/change", pull).want(404, "GET /api/change")
	d.wantRequests(t)

	s.fetch("POST /api/change", pull, "Cookie", strings.Repeat("x", maxHeaderBytes/2)).want(200, "{}")
	d.wantRequests(t, control.Request{Op: control.OpLink, Port: "node1:1"})
}

func TestTheDaemonsErrorIsShown(t *testing.T) {
	s := serve(t, &fakeDaemon{err: errors.New("fabric lab is busy")})
	for _, route := range []string{"GET /metrics", "GET /api/state", "POST /api/change"} {
		s.fetch(route, `{"op": "clear-faults"}`).want(400, "fabric lab is busy")
	}
}

func TestCallsToTheDaemonNeverOverlap(t *testing.T) {
	d := fakeDaemon{delay: time.Millisecond}
	s := serve(t, &d)
	var browsers sync.WaitGroup
	for range 8 {
		browsers.Go(func() { s.fetch("GET /api/state", "").want(200) })
	}
	browsers.Wait()
	if d.overlapped.Load() {
		t.Error("two calls overlapped")
	}
}

func TestMetrics(t *testing.T) {
	s := serve(t, &fakeDaemon{results: map[control.Op]any{
		control.OpSample: control.Sample{
			Bytes:    4096,
			Programs: make([]control.ProgramStatus, 2),
			Links: []control.LinkSample{{Link: 1, State: "PULLED", Ends: [2]control.PortSample{
				{SentBytes: 1, SentPackets: 2, ReceivedBytes: 3, ReceivedPackets: 4, Discards: 5, Downed: 6, XmitWait: 8, Waited: time.Second / 2, QueuedBytes: 10},
				{SentBytes: 7},
			}, Slow: &control.SlowLink{Rate: "4xQDR", Peers: "4xEDR"}}},
			Hosts: []control.HostSample{{
				Vertex: 1, Objects: control.Objects{Contexts: 11, QPs: 12, CQs: 13, MRs: 14},
				Retransmits: 15, Timeouts: 16, RNRNaks: 17, RetriesExceeded: 18,
			}},
		},
		control.OpFaults: control.Faults{Rules: []fault.Status{{ID: 3, Rule: "drop,rate=0.5", Fired: 9}}},
	}})
	const port, node = `{name="node2",node="node2",port="1"} `, `{node="node2"} `
	r := s.fetch("GET /metrics", "").want(200, "# TYPE softib_programs gauge\n", "# TYPE softib_delivered_bytes_total counter\n")
	for _, line := range []string{
		"delivered_bytes_total 4096",
		"programs 2",
		`port_active{name="node1",node="node1",port="1"} 1`,
		"port_active" + port + "0",
		"port_sent_bytes_total" + port + "1",
		"port_sent_packets_total" + port + "2",
		"port_received_bytes_total" + port + "3",
		"port_received_packets_total" + port + "4",
		"port_discarded_packets_total" + port + "5",
		"port_link_downs_total" + port + "6",
		"port_xmit_wait_total" + port + "8",
		"port_xmit_wait_seconds_total" + port + "0.5",
		"port_queued_bytes" + port + "10",
		"port_below_peers" + port + "1",
		"port_degraded" + port + "0",
		`port_sent_bytes_total{name="leaf \"a\\b\"",node="0x10",port="2"} 7`,
		"node_contexts" + node + "11",
		"node_queue_pairs" + node + "12",
		"node_completion_queues" + node + "13",
		"node_memory_regions" + node + "14",
		"node_retransmits_total" + node + "15",
		"node_ack_timeouts_total" + node + "16",
		"node_rnr_naks_total" + node + "17",
		"node_retries_exceeded_total" + node + "18",
		`fault_fired_total{id="3",rule="drop,rate=0.5"} 9`,
	} {
		r.want(200, "\nsoftib_"+line+"\n")
	}
	if strings.Contains(r.body, `_total{name="node1"`) {
		t.Errorf("a link that was never used has counters:\n%s", r.body)
	}
}

func TestChooseToken(t *testing.T) {
	t.Setenv(TokenVariable, "")
	first, _ := chooseToken()
	second, _ := chooseToken()
	if len(first) < minTokenLen || first == second {
		t.Errorf("the random tokens are %q and %q", first, second)
	}
	for token, valid := range map[string]bool{testToken: true, "short": false, "sixteen & more characters": false} {
		t.Setenv(TokenVariable, token)
		if got, err := chooseToken(); (err == nil) != valid || valid && got != token {
			t.Errorf("%s=%s gives %q, %v", TokenVariable, token, got, err)
		}
	}
}
