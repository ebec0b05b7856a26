// Package command is the explore.Runner for a command. Each run has a daemon of its own.
package command

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/child"
	"github.com/softib/softib/internal/daemon/control"
	"github.com/softib/softib/internal/explore"
	"github.com/softib/softib/internal/shim"
)

const (
	// retryPatience bounds how long past its timeout a run may wait for the fabric's retries.
	retryPatience = 30 * time.Second
	retryPoll     = 100 * time.Millisecond
	// maxHungPrograms is how many programs' stacks are read after a hang.
	maxHungPrograms = 4
)

// WaitLimitVariable holds the longest time for which softib wait waits. A fault may keep
// a server from listening, and a script that then gives up on it has not hung.
const WaitLimitVariable = "SOFTIB_WAIT_LIMIT"

// Command is a command, with the fabric to run it on.
type Command struct {
	Argv  []string
	Node  string // may be empty
	Shape control.Shape
}

// run is one run of a command.
type run struct {
	explore.Trial
	client     *control.Client
	stopFabric func()
	notices    *notices
	result     explore.Result
}

// Run implements explore.Runner.
func (c Command) Run(ctx context.Context, trial explore.Trial) (explore.Result, error) {
	place, err := control.NewPrivate()
	if err != nil {
		return explore.Result{}, err
	}
	shape := c.Shape
	shape.Strict, shape.IsExplored = trial.Strict, true
	r := &run{Trial: trial}
	if r.client, err = control.Open(place, shape, nil); err != nil {
		return explore.Result{}, err
	}
	defer r.client.Close()
	r.stopFabric = sync.OnceFunc(func() { _, _ = control.Stop(place) }) // its daemon kills what is left of the command
	defer r.stopFabric()
	for _, rule := range trial.Rules {
		if err = r.client.Call(control.Request{Op: control.OpAddFault, Rule: rule, Own: true}, nil); err != nil {
			return explore.Result{}, err
		}
	}
	if r.notices, err = listen(place.NoticeSocket()); err != nil {
		return explore.Result{}, err
	}
	defer r.notices.close()
	err = r.execute(ctx, c)
	return r.result, err
}

func (r *run) execute(ctx context.Context, c Command) error {
	output, collect, err := newOutput()
	if err != nil {
		return err
	}
	softib, err := r.start(c, output)
	output.Close()
	if err != nil {
		return err
	}
	started, exited := time.Now(), make(chan struct{})
	go func() {
		_ = softib.Wait() // the status is read below
		close(exited)
	}()
	ended, err := r.supervise(ctx, exited)
	r.result.Took = time.Since(started)
	if ended {
		r.noteStatus(softib.ProcessState.Sys().(syscall.WaitStatus), c.Argv[0])
	}
	if err == nil {
		err = r.inspect()
	}
	_ = softib.Process.Kill() // it has often ended
	<-exited
	r.stopFabric()
	r.result.Output = explore.LastLines(collect())
	if !c.Shape.Namespaces {
		r.result.Ports = r.notices.boundPorts()
	}
	return err
}

// start runs the command through softib run, in a process group of its own, so that Ctrl-C reaches only the search.
func (r *run) start(c Command, output *os.File) (*exec.Cmd, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	softib := exec.Command(self, slices.Concat([]string{"run", "--node", c.Node, "--"}, c.Argv)...)
	softib.Env = append(os.Environ(),
		control.FabricVariable+"="+string(r.client.Place),
		shim.NodeVariable+"=",
		fmt.Sprintf("%s=%d:%s", shim.ExplorerVariable, os.Getpid(), r.client.Place.NoticeSocket()),
		fmt.Sprint(WaitLimitVariable, "=", r.Timeout/2),
		// Otherwise these end with a status, like a clean failure. A failure may well leave memory allocated.
		"GOTRACEBACK=crash",
		withDefaults("ASAN_OPTIONS", "abort_on_error=1:detect_leaks=0"),
		withDefaults("TSAN_OPTIONS", "abort_on_error=1:halt_on_error=1"),
	)
	softib.Stdout, softib.Stderr = output, output
	softib.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return softib, softib.Start()
}

// withDefaults puts a sanitizer's options ahead of the user's, which then win.
func withDefaults(variable, options string) string {
	return strings.TrimSuffix(variable+"="+options+":"+os.Getenv(variable), ":")
}

