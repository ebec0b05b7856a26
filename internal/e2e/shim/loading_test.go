package shim

import (
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

// dlerror itself uses the heap, and glibc 2.31's crashes if that leads to a dlsym.
func TestWrappersThatRunEarlyLeaveDlerrorAlone(t *testing.T) {
	library := harness.CompileC(t, "testdata/early.c", "-shared", "-fPIC")
	harness.Start(t).Node("node1").Run("sh", "-c", `LD_PRELOAD=$LD_PRELOAD:$0 exec ibv_devinfo`, library).
		Want("undefined symbol: absent", "PORT_ACTIVE")
}

const jemalloc, tcmalloc = "libjemalloc.so.2", "libtcmalloc_minimal.so.4"

// A library that a program links comes after the shim, as the server's does here, and starts before it.
func TestProgramsWithOtherAllocators(t *testing.T) {
	for _, library := range []string{jemalloc, tcmalloc} {
		pair := harness.Start(t).Pair("node1", "node2")
		pair.Server = pair.Server.WithWrapper("sh", "-c", `LD_PRELOAD=$LD_PRELOAD:$0 exec "$@"`, library)
		pair.Client = pair.Client.WithEnv("LD_PRELOAD=" + library)
		server, client := pair.Run(harness.Argv("ibv_rc_pingpong -c -e -n 10 -s 100000")...)
		server.Want("^10 iters").Reject("invalid data", "cannot be preloaded", "^softib: ")
		client.Want("^10 iters").Reject("cannot be preloaded", "^softib: ")
	}
}

func TestALibraryThatHidesMmapIsNamed(t *testing.T) {
	library := harness.CompileC(t, "testdata/own_mmap.c", "-shared", "-fPIC", "-ldl")
	harness.Start(t).Node("node1").WithEnv("LD_PRELOAD=" + library).Try("ibv_rc_pingpong").
		Want("^softib: " + library + " has its own mmap.* put it last in LD_PRELOAD")
}

func TestEachComplaintIsMadeOnce(t *testing.T) {
	harness.Start(t).Node("node1").Run(harness.CompileC(t, "testdata/complaints.c")).
		Want(`\Asoftib: fopen cannot open .*\nsoftib: libc's fts cannot see .*\n\z`)
}
