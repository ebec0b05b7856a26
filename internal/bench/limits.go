package main

import (
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/softib/softib/internal/e2e/harness"
)

// These measure what the machine can do without softib.

const gib = 1 << 30

// compile builds a program of testdata.
func compile(r *run, name string, libraries ...string) string {
	source := filepath.Join(harness.Root(r), "internal/bench/testdata", name+".c")
	return harness.CompileC(r, append([]string{source, "-O2"}, libraries...)...)
}

// runC compiles a program of testdata, runs it, and returns the one number that it prints.
func runC(r *run, sh harness.Shell, name string, args ...any) float64 {
	argv := []string{compile(r, name)}
	for _, arg := range args {
		argv = append(argv, fmt.Sprint(arg))
	}
	return r.number(sh.Run(argv...).Find(`\S+`)[0])
}

// bareCopies returns the GiB/s of process_vm_readv from one process and process_vm_writev to another.
func bareCopies(r *run, sh harness.Shell, size, count int) float64 {
	return runC(r, sh, "process_vm", "copy", size, count) * float64(size) / gib
}

// bareCalls returns the millions of 8-byte process_vm_readv calls a second.
func bareCalls(r *run, sh harness.Shell) float64 {
	return runC(r, sh, "process_vm", "read", 8, 400000) / 1e6
}

// memcpy returns one core's GiB/s.
func memcpy(r *run, sh harness.Shell, size, count int) float64 {
	return runC(r, sh, "memcpy", size, count) * float64(size) / gib
}

// fileWrites returns the GiB/s of filling a new file, which it then removes.
func fileWrites(r *run, path string, size int) float64 {
	file, err := os.Create(path)
	defer os.Remove(path)
	defer file.Close()
	chunk, began := make([]byte, 1<<20), time.Now()
	for left := size; left > 0 && err == nil; left -= len(chunk) {
		_, err = file.Write(chunk)
	}
	r.check(err)
	return float64(size) / gib / time.Since(began).Seconds()
}

func qperf(r *run, sh harness.Shell, test string, size int) harness.Result {
	port := harness.FreePort(r)
	server := sh.Start(harness.Argv("qperf -lp %d", port)...)
	server.AwaitListening(port)
	defer server.Succeed()
	return sh.Run(harness.Argv("qperf -lp %d -t 1 -uu -m %d 127.0.0.1 %s quit", port, size, test)...)
}

// tcpLatency returns half a round trip on loopback, in microseconds.
func tcpLatency(r *run, sh harness.Shell, size int) float64 {
	return qperfMicroseconds(r, qperf(r, sh, "tcp_lat", size))
}

// tcpBandwidth returns the GiB/s of loopback.
func tcpBandwidth(r *run, sh harness.Shell, size int) float64 {
	return qperfGiBPerSecond(r, qperf(r, sh, "tcp_bw", size))
}

func qperfMicroseconds(r *run, output harness.Result) float64 {
	return r.number(output.Find(`latency\s+=\s+(\S+) ns`)[1]) / 1000
}

func qperfGiBPerSecond(r *run, output harness.Result) float64 {
	return r.number(output.Find(`bw\s+=\s+(\S+) bytes/sec`)[1]) / gib
}
