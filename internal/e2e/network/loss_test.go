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

// reliablePrograms returns a run of each program that uses RC.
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
	// Unevenly, so that no retry falls in step with it, and early, so that the shortest run meets it.
	const onePercent = "numgen inc mod 1000 { 7, 30, 118, 271, 272, 409, 566, 653, 790, 941 }" + drop
	for i, run := range reliablePrograms(t, n.Hosts) {
		if i < len(lastWords) {
			n.rules(lastWords[i]+" counter accept", onePercent)
			run()
			n.Switch.Script("nft list ruleset").Want(`packets [1-9]\d* bytes \d+ accept`)
		} else {
			n.rules(onePercent)
			run()
		}
		if n.dropped() == 0 {
			t.Errorf("program %d met no loss", i)
		}
	}
	if counter(n.Hosts[1], "hw_counters/retransmits") == 0 {
		t.Errorf("nothing was sent again")
	}
}

// lastWords match the one packet that each of the first reliablePrograms cannot do without, since its
// sender does not stay to repeat it. Nor would an adapter. The others take leave over TCP.
var lastWords = []string{
	// ibv_rc_pingpong destroys its queue pair once it has its own completions, and packets
	// for a queue pair that does not exist get no answer: see TestLastACKIsLost.
	ackOf(pingpongRounds),
	// rping's client destroys its id without waiting for the reply to its DREQ, and Linux's
	// cm_destroy_id then cancels the retries. Its server would wait for ever.
	"@th,64,8 0x64 @th,352,16 0x15", // a UD SEND, and its MAD's attribute
}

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

	// One message loses its first packet, and another its second. All of them together fit a socket's buffer.
	const messages, mtu = 40, 1024
	n.rules("numgen inc mod 100 0" + drop)
	want := delivered() + (messages-2)*3*mtu + mtu
	server, client := a.Pair(b).Start(harness.Argv("ib_write_bw -c UC -F -x 1 -n %d -s %d --wait_destroy=600", messages, 3*mtu)...)
	client.Await("all else is delivered", func() bool { return n.dropped() == 2 && delivered() == want })
	server.Kill()
	client.Kill()
}

// The kernel itself ends each partition, so that a busy machine cannot make one outlast the retries.
func TestPartitionThatHeals(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	n := newLossy(t, 4, 9000)
	a, b := n.Hosts[0], n.Hosts[1]
	for i, run := range reliablePrograms(t, n.Hosts) {
		n.rules("numgen inc mod 1000000 8 add @cut { udp dport timeout 200ms }", "udp dport @cut"+drop) // once the transfer is under way
		run()
		if n.dropped() == 0 {
			t.Errorf("program %d met no partition", i)
		}
	}

	// One that outlasts the retries is an explained error, and the next programs start afresh.
	n.rules(drop)
	server, client := a.Pair(b).Start(harness.Argv("ib_write_bw -F -x 1 -n 5 -u 8")...)
	if client.Wait().Want(`status 12 \(IBV_WC_RETRY_EXC_ERR\): no answer after 7 retries`).Status == 0 {
		t.Errorf("the client succeeded with no network")
	}
	server.Kill()
	n.rules()
	pingpong(a, b, "ibv_uc_pingpong -g 1 -n 5")
	pingpong(a, b, "ibv_ud_pingpong -g 1 -n 5")
	mckey(t, n.Hosts[:2], 10, 10)
}
