package zerocopy

import (
	"strings"
	"testing"

	"github.com/softib/softib/internal/daemon/control"
	"github.com/softib/softib/internal/e2e/harness"
)

func compile(t *testing.T) string {
	const rig = "../verbs/testdata/cases/"
	return harness.CompileC(t, "testdata/hazards.c", rig+"cases.c", rig+"side.c", rig+"traffic.c", "-O1", "-libverbs")
}

// An ordinary user usually has no userfaultfd to hold other threads with, and root has.
func TestHazards(t *testing.T) {
	program := compile(t)
	for _, name := range strings.Fields(harness.Machine(t).Run(program).Stdout) {
		t.Run(name, func(t *testing.T) {
			harness.Unprivileged(t).Up("--zero-copy").Node("node1").Run(program, name).Want("^passed$")
		})
	}
	harness.Start(t, "--zero-copy").Node("node1").Run(program, "other_threads_writing").Want("^passed$")
}

func TestStockProgramsGoBySharedPages(t *testing.T) {
	f := harness.Unprivileged(t).Up("--zero-copy")
	for _, line := range []string{"ibv_rc_pingpong -c -s 65536", "ib_write_bw -F", "ib_read_bw -F", "ib_write_lat -F"} {
		server, client := f.Pair("node1", "node2").Run(harness.Argv("%s -n 200", line)...)
		server.Reject("invalid data", "^softib: ")
		client.Reject("^softib: ")
	}
	var status control.Status
	f.Status(&status)
	if m := status.Memory; status.Bytes == 0 || m.Shared < 2*status.Bytes || m.ProcessVM+m.ProcMem > status.Bytes/10 {
		t.Errorf("%d bytes were delivered, and memory was reached thus: %+v", status.Bytes, m)
	}
	f.Softib("status").Want(`MiB read or written in shared pages, .* by copy`)
}

// UCX has threads, memory hooks and a registration cache.
func TestUCX(t *testing.T) {
	harness.Slow(t)
	f := harness.Start(t, "--zero-copy")
	pair := f.Pair("node1", "node2")
	const transports = "UCX_TLS=rc_verbs,ud_verbs"
	pair.Server, pair.Client = pair.Server.WithEnv(transports), pair.Client.WithEnv(transports)
	f.WantBytes(100<<16, func() {
		_, client := pair.Run(harness.Argv("ucx_perftest -t tag_bw -s 65536 -n 100 -w 5")...)
		client.Want("Final: +100 ").Reject("UCX +(WARN|ERROR)")
	})
}
