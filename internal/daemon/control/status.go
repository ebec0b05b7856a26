package control

import "github.com/softib/softib/internal/memory"

// Status is the output of softib status --json. Scripts depend on it: add fields, never change one.
type Status struct {
	Fabric   string   `json:"fabric"`
	PID      int      `json:"pid"` // of the daemon
	Lifetime Lifetime `json:"lifetime"`
	Shape
	Bytes     uint64          `json:"bytes"`      // payload delivered so far
	LinkBytes uint64          `json:"link_bytes"` // payload that went from one node to another
	Memory    memory.Usage    `json:"memory"`     // of all programs, past and present
	Nodes     []NodeStatus    `json:"nodes"`
	Programs  []ProgramStatus `json:"programs"`

	// NeededSlowdown is set once the machine has failed to keep up with the links.
	NeededSlowdown float64 `json:"needed_slowdown,omitempty"`
	// Unhealthy lists the ports, of switches too, that have counted errors or whose link is below its full rate.
	Unhealthy []PortHealth `json:"unhealthy_ports"`
}

// PortHealth says what is wrong at a port.
type PortHealth struct {
	Node     string            `json:"node"` // a host's name, or a switch's
	GUID     string            `json:"guid"` // of the adapter or switch
	Port     int               `json:"port"` // a host's ports count from 1 across its adapters
	Rate     string            `json:"rate"`
	FullRate string            `json:"full_rate,omitempty"` // set if the link runs below it
	Errors   map[string]uint64 `json:"errors,omitempty"`    // totals, by their names in sysfs
}

// NodeStatus describes a machine that programs can run on.
type NodeStatus struct {
	Name      string          `json:"name"`
	Hostname  string          `json:"hostname"`
	Adapters  []AdapterStatus `json:"adapters"`
	CMIDs     int             `json:"cm_ids"`
	Listeners []string        `json:"listeners"` // ADDRESS:PORT of the ids that listen
}

// AdapterStatus describes one of a node's adapters.
type AdapterStatus struct {
	Name    string       `json:"name"`
	GUID    string       `json:"guid"`
	Objects Objects      `json:"objects"`
	Ports   []PortStatus `json:"ports"`
}

// Objects counts what programs hold on an adapter.
type Objects struct {
	Contexts int `json:"ctx"`
	PDs      int `json:"pd"`
	MRs      int `json:"mr"`
	CQs      int `json:"cq"`
	QPs      int `json:"qp"`
	SRQs     int `json:"srq"`
}

// PortStatus describes one of an adapter's ports. Its byte counts include headers.
type PortStatus struct {
	Port          int    `json:"port"`
	State         string `json:"state"`
	LID           int    `json:"lid"` // 0 on RoCE
	Rate          string `json:"rate"`
	Interface     string `json:"interface"`
	Address       string `json:"address"`
	SentBytes     uint64 `json:"sent_bytes"`
	ReceivedBytes uint64 `json:"received_bytes"`
}

// ProgramStatus describes a process that has used the fabric and is still running.
type ProgramStatus struct {
	PID    int          `json:"pid"`
	Name   string       `json:"name"`
	Node   string       `json:"node"`
	Memory memory.Usage `json:"memory"`
	// IsGuest marks a virtual machine. Its PID is QEMU's, or that of softib pci while no QEMU is connected.
	IsGuest bool `json:"guest,omitempty"`
}
