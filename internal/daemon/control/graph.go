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
	ID string `json:"id"`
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
	Faulty   map[int]string  `json:"faulty"` // crashed, frozen or isolated, by vertex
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
	// Degraded is the link's rate, if that is below what both ends support.
	Degraded string `json:"degraded,omitempty"`
}

// PortSample holds a port's totals.
type PortSample struct {
	SentBytes       uint64 `json:"sent_bytes"`
	SentPackets     uint64 `json:"sent_packets"`
	ReceivedBytes   uint64 `json:"received_bytes"`
	ReceivedPackets uint64 `json:"received_packets"`
	Discards        uint64 `json:"discards"`
	Downed          uint64 `json:"downed"`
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
	QPs   []QPDetail   `json:"qps"` // the first few hundred
}

// PortDetail describes a port, which may have no cable.
type PortDetail struct {
	Rate    string `json:"rate"`
	LID     int    `json:"lid,omitempty"`
	Address string `json:"address,omitempty"`
}

// QPDetail describes a queue pair.
type QPDetail struct {
	PID     int    `json:"pid"`
	Number  string `json:"number"`
	Service string `json:"service"`
	State   string `json:"state"`
	// Peer names the host at the other end of a connection, or its address if no host has that.
	Peer   string `json:"peer,omitempty"`
	PeerQP string `json:"peer_qp,omitempty"`
}
