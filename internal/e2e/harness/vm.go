package harness

import (
	"os"
	"path/filepath"
	"testing"
	"time"
)

// vmLifetime bounds a whole run of tools/rxe-vm, which may have to fetch its kernel or its QEMU first.
const vmLifetime = 30 * time.Minute

// guestPrelude starts every script of InVM.
const guestPrelude = `set -eu
export PATH=$PWD:$PATH HOME=$PWD XDG_CACHE_HOME=$PWD/.cache LC_ALL=C

# pair PORT 'SERVER' 'CLIENT' starts the client once the TCP port listens, and prints its output.
pair() {
	$2 >/tmp/server.log 2>&1 &
	local server=$!
	until grep -qs ":$(printf %04X "$1") 0*:0000 0A" /proc/net/tcp /proc/net/tcp6; do
		kill -0 $server || { cat /tmp/server.log; return 1; }
		sleep 0.1
	done
	$3 && wait $server || { cat /tmp/server.log; return 1; }
}
`

// InVM runs a bash script, which must succeed, as root in tools/rxe-vm: a Linux guest with Yama and
// the Soft-RoCE device rxe0 on 192.0.2.1. The script finds softib, the given programs under their
// base names, and the function pair.
func InVM(t T, script string, programs ...string) Result {
	t.Helper()
	s := Machine(t)
	// The guest's /tmp hides all but the working directory.
	for _, program := range append(programs, Softib(t)) {
		check(t, os.Link(program, filepath.Join(s.dir, filepath.Base(program))))
	}
	// Compile the shim out here, where the CPU is not emulated.
	s.WithEnv("XDG_CACHE_HOME="+filepath.Join(s.dir, ".cache")).Run(Softib(t), "run", "--private", "--", "true")
	s.WriteFile("script", guestPrelude+script)
	return s.StartVM("--", "bash", "script").Succeed()
}

// StartVM starts tools/rxe-vm with these arguments. The guest shares the working directory.
func (s Shell) StartVM(args ...string) *Process {
	s.t.Helper()
	if testing.Testing() { // the guest's /tmp hides the original
		s.Run("bash", "-c", `mkdir -p perftest && cp -a "$0"/{launch,clock.so,ib_*} perftest`, perftestLaunchers(s.t))
		s = s.WithEnv("PATH=" + filepath.Join(s.dir, "perftest") + ":" + searchPath())
	}
	return s.WithEnv("XDG_CACHE_HOME=" + toolCache(s.t)).WithTimeout(vmLifetime).
		Start(append([]string{vmTool(s.t)}, args...)...)
}

// vmTool returns the path of tools/rxe-vm, and calls Missing unless what it needs is installed.
func vmTool(t T) string {
	t.Helper()
	Require(t, "busybox", "cpio", "depmod", "rdma", "xz", "zstd")
	return filepath.Join(Root(t), "tools", "rxe-vm")
}
