package harness

import (
	"crypto/rand"
	"encoding/json"
	"os/exec"
	"slices"
	"strings"
	"syscall"
)

// A Fabric is a softib fabric that belongs to one test.
type Fabric struct {
	// Name is the value of --fabric.
	Name string
	// Shell is the fabric's owner, on no node.
	Shell Shell
}

// Start brings up a fabric with the given SHAPE flags.
func Start(t T, shape ...string) *Fabric {
	t.Helper()
	return Machine(t).Up(shape...)
}

// Up brings up a fabric with the given SHAPE flags, as the Shell's user and with its environment.
func (s Shell) Up(shape ...string) *Fabric {
	s.t.Helper()
	f := &Fabric{Name: "e2e-" + strings.ToLower(rand.Text()[:8]), Shell: s}
	f.downWithTest()
	f.Softib(append([]string{"up"}, shape...)...)
	s.t.Cleanup(func() {
		if s.t.Failed() {
			s.t.Logf("%v", f.Try("why"))
		}
	})
	return f
}

// UpWith is like Up, with another build of softib as the daemon: that is the executable that is given "up".
func (s Shell) UpWith(softib string, shape ...string) *Fabric {
	s.t.Helper()
	f := s.WithWrapper("sh", "-c", `shift; exec "$0" "$@"`, softib).Up(shape...)
	f.Shell = s
	return f
}

// downWithTest leaves the job to a process that waits on a pipe, which closes however the test ends.
func (f *Fabric) downWithTest() {
	s := f.Shell
	s.t.Helper()
	cmd := exec.Command("sh", "-c", `read _; exec timeout 60 "$0" down --fabric "$1"`, Softib(s.t), f.Name)
	cmd.Env, cmd.SysProcAttr = s.env, &syscall.SysProcAttr{Setsid: true, Credential: s.user}
	cmd.Dir = "/"
	var said strings.Builder
	cmd.Stderr = &said
	pipe, err := cmd.StdinPipe()
	check(s.t, err)
	check(s.t, cmd.Start())
	s.t.Cleanup(func() {
		pipe.Close()
		cmd.Wait() // fails if the test has ended the fabric itself
		rejectBug(s.t, said.String())
	})
}

// rejectBug fails the test if softib has told of a panic, whatever became of the programs.
func rejectBug(t T, stderr string) {
	t.Helper()
	for line := range strings.Lines(stderr) {
		if strings.Contains(line, "a bug in softib has") {
			t.Errorf("%s", line)
			return
		}
	}
}

// For returns the same fabric for a subtest: the commands that it starts end with t, and fail t.
func (f *Fabric) For(t T) *Fabric {
	shell := f.Shell
	shell.t = t
	return &Fabric{Name: f.Name, Shell: shell}
}

// Node returns a Shell whose commands run on the named node.
func (f *Fabric) Node(name string) Shell {
	f.Shell.t.Helper()
	return f.Shell.WithWrapper(Softib(f.Shell.t), "run", "--fabric", f.Name, "--node", name, "--")
}

// Softib runs a softib command other than run on this fabric. It must exit 0.
func (f *Fabric) Softib(args ...string) Result {
	f.Shell.t.Helper()
	return f.Shell.Run(f.argv(args)...)
}

// Try is like Softib, but the command may fail.
func (f *Fabric) Try(args ...string) Result {
	f.Shell.t.Helper()
	return f.Shell.Try(f.argv(args)...)
}

func (f *Fabric) argv(args []string) []string {
	return slices.Concat([]string{Softib(f.Shell.t)}, args, []string{"--fabric", f.Name})
}

// Addr returns a node's first IP address.
func (f *Fabric) Addr(node string) string {
	f.Shell.t.Helper()
	return strings.TrimSpace(f.Softib("addr", node).Stdout)
}

// Status decodes the output of softib status --json into v.
func (f *Fabric) Status(v any) {
	f.Shell.t.Helper()
	check(f.Shell.t, json.Unmarshal([]byte(f.Softib("status", "--json").Stdout), v))
}

// DaemonPID returns the id of the process that is the fabric.
func (f *Fabric) DaemonPID() int {
	f.Shell.t.Helper()
	var status struct{ PID int }
	f.Status(&status)
	if status.PID <= 1 {
		f.Shell.t.Fatalf("softib status gives the daemon's pid as %d", status.PID)
	}
	return status.PID
}
