package control

import (
	"encoding/json"
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/lateness"
)

func askPID(t *testing.T, c *Client) (pid int) {
	t.Helper()
	if err := c.Call(Request{Op: OpStatus}, &pid); err != nil {
		t.Fatal(err)
	}
	return pid
}

// leaveSocket makes a place look as a killed daemon leaves it.
func leaveSocket(place Place) {
	check(os.Mkdir(string(place), 0o700))
	listener := must(net.ListenUnix("unix", &net.UnixAddr{Name: place.ControlSocket()}))
	listener.SetUnlinkOnClose(false)
	listener.Close()
}

func TestDialAndStopNeedARunningFabric(t *testing.T) {
	missing, dead := newPlace(t), newPlace(t)
	leaveSocket(dead)
	for _, place := range []Place{missing, dead} {
		_, dialErr := Dial(place, false)
		_, stopErr := Stop(place)
		if !errors.Is(dialErr, ErrNotRunning) || !errors.Is(stopErr, ErrNotRunning) {
			t.Errorf("got %v and %v", dialErr, stopErr)
		}
	}
}

func TestDialRefusesAnotherVersion(t *testing.T) {
	place := scripted(t, func(_ Request, out *json.Encoder) { out.Encode(result(Hello{Version: Version + 1})) })
	if _, err := Dial(place, false); err == nil || err.Error() != OtherVersion(place).Error() {
		t.Errorf("got %v", err)
	}
}

func TestCallPassesOnProgressAndErrors(t *testing.T) {
	place := scripted(t, func(r Request, out *json.Encoder) {
		if r.Op != OpHello || !r.Hold {
			out.Encode(Reply{Error: "no such thing"})
			return
		}
		out.Encode(Reply{Progress: &Progress{Done: 1}})
		out.Encode(Reply{Progress: &Progress{Done: 2}})
		out.Encode(result(Hello{Version: Version}))
	})
	var done []int
	c := must(Open(place, Shape{}, func(p Progress) { done = append(done, p.Done) }))
	defer c.Close()
	if err := c.Call(Request{Op: OpStatus}, nil); err == nil || err.Error() != "no such thing" || !slices.Equal(done, []int{1, 2}) {
		t.Errorf("got %v, after the progress %v", err, done)
	}
}

func TestOpensAtOnceShareOneDaemon(t *testing.T) {
	place := newPlace(t)
	clients := make([]*Client, 8)
	var all sync.WaitGroup
	for i := range clients {
		all.Go(func() { clients[i] = must(Open(place, Shape{Topology: behaves}, nil)) })
	}
	all.Wait()
	for _, c := range clients {
		defer c.Close()
		if pid := askPID(t, c); pid != place.daemonPID() {
			t.Errorf("a client has daemon %d, and the place %d", pid, place.daemonPID())
		}
	}
}

func TestOpenClearsUpAfterKilledDaemons(t *testing.T) {
	place := newPlace(t)
	sibling := func(name string) Place { return Place(filepath.Join(place.parent(), name)) }
	deadPrivate, livePrivate, deadNamed := sibling(privatePrefix+"dead"), sibling(privatePrefix+"live"), sibling("named")
	open(t, livePrivate, behaves)
	for _, p := range []Place{place, deadPrivate, deadNamed} {
		leaveSocket(p)
	}
	open(t, place, behaves)
	if left := must(filepath.Glob(place.parent() + "/*")); !slices.Equal(left, []string{string(place), string(deadNamed), string(livePrivate)}) {
		t.Errorf("left %q", left)
	}
}

func TestOnlyAFabricThatAdmitsUsersLetsOthersIntoItsPlace(t *testing.T) {
	for users, want := range map[Users]os.FileMode{"": 0o700, "12345": 0o710} {
		place := newPlace(t)
		c := must(Open(place, Shape{Topology: behaves, AllowUsers: users}, nil))
		mode := must(os.Stat(string(place))).Mode().Perm()
		if _, err := unix.Getxattr(string(place), "system.posix_acl_access", nil); err != nil && users != "" {
			want = 0o711 // the file system has no access lists
		}
		if mode != want {
			t.Errorf("with the users %q, the mode is %v, want %v", users, mode, want)
		}
		c.Close()
	}
}

