// Package process finds the processes that were started on a fabric's nodes, and stops or kills them.
// It reads /proc and may wait, so nothing here is for code within the loop unless it says so.
package process

import (
	"math/rand/v2"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// markVariable holds a process's Mark, in decimal.
const markVariable = "SOFTIB_MARK"

// A Mark says on which fabric and node a process was started. A process has it in its environment and as its
// soft RLIMIT_LOCKS, which Linux has not enforced since 2.4.25 (getrlimit(2)). The limit passes through fork and
// exec whatever becomes of the environment, the descriptors and the parent, and other processes can read it.
type Mark uint64

// A Fabric tells one daemon's marks from those of every other, earlier ones of the same name included.
type Fabric uint32

// A Run tells apart the commands that were started without naming a node. It is 0 for all others.
type Run uint16

// NewFabric returns a random Fabric. Its marks are far above any limit that a person would set, and below RLIM_INFINITY.
func NewFabric() Fabric {
	const least = 1 << 30
	return Fabric(least + rand.Uint32N(least))
}

// Mark returns the mark for a node, which is an index of the cluster's hosts.
func (f Fabric) Mark(node int, run Run) Mark { return Mark(f)<<32 | Mark(node)<<16 | Mark(run) }

// Fabric returns the fabric that made the mark.
func (m Mark) Fabric() Fabric { return Fabric(m >> 32) }

// Node returns an index of the cluster's hosts.
func (m Mark) Node() int { return int(uint16(m >> 16)) }

// Run returns the command that the process belongs to.
func (m Mark) Run() Run { return Run(m) }

// Variable returns the mark as NAME=VALUE.
func (m Mark) Variable() string { return markVariable + "=" + strconv.FormatUint(uint64(m), 10) }

// MarkIn returns the mark in an environment, or 0.
func MarkIn(environment []string) Mark {
	for _, variable := range environment {
		if value, ok := strings.CutPrefix(variable, markVariable+"="); ok {
			mark, _ := strconv.ParseUint(value, 10, 64)
			return Mark(mark)
		}
	}
	return 0
}

// SetLimit marks this process, and so all that it starts from now on. It fails if the hard limit has been lowered.
func (m Mark) SetLimit() error {
	return unix.Setrlimit(unix.RLIMIT_LOCKS, &unix.Rlimit{Cur: uint64(m), Max: unix.RLIM_INFINITY})
}

// MarkOf returns a process's own mark, or 0 if it has none of this fabric's.
// The environment comes first, because softib env can change only that.
func (f Fabric) MarkOf(pid int) Mark {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return 0
	}
	return f.markOf(proc)
}

func (f Fabric) markOf(proc procfs.Proc) Mark {
	environment, _ := proc.Environ() // another user's cannot be read
	for _, mark := range []Mark{MarkIn(environment), limitOf(proc)} {
		if mark.Fabric() == f {
			return mark
		}
	}
	return 0
}

func limitOf(proc procfs.Proc) Mark {
	var limit unix.Rlimit
	if unix.Prlimit(proc.PID, unix.RLIMIT_LOCKS, nil, &limit) == nil {
		return Mark(limit.Cur)
	}
	limits, _ := proc.Limits() // slower, but open to every user
	return Mark(limits.FileLocks)
}
