package soak

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/softib/softib/internal/daemon/control"
)

// heapAllowance covers what a daemon makes at first use and keeps: staging buffers, sysfs trees and a full log.
const heapAllowance = 4 << 20

// holdings is what an idle daemon has.
type holdings struct {
	control.Runtime
	descriptors []string // what each is open on
	mappings    []string // the files of the shared ones, which the heap's size leaves out
}

var sharedMapping = regexp.MustCompile(`(?m)^\S+ ...s \S+ \S+ \S+ +(.*)$`)

func (f *fabric) holdings(t *testing.T) holdings {
	h := holdings{Runtime: ask[control.Runtime](t, f, control.OpRuntime)}
	dir := fmt.Sprint("/proc/", ask[control.Status](t, f, control.OpStatus).PID)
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

func (h holdings) String() string {
	return fmt.Sprintf("heap %d KiB, %d shared mappings, %d descriptors, %d goroutines", h.HeapBytes>>10, len(h.mappings), len(h.descriptors), h.Goroutines)
}

func (h holdings) leaksSince(start holdings) (leaks []string) {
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
