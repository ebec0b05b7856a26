package session

import (
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/abi"
	"github.com/softib/softib/internal/e2e/harness"
	"github.com/softib/softib/internal/quota/quotatest"
	"github.com/softib/softib/internal/why"
)

func (d *daemon) wantEntry(t *testing.T, text string) {
	t.Helper()
	if entries := d.entries(); !slices.ContainsFunc(entries, func(e why.Entry) bool { return strings.Contains(e.Text, text) }) {
		t.Errorf("the log lacks %q: %v", text, entries)
	}
}

func TestAFullHeapRefusesNewFiles(t *testing.T) {
	d := startDaemon(t)
	var free func()
	d.Poller.Do(func() { free = quotatest.FillHeap(t) })
	if output, _ := command(t, d.path, "./program", "basics").CombinedOutput(); !strings.Contains(string(output), "fd >= 0 (Cannot allocate memory)") {
		t.Errorf("the program printed %q", output)
	}
	d.wantEntry(t, "has used its 16 MiB for objects")
	d.Poller.Do(free)
	d.run(t, "./program", "basics")
}

func TestTooLongAWriteIsRefused(t *testing.T) {
	d := startDaemon(t)
	d.run(t, "./program", "long_write")
	d.wantEntry(t, "a write of 67108865 bytes is past the limit")
}

func TestThreadsPastTheLimitOfCallsWaitTheirTurn(t *testing.T) {
	d := startDaemon(t)
	cmd := command(t, d.path, "./program", "crowd")
	input, err := cmd.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	startWaiting(t, cmd)
	// While the loop is held, no call is answered. The program reads a line before it starts its threads,
	// and closes its input once all have begun.
	d.Poller.Do(func() {
		for _, err := input.Write([]byte("\n")); err == nil; _, err = input.Write([]byte("\n")) {
			time.Sleep(time.Millisecond)
		}
	})
	if err := cmd.Wait(); err != nil {
		t.Error(err)
	}
}

// asUser runs f on a thread whose sockets get that user's credentials. Files are still reached as root.
func asUser(t *testing.T, uid uintptr, f func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	const keep = ^uintptr(0)
	if _, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, keep, uid, keep); errno != 0 {
		t.Fatal(errno)
	}
	defer unix.RawSyscall(unix.SYS_SETRESUID, keep, 0, keep)
	_ = unix.Setfsuid(0) // it reports no failure
	f()
}

// A session's memory is that of its socket's creator, so a user must not get one by a socket that another user made.
func TestAUserCannotPassOffAnotherUsersSocket(t *testing.T) {
	if os.Geteuid() != 0 {
		harness.Missing(t, "it takes root to be several users")
	}
	const owner, admitted, otherAdmitted = 0, 64101, 64102
	p := &fakeShim{T: t, daemon: startDaemon(t)}
	defer func() {
		for _, fd := range p.fds {
			unix.Close(fd)
		}
	}()
	var connectSocket int
	asUser(t, admitted, func() { connectSocket = p.enter(version) })
	for _, creator := range []uintptr{owner, otherAdmitted, admitted} {
		var session int
		asUser(t, creator, func() { session = p.branch(connectSocket, opSession, "here\x00impostor") })
		wantError, wantPrograms := unix.EACCES, 0
		if creator == admitted {
			wantError, wantPrograms = 0, 1
		}
		g, programs := abi.Decode[greeting](p.receive(session)), 0
		if p.daemon.Poller.Do(func() { programs = len(p.daemon.Programs.List()) }); unix.Errno(g.error) != wantError || programs != wantPrograms {
			t.Errorf("a socket of user %d got error %d, and there are %d sessions", creator, g.error, programs)
		}
	}
	p.daemon.wantEntry(t, "a program of user 0 cannot use a connection that user 64101 made")
}

func TestTheDaemonRefusesAShimThatIgnoresItsVersion(t *testing.T) {
	p := &fakeShim{T: t, daemon: startDaemon(t)}
	connectSocket := p.enter(version + 1)
	answer := p.receive(connectSocket)
	for _, fd := range p.fds {
		unix.Close(fd)
	}
	if len(answer) != 0 {
		t.Errorf("the daemon sent %q, and should have hung up", answer)
	}
	p.daemon.wantEntry(t, "shim speaks protocol")
}
