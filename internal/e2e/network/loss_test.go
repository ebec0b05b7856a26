package network

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

// lossy is a network whose switch drops RoCE packets by nftables.
type lossy struct{ *harness.Network }

func newLossy(t *testing.T, hosts, mtu int) lossy {
	harness.Require(t, "nft")
	n := lossy{harness.NewNetwork(t, hosts, mtu)}
	for _, h := range n.Hosts {
		h.Script("ip link set eth0 gso_max_segs 1") // or the switch would see datagrams, as many as timing makes them
	}
	return n
}

// rules replaces the switch's rules for RoCE packets. They may use the set "cut".
func (n lossy) rules(rules ...string) {
	text := "flush ruleset\ntable bridge t {\nset cut { type inet_service; flags dynamic, timeout; }\nchain c { type filter hook forward priority 0;\n"
	for _, rule := range rules {
		text += "udp dport 4791 " + rule + "\n"
	}
	n.Switch.Script("nft '%s}\n}'", text)
}

const drop = " counter drop"

// dropped returns how many packets the present rules have dropped.
func (n lossy) dropped() int {
	count, _ := strconv.Atoi(n.Switch.Script("nft list ruleset").Find(`packets (\d+) bytes \d+ drop`)[1])
	return count
}

// ackOf matches the ACK of a queue pair's message of that number, by the BTH's opcode and the AETH's MSN.
func ackOf(message int) string { return fmt.Sprintf("@th,64,8 17 @th,168,24 %d", message) }

const pingpongRounds = 50

// reliablePrograms returns a run of each program that uses RC, ibv_rc_pingpong first.
func reliablePrograms(t *testing.T, hosts []*host) []func() {
	a, b := hosts[0], hosts[1]
	programs := []func(){
		func() { pingpong(a, b, "ibv_rc_pingpong -g 1 -s 9000 -n %d", pingpongRounds) },
		func() { rping(a, b, a.IPv4, 4) },
	}
	for _, command := range []string{"ib_write_bw -q 4", "ib_read_bw -s 200000", "ib_send_bw", "ib_atomic_bw"} {
		programs = append(programs, func() { a.Pair(b).Run(harness.Argv("%s -F -x 1 -n 20", command)...) })
	}
	return append(programs, mpi(t, hosts))
}

func TestOnePercentLoss(t *testing.T) {
	harness.Slow(t)
	t.Parallel() // most of it is waiting for timeouts
	n := newLossy(t, 4, 1500)
	const onePercent = "numgen random mod 100 0" + drop
	programs := reliablePrograms(t, n.Hosts)
	n.rules(ackOf(pingpongRounds)+" accept", onePercent) // TestLastACKIsLost says why
	programs[0]()
	n.rules(onePercent)
	for _, run := range programs[1:] {
		run()
	}
	if n.dropped() == 0 || counter(n.Hosts[1], "hw_counters/retransmits") == 0 {
		t.Errorf("nothing was sent again, and %d packets were dropped", n.dropped())
	}
}

// ibv_rc_pingpong destroys its queue pair as soon as it has its own completions. If its last ACK is
// lost, nobody is left to answer the peer's retries. An adapter drops packets for a queue pair that
// does not exist, so there too the peer fails with status 12. The other programs take leave first.
func TestLastACKIsLost(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	n := newLossy(t, 2, 1500)
	a, b := n.Hosts[0], n.Hosts[1]
	n.rules("ip saddr " + b.IPv4 + " " + ackOf(3) + drop)
	server, client := a.Pair(b).Start(harness.Argv("ibv_rc_pingpong -g 1 -e -n 3")...)
	client.Succeed()
	server.Wait().Want(`Failed status transport retry counter exceeded \(12\)`)
	b.Fabric.Softib("why").Want("is gone: ibv_rc_pingpong")
}

// Nothing mends a loss on UC and UD. They must lose just the messages that meet one, and complete no others.
func TestOnePercentLossWithoutRetries(t *testing.T) {
	n := newLossy(t, 2, 1500)
	a, b := n.Hosts[0], n.Hosts[1]
	const hundredth = "numgen inc mod 100 99" + drop
	delivered := func() int { return int(a.Fabric.Bytes() + b.Fabric.Bytes()) }
	for _, c := range []struct {
		program       string
		size, packets int
	}{{"ibv_uc_pingpong", 2501, 3}, {"ibv_ud_pingpong", 1001, 1}} {
		n.rules(hundredth)
		pingpong(a, b, "%s -g 1 -s %d -n 10", c.program, c.size) // it ends before the first loss

		// With one message on its way at a time, the first loss leaves both ends waiting.
		n.rules(hundredth)
		want := delivered() + 99/c.packets*c.size
		server, client := a.Pair(b).Start(harness.Argv("%s -g 1 -s %d -n 100 -e", c.program, c.size)...)
		client.Await("a packet is lost", func() bool { return n.dropped() > 0 })
		if got := delivered(); got != want || server.Exited() || client.Exited() {
			t.Errorf("%s: %d bytes were delivered, want %d and both ends waiting:\n%s%s", c.program, got, want, server.Output(), client.Output())
		}
		server.Kill()
		client.Kill()
	}

	// Every 25th message loses the first of its four packets.
	const messages, size = 100, 4096
	n.rules("numgen inc mod 100 0" + drop)
	want := delivered() + (messages-messages/25)*size
	a.Pair(b).Run(harness.Argv("ib_write_bw -c UC -F -x 1 -n %d -s %d", messages, size)...)
	harness.Eventually(t, "all other messages are delivered", func() bool { return delivered() == want })
}

// The kernel itself ends each partition, so that a busy machine cannot make one outlast the retries.
func TestPartitionThatHeals(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	n := newLossy(t, 4, 9000)
	a, b := n.Hosts[0], n.Hosts[1]
	for i, run := range reliablePrograms(t, n.Hosts) {
		n.rules("numgen inc mod 1000000 8 add @cut { udp dport timeout 200ms }", "udp dport @cut"+drop) // once the transfer is under way
		if run(); n.dropped() == 0 {
			t.Errorf("program %d met no partition", i)
		}
	}

	// One that outlasts the retries is an explained error, and the next programs start afresh.
	n.rules(drop)
	server, client := a.Pair(b).Start(harness.Argv("ib_write_bw -F -x 1 -n 5 -u 8")...)
	if client.Wait().Want("status 12: no answer after 7 retries").Status == 0 {
		t.Errorf("the client succeeded with no network")
	}
	server.Kill()
	n.rules()
	pingpong(a, b, "ibv_uc_pingpong -g 1 -n 5")
	pingpong(a, b, "ibv_ud_pingpong -g 1 -n 5")
	mckey(t, n.Hosts[:2], 10, 10)
}
