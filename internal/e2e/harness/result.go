package harness

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
)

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

// WantStatus fails the test unless the command exited with a status.
func (r Result) WantStatus(status int) Result {
	r.t.Helper()
	if r.Status != status {
		r.t.Errorf("want status %d: %v", status, r)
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
