package control

import (
	"encoding/json"
	"fmt"
	"net"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/fault"
	"github.com/softib/softib/internal/why"
)

// Version changes whenever an older daemon would misread a request. Stop works across versions.
const Version = 3

// Op says what a request asks for.
type Op string

// The operations, with their arguments and results.
const (
	OpHello    Op = "hello"    // Version, Hold -> Hello. Waits until the fabric is up.
	OpKeep     Op = "keep"     // the fabric stays until OpStop
	OpStop     Op = "stop"     // the daemon answers with Ended
	OpNode     Op = "node"     // Node or Rank -> Node
	OpStatus   Op = "status"   // -> Status
	OpPrograms Op = "programs" // -> []ProgramStatus
	OpGraph    Op = "graph"    // -> Graph
	OpSample   Op = "sample"   // -> Sample
	OpDetail   Op = "detail"   // Vertex, MaxQPs, QP -> Detail
	OpWhy      Op = "why"      // After -> []why.Entry
	OpRefusals Op = "refusals" // -> []why.Entry about the client's descendants
	OpLink     Op = "link"     // Port, Up
	OpTopology Op = "topology" // -> the text of a topology file

	OpViolations  Op = "violations"   // -> []why.Entry that fail the client's run
	OpIsListening Op = "is-listening" // Node, IPPort -> bool
	OpBugs        Op = "bugs"         // -> why.Bugs

	OpCapture    Op = "capture"     // Capture, with the file's descriptor attached
	OpEndCapture Op = "end-capture" // the daemon sends Captured when all is written
)

// Request is one line of JSON from a client. Each gets one Reply that is not a progress report.
type Request struct {
	Op Op `json:"op"`
	// Version is the client's.
	Version int `json:"version,omitempty"`
	// Hold keeps an on-demand fabric from ending while this connection lasts.
	Hold bool `json:"hold,omitempty"`
	// Vertex is an index of Graph.Vertices.
	Vertex int `json:"vertex,omitempty"`
	MaxQPs int `json:"max_qps,omitempty"`
	// QP is a QPDetail.ID.
	QP string `json:"qp,omitempty"`
	// Node is a name or a GUID. The empty one is the first node.
	Node string `json:"node,omitempty"`
	// IsDefault says that the user has named no node, so that the command may be a test's script.
	IsDefault bool `json:"is_default,omitempty"`
	// Rank, if set, counts round the nodes instead.
	Rank *uint  `json:"rank,omitempty"`
	Port string `json:"port,omitempty"` // NODE:PORT
	Up   bool   `json:"up,omitempty"`

	// IsSSH marks the run as softib ssh, whose programs belong to the run that it is in.
	IsSSH bool `json:"is_ssh,omitempty"`

	IPPort uint16 `json:"ip_port,omitempty"` // of TCP or rdma_cm
	// After leaves out the entries of the log up to this serial number.
	After uint64 `json:"after,omitempty"`

	Capture *Capture `json:"capture,omitempty"`

	Rule string `json:"rule,omitempty"`
	// Own makes the rule end with this connection.
	Own    bool             `json:"own,omitempty"`
	Fault  fault.ID         `json:"fault,omitempty"`
	Action fault.NodeAction `json:"action,omitempty"`
}

// Reply is one line of JSON from the daemon. At most one field is set, apart from those that come with Ended.
type Reply struct {
	Result   json.RawMessage `json:"result,omitempty"`
	Error    string          `json:"error,omitempty"`
	Progress *Progress       `json:"progress,omitempty"`
	// Captured comes, asked for or not, when the connection's capture has ended.
	Captured *Captured `json:"captured,omitempty"`
	// Ended says why the daemon ends. It is sent unasked, as the last reply.
	Ended string `json:"ended,omitempty"`
	// Bugs comes with Ended.
	Bugs why.Bugs `json:"bugs,omitzero"`
	// Faults comes with Ended, to a client whose run has rules of its own.
	Faults *Faults `json:"faults,omitempty"`
	// Unread comes with Ended, to a client that has asked for the log: the entries that it has not had.
	Unread []why.Entry `json:"unread,omitempty"`
}

// Progress tells how far a fabric has come up.
type Progress struct {
	Stage string `json:"stage"`
	Done  int    `json:"done"`
	Total int    `json:"total"`
}

// Shape holds the values of the flags that say what fabric to build. An empty one asks for nothing.
type Shape struct {
	Topology  string `json:"topology"`
	LinkLayer string `json:"link_layer"`
	SM        string `json:"sm"`
	Seed      string `json:"seed,omitempty"`
	Adapter   string `json:"adapter"`
	Netdev    string `json:"netdev,omitempty"`
	Strict    bool   `json:"strict,omitempty"`
	Memlock   bool   `json:"memlock,omitempty"`
	ZeroCopy  bool   `json:"zero_copy,omitempty"`

	Namespaces bool `json:"namespaces,omitempty"`

	// Slowdown is 0 unless links take time.
	Slowdown float64 `json:"slowdown,omitempty"`

	AllowUsers Users `json:"allow_users,omitempty"`

	// Replay is the path of a replay file.
	Replay string `json:"replay,omitempty"`
	// IsExplored makes the fabric count where faults can strike, and kill its processes when it ends.
	IsExplored bool `json:"is_explored,omitempty"`
}

// Hello introduces a fabric.
type Hello struct {
	Version  int      `json:"version"`
	Shape    Shape    `json:"shape"`
	Lifetime Lifetime `json:"lifetime"`
	Warnings []string `json:"warnings"` // about its topology, for its starter alone
	// EarlierBugs counts the panics that the daemon had survived before this client came.
	EarlierBugs int `json:"earlier_bugs,omitempty"`
}

// Lifetime says when a fabric ends.
type Lifetime string

// The lifetimes.
const (
	OnDemand Lifetime = "on-demand" // soon after its last program
	Kept     Lifetime = "kept"      // when told to
	Private  Lifetime = "private"   // with its starter
)

// Node is what it takes to run a program on a node.
type Node struct {
	Address string `json:"address"`
	// Environment holds NAME=VALUE for each of the shim's variables.
	Environment []string `json:"environment"`
}

// Peer returns who is at the other end of a connection.
func Peer(conn *net.UnixConn) (*unix.Ucred, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil, err
	}
	var peer *unix.Ucred
	if closed := raw.Control(func(fd uintptr) {
		peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
	}); closed != nil {
		return nil, closed
	}
	if err != nil {
		return nil, fmt.Errorf("read the peer's credentials: %w", err)
	}
	return peer, nil
}
