package network

import (
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

// The kernel's own account of a stopped receiver's socket shows how much was on the way.
func TestSenderFitsADefaultSocketBuffer(t *testing.T) {
	const defaultBuffer = 2 * 212992
	a, b := twoHosts(t, 9000, "SOFTIB_OFFLOAD=off")
	_, client := a.Pair(b).Start(harness.Argv("ib_write_bw -F -x 1 -q 4 -u 24 -s 1048576 --run_infinitely")...)
	daemon := a.Fabric.DaemonPID()
	client.Await("data flows", func() bool { return a.Fabric.Bytes() > 1<<22 })
	if err := syscall.Kill(daemon, syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	defer syscall.Kill(daemon, syscall.SIGCONT)
	sent := -1
	client.Await("the sender waits", func() bool {
		before := sent
		sent = counter(b, "counters/port_xmit_packets")
		return sent == before
	})
	if held, _ := strconv.Atoi(a.Script("ss -4Huan sport = 4791").Find(`UNCONN +(\d+)`)[1]); held > defaultBuffer {
		t.Errorf("the receiver's socket holds %d bytes, and a default one takes %d", held, defaultBuffer)
	}
}

func TestSlowLinkLosesNothing(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	a, b := twoHosts(t, 9000)
	const shape = "tc qdisc replace dev eth0 root handle 1: tbf rate %s burst 128k limit 100m"
	const messages = 300     // more than twice the largest socket buffer
	b.Script(shape, "1mbit") // less than the busiest machine sends
	server, client := a.Pair(b).Start(harness.Argv("ib_write_bw -c UC -F -x 1 -n %d", messages)...)
	client.Await("the socket is full", func() bool { return udp(b, "SndbufErrors") > 0 })
	b.Script(shape, "200mbit")
	client.Succeed()
	server.Succeed()
	harness.Eventually(t, "all is sent", func() bool { return strings.Contains(b.Script("tc -s qdisc show dev eth0").Stdout, "backlog 0b") })
	if dropped := counter(b, "counters/port_xmit_discards"); dropped != 0 {
		t.Errorf("%d packets were dropped", dropped)
	}
}
