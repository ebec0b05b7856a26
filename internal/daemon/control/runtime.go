package control

// OpRuntime collects the daemon's garbage, so it is for finding leaks and not for monitoring.
const OpRuntime Op = "runtime" // -> Runtime

// Runtime is what the daemon holds of that which /proc does not show.
type Runtime struct {
	HeapBytes  uint64 `json:"heap_bytes"` // reachable
	Goroutines int    `json:"goroutines"`
	Stacks     string `json:"stacks"` // of the goroutines, cut short if they are many
}
