// Package network tests --netdev, between network namespaces that the tests make.
package network

import (
	"strconv"
	"strings"
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

type host = harness.NetworkHost

func twoHosts(t *testing.T, mtu int, env ...string) (a, b *host) {
	n := harness.NewNetwork(t, 2, mtu, env...)
	return n.Hosts[0], n.Hosts[1]
}

const rpingPort = 7174

func rping(server, client *host, addr string, count int) {
	listener := server.Fabric.Serve("node1", rpingPort, harness.Argv("rping -s -a %s -C %d -S 9000 -V", addr, count)...)
	client.Shell.Run(harness.Argv("rping -c -a %s -C %d -S 9000 -V", addr, count)...).Reject("mismatch")
	listener.Succeed()
}

func pingpong(server, client *host, format string, args ...any) {
	s, c := server.Pair(client).Run(harness.Argv(format+" -e -c", args...)...)
	s.Reject("invalid data")
	c.Reject("invalid data").Want("iters in")
}

// counter reads a file below the port's directory in sysfs.
func counter(h *host, path string) int {
	n, _ := strconv.Atoi(h.Shell.Run("cat", "/sys/class/infiniband/softib0/ports/1/"+path).Find(`\d+`)[0])
	return n
}

// udp reads one of the kernel's counters for UDP over IPv4.
func udp(h *host, name string) int {
	n, _ := strconv.Atoi(h.Admin.Run("nstat", "-asz", "Udp"+name).Find(name + `\s+(\d+)`)[1])
	return n
}

func TestStockProgramsCross(t *testing.T) {
	for _, c := range []struct {
		name     string
		mtu, gid int
		env      []string
	}{
		{"IPv4", 9000, harness.IPv4GID, nil},
		{"IPv6", 1500, harness.IPv6GID, nil},
		{"IPv4 without offload", 1500, harness.IPv4GID, []string{"SOFTIB_OFFLOAD=off"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			a, b := twoHosts(t, c.mtu, c.env...)
			pingpong(a, b, "ibv_rc_pingpong -g %d -s 70001 -n 20", c.gid)
			pingpong(a, b, "ibv_uc_pingpong -g %d -s 9001 -n 20", c.gid)
			pingpong(b, a, "ibv_ud_pingpong -g %d -s 1001 -n 20", c.gid)
			for _, command := range []string{"ib_write_bw -q 8", "ib_read_bw -s 300001", "ib_send_bw", "ib_atomic_bw"} {
				a.Pair(b).Run(harness.Argv("%s -F -n 20 -x %d", command, c.gid)...)
			}
			rping(a, b, map[int]string{harness.IPv4GID: a.IPv4, harness.IPv6GID: a.IPv6}[c.gid], 10)
			if got := a.Fabric.Bytes(); got < 8*20*65536 {
				t.Errorf("the server was given %d bytes", got)
			}
			if n := counter(a, "counters/port_rcv_errors") + counter(b, "counters/port_rcv_errors"); n != 0 {
				t.Errorf("%d packets were refused", n)
			}
			if packets, datagrams := counter(a, "counters/port_rcv_packets"), udp(a, "InDatagrams"); c.gid == harness.IPv4GID && (packets > 2*datagrams) != (c.env == nil) {
				t.Errorf("%d packets came in %d datagrams", packets, datagrams)
			}
		})
	}
}

func TestLinkLocalAddresses(t *testing.T) {
	a, b := twoHosts(t, 1500)
	pingpong(a, b, "ibv_rc_pingpong -g 0 -n 5")
}

func TestSameAdapterStaysOffTheNetwork(t *testing.T) {
	a := harness.NewNetwork(t, 1, 1500).Hosts[0]
	pingpong(a, a, "ibv_rc_pingpong -g 1 -n 20")
	pingpong(a, a, "ibv_ud_pingpong -g 1 -s 100 -n 20")
	rping(a, a, a.IPv4, 3)
	if sent, delivered := udp(a, "OutDatagrams"), a.Fabric.Bytes(); sent != 0 || delivered < 40*4096 {
		t.Errorf("%d bytes were delivered, and %d datagrams sent", delivered, sent)
	}
}

func TestMulticast(t *testing.T) {
	t.Parallel() // mckey sleeps for seconds
	n := newLossy(t, 3, 1500)
	n.rules("oifname port3 numgen inc mod 100 50" + drop) // the last host loses 1%, which is no matter for the others
	mckey(t, n.Hosts, 200, 200, 198)
}

// mckey has each host wait for its count of messages. The first host sends its own count.
func mckey(t *testing.T, hosts []*host, counts ...int) {
	const group = "239.1.2.3"
	var before []uint64
	var receivers []*harness.Process
	for i, h := range hosts { // the first is on the sender's own adapter
		p := h.Shell.Start(harness.Argv("stdbuf -oL mckey -m %s -b %s -C %d -S 500", group, h.IPv4, counts[i])...)
		p.AwaitOutput("receiving data transfers")
		receivers, before = append(receivers, p), append(before, h.Fabric.Bytes())
	}
	hosts[1].Script("ip maddress show eth0").Want(group)
	hosts[0].Shell.Run(harness.Argv("mckey -m %s -b %s -C %d -S 500 -s -o", group, hosts[0].IPv4, counts[0])...)
	for i, p := range receivers {
		p.Succeed().Want("data transfers complete")
		if got := hosts[i].Fabric.Bytes() - before[i]; got != uint64(counts[i])*500 {
			t.Errorf("host %d was given %d bytes, want each message once", i+1, got)
		}
	}
	harness.Eventually(t, "the group is left", func() bool { return !strings.Contains(hosts[1].Script("ip maddress show eth0").Stdout, group) })
}
