package process

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// signalTimeout bounds the wait for processes that are stuck within the kernel. The others need a core
// before they can stop or end, which takes seconds on a loaded machine.
const signalTimeout = 10 * time.Second

// longestPause bounds the time between two looks at the processes.
const longestPause = 100 * time.Millisecond

// Stop stops the processes that list returns, and any that they start meanwhile.
// It returns those that were not stopped already. The error names the ones that it may not signal.
func Stop(list func() []Process) ([]Process, error) {
	// One in uninterruptible sleep stops before it runs again. The parent of a vfork waits like that for its child.
	return signalUntil(list, unix.SIGSTOP, func(p Process) bool { return p.IsStopped() || p.State == "D" || p.State == "Z" })
}

// Kill kills the processes that list returns, and waits until they have ended. It stops them all first, so that
// none can react to the end of another. The error names the ones that it may not signal.
func Kill(list func() []Process) error {
	_, _ = Stop(list) // the same processes refuse SIGKILL
	_, err := signalUntil(func() []Process {
		// Children go first. If a process group loses its parent while a member is
		// stopped, all its members get SIGHUP, those on other nodes too (_exit(2)).
		processes := slices.Clone(list())
		slices.Reverse(processes)
		return processes
	}, unix.SIGKILL, func(Process) bool { return false })
	return err
}

// Resume undoes Stop.
func Resume(processes []Process) {
	for _, p := range slices.Backward(processes) { // a parent should not find its child stopped
		_ = p.Signal(unix.SIGCONT) // it could be stopped, so it can be resumed
	}
}

// signalUntil signals each listed process once, and lists them again until none is new and all are done.
func signalUntil(list func() []Process, signal unix.Signal, done func(Process) bool) (signalled []Process, err error) {
	refused := map[int]bool{} // has each process that has been seen
	deadline := time.Now().Add(signalTimeout)
	for pause := time.Millisecond; ; pause = min(2*pause, longestPause) {
		waiting := false
		for _, p := range list() {
			hasRefused, seen := refused[p.PID]
			if seen {
				waiting = waiting || !hasRefused && !done(p)
				continue
			}
			if signal == unix.SIGSTOP && p.IsStopped() {
				continue
			}
			refusal := p.Signal(signal)
			refused[p.PID] = refusal != nil
			if refusal != nil {
				err = errors.Join(err, fmt.Errorf("%v keeps running: %w", p, refusal))
				continue
			}
			signalled, waiting = append(signalled, p), true
		}
		if !waiting || time.Now().After(deadline) {
			return signalled, err
		}
		time.Sleep(pause)
	}
}
