package install

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/softib/softib/internal/e2e/harness"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func readFile(elem ...string) string { return string(must(os.ReadFile(filepath.Join(elem...)))) }

// tool returns the path of something that scripts/test installs outside the system.
func tool(t *testing.T, path string) string {
	t.Helper()
	path = filepath.Join(must(os.UserCacheDir()), "softib-test", path)
	if _, err := os.Stat(path); err != nil {
		harness.Missing(t, "%v: scripts/test installs it", err)
	}
	return path
}

// builder keeps the caches of Go and of scripts/install.sh, and builds with the flags that they were filled with.
func builder(t *testing.T) harness.Shell {
	harness.Slow(t)
	return harness.Machine(t).WithTimeout(10*time.Minute).WithEnv("HOME="+os.Getenv("HOME"),
		"XDG_CACHE_HOME="+must(os.UserCacheDir()), "GOFLAGS=-buildvcs=false", "CGO_ENABLED=0")
}

// withoutCompilers returns the arguments of bwrap that take away the C compilers.
func withoutCompilers() (args []string) {
	for _, name := range []string{"cc", "gcc", "clang"} {
		if path, err := exec.LookPath(name); err == nil {
			args = append(args, "--ro-bind", "/dev/null", must(filepath.EvalSymlinks(path)))
		}
	}
	return append(args, "--unsetenv", "CC")
}

// newcomer is not root, has an empty and read-only home and a network of its own, and can see neither the
// checkout nor anything that other tests built. It finds softib in prefix/bin. The rest are arguments of bwrap.
func newcomer(t *testing.T, prefix string, more ...string) harness.Shell {
	user := harness.Unprivileged(t)
	bwrap := []string{"bwrap", "--unshare-user", "--unshare-net", "--unshare-pid", "--die-with-parent",
		"--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"}
	if user.Try("test", "-d", harness.Root(t)).Status == 0 {
		bwrap = append(bwrap, "--tmpfs", harness.Root(t))
	}
	bwrap = append(bwrap, "--tmpfs", "/tmp", "--ro-bind", prefix, prefix, "--tmpfs", "/home", "--remount-ro", "/home",
		"--chdir", "/home", "--clearenv", "--setenv", "HOME", "/home", "--setenv", "PATH", prefix+"/bin:/usr/bin:/bin")
	return user.WithWrapper(append(bwrap, more...)...)
}

// awaitServer is a shell command that waits for the last background job to listen on perftest's and the pingpongs' port.
const awaitServer = `until ss -Hltn sport = :18515 | grep -q .; do kill -0 $!; sleep 0.05; done`

// wantTransfer has a newcomer move checked data, with the shim that is in shimDir.
func wantTransfer(t *testing.T, user harness.Shell, shimDir string) {
	t.Helper()
	harness.Require(t, "ss", "ibv_rc_pingpong")
	user.Run("sh", "-ec", `
		test "$(id -u)" != 0
		test ! -w "$HOME"
		softib up
		softib run --node node1 -- ibv_rc_pingpong -e -c -s 16384 -n 10 &
		`+awaitServer+`
		softib run --node node2 -- ibv_rc_pingpong -e -c -s 16384 -n 10 "$(softib addr node1)"
		wait $!
		softib status --json
		softib down
		softib doctor`).
		Want(`"bytes": ?327680\b`, `^ok +shim +`+regexp.QuoteMeta(shimDir), `^ok +transfer`).Reject("invalid data")
}
