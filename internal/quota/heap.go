package quota

import (
	"io/fs"
	"math"
	"os"
	"path"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/why"
)

// minHeapLimit is always allowed, so that no fabric which comes up is full from the start.
const minHeapLimit = 16 << 20

// gcPercent is half of Go's own: the data path makes no garbage, so collections are rare in any case.
const (
	gcPercent    = 50
	maxGCPercent = 400
)

var (
	heapLimit  uint64 // 0 for none
	collecting atomic.Bool
)

// LimitHeap holds this process to a third of the memory that it may have, which leaves the
// collector its room. Only the daemon calls it: softib must not limit the heap of a Go program that embeds it.
func LimitHeap(allowed uint64) {
	heapLimit = max(allowed/3, minHeapLimit)
	debug.SetGCPercent(gcPercent)
	debug.SetMemoryLimit(int64(heapLimit + heapLimit/2))
}

// CheckHeap refuses to make anything new while the heap is at its limit.
func CheckHeap() error {
	if heapLimit == 0 {
		return nil
	}
	if liveBytes() < heapLimit {
		return nil
	}
	if !collecting.Swap(true) {
		go collectGarbage()
	}
	return why.Errorf(unix.ENOMEM, "the fabric's daemon has used its %d MiB for objects, a third of the memory that it may have", heapLimit>>20)
}

// AllowGarbage lets about so many bytes gather between collections, if that is more than usual. Zero ends it.
func AllowGarbage(bytes uint64) {
	if heapLimit != 0 {
		percent := 100 * bytes / max(liveBytes(), 1)
		debug.SetGCPercent(int(min(max(percent, gcPercent), maxGCPercent)))
	}
}

// liveBytes is what the latest collection kept.
func liveBytes() uint64 {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	return live[0].Value.Uint64()
}

// collectGarbage updates the live heap's size. A daemon that refuses every request allocates too little to start a collection.
func collectGarbage() {
	began := time.Now()
	runtime.GC()
	time.Sleep(4 * time.Since(began))
	collecting.Store(false)
}

// MemoryAllowed is the least of the machine's memory, ulimit -d, and the limits of the process's control groups.
func MemoryAllowed() uint64 {
	least := uint64(1 << 46)
	var machine unix.Sysinfo_t
	if unix.Sysinfo(&machine) == nil {
		least = machine.Totalram * uint64(machine.Unit)
	}
	var data unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_DATA, &data) == nil {
		least = min(least, data.Cur)
	}
	return min(least, cgroupLimit(os.DirFS("/")))
}

// cgroupLimit is the least limit of the process's version 2 control group and those above it.
func cgroupLimit(root fs.FS) uint64 {
	least := uint64(math.MaxUint64)
	groups, _ := fs.ReadFile(root, "proc/self/cgroup")
	_, group, _ := strings.Cut(string(groups), "0::")
	for group = path.Clean("/" + strings.TrimSpace(group)); ; group = path.Dir(group) {
		text, _ := fs.ReadFile(root, path.Join("sys/fs/cgroup", group, "memory.max"))
		if limit, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64); err == nil {
			least = min(least, limit)
		}
		if group == "/" {
			return least
		}
	}
}
