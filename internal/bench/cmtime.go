package main

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/softib/softib/internal/e2e/harness"
)

func init() {
	register("cmtime", "the time for 1,000 and 10,000 rdma_cm connections", connectionScaling)
	register("cmtime-softroce", "the connection rate beside Linux's Soft-RoCE, both inside tools/rxe-vm", connectionRate)
}

var cmtimeStep = regexp.MustCompile(`(?m)^[a-z ]+: +([0-9.]+) `)

// cmtimeSeconds adds up the steps in cmtime's table, from creating the ids to destroying them.
func cmtimeSeconds(r *run, output string) (seconds float64) {
	steps := cmtimeStep.FindAllStringSubmatch(output, -1)
	if len(steps) != 7 || strings.Contains(output, "error") || strings.Contains(output, "failure") {
		r.Fatalf("cmtime did not make all its connections:\n%s", output)
	}
	for _, step := range steps {
		seconds += r.number(step[1]) / 1000
	}
	return seconds
}

var newCmtimeStep = regexp.MustCompile(`(?m)^(?:full connect|disconnect|destroy id|destroy qp) +\d+ +(\d+)`)

// connectionScaling uses the newest rdma-core's cmtime. Debian's opens two completion
// channels for each connection, which for 10,000 is more descriptors than many machines allow.
func connectionScaling(r *run) {
	cmtime := filepath.Join(harness.NewRDMACore(r), "bin", "cmtime")
	f := harness.Start(r)
	a, b := f.Addr("node1"), f.Addr("node2")
	s := r.repeat(func(s samples) {
		for _, count := range []string{"1000", "10000"} {
			port := harness.FreePort(r)
			server := f.Node("node1").Start(harness.Argv("%s -L -b %s -C %[2]s -p %d -c %s", cmtime, a, port, count)...)
			server.AwaitListening(port)
			client := f.Node("node2").Run(harness.Argv("%s -b %s -C %s -p %d -c %s", cmtime, b, a, port, count)...)
			server.Succeed()
			var seconds float64
			for _, step := range newCmtimeStep.FindAllStringSubmatch(client.Stdout, 4) { // the table with QPs
				seconds += r.number(step[1]) / 1e6
			}
			s.add(count, seconds)
		}
	})
	r.report(row{"`cmtime`, 10,000 connections", "s", s.median("10000"), "1,000 connections", s.median("1000"), ratioAtMost(12)})
}

// cmtimeScript takes the number of rounds, and prints cmtime's output on Soft-RoCE and on softib in turn.
const cmtimeScript = `
ulimit -n 16384
softib up
cmtime >/dev/null &
softib run --node node1 -- cmtime >/dev/null &
settle() {
	until [ "$("$@" res show cm_id | grep -c .)" = 1 ]; do sleep 0.2; done
}
for _ in $(seq %d); do
	settle rdma
	settle softib run --node node1 -- rdma
	cmtime -s 192.0.2.1 -c 1000 2>&1
	echo END
	settle rdma
	softib run --node node2 -- cmtime -s "$(softib addr node1)" -c 1000 2>&1
	echo END
done
`

func connectionRate(r *run) {
	outputs := strings.Split(harness.InVM(r, fmt.Sprintf(cmtimeScript, r.rounds)).Stdout, "END")
	if len(outputs) != 2*r.rounds+1 {
		r.Fatalf("the guest ran cmtime %d times, want %d", len(outputs)-1, 2*r.rounds)
	}
	s := r.repeat(func(s samples) {
		s.add("rxe", 1000/cmtimeSeconds(r, outputs[0]))
		s.add("softib", 1000/cmtimeSeconds(r, outputs[1]))
		outputs = outputs[2:]
	})
	r.report(row{"`cmtime`, 1,000 connections, in rxe-vm", "connections/s", s.median("softib"), "Soft-RoCE", s.median("rxe"), ratioAtLeast(1)})
}
