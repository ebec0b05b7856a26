package harness

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// A Shell runs commands: on the machine itself, or on a node of a fabric. Its With methods return
// changed copies.
type Shell struct {
	t       T
	wrapper []string
	env     []string
	dir     string
	user    *syscall.Credential
	timeout time.Duration
	isGuest bool
}

// Machine returns a Shell outside softib, with a fresh working directory and fabrics of its own.
func Machine(t T) Shell {
	t.Helper()
	env := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "SOFTIB_") })
	s := Shell{t: t, env: env, dir: TempDir(t), timeout: Patience}
	path := buildDir(t) + ":" + searchPath()
	if testing.Testing() { // the benchmark needs perftest's own measurement
		path = perftestLaunchers(t) + ":" + path
	}
	return s.withHome(os.Getuid()).WithEnv("PATH="+path, "LC_ALL=C")
}

// nobody is the user that tests started by root drop to.
const nobody = 65534

// Unprivileged is like Machine, but its commands never run as root.
func Unprivileged(t T) Shell {
	t.Helper()
	s := Machine(t)
	if os.Getuid() != 0 {
		return s
	}
	s.user = &syscall.Credential{Uid: nobody, Gid: nobody}
	check(t, os.Chown(s.dir, nobody, nobody))
	return s.withHome(nobody).WithEnv("USER=nobody", "LOGNAME=nobody")
}

// withHome keeps programs away from the user's own files and fabrics. The home directory outlasts
// the test, and with it the compiled shim.
func (s Shell) withHome(uid int) Shell {
	s.t.Helper()
	home := filepath.Join(buildDir(s.t), fmt.Sprint("home-", uid))
	check(s.t, os.MkdirAll(home, 0o700))
	check(s.t, os.Chown(home, uid, -1))
	runtime := TempDir(s.t)
	check(s.t, os.Chmod(runtime, 0o700))
	check(s.t, os.Chown(runtime, uid, -1))
	return s.WithEnv("HOME="+home, "XDG_CACHE_HOME="+filepath.Join(home, ".cache"), "XDG_RUNTIME_DIR="+runtime)
}

// WithEnv adds NAME=VALUE variables.
func (s Shell) WithEnv(vars ...string) Shell {
	s.env = slices.Concat(s.env, vars)
	return s
}

// WithWrapper puts a command such as valgrind before every command, inside any earlier wrapper.
func (s Shell) WithWrapper(argv ...string) Shell {
	s.t.Helper()
	Require(s.t, argv[0])
	s.wrapper = slices.Concat(s.wrapper, argv)
	return s
}

// WithTimeout replaces Patience as the longest wait for a command.
func (s Shell) WithTimeout(d time.Duration) Shell {
	s.timeout = d
	return s
}

// Dir returns the working directory, which all the nodes of a fabric share.
func (s Shell) Dir() string { return s.dir }

// WriteFile makes a file in the working directory and returns its path.
func (s Shell) WriteFile(name, content string) string {
	s.t.Helper()
	path := filepath.Join(s.dir, name)
	check(s.t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(s.t, os.WriteFile(path, []byte(content), 0o644))
	return path
}

// Run runs a command, which must exit 0.
func (s Shell) Run(argv ...string) Result {
	s.t.Helper()
	return s.Start(argv...).Succeed()
}

// Try runs a command, which may fail.
func (s Shell) Try(argv ...string) Result {
	s.t.Helper()
	return s.Start(argv...).Wait()
}

// Argv splits a formatted command line at its spaces.
func Argv(format string, args ...any) []string {
	return strings.Fields(fmt.Sprintf(format, args...))
}
