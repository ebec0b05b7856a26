package network

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

const guestIPv4, guestIPv6 = "192.0.2.100", "2001:db8::100"

// guestScript runs job.1, job.2 and so on as they appear in the directory that it shares with the test.
const guestScript = `
ip address add ` + guestIPv6 + `/64 dev eth0 nodad
mkfifo /tmp/never; exec 3<>/tmp/never
echo ready
for ((n = 1; ; n++)); do
	until [[ -e job.$n ]]; do read -t 0.05 -u 3; done
	{ bash job.$n >/tmp/out.$n 2>&1; echo "status $?" >>/tmp/out.$n; cp /tmp/out.$n out.$n; : >done.$n; } &
done
`

// guest is a machine with Linux's Soft-RoCE, on the network's switch.
type guest struct {
	*testing.T
	vm   *harness.Process
	sh   harness.Shell
	jobs int
}

func startGuest(t *testing.T, n *harness.Network) *guest {
	if _, err := os.Stat("/dev/net/tun"); err != nil {
		harness.Missing(t, "%v", err)
	}
	// The kernel is fetched on first use, which takes the real network.
	if cache, _ := os.UserCacheDir(); !exists(filepath.Join(cache, "softib-test", "rxe-vm", "linux")) {
		harness.Machine(t).StartVM("--", "true").Succeed()
	}
	n.Switch.Script("ip tuntap add tap0 mode tap; ip link set tap0 master br0 up")
	g := &guest{T: t, sh: n.Switch.Admin}
	g.sh.WriteFile("script", guestScript)
	g.vm = g.sh.StartVM("--tap", "tap0", "--addr", guestIPv4+"/24", "--", "bash", "script")
	g.vm.AwaitOutput("ready")
	return g
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// start returns a function that waits for the command, and gives its output and whether it succeeded.
func (g *guest) start(command string) func() (string, bool) {
	g.jobs++
	number := g.jobs
	path := func(kind string) string { return filepath.Join(g.sh.Dir(), fmt.Sprint(kind, ".", number)) }
	if err := os.Rename(g.sh.WriteFile("next", command), path("job")); err != nil {
		g.Fatal(err)
	}
	return func() (string, bool) {
		g.vm.Await("the guest ends "+command, func() bool { return exists(path("done")) })
		text, _ := os.ReadFile(path("out"))
		return string(text), strings.HasSuffix(string(text), "status 0\n")
	}
}

// exchange is one program between softib and the guest.
type exchange struct {
	server, client string // the client's lacks the address
	tcpPort        int    // 0 for a server that listens by rdma_cm
}

func (g *guest) run(h *host, e exchange, guestServes bool, address string) {
	g.Helper()
	var theirs func() (string, bool)
	var ours *harness.Process
	if guestServes {
		theirs = g.start("timeout 100 " + e.server)
		listens := "rdma resource show cm_id | grep -q LISTEN"
		if e.tcpPort != 0 {
			listens = fmt.Sprintf("grep -q ':%04X 0*:0000 0A' /proc/net/tcp /proc/net/tcp6", e.tcpPort)
		}
		g.start("until " + listens + "; do sleep 0.1; done")()
		ours = h.Shell.Start(harness.Argv("%s %s", e.client, address)...)
	} else {
		ours = h.Shell.Start(harness.Argv("%s", e.server)...)
		if e.tcpPort != 0 {
			ours.AwaitListening(e.tcpPort)
		} else {
			h.Fabric.AwaitListener(ours, "node1", rpingPort)
		}
		theirs = g.start("timeout 100 " + e.client + " " + address)
	}
	result := ours.Wait()
	output, ok := theirs()
	output += result.Output()
	if !ok || result.Status != 0 && !result.LostRpingsRace() || strings.Contains(output, "invalid data") || strings.Contains(output, "mismatch") {
		g.Fatalf("%s, where the guest serves is %v:\n%s", e.server, guestServes, output)
	}
}

func TestSoftRoCE(t *testing.T) {
	harness.Slow(t)
	n := harness.NewNetwork(t, 1, 1500)
	h, g := n.Hosts[0], startGuest(t, n)
	port := 18000
	for _, guestServes := range []bool{true, false} {
		addresses := map[int]string{harness.IPv4GID: h.IPv4, harness.IPv6GID: h.IPv6}
		if guestServes {
			addresses = map[int]string{harness.IPv4GID: guestIPv4, harness.IPv6GID: guestIPv6}
		}
		for gid, address := range addresses {
			for _, program := range []string{
				"ibv_rc_pingpong -e -c -n 5 -s 9001 -g", "ibv_uc_pingpong -e -c -n 5 -s 2501 -g", "ibv_ud_pingpong -e -c -n 5 -s 1001 -g",
				"ib_write_bw -F -u 18 -n 8 -x", "ib_send_bw -F -u 18 -n 8 -x",
				// Without -o, each end asks its own adapter for as many reads in flight as its peer's allows.
				"ib_read_bw -F -u 18 -o 16 -n 5 -s 120001 -x", "ib_atomic_bw -F -u 18 -o 16 -n 8 -x",
			} {
				port++
				command := fmt.Sprintf("%s %d -p %d", program, gid, port)
				g.run(h, exchange{command, command, port}, guestServes, addresses[harness.IPv4GID])
			}
			g.run(h, exchange{server: "rping -s -V -C 3 -S 5000 -a " + address, client: "rping -c -V -C 3 -S 5000 -a"}, guestServes, address)
		}
	}
	if refused := counter(h, "counters/port_rcv_errors"); refused != 0 {
		t.Errorf("softib refused %d of Soft-RoCE's packets", refused)
	}
}
