package strict

import (
	"strings"
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

const ownFailure = 125

var findings = map[string]string{
	"buffer_changed":          `the buffer at 0x\w+ changed while the SEND with wr_id 7 was using it`,
	"buffer_unmapped":         "memory was unmapped while the WRITE with wr_id 7 was using it",
	"receive_buffer_unmapped": "is stale: .* by munmap",
	"send_queue_overrun":      "the send queue overran: .* max_send_wr, which is 4",
	"receive_queue_overrun":   "the receive queue overran: .* max_recv_wr, which is 4",
	"cq_overrun":              "a completion queue overran: .* cqe, which is 4",
	"qp_destroyed":            "the queue pair was destroyed while the WRITE with wr_id 7 was pending",
	"region_deregistered":     `the region of lkey 0x\w+ was deregistered while the READ with wr_id 7 was pending`,
}

func TestStrictFailsWhatPassesElsewhere(t *testing.T) {
	program := compile(t, "bugs.c")
	lenient, strict := harness.Start(t).Node("node1"), harness.Start(t, "--strict").Node("node1")
	for _, name := range strings.Fields(lenient.Run(program).Stdout) {
		lenient.Run(program, name).Want("^passed$").Reject("strict")
		result := strict.Try(program, name).Want("^passed$", "^softib: --strict fails the run: .*"+findings[name])
		if result.Status != ownFailure || findings[name] == "" {
			t.Errorf("%s ended with status %d", name, result.Status)
		}
	}
	// The fabric has seen those bugs, and this run is not blamed for them.
	strict.Run(program, "blameless").Want("^passed$").Reject("^softib: ")
}

func TestStrictReadsAndCompletesLate(t *testing.T) {
	harness.Machine(t).Try(harness.Softib(t), "run", "--strict", "--", compile(t, "bugs.c"), "lateness").
		Want("^passed$", "--strict fails the run: .* changed")
}

func TestRunningFabricMustBeStrictAlready(t *testing.T) {
	harness.Start(t).Try("up", "--strict").Want("already running without --strict")
}

func TestMemlock(t *testing.T) {
	program, user := compile(t, "bugs.c"), harness.Unprivileged(t)
	run := func(flag, name string) harness.Result {
		return user.Run(harness.Softib(t), "run", flag, "--", program, name)
	}
	const refused, warning = "Cannot allocate memory", "^softib: .*hardware would refuse .*memlock limit"
	run("--private", "one_large_region").Want("^16777216 bytes: registered", warning)
	run("--private", "many_regions").Want("^2 bytes: registered", warning+" is 32 KiB")
	for _, flag := range []string{"--memlock", "--strict"} {
		run(flag, "one_large_region").Want("^16777216 bytes: "+refused, "^33554432 bytes: registered")
		run(flag, "many_regions").Want("^4096 bytes: registered", "^2 bytes: "+refused, "^3 bytes: registered")
	}
	user.Run(harness.Softib(t), "run", "--memlock", "--adapter", "mlx4", "--", program, "reregistered").Want("^1 bytes: "+refused, "^passed$")
}
