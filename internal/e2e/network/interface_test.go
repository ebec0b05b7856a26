package network

import (
	"regexp"
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

func TestAdapterFollowsItsInterface(t *testing.T) {
	a, b := twoHosts(t, 1500)
	events := a.Shell.Start("stdbuf", "-oL", "ibv_asyncwatch")
	events.AwaitOutput("async event FD")
	after := func(change, want string) {
		t.Helper()
		a.Script("%s", change)
		harness.Eventually(t, "ibv_devinfo shows "+want, func() bool {
			return regexp.MustCompile(want).MatchString(a.Shell.Run("ibv_devinfo", "-v").Stdout)
		})
	}
	after("true", `(?s)active_mtu:\s+1024 .*Ethernet.*GID\[  0\]:\s+fe80::.*GID\[  1\]:\s+::ffff:192.0.2.1, RoCE v2\s+GID\[  2\]:\s+2001:db8::1,`)
	a.Shell.Run("rdma", "link").Want("netdev eth0")
	a.Shell.Run("ip", "-brief", "address").Want("eth0").Reject("ib0")

	after("ip address add 198.51.100.1/24 dev eth0", `GID\[  3\]:\s+::ffff:198.51.100.1,`)
	events.AwaitOutput("IBV_EVENT_GID_CHANGE")
	rping(a, b, "198.51.100.1", 2)
	after("ip address del 2001:db8::1/64 dev eth0", `192.0.2.1, RoCE v2\s+GID\[  3\]:\s+::ffff:198.51.100.1,`)
	after("ip link set eth0 mtu 4191", `active_mtu:\s+2048 `)
	after("ip link set eth0 mtu 4192", `active_mtu:\s+4096 `)
	after("ip link set eth0 mtu 1500 down", `PORT_DOWN`)
	events.AwaitOutput("IBV_EVENT_PORT_ERR")
	after("ip link set eth0 up", `PORT_ACTIVE`)
	pingpong(a, b, "ibv_rc_pingpong -g 1 -n 2")

	server, client := a.Pair(b).Start(harness.Argv("ibv_rc_pingpong -g 1 -m 4096 -e")...)
	client.AwaitOutput("a packet of 4096 bytes is above the MTU of node1 port 1, 1024")
	server.Kill()
	after("ip link del eth0", `PORT_DOWN`)
	a.Fabric.Softib("why").Want("eth0: the interface is gone")
}

func TestRefusalsSayWhatToDo(t *testing.T) {
	a := harness.NewNetwork(t, 1, 1500).Hosts[0]
	a.Script("ip link add bare type veth peer name other")
	for flags, want := range map[string]string{
		"--netdev eth0":                         "UDP port 4791 is taken on eth0.*--fabric.*rdma_rxe",
		"--netdev bare":                         "bare has no IP address.*ip address add",
		"--netdev eth7":                         `no network interface "eth7"; this machine has lo, .*eth0`,
		"--netdev lo --link-layer ib":           "cannot go with",
		"--netdev lo --topology star:2":         "cannot go with",
		"--netdev lo --fabric " + a.Fabric.Name: "already running with --netdev eth0",
	} {
		if r := a.User.Try(harness.Argv("%s run %s -- true", harness.Softib(t), flags)...).Want(want); r.Status != 125 {
			t.Errorf("%s: status %d, want 125", flags, r.Status)
		}
	}
}

func TestCaptureShowsBothDirections(t *testing.T) {
	a, b := twoHosts(t, 1500)
	capture := a.User.Start(harness.Softib(t), "capture", "--fabric", a.Fabric.Name, "both.pcapng")
	capture.AwaitOutput("capturing")
	rping(a, b, a.IPv6, 1)
	a.Fabric.Softib("down")
	capture.Succeed()
	a.User.Run("tshark", "-r", "both.pcapng").Reject("(?i)malformed").
		Want("2001:db8::2 +. 2001:db8::1 .*ReadyToUse", "2001:db8::1 +. 2001:db8::2 .*ConnectReply", "Read Response Middle")
}
