package network

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

// drop has the switch drop the RoCE packets that meet a condition.
func drop(t *testing.T, n *harness.Network, condition string) {
	harness.Require(t, "nft")
	n.Switch.Script(`nft 'flush ruleset; add table bridge t; add chain bridge t c { type filter hook forward priority 0; }; add rule bridge t c udp dport 4791 %s counter drop'`, condition)
}

func conversations(a, b *host) []func() {
	return []func(){
		func() { pingpong(a, b, "ibv_rc_pingpong -g 1 -s 9000 -n 50") },
		func() { rping(a, b, a.IPv4, 4) },
	}
}

func streams(a, b *host) (programs []func()) {
	for _, command := range []string{"ib_write_bw -q 4", "ib_read_bw -s 200000", "ib_send_bw", "ib_atomic_bw"} {
		programs = append(programs, func() { a.Pair(b).Run(harness.Argv("%s -F -x 1 -n 20", command)...) })
	}
	return programs
}

// mpi runs a rank on each host, which mpirun reaches through a stand-in for ssh.
func mpi(t *testing.T, hosts []*host) func() {
	harness.Require(t, "mpicc", "mpirun")
	first := hosts[0]
	flags := strings.Fields(first.Script("mpicc --showme:compile; mpicc --showme:link").Stdout)
	app := harness.CompileC(t, append([]string{"../middleware/testdata/collective.c"}, flags...)...)
	var addresses, want []string
	agent := "#!/bin/sh\nhost=$1; shift\ncase $host in\n"
	for rank, h := range hosts {
		addresses = append(addresses, h.IPv4)
		agent += fmt.Sprintf("%s) exec %s softib run --fabric %s -- sh -c \"$*\";;\n", h.IPv4, strings.Join(h.Enter(), " "), h.Fabric.Name)
		want = append(want, fmt.Sprintf("rank %d of %d is correct on %s", rank, len(hosts), h.Shell.Run("cat", "/sys/class/infiniband/softib0/node_guid").Stdout))
	}
	first.Script("chmod +x %s", first.Admin.WriteFile("agent", agent+"esac\n"))
	return func() {
		const allToAll = 3 * 4096 * 8
		hosts[3].Fabric.WantBytes(allToAll, func() {
			first.Admin.Run(harness.Argv(`%s run --fabric %s -- mpirun --allow-run-as-root --host %s --bind-to none --mca mpi_yield_when_idle 1
				--mca plm_rsh_agent %s --mca plm_rsh_no_tree_spawn 1 --mca rtc ^hwloc
				--mca pml ucx --mca btl self --mca pml_ucx_tls any --mca pml_ucx_devices any -x UCX_TLS=rc_verbs,ud_verbs,self %s`,
				harness.Softib(t), first.Fabric.Name, strings.Join(addresses, ","), filepath.Join(first.Admin.Dir(), "agent"), app)...).Want(want...)
		})
	}
}

func TestMPIOnFourHosts(t *testing.T) {
	harness.Slow(t)
	mpi(t, harness.NewNetwork(t, 4, 9000).Hosts)()
}

func TestOnePercentLoss(t *testing.T) {
	harness.Slow(t)
	t.Parallel() // most of it is waiting for timeouts
	n := harness.NewNetwork(t, 4, 1500)
	for _, h := range n.Hosts {
		h.Script("ip link set eth0 gso_max_segs 1") // or the switch would drop whole datagrams, and few
	}
	const onePercent = "numgen random mod 100 0"
	a, b := n.Hosts[0], n.Hosts[1]
	// These end with a message and no farewell, so on any adapter they fail if its ACK is lost.
	drop(t, n, "udp length != 28 "+onePercent)
	for _, run := range conversations(a, b) {
		run()
	}
	drop(t, n, onePercent)
	for _, run := range append(streams(a, b), mpi(t, n.Hosts)) {
		run()
	}
	if counter(b, "hw_counters/retransmits") == 0 {
		t.Errorf("nothing was sent again:\n%s", n.Switch.Script("nft list ruleset").Stdout)
	}

	// UC cannot mend a loss, and drops just the messages that meet one.
	const messages, size = 500, 4096
	before := a.Fabric.Bytes()
	a.Pair(b).Run(harness.Argv("ib_write_bw -c UC -F -x 1 -n %d -s %d", messages, size)...)
	if got := a.Fabric.Bytes() - before; got < messages*size/2 || got >= messages*size {
		t.Errorf("UC delivered %d bytes of %d", got, messages*size)
	}
}

func TestPartitionThatHeals(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	n := harness.NewNetwork(t, 4, 9000)
	a, b := n.Hosts[0], n.Hosts[1]
	for _, run := range slices.Concat(conversations(a, b), streams(a, b), []func(){mpi(t, n.Hosts)}) {
		drop(t, n, "numgen inc mod 1000000 >= 8") // once the transfer is under way
		heal := n.Switch.Admin.Start("sh", "-c", `until nft list ruleset | grep -q 'packets [1-9]'; do sleep 0.02; done; sleep 0.2; nft flush ruleset`)
		run()
		heal.Succeed()
	}

	// One that outlasts the retries is an explained error, and the next programs start afresh.
	drop(t, n, "")
	server, client := a.Pair(b).Start(harness.Argv("ib_write_bw -F -x 1 -n 5 -u 8")...)
	if client.Wait().Want("status 12: no answer after 7 retries").Status == 0 {
		t.Errorf("the client succeeded with no network")
	}
	server.Kill()
	n.Switch.Script("nft flush ruleset")
	pingpong(a, b, "ibv_uc_pingpong -g 1 -n 5")
	pingpong(a, b, "ibv_ud_pingpong -g 1 -n 5")
	mckey(t, n.Hosts[:2])
}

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
	b.Script("tc qdisc add dev eth0 root tbf rate 200mbit burst 128k limit 100m")
	const messages = 300 // more than twice the largest socket buffer
	a.Pair(b).Run(harness.Argv("ib_write_bw -c UC -F -x 1 -n %d", messages)...)
	harness.Eventually(t, "all is sent", func() bool { return strings.Contains(b.Script("tc -s qdisc show dev eth0").Stdout, "backlog 0b") })
	if full, dropped := udp(b, "SndbufErrors"), counter(b, "counters/port_xmit_discards"); full == 0 || dropped != 0 {
		t.Errorf("the socket was full %d times, and %d packets were dropped", full, dropped)
	}
}
