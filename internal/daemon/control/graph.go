package control

import (
	"time"

	"github.com/softib/softib/internal/why"
)

// Graph is what never changes in a fabric. The other types here refer to its vertices and links by index.
type Graph struct {
	Vertices []Vertex `json:"vertices"`
	Links    [][2]End `json:"links"`
}

// Vertex is a host with all its adapters, a switch or a router.
type Vertex struct {
	Kind        string `json:"kind"` // host, switch or router
	Name        string `json:"name"`
	Description string `json:"description"`
	// ID is how commands and rules name it: a host's name, or else a GUID, since descriptions may repeat.
	ID       string    `json:"id"`
	Adapters []Adapter `json:"adapters,omitempty"`
}

// Adapter is one of a host's adapters.
type Adapter struct {
	Name        string   `json:"name"`
	Description string   `json:"description"`
	GUID        string   `json:"guid"`
	PortGUIDs   []string `json:"port_guids"`
}

// End is one end of a cable. A host's ports count from 1 across its adapters.
type End struct {
	Vertex int `json:"vertex"`
	Port   int `json:"port"`
}

// Sample is a fabric at one instant. It leaves out what has never been used, which is most of a large fabric.
type Sample struct {
	Time     time.Time       `json:"time"`
	Bytes    uint64          `json:"bytes"` // payload delivered so far
	Links    []LinkSample    `json:"links"` // the rest are ACTIVE, and have counted nothing
	Hosts    []HostSample    `json:"hosts"`
	Faulty   map[int]string  `json:"faulty"` // crashed, frozen, isolated or adapter removed, by vertex
	Programs []ProgramStatus `json:"programs"`
	Why      []why.Entry     `json:"why"` // the latest, oldest first
}

// LinkSample is the state of a link, and the counters of its ends.
type LinkSample struct {
	Link  int           `json:"link"`
	State string        `json:"state"` // PULLED, or the lesser of the ends' states
	Ends  [2]PortSample `json:"ends"`
	// Errors has each end's error counters that are not 0, by their names in sysfs.
	Errors [2]map[string]uint64 `json:"errors,omitzero"`
	// PulledBy names the fault that has pulled the cable, if one has.
	PulledBy string `json:"pulled_by,omitempty"`
	// HeldBy is the vertex whose node fault keeps the cable down, if there is one.
	HeldBy *int      `json:"held_by,omitempty"`
	Slow   *SlowLink `json:"slow,omitempty"`
	// Capacity is what the link carries each way under --slowdown, in bytes a second of real time.
	Capacity float64 `json:"capacity,omitempty"`
}

// SlowLink has a link's rate, and one or both of the rates that it runs below.
type SlowLink struct {
	Rate      string `json:"rate"`
	Supported string `json:"supported,omitempty"` // by both its ends
	Peers     string `json:"peers,omitempty"`
}

// PortSample holds a port's totals. Those that are 0 are left out, to keep the sample of a large fabric small.
type PortSample struct {
	SentBytes       uint64 `json:"sent_bytes,omitempty"`
	SentPackets     uint64 `json:"sent_packets,omitempty"`
	ReceivedBytes   uint64 `json:"received_bytes,omitempty"`
	ReceivedPackets uint64 `json:"received_packets,omitempty"`
	Discards        uint64 `json:"discards,omitempty"`
	Downed          uint64 `json:"downed,omitempty"`
	XmitWait        uint64 `json:"xmit_wait,omitempty"` // PortXmitWait, in ticks
	// Waited is XmitWait in real time.
	Waited time.Duration `json:"waited_ns,omitempty"`
	// QueuedBytes waits to leave by the port now.
	QueuedBytes uint64 `json:"queued_bytes,omitempty"`
}

// HostSample adds up a host's adapters.
type HostSample struct {
	Vertex          int     `json:"vertex"`
	Objects         Objects `json:"objects"`
	Retransmits     uint64  `json:"retransmits"`
	Timeouts        uint64  `json:"timeouts"`
	RNRNaks         uint64  `json:"rnr_naks"`
	RetriesExceeded uint64  `json:"retries_exceeded"`
}

// Detail is a close look at one vertex.
type Detail struct {
	Ports []PortDetail `json:"ports"`
	QPs   []QPDetail   `json:"qps"` // up to Request.MaxQPs
	// Route is that of Request.QP, if the host has that queue pair.
	Route *Route `json:"route,omitempty"`
}

// Route is the way of a queue pair's packets.
type Route struct {
	QP QPDetail `json:"qp"`
	// Paths has the way out, and then the way back if a port has the peer's address. It is empty with no peer.
	Paths []Path `json:"paths"`
}

// Path is one direction of a route.
type Path struct {
	From int   `json:"from"` // a vertex
	Hops []Hop `json:"hops"`
	// Break, if set, says why packets get no further: on the last hop if its link is not active, or else at its far end.
	Break string `json:"break,omitempty"`
}

// Hop is a link in one direction.
type Hop struct {
	Link int `json:"link"`
	From int `json:"from"` // the end that sends: 0 or 1
}

// PortDetail describes a port, which may have no cable.
type PortDetail struct {
	Rate    string `json:"rate"`
	LID     int    `json:"lid,omitempty"`
	Address string `json:"address,omitempty"`
}

// QPDetail describes a queue pair.
type QPDetail struct {
	ID      string `json:"id"` // DEVICE/NUMBER
	PID     int    `json:"pid"`
	Number  string `json:"number"`
	Service string `json:"service"`
	State   string `json:"state"`
	// Peer names the host at the other end of a connection, or its address if no host has that.
	Peer   string `json:"peer,omitempty"`
	PeerQP string `json:"peer_qp,omitempty"`
}
