package process

import (
	"cmp"
	"fmt"
	"iter"
	"os"
	"slices"
	"strings"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// A Process is what was seen of a process at one moment.
type Process struct {
	PID    int    `json:"pid"`
	Parent int    `json:"parent"`
	Name   string `json:"name"`
	// Session is the id of its session's leader.
	Session int `json:"session"`
	// Start is in clock ticks since the machine booted. It tells the process from a later one with the same id.
	Start uint64 `json:"start"`
	// State is the letter in /proc/PID/stat.
	State string `json:"state"`
	Mark  Mark   `json:"mark"`
}

func (p Process) String() string { return fmt.Sprintf("%s (pid %d)", p.Name, p.PID) }

// Is reports whether both were seen of the same process.
func (p Process) Is(other Process) bool { return p.PID == other.PID && p.Start == other.Start }

// OldestFirst orders processes by their start, and by their ids within one tick of the clock.
func OldestFirst(a, b Process) int { return cmp.Or(cmp.Compare(a.Start, b.Start), a.PID-b.PID) }

// IsStopped reports whether a signal or a debugger had stopped the process.
func (p Process) IsStopped() bool { return strings.EqualFold(p.State, "T") }

// Lookup describes a process, without its mark. It reports false for one that has ended.
func Lookup(pid int) (Process, bool) {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return Process{}, false
	}
	return describe(proc)
}

func describe(proc procfs.Proc) (Process, bool) {
	stat, err := proc.Stat()
	// A process shows as a zombie as soon as its first thread has ended.
	hasEnded := err != nil || (stat.State == "Z" || stat.State == "X") && stat.NumThreads <= 1
	return Process{PID: proc.PID, Parent: stat.PPID, Session: stat.Session, Name: stat.Comm, Start: stat.Starttime, State: stat.State}, !hasEnded
}

// Ancestors yields the ids of a process's parent, of that one's parent, and so on.
func Ancestors(pid int) iter.Seq[int] {
	const maxDepth = 64
	return func(yield func(int) bool) {
		for range maxDepth {
			p, _ := Lookup(pid)
			if p.Parent == 0 || !yield(p.Parent) {
				return
			}
			pid = p.Parent
		}
	}
}

// Processes lists the running processes of all the fabric's nodes, oldest first, apart from the caller.
// A process that has lost both copies of its mark is on its parent's node.
func (f Fabric) Processes() []Process {
	if self, err := procfs.Self(); err != nil || self.PID != os.Getpid() {
		return nil // the ids in this /proc are those of another PID namespace
	}
	procs, _ := procfs.AllProcs()
	var all []Process
	self, marks := os.Getpid(), map[int]Mark{}
	for _, proc := range procs {
		if p, ok := describe(proc); ok && p.PID != self {
			all, marks[p.PID] = append(all, p), f.markOf(proc)
		}
	}
	slices.SortFunc(all, OldestFirst)
	for i, p := range all {
		marks[p.PID] = cmp.Or(marks[p.PID], marks[p.Parent])
		all[i].Mark = marks[p.PID]
	}
	return slices.DeleteFunc(all, func(p Process) bool { return p.Mark == 0 })
}

// Signal signals the process, and never a later one with its id. It is no error if the process has ended.
func (p Process) Signal(signal unix.Signal) error {
	handle, err := os.FindProcess(p.PID) // a pidfd, where the kernel allows one
	if err != nil {
		return err
	}
	defer handle.Release()
	if now, ok := Lookup(p.PID); !ok || !now.Is(p) {
		return nil
	}
	if err = handle.Signal(signal); err != os.ErrProcessDone {
		return err
	}
	return nil
}
