package control

import "github.com/softib/softib/internal/fault"

// The operations on faults.
const (
	OpAddFault    Op = "add-fault"    // Rule, Own -> fault.ID
	OpFaults      Op = "faults"       // -> Faults
	OpClearFaults Op = "clear-faults" // Fault, or 0 for all
	OpNodeFault   Op = "node-fault"   // Node, Action
)

// Faults is a fabric's fault rules.
type Faults struct {
	Seed  fault.Seed     `json:"seed"`
	Rules []fault.Status `json:"rules"`
	// Own has the rules that were given to the client's run, even those since removed.
	Own []fault.Status `json:"own,omitempty"`
}
