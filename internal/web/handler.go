package web

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"sync"

	"github.com/softib/softib/internal/daemon/control"
)

// maxBodyBytes keeps a request within the daemon's own limit, however JSON escapes it.
const maxBodyBytes = 640

// daemon is the part of control.Client that the handler uses.
type daemon interface {
	Call(request control.Request, result any) error
}

// instanceHeader has the fabricInfo.Instance that a page is showing.
const instanceHeader = "Softib-Instance"

// fabricInfo is what never changes in a fabric.
type fabricInfo struct {
	// Instance tells this fabric from an earlier one that was served at the same address.
	Instance string        `json:"instance"`
	Name     string        `json:"fabric"`
	Shape    control.Shape `json:"shape"`
	Graph    control.Graph `json:"graph"`
}

// handler answers the requests that guard has admitted.
type handler struct {
	fabric fabricInfo

	mu     sync.Mutex // a control.Client makes one call at a time
	daemon daemon
}

func newHandler(daemon daemon, fabric fabricInfo) http.Handler {
	h := &handler{fabric: fabric, daemon: daemon}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", servePage)
	mux.Handle("GET /metrics", route(h.serveMetrics))
	mux.Handle("GET /api/graph", route(h.serveGraph))
	mux.Handle("GET /api/state", h.sameInstance(h.serveState))
	mux.Handle("POST /api/change", h.sameInstance(h.serveChange))
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, fmt.Sprintf("softib ui has no %q", r.Method+" "+r.URL.Path), http.StatusNotFound)
	})
	return mux
}

// A route either writes a response or returns an error, which is sent as text for the page to show.
type route func(http.ResponseWriter, *http.Request) error

func (serve route) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := serve(w, r); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
	}
}

// sameInstance refuses a page that shows an earlier fabric, whose numbers of vertices and rules mean others here.
func (h *handler) sameInstance(serve route) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		shown := r.Header.Get(instanceHeader)
		if shown != "" && shown != h.fabric.Instance {
			http.Error(w, "the fabric has been restarted", http.StatusConflict)
			return
		}
		serve.ServeHTTP(w, r)
	}
}

func (h *handler) call(request control.Request, result any) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.daemon.Call(request, result)
}

func (h *handler) serveGraph(w http.ResponseWriter, _ *http.Request) error {
	return writeJSON(w, h.fabric)
}

// serveState sends what the page polls, with the detail of a vertex if one is named.
func (h *handler) serveState(w http.ResponseWriter, r *http.Request) error {
	requests := []control.Request{{Op: control.OpSample}, {Op: control.OpFaults}}
	query := r.URL.Query()
	if query.Get("vertex") != "" {
		detail, err := detailRequest(query)
		if err != nil {
			return err
		}
		requests = append(requests, detail)
	}
	state := map[control.Op]json.RawMessage{}
	for _, request := range requests {
		var result json.RawMessage
		if err := h.call(request, &result); err != nil {
			return err
		}
		state[request.Op] = result
	}
	return writeJSON(w, state)
}

func detailRequest(query url.Values) (request control.Request, err error) {
	request = control.Request{Op: control.OpDetail, QP: query.Get("qp")}
	if len(request.QP) > maxBodyBytes {
		return request, fmt.Errorf("qp is at most %d bytes", maxBodyBytes)
	}
	if request.Vertex, err = numberIn(query, "vertex"); err != nil {
		return request, err
	}
	request.MaxQPs, err = numberIn(query, "max_qps")
	return request, err
}

// numberIn returns 0 for a key that the query lacks.
func numberIn(query url.Values, key string) (int, error) {
	number, err := strconv.Atoi(cmp.Or(query.Get(key), "0"))
	if err != nil {
		return 0, fmt.Errorf("%s %q is not a number", key, query.Get(key))
	}
	return number, nil
}

// serveChange passes on the requests that the page's buttons make, and no others.
func (h *handler) serveChange(w http.ResponseWriter, r *http.Request) error {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return fmt.Errorf("a request's body is at most %d bytes", maxBodyBytes)
	} else if err != nil {
		return err
	}
	var request control.Request
	if err := json.Unmarshal(body, &request); err != nil {
		return fmt.Errorf("malformed request: %w", err)
	}
	switch request.Op {
	case control.OpLink, control.OpAddFault, control.OpClearFaults, control.OpNodeFault:
	default:
		return fmt.Errorf("the page has no operation %q", request.Op)
	}
	if err := h.call(request, nil); err != nil {
		return err
	}
	return writeJSON(w, struct{}{})
}

func writeJSON(w http.ResponseWriter, v any) error {
	body, err := json.Marshal(v)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(body) // an error means that the client has gone
	return nil
}
