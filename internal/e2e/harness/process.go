package harness

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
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

// A Result is what a command left. A test that fails logs the Results of its commands, the latest first.
type Result struct {
	Stdout, Stderr string
	Status         int // as a shell gives it: 128+N after signal N
	State          *os.ProcessState

	t    T
	line string
}

// LostRpingsRace reports whether rping did all its work, and then closed its event channel under the thread that reads it.
// That thread exits with -1 if it runs before the main thread has returned: see cm_thread and main in rping.c.
func (r Result) LostRpingsRace() bool {
	return r.Status == 255 && strings.Contains(r.line, "rping") && strings.Contains(r.Stderr, "rdma_get_cm_event: Bad file descriptor") &&
		!r.Has(`failed: |connect error|data mismatch|cma event `)
}

// Output returns the standard output followed by the standard error.
func (r Result) Output() string { return r.Stdout + r.Stderr }

// Has reports whether the output matches a regular expression.
func (r Result) Has(pattern string) bool { return compile(pattern).MatchString(r.Output()) }

// Want fails the test unless the output matches every regular expression.
func (r Result) Want(patterns ...string) Result {
	r.t.Helper()
	for _, pattern := range patterns {
		if !compile(pattern).MatchString(r.Output()) {
			r.t.Errorf("%s printed nothing that matches %q", r.line, pattern)
		}
	}
	return r
}

// Reject fails the test if the output matches any of the regular expressions.
func (r Result) Reject(patterns ...string) Result {
	r.t.Helper()
	// Whether this warning comes depends on the machine's limit, and on who runs the tests.
	output := compile(`^softib: .*hardware would refuse .*memlock limit.*\n`).ReplaceAllString(r.Output(), "")
	for _, pattern := range patterns {
		if compile(pattern).MatchString(output) {
			r.t.Errorf("%s printed something that matches %q", r.line, pattern)
		}
	}
	return r
}

// Find returns the submatches of a regular expression, which must match the output.
func (r Result) Find(pattern string) []string {
	r.t.Helper()
	match := compile(pattern).FindStringSubmatch(r.Output())
	if match == nil {
		r.t.Fatalf("%s printed nothing that matches %q", r.line, pattern)
	}
	return match
}

func (r Result) String() string {
	return fmt.Sprintf("$ %s  (status %d)\n%s%s", r.line, r.Status, abridge(r.Stdout), abridge(r.Stderr))
}

// logged counts, for each failed test, the successful commands that it has logged.
var logged sync.Map

// logResult leaves out all but a test's latest successes: one that polls has run hundreds of commands.
func logResult(r Result) {
	const mostSuccesses = 8
	if r.Status == 0 {
		count, _ := logged.LoadOrStore(r.t, new(atomic.Int64))
		if strings.Contains(r.line, " status --json ") || count.(*atomic.Int64).Add(1) > mostSuccesses {
			return
		}
	}
	r.t.Logf("%v", r)
}

func abridge(text string) string {
	const keep = 1500
	if len(text) <= 2*keep {
		return text
	}
	return text[:keep] + "\n[...]\n" + text[len(text)-keep:]
}

var interruption = compile(`^(.+)(softib: \S+ (qp \w+ )?\(.*, pid \d+\): .*\n)`)

// untangle moves the daemon's explanations out of the lines that a program was writing piece by piece.
func untangle(stderr string) string {
	return interruption.ReplaceAllString(stderr, "$2$1")
}

// compile makes ^ and $ match at every line.
func compile(pattern string) *regexp.Regexp { return regexp.MustCompile("(?m)" + pattern) }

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
