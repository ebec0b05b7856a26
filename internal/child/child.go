// Package child runs a command so that, to whoever started this process, this
// process behaves as the command would: in signals, job control and exit status.
package child

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// StartError says that a command could not be started.
type StartError struct {
	Command string
	Err     error
}

func (e *StartError) Error() string {
	if e.Status() == statusNotFound {
		return fmt.Sprintf("%q: command not found", e.Command)
	}
	return fmt.Sprintf("cannot run %q: %v", e.Command, e.Err)
}

const statusCannotRun, statusNotFound = 126, 127

// Status returns the exit status that a shell would give.
func (e *StartError) Status() int {
	if errors.Is(e.Err, exec.ErrNotFound) || errors.Is(e.Err, fs.ErrNotExist) {
		return statusNotFound
	}
	return statusCannotRun
}

// Run runs a command with this process's descriptors and process group, and
// returns how it ended. If this process is killed, so is the command.
func Run(argv, env []string) (syscall.WaitStatus, error) { return RunIn(nil, argv, env) }

// RunIn is like Run, but starts the command in a node's namespaces unless they are nil.
func RunIn(ns *Namespaces, argv, env []string) (syscall.WaitStatus, error) {
	// The kernel kills the command when the thread that started it ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	signals, err := newSignalQueue()
	if err != nil {
		return 0, err
	}
	// The command inherits an ignored signal only while we ignore it too, and it may yet handle it.
	ignored := slices.DeleteFunc(slices.Clone(relayed), func(s syscall.Signal) bool { return !isIgnored(s) })
	signals.catch(slices.DeleteFunc(slices.Clone(relayed), isIgnored)...)
	pid, err := start(ns, argv, env)
	if _, ok := errors.AsType[*EnterError](err); ok {
		return 0, err
	} else if err != nil {
		return 0, &StartError{argv[0], err}
	}
	signals.catch(ignored...)
	signals.catch(unix.SIGCHLD)
	defer restoreDefaultSignals()
	return supervise(pid, signals)
}

// relayed lists the signals that one process might send to another to some purpose.
var relayed = []syscall.Signal{
	unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGABRT, unix.SIGUSR1, unix.SIGUSR2,
	unix.SIGALRM, unix.SIGTERM, unix.SIGCONT, unix.SIGTSTP, unix.SIGWINCH, unix.SIGPWR,
}

// restoreDefaultSignals lets signals end this process again, should it get stuck after the command has ended.
func restoreDefaultSignals() {
	for _, s := range relayed {
		setDefault(s)
	}
}

// find also looks where OpenSM and the diagnostics are, which on Debian only root's PATH has.
func find(command string) (string, error) {
	path, err := exec.LookPath(command)
	if errors.Is(err, exec.ErrNotFound) {
		if path, err := exec.LookPath("/usr/sbin/" + command); err == nil {
			return path, nil
		}
	}
	if lookup, ok := errors.AsType[*exec.Error](err); ok && lookup.Err != exec.ErrDot {
		return "", lookup.Err
	}
	return path, nil
}

// Check returns a StartError if Run would not find the command, or could not execute it.
func Check(command string) error {
	if _, err := find(command); err != nil {
		return &StartError{command, err}
	}
	return nil
}

func start(ns *Namespaces, argv, env []string) (pid int, err error) {
	path, err := find(argv[0])
	if err != nil {
		return 0, err
	}
	spawn := forkExec
	if ns != nil {
		spawn = ns.forkExec
	}
	pid, err = spawn(path, argv, env)
	if err == unix.ENOEXEC { // a script with no #! line, as execvp has it
		pid, err = spawn("/bin/sh", slices.Concat([]string{"sh", path}, argv[1:]), env)
	}
	return pid, err
}

func forkExec(path string, argv, env []string) (pid int, err error) {
	attributes := &syscall.ProcAttr{Env: env, Files: []uintptr{0, 1, 2}, Sys: &syscall.SysProcAttr{Pdeathsig: unix.SIGKILL}}
	return syscall.ForkExec(path, argv, attributes)
}

func supervise(pid int, signals *signalQueue) (syscall.WaitStatus, error) {
	for {
		var status syscall.WaitStatus
		changed, err := syscall.Wait4(pid, &status, unix.WNOHANG|unix.WUNTRACED, nil)
		switch {
		case err != nil:
			return 0, fmt.Errorf("wait for the command: %w", err)
		case changed == pid && !status.Stopped():
			return status, nil
		case changed == pid && status.StopSignal() == unix.SIGTSTP:
			// Only now may the shell have the terminal back: the command has tidied it.
			raise(unix.SIGTSTP)
			signals.catch(unix.SIGTSTP)
		}
		caught, err := signals.next()
		if err != nil {
			return 0, err
		}
		if caught.signal() != unix.SIGCHLD && !commandAlsoGot(caught, pid) {
			_ = unix.Kill(pid, caught.signal()) // fails only if it has since become another user
		}
	}
}

// commandAlsoGot reports whether the command has had the signal too. Many
// programs take a second Ctrl-C as an order to quit without cleaning up.
func commandAlsoGot(caught signalInfo, pid int) bool {
	group, _ := unix.Getpgid(pid)
	if group != unix.Getpgrp() {
		return int(caught.Sender) == pid
	}
	// The terminal signals the whole group, except that a hangup goes to a session's leader alone.
	session, _ := unix.Getsid(0)
	leaderOnly := session == os.Getpid() && (caught.signal() == unix.SIGHUP || caught.signal() == unix.SIGCONT)
	return caught.fromKernel() && !leaderOnly && caught.signal() != unix.SIGALRM || int(caught.Sender) == pid
}

func raise(s syscall.Signal) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	setDefault(s)
	_ = unix.Tgkill(os.Getpid(), unix.Gettid(), s) // cannot fail for a signal that was just seen
}

// Describe says in words how a command ended.
func Describe(status syscall.WaitStatus) string {
	if status.Signaled() {
		return "the signal " + unix.SignalName(status.Signal())
	}
	return fmt.Sprint("exit status ", status.ExitStatus())
}

// Exit ends this process the way that a command ended.
func Exit(status syscall.WaitStatus) {
	if status.Signaled() {
		_ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) // the command's core is the one to keep
		raise(status.Signal())
		os.Exit(128 + int(status.Signal())) // the first process of a container survives that
	}
	os.Exit(status.ExitStatus())
}
