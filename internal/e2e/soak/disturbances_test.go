package soak

import (
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/softib/softib/internal/e2e/harness"
)

// A disturbance touches only the programs and the nodes of one job.
type disturbance string

const (
	undisturbed disturbance = "undisturbed"
	loss        disturbance = "loss"
	stop        disturbance = "stop"
	kill        disturbance = "kill"
	pull        disturbance = "pull"
)

var disturbances = []disturbance{undisturbed, loss, stop, kill, pull}

// An outcome is what is required of a disturbed program, apart from right data.
type outcome int

const (
	success outcome = iota
	ending          // of one process at least
	anything
)

func (d disturbance) required(r resilience) outcome {
	switch {
	case d == undisturbed, d == stop, d == loss && r != unreliable:
		return success
	case d == pull && r == reports:
		return ending
	}
	return anything
}

// spoilLinks lasts until the job ends. At these rates a connection's retries never run out.
func (j *job) spoilLinks() {
	for _, rule := range []string{"drop,rate=0.01,count=8", "corrupt,rate=0.005,count=2", "duplicate,rate=0.02", "reorder,rate=0.02,count=50"} {
		number := j.Softib("fault", "add", fmt.Sprintf("%s,class=data,node=%s", rule, j.victimNode())).Find(`\d+`)[0]
		j.t.Cleanup(func() { j.Softib("fault", "clear", number) })
	}
}

func (j *job) victimNode() string { return []string{j.server, j.client}[j.victim] }

// strike reports whether the programs were still running when their time came.
func (j *job) strike(processes []*harness.Process) bool {
	if awaitExit(processes, j.delay) {
		return false
	}
	switch victim := processes[j.victim%len(processes)]; j.disturbance {
	case kill:
		victim.Kill()
	case stop:
		victim.Signal(syscall.SIGSTOP)
		time.Sleep(j.pause)
		victim.Signal(syscall.SIGCONT)
	case pull:
		j.Softib("link", "down", j.victimNode()+":1")
		time.Sleep(j.pause)
		j.Softib("link", "up", j.victimNode()+":1")
	}
	return true
}

// awaitExit reports whether one of the processes ended within a time.
func awaitExit(processes []*harness.Process, within time.Duration) bool {
	for deadline := time.Now().Add(within); !slices.ContainsFunc(processes, (*harness.Process).Exited); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}
