package main

import (
	"fmt"
	"strings"

	"github.com/softib/softib/internal/e2e/harness"
)

func init() {
	register("softroce", "bandwidth and rate beside Linux's Soft-RoCE, both inside tools/rxe-vm", func(r *run) { softRoCE(r, "", ratioAtLeast(4)) })
	register("softroce-zero-copy", "the same with --zero-copy", func(r *run) { softRoCE(r, " --zero-copy", ratioAtLeast(15)) })
}

// versusScript takes the fabric's flags and the number of rounds.
// "versus ARGS..." runs one perftest command line on
// Soft-RoCE and on softib in turn, and prints their rows of figures in that order.
const versusScript = `
softib up%s
port=18515
versus() {
	for _ in $(seq %d); do
		port=$((port + 1))
		pair $port "$* -F -p $port -d rxe0 -x 1" "$* -F -p $port -d rxe0 -x 1 192.0.2.1"
		port=$((port + 1))
		pair $port "softib run --node node1 -- $* -F -p $port" "softib run --node node2 -- $* -F -p $port 127.0.0.1"
	done
}
`

func softRoCE(r *run, flags string, bandwidthGoal target) {
	type comparison struct {
		measure, command, unit string
		figure                 func(harness.PerftestRow) float64
		goal                   target
	}
	var comparisons []comparison
	for _, program := range bandwidthPrograms {
		comparisons = append(comparisons, comparison{fmt.Sprintf("`%s`, 64 KiB", program),
			program + " -s 65536 -n 8000 -N", "MiB/s", func(p harness.PerftestRow) float64 { return p.GiBPerSecond() * 1024 }, bandwidthGoal})
	}
	comparisons = append(comparisons, comparison{"`ib_write_bw`, 8 B",
		"ib_write_bw -s 8 -n 40000 -N", "M/s", harness.PerftestRow.MillionsPerSecond, ratioAtLeast(3)})

	var script strings.Builder
	fmt.Fprintf(&script, versusScript, flags, r.rounds)
	for _, c := range comparisons {
		fmt.Fprintln(&script, "versus", c.command)
	}
	rows := perftestInVM(r, script.String(), 2*r.rounds*len(comparisons))
	for _, c := range comparisons {
		s := r.repeat(func(s samples) {
			s.add("rxe", c.figure(rows[0]))
			s.add("softib", c.figure(rows[1]))
			rows = rows[2:]
		})
		r.report(row{c.measure + ", in rxe-vm" + flags, c.unit, s.median("softib"), "Soft-RoCE", s.median("rxe"), c.goal})
	}
}