func TestADaemonsDeathIsExplained(t *testing.T) {
	_, err := Open(newPlace(t), Shape{Topology: crashes}, nil)
	if _, ended := errors.AsType[*EndedError](err); !ended || !strings.HasSuffix(err.Error(), "a bug in softib:\nthe last words") {
		t.Errorf("a crash gave %v", err)
	}
	c := open(t, newPlace(t), behaves)
	check(unix.Kill(askPID(t, c), unix.SIGKILL))
	if err := c.Err(); err.Error() != "fabric lab died: its daemon was killed" {
		t.Errorf("a kill gave %v", err)
	}
}

func TestStopLetsADaemonEndByItself(t *testing.T) {
	t.Parallel()
	for _, suspended := range []bool{false, true} {
		place := newPlace(t)
		pid := askPID(t, open(t, place, behaves))
		t.Cleanup(func() {
			if place.daemonPID() == pid {
				unix.Kill(pid, unix.SIGKILL)
			}
		})
		if suspended {
			check(unix.Kill(pid, unix.SIGSTOP))
		}
		if ending, err := Stop(place); err != nil || ending.Killed != nil || exists(string(place)) {
			t.Errorf("with the daemon suspended %v, got %+v, %v", suspended, ending, err)
		}
	}
}

func TestStopResumesADaemonThatWasSuspendedWhileEnding(t *testing.T) {
	t.Parallel()
	place := newPlace(t)
	open(t, place, suspends)
	if ending, err := Stop(place); err != nil || ending.Killed != nil {
		t.Errorf("got %+v, %v", ending, err)
	}
}

func TestStopKillsASilentDaemon(t *testing.T) {
	t.Parallel()
	place := newPlace(t)
	c := open(t, place, stalls)
	pid := place.daemonPID()
	ending, err := Stop(place)
	if err != nil || ending.Killed == nil || ending.Killed.PID != pid || exists(string(place)) {
		t.Fatalf("got %+v, %v; want daemon %d killed and its place removed", ending, err, pid)
	}
	<-c.Ended()
}

func TestACallGivesUpOnASilentDaemon(t *testing.T) {
	t.Parallel()
	place := newPlace(t)
	err := open(t, place, stalls).Call(Request{Op: OpStatus}, nil)
	if stalled, ok := errors.AsType[*StalledError](err); !ok || *stalled != (StalledError{"lab", place.daemonPID(), Blocked}) {
		t.Errorf("got %v, want a daemon that has stalled", err)
	}
}

func TestALateReplyIsNotTakenForTheNextCalls(t *testing.T) {
	t.Parallel()
	gaveUp := make(chan struct{})
	place := scripted(t, func(r Request, out *json.Encoder) {
		if r.Op == OpHello {
			out.Encode(result(Hello{Version: Version}))
			return
		}
		<-gaveUp
		out.Encode(result(r.Op))
	})
	c := must(Dial(place, false))
	defer c.Close()
	c.GiveUpIfBusy = true
	err := c.Call(Request{Op: OpStatus}, nil)
	close(gaveUp)
	if err == nil || !strings.Contains(err.Error(), "cannot be seen from here") {
		t.Fatalf("a daemon that holds no lock and does not answer gave %v", err)
	}
	c.GiveUpIfBusy = false
	var answered Op
	if err := c.Call(Request{Op: OpWhy}, &answered); err != nil || answered != OpWhy {
		t.Errorf("the next call got the answer to %q, %v", answered, err)
	}
}

func TestADaemonThatCannotBeSeenIsGivenLonger(t *testing.T) {
	notices := 0
	OnBusy = func(*StalledError) { notices++ }
	defer func() { OnBusy = nil }()
	s := newStallDetector(&Client{Place: newPlace(t)}, answerTimeout)
	waited := s.step()
	for s.check(false) == nil && waited < time.Hour {
		waited += s.step()
	}
	if waited != unseenTimeout || notices != 1 {
		t.Errorf("gave up after %v, with %d notices", waited, notices)
	}
}

func TestADaemonThatWaitsForACoreOrADiskIsBusy(t *testing.T) {
	for state, want := range map[lateness.State]bool{lateness.Runnable: true, lateness.Blocked: true, lateness.Asleep: false} {
		sample := sampleThreads(1, []lateness.Thread{{State: state}, {State: lateness.Asleep}})
		if sample.busy != want {
			t.Errorf("with a thread in state %d, got %+v", state, sample)
		}
	}
}
