package harness

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/softib/softib/internal/daemon/control"
)

// heapAllowance covers what a daemon makes at first use and keeps: staging buffers, sysfs trees and a full log.
const heapAllowance = 4 << 20

// Holdings is what an idle daemon has.
type Holdings struct {
	control.Runtime
	descriptors []string // what each is open on
	mappings    []string // the files of the shared ones, which the heap's size leaves out
}

var sharedMapping = regexp.MustCompile(`(?m)^\S+ ...s \S+ \S+ \S+ +(.*)$`)

// Holdings looks into the fabric's daemon.
func (f *Fabric) Holdings() (h Holdings) {
	t := f.Shell.t
	t.Helper()
	daemon, err := control.Dial(f.place(), false)
	check(t, err)
	defer daemon.Close()
	var status control.Status
	check(t, daemon.Call(control.Request{Op: control.OpStatus}, &status))
	check(t, daemon.Call(control.Request{Op: control.OpRuntime}, &h.Runtime))
	dir := fmt.Sprint("/proc/", status.PID)
	links, _ := filepath.Glob(dir + "/fd/*") // the pattern is well formed
	for _, link := range links {
		if target, err := os.Readlink(link); err == nil { // or it has just been closed
			h.descriptors = append(h.descriptors, target)
		}
	}
	maps, err := os.ReadFile(dir + "/maps")
	if err != nil || len(h.descriptors) == 0 {
		t.Fatalf("cannot see the daemon in %s: %v", dir, err)
	}
	for _, match := range sharedMapping.FindAllStringSubmatch(string(maps), -1) {
		h.mappings = append(h.mappings, match[1])
	}
	return h
}

// place returns the directory of a fabric that admits no other user.
func (f *Fabric) place() control.Place {
	for _, variable := range slices.Backward(f.Shell.env) {
		if dir, ok := strings.CutPrefix(variable, "XDG_RUNTIME_DIR="); ok {
			return control.Place(filepath.Join(dir, "softib", f.Name))
		}
	}
	return ""
}

// WantNoLeakSince waits until the daemon holds no more than it did, and otherwise fails the test with what has grown.
func (f *Fabric) WantNoLeakSince(start Holdings) {
	t := f.Shell.t
	t.Helper()
	var leaks []string
	defer func() {
		for _, leak := range leaks {
			t.Errorf("%s", leak)
		}
	}()
	Eventually(t, "the daemon holds no more than before", func() bool {
		leaks = f.Holdings().leaksSince(start)
		return len(leaks) == 0
	})
}

func (h Holdings) String() string {
	return fmt.Sprintf("heap %d KiB, %d shared mappings, %d descriptors, %d goroutines", h.HeapBytes>>10, len(h.mappings), len(h.descriptors), h.Goroutines)
}

func (h Holdings) leaksSince(start Holdings) (leaks []string) {
	if h.HeapBytes > start.HeapBytes+heapAllowance {
		leaks = append(leaks, fmt.Sprintf("the heap has grown from %d to %d bytes", start.HeapBytes, h.HeapBytes))
	}
	if h.Goroutines > start.Goroutines {
		leaks = append(leaks, fmt.Sprintf("%d goroutines have become %d:\n%s", start.Goroutines, h.Goroutines, h.Stacks))
	}
	grown := func(what string, before, now []string) {
		if len(now) > len(before) {
			leaks = append(leaks, fmt.Sprintf("%d %s have become %d: %s", len(before), what, len(now), strings.Join(now, ", ")))
		}
	}
	grown("descriptors", start.descriptors, h.descriptors)
	grown("shared mappings", start.mappings, h.mappings)
	return leaks
}
