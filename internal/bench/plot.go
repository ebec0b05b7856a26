package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/softib/softib/internal/e2e/harness"
)

func init() {
	register("plot", "redraws docs/performance.svg: bandwidth and latency against message size", plot)
}

var plotSizes = []int{8, 64, 512, 4 << 10, 16 << 10, 64 << 10, 256 << 10, 1 << 20, 4 << 20}

// A curve is one line of a chart.
type curve struct {
	title, style string
	measure      func(size int) float64
}

const (
	defaultStyle  = `lw 2 pt 7 ps 0.6 lc "#0b62a4"`
	zeroCopyStyle = `lw 2 pt 5 ps 0.6 lc "#c4510a"`
	copiesStyle   = `dt 2 pt 0 lc "#0b62a4"`
	memcpyStyle   = `dt 2 pt 0 lc "#c4510a"`
	peerStyle     = `lw 2 pt 9 ps 0.6 lc "#666666"`

	plotHead = `set terminal svg size 960,400 font "sans-serif,13" background "white" noenhanced
set multiplot layout 1,2
set logscale xy
set grid lc "#dddddd" dt 1
set xlabel "Message size"
set xrange [6:6e6]
set xtics ("8 B" 8, "512 B" 512, "4 KiB" 4096, "64 KiB" 65536, "1 MiB" 1048576)
set format y "%g"
`
)

func plot(r *run) {
	f := harness.Start(r)
	copied, shared := f.Pair("node1", "node2"), harness.Start(r, "--zero-copy").Pair("node1", "node2")
	count := func(size, most, bytes int) int { return min(most, bytes/size) }
	bandwidth := func(pair harness.Pair) func(int) float64 {
		return func(size int) float64 { // from the rate, since perftest rounds small bandwidths
			return perftest(r, pair, "ib_write_bw -s %d -n %d -N", size, count(size, 300000, 2*gib)).MillionsPerSecond() * 1e6 * float64(size) / gib
		}
	}
	latency := func(pair harness.Pair) func(int) float64 {
		return func(size int) float64 {
			return perftest(r, pair, "ib_write_lat -s %d -n %d", size, count(size, 5000, gib/4)).TypicalMicroseconds()
		}
	}
	script := plotHead + chart(r, "Bandwidth of ib_write_bw, GiB/s", "bottom right", []curve{
		{"softib", defaultStyle, bandwidth(copied)},
		{"softib --zero-copy", zeroCopyStyle, bandwidth(shared)},
		{"process_vm_readv + writev", copiesStyle, func(size int) float64 { return bareCopies(r, f.Shell, size, count(size, 50000, gib)) }},
		{"memcpy", memcpyStyle, func(size int) float64 { return memcpy(r, f.Shell, size, count(size, 1e7, 4*gib)) }},
		{"TCP on loopback", peerStyle, func(size int) float64 { return tcpBandwidth(r, f.Shell, size) }},
	}) + chart(r, "Latency of ib_write_lat, microseconds", "top left", []curve{
		{"softib", defaultStyle, latency(copied)},
		{"softib --zero-copy", zeroCopyStyle, latency(shared)},
		{"TCP on loopback", peerStyle, func(size int) float64 { return tcpLatency(r, f.Shell, size) }},
	})
	svg := f.Shell.Run("gnuplot", f.Shell.WriteFile("plot", script)).Stdout
	r.check(os.WriteFile(filepath.Join(harness.Root(r), "docs/performance.svg"), []byte(svg), 0o644))
}

// chart measures curves, and returns the gnuplot commands that draw them.
func chart(r *run, title, keyPlace string, curves []curve) string {
	var lines []string
	points := make([]string, len(curves))
	for _, c := range curves {
		lines = append(lines, fmt.Sprintf("'-' with linespoints title %q %s", c.title, c.style))
	}
	for _, size := range plotSizes {
		s := r.repeat(func(s samples) {
			for _, c := range curves {
				s.add(c.title, c.measure(size))
			}
		})
		for i, c := range curves {
			points[i] += fmt.Sprintln(size, s.median(c.title))
		}
	}
	return fmt.Sprintf("set title %q\nset key %s\nplot %s\n%se\n", title, keyPlace, strings.Join(lines, ", "), strings.Join(points, "e\n"))
}
