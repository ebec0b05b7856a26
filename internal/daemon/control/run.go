package control

// The operations of a command that runs programs.
const (
	OpBeginRun Op = "begin-run" // Node, IsDefault, IsSSH -> whether it is inside another run
	OpTraffic  Op = "traffic"   // -> Traffic since OpBeginRun
)

// Traffic says whether a run has used the links.
type Traffic struct {
	// Moved is true if payload went from or to a node that the run's programs used.
	Moved bool `json:"moved"`
	// NodesWithDevices counts the nodes on which the run's programs opened a device.
	NodesWithDevices int `json:"nodes_with_devices"`
	// Reported is true if a run inside this one was suspect, and has said so.
	Reported bool `json:"reported"`
}

// IsSuspect reports whether the run looks as if it fell back on TCP or shared memory.
func (t Traffic) IsSuspect() bool { return !t.Moved && t.NodesWithDevices > 1 }
