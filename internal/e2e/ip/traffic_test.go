package ip

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

func TestTraffic(t *testing.T) {
	onEachNetwork(t, func(t *testing.T, n network) {
		for _, step := range []struct {
			name string
			run  func(network)
		}{
			{"capture", captureIsDecoded}, // first, while no node knows another's address
			{"tcp", tcpIsCounted},
			{"multicast", multicastFollowsSockets},
			{"routes", addedAddressesAndRoutesWork},
			{"partitions", childrenArePartitioned},
			{"loss", dataSurvivesLoss},
			{"cables", cablesAreCutAndHealed},
		} {
			t.Run(step.name, func(t *testing.T) { step.run(network{n.For(t), t, n.isRoCE, n.opensm}) })
		}
	})
}

func captureIsDecoded(n network) {
	capture := n.Shell.Start(harness.Softib(n.t), "capture", "--fabric", n.Name, "ip.pcapng")
	capture.AwaitOutput("capturing")
	n.awaitPing("node2", "-s 10000 node4-ib0")
	n.awaitPing("node2", n.linkLocal(4)+"%ib0")
	n.iperf3("node2", "node4", "node4-ib0", 1)
	capture.Signal(syscall.SIGINT)
	capture.Wait()

	frames := n.Shell.Run(harness.Argv(`tshark -n -r ip.pcapng -o ip.check_checksum:TRUE -o tcp.check_checksum:TRUE -T fields` +
		` -e frame.protocols -e _ws.col.Info -e _ws.malformed -e arp.hw.size -e ip.len -e tcp.checksum.status`)...)
	link, addressLen, mtu := "infiniband", 20, 2044
	if n.isRoCE {
		link, addressLen, mtu = "eth", 6, 9000
	}
	frames.Reject(`(?i):(arp|icmp).*malformed`, `:tcp.*\t0$`).Want(
		fmt.Sprintf(`%s\S*:arp\tWho has 198.18.0.4\? Tell 198.18.0.2\t\t%d\t`, link, addressLen),
		`:arp\t198.18.0.4 is at`, `:icmp\S*\tEcho \(ping\) reply`,
		`Neighbor Solicitation for `+n.linkLocal(4), `Neighbor Advertisement `+n.linkLocal(4), `:icmpv6\S*\tEcho \(ping\) reply`)
	if got := strings.Count(frames.Stdout, fmt.Sprintf("\t%d\t1\n", mtu)); got < 1<<19/mtu {
		n.t.Errorf("the capture has %d full TCP segments with the right checksum", got)
	}
}

func tcpIsCounted(n network) {
	const mib = 32
	n.iperf3("node1", "node3", "node3-ib0", mib)
	n.iperf3("node1", "node3", n.linkLocal(3)+"%ib0", mib)
	words, _ := strconv.Atoi(n.sh("node1", "cat /sys/class/infiniband/*/ports/1/counters/port_rcv_data").Find(`\d+`)[0])
	bytes, _ := strconv.Atoi(n.sh("node1", "cat /sys/class/net/ib0/statistics/rx_bytes").Find(`\d+`)[0])
	if min(4*words, bytes) < 2*mib<<20 {
		n.t.Errorf("the port counted %d bytes, and the interface %d", 4*words, bytes)
	}
}

func multicastFollowsSockets(n network) {
	for _, group := range []struct{ version, address, join, mgid string }{
		{"4", "239.1.2.3", "ip-add-membership", "ff12:401b:ffff::f01:203"},
		{"6", "[ff05::1:3]", "ipv6-join-group", "ff12:601b:ffff::1:3"},
	} {
		listen := func(node string) *harness.Process {
			return n.Node(node).Start(harness.Argv("socat -u UDP%s-RECV:6000,%s=%s:ib0 -", group.version, group.join, group.address)...)
		}
		if !n.isRoCE {
			first := listen("node3")
			query := "saquery -g | grep -c " + group.mgid
			n.awaitOutput("node1", query, "^1$")
			first.Kill()
			n.awaitOutput("node1", query, "^0$")
		}
		members := []*harness.Process{listen("node2"), listen("node4")}
		for _, member := range members {
			member.Await("the group's datagram came", func() bool {
				n.sh("node1", "echo hello | socat -u - UDP%s-DATAGRAM:%s:6000,so-bindtodevice=ib0", group.version, group.address)
				return member.Output() != ""
			})
			member.AwaitOutput("^hello")
			member.Kill()
		}
	}
	n.sh("node4", "echo 0 >/proc/sys/net/ipv4/icmp_echo_ignore_broadcasts")
	n.awaitPing("node1", "-b 198.18.15.255")
}

