package main

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
)

// A run is one group being measured. It is the harness.T of that group.
type run struct {
	name     string
	rounds   int
	failed   bool
	cleanups []func()
}

// do calls measure and then its cleanups, each on a goroutine that Fatalf can end.
func (r *run) do(measure func(*run)) {
	r.cleanups = []func(){func() { measure(r) }}
	for len(r.cleanups) > 0 {
		last := len(r.cleanups) - 1
		step := r.cleanups[last]
		r.cleanups = r.cleanups[:last]
		done := make(chan struct{})
		go func() {
			defer close(done)
			step()
		}()
		<-done
	}
}

func (r *run) Helper()          {}
func (r *run) Cleanup(f func()) { r.cleanups = append(r.cleanups, f) }
func (r *run) Failed() bool     { return r.failed }

func (r *run) Logf(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "bench %s: %s\n", r.name, fmt.Sprintf(format, args...))
}

func (r *run) Errorf(format string, args ...any) {
	r.Logf(format, args...)
	r.failed = true
}

func (r *run) Fatalf(format string, args ...any) {
	r.Errorf(format, args...)
	runtime.Goexit()
}

func (r *run) check(err error) {
	if err != nil {
		r.Fatalf("%v", err)
	}
}

// Skipf fails the group: a table with rows missing must not pass for a whole one.
func (r *run) Skipf(format string, args ...any) { r.Fatalf(format, args...) }

// samples holds repeated measurements by name.
type samples map[string][]float64

func (s samples) add(name string, value float64) { s[name] = append(s[name], value) }

func (s samples) median(name string) float64 {
	sorted := slices.Sorted(slices.Values(s[name]))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// repeat calls round once for each round. A round measures softib and its peers in turn, so that a
// change in the machine's load falls on both.
func (r *run) repeat(round func(samples)) samples {
	s := samples{}
	for range r.rounds {
		round(s)
	}
	return s
}

func (r *run) number(text string) float64 {
	value, err := strconv.ParseFloat(text, 64)
	r.check(err)
	return value
}