// supervise waits until the command has ended, which it reports, or until it has crashed or hangs.
func (r *run) supervise(ctx context.Context, exited <-chan struct{}) (ended bool, err error) {
	deadline := time.NewTimer(r.Timeout)
	defer deadline.Stop()
	var retriedFor time.Duration
	wasRetrying := false
	for {
		select {
		case <-ctx.Done():
			return false, ctx.Err()
		case <-exited:
			return true, nil
		case c := <-r.notices.crashes:
			r.noteCrash(ctx, c)
			// A run with no fault goes on, since its tests may crash a child on purpose.
			if r.result.Outcome == explore.Crash && len(r.Rules) > 0 {
				return false, nil
			}
		case <-deadline.C:
			var isRetrying bool
			if err = r.client.Call(control.Request{Op: control.OpIsWaiting}, &isRetrying); err != nil {
				return false, err
			}
			switch {
			case isRetrying && retriedFor >= retryPatience:
				r.result.Outcome, r.result.Ending = explore.Undecided, fmt.Sprintf("the fabric was still retrying after %v", r.Timeout+retriedFor)
				return false, nil
			case isRetrying:
				retriedFor += retryPoll
				deadline.Reset(retryPoll)
			case wasRetrying: // the command gets its time from the end of the retries
				retriedFor += r.Timeout
				deadline.Reset(r.Timeout)
			default:
				return false, r.noteHang(ctx)
			}
			wasRetrying = isRetrying
		}
	}
}

func (r *run) noteCrash(ctx context.Context, c crash) {
	defer c.release()
	if r.result.Outcome == explore.Crash {
		return
	}
	thread := readThread(ctx, c.pid, c.tid)
	thread.Program = c.name
	programs, _ := r.programs() // a process that is not among them keeps its short name
	i := slices.IndexFunc(programs, func(p control.ProgramStatus) bool { return p.PID == c.pid })
	if i >= 0 {
		thread.Node, thread.Program = programs[i].Node, programs[i].Name
	}
	symptom := explore.Symptom{Outcome: explore.Crash, Detail: unix.SignalName(c.signal), Threads: []explore.Thread{thread}}
	if !r.IsExpected(symptom) {
		r.result.Outcome, r.result.Symptom, r.result.Ending = explore.Crash, symptom, "it crashed"
	}
}

func (r *run) programs() (programs []control.ProgramStatus, err error) {
	err = r.client.Call(control.Request{Op: control.OpPrograms}, &programs)
	return programs, err
}

func (r *run) noteHang(ctx context.Context) error {
	programs, err := r.programs()
	symptom := explore.Symptom{Outcome: explore.Hang, Threads: make([]explore.Thread, min(len(programs), maxHungPrograms))}
	var reading sync.WaitGroup
	for i, p := range programs[:len(symptom.Threads)] {
		reading.Go(func() {
			thread := readThread(ctx, p.PID, 0)
			thread.Node, thread.Program = p.Node, p.Name
			symptom.Threads[i] = thread
		})
	}
	reading.Wait()
	r.result.Outcome, r.result.Symptom, r.result.Ending = explore.Hang, symptom, fmt.Sprintf("still running after %v", r.Timeout)
	return err
}

// crashSignals are those for which the shim tells of a crash.
var crashSignals = []syscall.Signal{unix.SIGSEGV, unix.SIGBUS, unix.SIGILL, unix.SIGFPE, unix.SIGABRT, unix.SIGTRAP, unix.SIGSYS}

// noteStatus also finds a crash that the shim could not tell of, by the signal or by the status that a shell gives for it.
func (r *run) noteStatus(status syscall.WaitStatus, name string) {
	const shellSignals = 128
	result := &r.result
	signal := syscall.Signal(status.ExitStatus() - shellSignals)
	if status.Signaled() {
		signal = status.Signal()
	}
	result.Passed, result.Ending = status == 0, child.Describe(status)
	switch {
	case result.Outcome == explore.Crash:
	case result.Passed:
		result.Outcome = explore.Pass
	case slices.Contains(crashSignals, signal):
		result.Outcome = explore.Crash
		result.Symptom = explore.Symptom{Outcome: explore.Crash, Detail: unix.SignalName(signal), Threads: []explore.Thread{{Program: name}}}
	default:
		result.Outcome = explore.Fail
	}
}

// inspect asks the daemon what the run did.
func (r *run) inspect() error {
	var found control.Exploration
	if err := r.client.Call(control.Request{Op: control.OpExploration}, &found); err != nil {
		return err
	}
	if found.Bugs.Count > 0 {
		return errors.New("the run cannot be trusted: " + found.Bugs.Latest.String())
	}
	r.result.Fired, r.result.Uses, r.result.Explanations = found.AllFired, found.Uses, explore.Explanations(found.Log)
	r.result.NoteViolations(r.Trial, found.Violations)
	return nil
}