func addedAddressesAndRoutesWork(n network) {
	n.sh("node1", "ip address add 10.1.0.1/24 dev ib0; ip address add fd00::1/64 dev ib0 nodad")
	n.sh("node3", "ip address add 10.1.0.3/24 dev ib0; ip address add fd00::3/64 dev ib0 nodad")
	n.awaitPing("node1", "10.1.0.3")
	n.awaitPing("node3", "fd00::1")
	server := n.Serve("node3", 7174, harness.Argv("rping -s -a 10.1.0.3 -C 1 -V")...)
	n.sh("node1", "rping -c -a 10.1.0.3 -C 1 -V")
	server.Succeed()

	n.sh("node3", "ip address add 10.2.0.1/32 dev lo; ip address add fd02::1/128 dev lo")
	n.sh("node1", "ip route add 10.2.0.0/16 via 10.1.0.3; ip route add fd02::/64 via fd00::3")
	n.awaitPing("node1", "10.2.0.1")
	n.awaitPing("node1", "fd02::1")
}

func childrenArePartitioned(n network) {
	n.sh("node4", "ls /sys/class/net").Reject(`ib0\.`)
	if n.isRoCE {
		return
	}
	n.sh("node2", "cat /sys/class/net/ib0.8005/pkey").Want("^0x8005$")
	address := n.sh("node3", "ip -4 -br address show ib0.8005").Find(`(\S+)/`)[1]
	n.awaitPing("node1", address)
	n.awaitPing("node2", n.linkLocal(1)+"%ib0.8005")
	n.wantNoPing("node2", address) // both are limited members
	n.sh("node4", "ip route add %s dev ib0", address)
	n.wantNoPing("node4", address)
}

func dataSurvivesLoss(n network) {
	data := make([]byte, 8<<20)
	rand.NewChaCha8([32]byte{}).Read(data)
	sent := n.Shell.WriteFile("sent", string(data))
	n.Softib("fault", "add", "drop,rate=1%,class=data")
	server := n.Node("node3").Start("socat", "-u", "TCP-LISTEN:7000", "CREATE:received")
	server.AwaitListening(7000)
	n.sh("node1", "socat -u %s TCP:node3-ib0:7000", sent)
	server.Succeed()
	n.Softib("fault", "clear")
	n.Shell.Run("cmp", sent, "received")
	n.awaitOutput("node1", "cat /sys/class/infiniband/*/ports/1/counters/port_xmit_discards", "^[1-9]")
}

func cablesAreCutAndHealed(n network) {
	server := n.Node("node3").Start("socat", "-u", "TCP-LISTEN:7001", "-")
	server.AwaitListening(7001)
	client := n.Node("node1").Start("socat", "-u", "-", "TCP:node3-ib0:7001")
	fmt.Fprintln(client.Stdin, "connected")
	server.AwaitOutput("^connected")

	for _, cut := range []struct {
		ports   []string
		carrier string
	}{{[]string{"node3:1"}, "^0$"}, {[]string{"leaf2:3", "leaf2:4"}, "^1$"}} {
		for _, port := range cut.ports {
			n.setLink("down", port)
		}
		fmt.Fprintln(client.Stdin, cut.ports[0])
		n.wantNoPing("node1", "node3-ib0")
		n.awaitOutput("node3", "cat /sys/class/net/ib0/carrier", cut.carrier)
		n.awaitPing("node1", "node3") // eth0
		if strings.Contains(server.Output(), cut.ports[0]) {
			n.t.Errorf("TCP crossed the cut at %v", cut.ports)
		}
		n.setLink("up", cut.ports[0])
		server.AwaitOutput("^" + cut.ports[0])
		n.awaitPing("node4", n.linkLocal(2)+"%ib0")
	}
}

// linkLocal returns the address of nodeN's ib0. Linux sets a bit of the GUID on InfiniBand.
func (n network) linkLocal(node int) string {
	if n.isRoCE {
		return fmt.Sprintf("fe80::2:c903:0:%d1", node)
	}
	return fmt.Sprintf("fe80::202:c903:0:%d1", node)
}
