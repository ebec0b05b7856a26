package connections

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

var rping = exchange{port: 7174, server: "rping -s -C 3 -v -V -S 1000", client: "rping -c -a $A -C 3 -v -V -S 1000",
	want: "ping data: rdma-ping-2: ", bytes: 6000}

// examples are librdmacm's own programs.
var examples = map[string]exchange{
	"rping":        rping,
	"rping own QP": {port: 7174, server: "rping -s -a $A -C 3 -V -q", client: "rping -c -a $A -C 3 -v -V -q", want: "rdma-ping-2", bytes: 384},
	"ucmatose":     {port: 7471, server: "ucmatose -c 4", client: "ucmatose -s $A -c 4", want: "return status 0", bytes: 8000},
	"ucmatose options": {port: 7471, server: "ucmatose -m -P ib -t 8", client: "ucmatose -s $A -m -P ib -t 8 -a 16",
		want: "return status 0", bytes: 2000},
	"udaddy":       {port: 7174, server: "udaddy -c 2", client: "udaddy -s $A -c 2", want: "return status 0", bytes: 4000},
	"rdma_client":  {port: 7471, server: "rdma_server", client: "rdma_client -s $A", want: "rdma_client: end 0", bytes: 32},
	"rdma_xclient": {port: 7471, server: "rdma_xserver", client: "rdma_xclient -s $A", want: "end 0", bytes: 16},
	"rstream": {port: 7471, server: "rstream -S 65536 -C 10 -I 1 -T v", client: "rstream -s $A -S 65536 -C 10 -I 1 -T v",
		want: "custom +64k", bytes: 20 << 16},
	"rstream blocking": {port: 7471, server: "rstream -S 4096 -C 10 -I 1 -T v -T b", client: "rstream -s $A -S 4096 -C 10 -I 1 -T v -T b",
		want: "custom +4k", bytes: 20 << 12},
	"riostream": {port: 7471, server: "riostream -S 4096 -C 10 -I 1", client: "riostream -s $A -S 4096 -C 10 -I 1",
		want: "custom +4k", bytes: 20 << 12},
	"cmtime": {port: 7471, server: "cmtime -c 50", client: "cmtime -s $A -c 50", want: `(?m)^destroy`, persists: true},
}

func TestExamples(t *testing.T) {
	for name, e := range examples {
		t.Run(name, func(t *testing.T) {
			onBothLinkLayers(t, func(_ *testing.T, f *harness.Fabric) { e.run(f).Reject("(?i)error|fail") })
		})
	}
}

func TestExamplesOfTheNewestLibrary(t *testing.T) {
	harness.Slow(t)
	bin := filepath.Join(harness.NewRDMACore(t), "bin")
	onBothLinkLayers(t, func(t *testing.T, f *harness.Fabric) {
		// This rping's event thread polls and then reads. If the main thread destroys the id in between, and with
		// it the client's DISCONNECTED event, the read blocks for ever, on Linux too. So await only the server's exit.
		f.WantBytes(rping.bytes, func() {
			server := f.Serve("node1", rping.port, argv("%s/%s", bin, rping.server)...)
			client := f.Node("node2").Start(argv("stdbuf -oL %s/%s", bin, strings.Replace(rping.client, "$A", f.Addr("node1"), 1))...)
			client.AwaitOutput(rping.want)
			server.Succeed().Want("DISCONNECT EVENT")
			client.Kill()
		})
		for _, name := range []string{"ucmatose", "ucmatose options", "udaddy", "rdma_client", "rstream"} {
			e := examples[name]
			e.server, e.client = bin+"/"+e.server, bin+"/"+e.client
			e.run(f)
		}
	})
}

func TestAddressFamilies(t *testing.T) {
	onBothLinkLayers(t, func(t *testing.T, f *harness.Fabric) {
		gid := strings.TrimSpace(f.Node("node1").Run("cat", "/sys/class/infiniband/softib0/ports/1/gids/0").Stdout)
		ipv6 := rping
		ipv6.server, ipv6.client = rping.server+" -a ::", strings.Replace(rping.client, "$A", gid+"%1", 1)
		ipv6.run(f)
		if isRoCE(t) {
			return
		}
		for program, port := range map[string]int{"ucmatose": 7471, "udaddy": 7174} {
			exchange{port: port, server: program + " -f gid -b " + gid, client: program + " -f gid -s " + gid,
				want: "return status 0", bytes: 2000}.run(f)
		}
	})
}

