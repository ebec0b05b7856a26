package guest

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

// These checks have Linux at one end, and softib's own CM, SA client and IPoIB at the other.

func init() {
	register("IPWithANode", func(t *testing.T, r rig) { r.eachWay(t, checkIP) })
	register("ConnectedModeWithANode", checkConnectedModeWithANode)
	register("ProgramsWithANode", func(t *testing.T, r rig) {
		r.runEachWay(t, "ibv_rc_pingpong -e -n 20 -s 9000", "ibv_ud_pingpong -e -n 20 -s 1024", "ib_write_bw -F -n 20 -s 65536")
	})
	register("RpingWithANode", func(t *testing.T, r rig) {
		r.eachWay(t, func(_ *testing.T, p peers) { p.rping("0.0.0.0", p.server.addr) })
	})
	register("MckeyWithANode", func(t *testing.T, r rig) { r.eachWay(t, checkMckey) })
}

// A peer is a guest or an ordinary node.
type peer struct {
	harness.Shell
	addr, linkLocal string
}

// peers are the two ends of a program.
type peers struct {
	*harness.Fabric
	t              *testing.T
	server, client peer
}

func peerOn(f *harness.Fabric, s harness.Shell, node string) peer {
	return peer{s, f.Addr(node), fmt.Sprintf("fe80::202:c903:0:%s1%%ib0", strings.TrimPrefix(node, "node"))}
}

// eachWay runs a check with the first guest as the server, and then with the ordinary node.
func (r rig) eachWay(t *testing.T, run func(*testing.T, peers)) {
	for _, server := range []string{"guest", "node"} {
		t.Run(server+"Serves", func(t *testing.T) {
			f := r.For(t)
			p := peers{f, t, peerOn(f, r.a.For(t).Shell, r.a.Node), peerOn(f, f.Node(plainNode), plainNode)}
			if server == "node" {
				p.server, p.client = p.client, p.server
			}
			p.client.awaitPing("%s", p.server.addr)
			run(t, p)
		})
	}
}

// awaitPing repeats a ping, since a new path loses all but three fragments. ping compares the data that come back.
func (p peer) awaitPing(format string, args ...any) {
	p.Run("sh", "-c", "until ping -c 1 -W 2 -p 5a17 "+fmt.Sprintf(format, args...)+"; do sleep 0.2; done").Reject("wrong data|BAD CHECKSUM")
}

func checkIP(t *testing.T, p peers) {
	const size, repeats = 10000, 8
	for _, to := range []string{p.server.addr, p.server.linkLocal} {
		p.WantLinkBytes(2*size, func() { p.client.awaitPing("-s %d %s", size, to) })
	}
	data := slices.Repeat(harness.WitnessPattern(1), repeats)
	file, port := p.Shell.WriteFile("tcp-data", string(data)), harness.FreePort(t)
	p.WantLinkBytes(uint64(len(data)), func() {
		server := p.server.Start("sh", "-c", fmt.Sprintf("socat -u TCP-LISTEN:%d - | sha256sum", port))
		server.AwaitListening(port)
		p.client.Run("socat", "-u", "OPEN:"+file, fmt.Sprintf("TCP:%s:%d", p.server.addr, port))
		server.Succeed().Want(fmt.Sprintf("^%x ", sha256.Sum256(data)))
	})
}

// The node's link address does not offer connected mode, so Linux sends it datagrams, and learns the lower MTU.
func checkConnectedModeWithANode(t *testing.T, r rig) {
	r.a.Tolerate(`will cause multicast packet drops`, `too long to send, dropping`)
	r.a.Script("echo connected > /sys/class/net/ib0/mode; ip link set ib0 mtu 65520")
	defer r.a.Script(`echo datagram > /sys/class/net/ib0/mode; ip link set ib0 mtu 2044; ip route flush cache; ip -6 route flush cache`)
	r.eachWay(t, checkIP)
}

// witnessed returns the peers with every byte of their programs checked.
func (p peers) witnessed() peers {
	pattern := p.Shell.WriteFile("pattern", string(harness.WitnessPattern(2)))
	p.server.Shell, p.client.Shell = p.server.WithWitness(pattern), p.client.WithWitness(pattern)
	return p
}

// wantDelivered runs a witnessed job, all of whose bytes must cross the fabric and be right.
func (p peers) wantDelivered(start func() (server, client *harness.Process)) {
	p.t.Helper()
	before := p.LinkBytes()
	server, client := start()
	client.Succeed().Reject("invalid data")
	server.Succeed().Reject("invalid data")
	posted, checked := harness.Witnessed(server, client)
	crossed := p.LinkBytes() - before
	if checked == 0 || checked != posted || crossed < uint64(checked) {
		p.t.Errorf("%d bytes were posted, %d were checked and %d crossed the fabric", posted, checked, crossed)
	}
}

// runEachWay runs programs that are called as a harness.Pair's are.
func (r rig) runEachWay(t *testing.T, lines ...string) {
	r.eachWay(t, func(t *testing.T, p peers) {
		w := p.witnessed()
		for _, line := range lines {
			t.Log(line)
			p.wantDelivered(func() (server, client *harness.Process) {
				return harness.Pair{Server: w.server.Shell, Client: w.client.Shell, Addr: p.server.addr}.Start(strings.Fields(line)...)
			})
		}
	})
}

// awaitListener waits until a server listens on an rdma_cm port.
func (p peers) awaitListener(server *harness.Process, port int) {
	server.Await(fmt.Sprintf("rdma_cm port %d listened", port), func() bool {
		return p.server.Run("rdma", "resource", "show", "cm_id").Has(fmt.Sprintf(`LISTEN.*:%d\b`, port))
	})
}

const rpings, rpingSize = 3, 5000

func (p peers) startRping(s peer, format string, args ...any) *harness.Process {
	return s.Start(harness.Argv("stdbuf -oL rping -v -V -C %d -S %d %s", rpings, rpingSize, fmt.Sprintf(format, args...))...)
}

// wantRpings does not ask for statuses, since rping closes its event channel while its own thread still uses that.
func (p peers) wantRpings(ends ...*harness.Process) {
	for _, end := range ends {
		end.Wait().Want(fmt.Sprintf("ping data: rdma-ping-%d:", rpings-1)).Reject("data mismatch")
	}
}

func (p peers) rping(bound, addr string) {
	port := harness.FreePort(p.t)
	p.WantLinkBytes(2*rpings*rpingSize, func() {
		server := p.startRping(p.server, "-s -a %s -p %d", bound, port)
		p.awaitListener(server, port)
		p.wantRpings(p.startRping(p.client, "-c -a %s -p %d", addr, port), server)
	})
}

func checkMckey(_ *testing.T, p peers) {
	w := p.witnessed()
	p.wantDelivered(func() (server, client *harness.Process) {
		server = w.server.Start(harness.Argv("stdbuf -oL mckey -m 239.1.1.1 -b %s", p.server.addr)...)
		server.AwaitOutput("joined dgid: ff12:4001:ffff::f01:101 ")
		return server, w.client.Start(harness.Argv("mckey -s -o -m 239.1.1.1 -b %s", p.client.addr)...)
	})
}
