package daemon

import (
	"runtime"

	"github.com/softib/softib/internal/daemon/control"
)

func describeRuntime() (any, error) {
	runtime.GC()
	runtime.GC() // pools and finalizers keep things through one collection
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	stacks := make([]byte, 32<<10)
	stacks = stacks[:runtime.Stack(stacks, true)]
	return control.Runtime{HeapBytes: stats.HeapAlloc, Goroutines: runtime.NumGoroutine(), Stacks: string(stacks)}, nil
}
