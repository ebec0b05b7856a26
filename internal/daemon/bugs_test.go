package daemon

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/softib/softib/internal/cluster"
	"github.com/softib/softib/internal/daemon/control"
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/why"
)

func TestPanicsAreRecordedWithTheirStackAndLoggedAFewTimes(t *testing.T) {
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	defer func(was *os.File) { os.Stderr = was }(os.Stderr)
	os.Stderr = log

	l := loop.NewVirtual()
	d := &daemon{fabric: &fabricState{cluster: &cluster.Cluster{Fabric: fabric.New(l, fabric.InfiniBand)}}}
	l.OnPanic, d.fabric.log().OnBug = d.recordPanic, d.announceBug
	for range 2 * loggedBugs {
		l.After(time.Second, func() { panic("a timer's bug") })
	}
	l.Advance(time.Second)
	bugs, entries := d.fabric.log().Bugs(), d.fabric.log().Entries()
	if bugs.Count != 2*loggedBugs || !strings.Contains(bugs.Latest.Text, "a timer's bug") || !strings.Contains(entries[len(entries)-1].Text, "bugs_test.go") {
		t.Errorf("recorded %v and %q", bugs, entries)
	}
	if text, _ := os.ReadFile(log.Name()); strings.Count(string(text), control.RecoveredPanicPrefix) != loggedBugs || strings.Count(string(text), "\n") != loggedBugs {
		t.Errorf("logged %s", text)
	}

	// This fabric has no registry, so asking for its programs panics.
	c := &client{daemon: d}
	if _, err := c.performSafely(control.Request{Op: control.OpPrograms}); err == nil || !strings.Contains(err.Error(), "a bug in softib") {
		t.Errorf("a request that panics ended with %v", err)
	}
}

func TestAPanicOutsideTheLoopFailsOnlyItsRequest(t *testing.T) {
	d := runDaemon(t, "lab", pair)
	d.poller.Do(func() { d.fabric.log().OnBug = nil }) // it would print the stack
	c := &client{daemon: d.daemon}
	_, err := c.finishSafely(func() (any, error) { panic("a check's bug") })
	var bugs why.Bugs
	d.starter.do(control.Request{Op: control.OpBugs}, &bugs)
	if err == nil || bugs.Count != 1 || !strings.Contains(bugs.Latest.Text, "a check's bug") {
		t.Errorf("the request ended with %v, and the daemon has %+v", err, bugs)
	}
}
