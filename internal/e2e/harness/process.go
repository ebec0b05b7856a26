package harness

import (
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A Process is a running command. It and its children are killed when the test ends.
type Process struct {
	// Stdin is the command's standard input, which Wait closes.
	Stdin io.WriteCloser

	t              T
	shell          Shell
	cmd            *exec.Cmd
	line           string
	timeout        time.Duration
	stdout, stderr transcript
	exited         chan struct{}
}

// Start starts a command. If the program is not installed it calls Missing.
func (s Shell) Start(argv ...string) *Process {
	s.t.Helper()
	Require(s.t, argv[0])
	full := slices.Concat(s.wrapper, argv)
	cmd := &exec.Cmd{Path: locate(s.t, full[0]), Args: full}
	p := &Process{t: s.t, shell: s, cmd: cmd, line: strings.Join(argv, " "), timeout: s.timeout, exited: make(chan struct{})}
	cmd.Env, cmd.Dir, cmd.Stdout, cmd.Stderr = s.env, s.dir, &p.stdout, &p.stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: unix.SIGKILL, Credential: s.user}
	cmd.WaitDelay = 10 * time.Second // a child that outlives the command may hold its output open
	var err error
	p.Stdin, err = cmd.StdinPipe()
	check(s.t, err)
	check(s.t, cmd.Start())
	go func() {
		cmd.Wait() // Result reports the status
		close(p.exited)
	}()
	s.t.Cleanup(func() {
		p.Kill()
		rejectBug(s.t, p.stderr.String())
		if s.t.Failed() {
			logResult(p.result())
		}
	})
	return p
}

// PID returns the first process's id: on a node, that of softib run.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Exited reports whether the command has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Signal signals the command and its children.
func (p *Process) Signal(sig syscall.Signal) {
	if !p.Exited() {
		unix.Kill(-p.PID(), sig)
	}
}

// Kill ends the command and its children with SIGKILL, and waits for it.
func (p *Process) Kill() {
	p.Signal(unix.SIGKILL)
	<-p.exited
}

// Output returns the standard output so far, followed by the standard error.
func (p *Process) Output() string { return p.stdout.String() + untangle(p.stderr.String()) }

// Await waits until done reports true, and fails the test if the command ends first.
func (p *Process) Await(what string, done func() bool) {
	p.t.Helper()
	within(p.t, p.timeout, what, func() bool {
		p.t.Helper()
		exited := p.Exited()
		if done() {
			return true
		}
		if exited {
			p.t.Fatalf("%s ended before %s", p.line, what)
		}
		return false
	})
}

// AwaitOutput waits for output that matches a regular expression, and returns the submatches.
func (p *Process) AwaitOutput(pattern string) (match []string) {
	p.t.Helper()
	re := compile(pattern)
	p.Await(fmt.Sprintf("it printed %q", pattern), func() bool {
		match = re.FindStringSubmatch(p.Output())
		return match != nil
	})
	return match
}

// Wait closes the command's standard input and waits for it to end.
func (p *Process) Wait() Result {
	p.t.Helper()
	p.Stdin.Close()
	select {
	case <-p.exited:
	case <-time.After(p.timeout):
		p.t.Fatalf("%s still runs after %v", p.line, p.timeout)
	}
	return p.result()
}

// Succeed is like Wait, but the command must exit 0, or be an rping that has lost the race of its own ending.
func (p *Process) Succeed() Result {
	p.t.Helper()
	r := p.Wait()
	if r.Status != 0 && !r.LostRpingsRace() {
		p.t.Fatalf("%s ended with status %d", p.line, r.Status)
	}
	return r
}

func (p *Process) result() Result {
	state := p.cmd.ProcessState
	status := state.ExitCode()
	if wait := state.Sys().(syscall.WaitStatus); wait.Signaled() {
		status = 128 + int(wait.Signal())
	}
	return Result{t: p.t, line: p.line, Stdout: p.stdout.String(), Stderr: untangle(p.stderr.String()), Status: status, State: state}
}

// A transcript collects output that a test reads while it is being written.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (s *transcript) Write(b []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(b)
}

func (s *transcript) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}
