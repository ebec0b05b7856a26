package main

import (
	"fmt"
	"os"
	"regexp"
	"time"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/e2e/harness"
)

func init() {
	register("startup", "a private fabric around ibv_devinfo, beside ibv_devinfo alone", startup)
	register("idle", "the daemon's CPU and memory while connected QPs do nothing", idle)
}

func startup(r *run) {
	sh := harness.Machine(r)
	private := []string{harness.Softib(r), "run", "--private", "--", "ibv_devinfo"}
	sh.Run(private...) // compiles the shim
	s := r.repeat(func(s samples) {
		for range 7 {
			s.add("alone", milliseconds(func() { sh.Try("ibv_devinfo") })) // fails if there is no device
			s.add("softib", milliseconds(func() { sh.Run(private...) }))
		}
	})
	r.report(row{"`softib run --private -- ibv_devinfo`", "ms", s.median("softib"),
		"`ibv_devinfo`", s.median("alone"), excessAtMost(50)})
}

func milliseconds(f func()) float64 {
	start := time.Now()
	f()
	return time.Since(start).Seconds() * 1000
}

const idleQPs = 64

// sampleIdle measures a daemon whose programs have connected their QPs and do nothing.
func sampleIdle(r *run, shape ...string) samples {
	const writes, size = 5, 65536
	f := harness.Start(r, shape...)
	_, client := f.Pair("node1", "node2").Start(
		harness.Argv("ib_write_bw -F -q %d -n %d -s %d --wait_destroy=3600", idleQPs, writes, size)...)
	client.Await("its writes arrived", func() bool { return f.Bytes() >= idleQPs*writes*size })
	time.Sleep(time.Second) // perftest is still printing its report

	pid := f.DaemonPID()
	s := r.repeat(func(s samples) {
		const window = 2 * time.Second
		before := cpuTime(r, pid)
		time.Sleep(window)
		s.add("cpu", 100*float64(cpuTime(r, pid)-before)/float64(window))
		s.add("memory", memoryMiB(r, pid, "VmRSS"))
	})
	if client.Exited() {
		r.Fatalf("ib_write_bw did not keep its QPs")
	}
	return s
}

func idle(r *run) {
	s := sampleIdle(r)
	measure := fmt.Sprintf("Idle daemon, %d connected pairs of QPs", idleQPs)
	r.report(row{measure: measure + ": CPU", unit: "% of a core", value: s.median("cpu"), target: under(1)})
	r.report(row{measure: measure + ": resident", unit: "MiB", value: s.median("memory"), target: under(30)})
}

// cpuTime returns what all the threads of a process have used so far.
func cpuTime(r *run, pid int) time.Duration {
	const schedulerClock = 2 // as clock_getcpuclockid(3) encodes it
	var used unix.Timespec
	if err := unix.ClockGettime(int32(^pid<<3|schedulerClock), &used); err != nil {
		r.Fatalf("reading the CPU time of process %d: %v", pid, err)
	}
	return time.Duration(used.Nano())
}

// memoryMiB reads a size from a process's status, such as VmRSS.
func memoryMiB(r *run, pid int, field string) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	match := regexp.MustCompile(field + `:\s*(\d+) kB`).FindSubmatch(status)
	if match == nil {
		r.Fatalf("process %d has no %s: %v", pid, field, err)
	}
	return r.number(string(match[1])) / 1024
}