// A server and a client on one node reach each other by every name of "here".
func TestLocalhostAndTheMachinesAddresses(t *testing.T) {
	addresses := []string{"127.0.0.1"}
	list, err := net.InterfaceAddrs()
	if err != nil {
		t.Fatal(err)
	}
	for _, a := range list {
		if ip := a.(*net.IPNet).IP; ip.IsGlobalUnicast() || ip.Equal(net.IPv6loopback) {
			addresses = append(addresses, ip.String())
		}
	}
	onBothLinkLayers(t, func(t *testing.T, f *harness.Fabric) {
		for _, address := range addresses {
			f.WantBytes(128, func() {
				server := f.Serve("node3", 7174, "rping", "-s", "-a", address, "-C", "1", "-V")
				f.Node("node3").Run("rping", "-c", "-a", address, "-C", "1", "-v", "-V").Want("rdma-ping-0")
				server.Succeed()
			})
			if ip := net.ParseIP(address); !ip.IsLoopback() && ip.To4() != nil {
				// Such a listener has its node's address, which it can hand to other nodes.
				remote := rping
				remote.server += " -a " + address
				remote.run(f)
			}
		}
	})
}

func TestFailuresAreExplained(t *testing.T) {
	onBothLinkLayers(t, func(t *testing.T, f *harness.Fabric) {
		node := f.Node("node2")
		node.Try("rping", "-c", "-a", f.Addr("node1")).
			Want("RDMA_CM_EVENT_REJECTED, error 8", "softib: .*nothing listens there")
		node.Try("rping", "-c", "-a", "198.51.100.7").
			Want("RDMA_CM_EVENT_ADDR_ERROR, error -19", `softib: .*198\.51\.100\.7:7174: no adapter leads to that address`)
		node.Try("rping", "-s", "-a", f.Addr("node1")).
			Want("Cannot assign requested address", "that is the address of node1.* and this program runs on node2")
	})
}

func TestRcopy(t *testing.T) {
	content := make([]byte, 3<<20+17)
	rand.NewChaCha8([32]byte{}).Read(content)
	onBothLinkLayers(t, func(t *testing.T, f *harness.Fabric) {
		source, copied := f.Shell.WriteFile("source", string(content)), filepath.Join(f.Shell.Dir(), "copy")
		exchange{port: 7427, server: "rcopy", client: "rcopy " + source + " $A:" + copied,
			want: "done", bytes: uint64(len(content)), persists: true}.run(f)
		if got, err := os.ReadFile(copied); err != nil || string(got) != string(content) {
			t.Errorf("the copy has %d bytes and differs from the source (%v)", len(got), err)
		}
	})
}

func TestUdpong(t *testing.T) {
	onBothLinkLayers(t, func(t *testing.T, f *harness.Fabric) {
		port := harness.FreePort(t) // datagram rsockets introduce themselves over real UDP
		server := f.Node("node1").Start(argv("udpong -b %s -p %d -T b", f.Addr("node1"), port)...)
		server.Await("its UDP port was bound", func() bool {
			table, _ := os.ReadFile("/proc/net/udp")
			return strings.Contains(string(table), fmt.Sprintf(":%04X ", port))
		})
		client := argv("udpong -s %s -p %d -S 1000 -C 1000 -T e -T b", f.Addr("node1"), port)
		if isRoCE(t) {
			// ds_add_qp_dest in librdmacm makes an address handle with no GRH. On every RoCE adapter
			// rdma_check_ah_attr in Linux refuses that, so udpong cannot work there.
			f.Node("node2").Try(client...).Want("rconnect: ", "softib: .*the address has no GRH")
			return
		}
		// The first few messages go over UDP, while the ends learn of each other's QP.
		f.WantBytes(100*1000, func() { f.Node("node2").Run(client...).Want("custom +1000 +2k") })
	})
}

func TestMckey(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	for _, layer := range harness.LinkLayers {
		t.Run(layer, func(t *testing.T) {
			t.Parallel() // mckey sleeps for 3 s
			harness.Start(t, "--link-layer", layer).Mckey("node1", "node2", "node3")
		})
	}
}

func TestUnderOpenSM(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	f := harness.Start(t, "--sm", "none")
	f.Node("node8").StartOpenSM().AwaitOutput("SUBNET UP")
	rping.run(f)
	f.Mckey("node1", "node2", "node3")
}

func TestCountersInSysfs(t *testing.T) {
	onBothLinkLayers(t, func(t *testing.T, f *harness.Fabric) {
		rping.run(f)
		for node, want := range map[string]string{"node1": "0 1 1 1 0 0", "node2": "1 0 0 0 1 0"} {
			read := "cd /sys/class/infiniband/softib0/ports/1 && echo $(cat cm_tx_msgs/req cm_rx_msgs/req " +
				"cm_tx_msgs/rep cm_rx_msgs/rtu cm_rx_msgs/rep cm_tx_retries/req)"
			f.Node(node).Run("sh", "-c", read).Want("^" + want + "\n")
		}
	})
}
