package node_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/softib/softib/internal/daemon/control"
	"github.com/softib/softib/internal/e2e/harness"
)

func TestRDMAToolShowsDevicesAndLinks(t *testing.T) {
	node := harness.Unprivileged(t).Up().Node("node2")
	guid := node.Run("cat", "/sys/class/infiniband/softib0/node_guid").Find(".+")[0]
	node.Run("rdma", "-d", "dev").Want("^0: softib0: node_type ca .*node_guid "+guid, "caps: <.*AUTO_PATH_MIG")
	node.Run("rdma", "link").Want("^link softib0/1 subnet_prefix fe80:0000:0000:0000 lid 2 .* state ACTIVE physical_state LINK_UP netdev ib0")
	node.Run("rdma", "system").Want("copy-on-fork on")
	node.Run("rdma", "resource").Want("softib0: pd 0 cq 0 qp 0 .*mr 0 ctx 0 srq 0")
	node.Run("rdma", "statistic", "qp", "show").Reject(".")
	node.Try("rdma", "dev", "set", "softib0", "name", "other").Want("not permitted")
	harness.Start(t, "--link-layer", "roce").Node("node1").Run("rdma", "link", "show", "softib0/1").
		Want("^link softib0/1 state ACTIVE physical_state LINK_UP netdev ib0")
}

func TestRDMAToolShowsAProgramsObjects(t *testing.T) {
	f := harness.Start(t)
	node, tcp := f.Node("node1"), harness.FreePort(t)
	server := node.Start(harness.Argv("ibv_srq_pingpong -q 25 -r 100 -s 1000 -p %d", tcp)...)
	server.AwaitListening(tcp)

	const owner = ` pid \d+ comm ibv_srq_pingpon`
	show := func(args ...string) harness.Result {
		return node.Run(append([]string{"rdma", "resource", "show"}, args...)...)
	}
	node.Run("rdma", "resource").Want("softib0: pd 1 cq 1 qp 25 .*mr 1 ctx 1 srq 1")
	pd := show("pd").Find(`^dev softib0 pdn (\d+) users 27 ctxn \d+` + owner)[1]
	show("mr").Want(`rkey 0x\w+ lkey 0x\w+ mrlen 1000 pdn ` + pd + owner)
	show("cq").Want(`cqe \d+ users 50 .*` + owner)
	show("srq").Want(`type BASIC lqpn \d+-\d+ pdn ` + pd + " pid ") // iproute2 6.1 garbles the name here
	show("ctx").Want(owner)
	qp := show("qp").Find(`\A(link softib0/1 lqpn (\d+) rqpn 0 type RC state INIT .* pdn ` + pd + owner + `.*\n){25}\z`)[2]
	show("qp", "link", "softib0/1", "lqpn", qp).Want(`\A.* lqpn ` + qp + ` .*\n\z`)
	f.Node("node2").Run("rdma", "resource", "show", "qp").Reject("lqpn")
	f.Softib("status").Want("^node1 .* ctx 1 pd 1 mr 1 cq 1 qp 25 srq 1$", `^\d+ +ibv_srq_pingpon\w* +node1$`)
}

func TestCountersCountTraffic(t *testing.T) {
	f := harness.Start(t)
	const messages, size = 10, 2500
	f.Pair("node1", "node2").Run(harness.Argv("ibv_rc_pingpong -m 1024 -s %d -n %d", size, messages)...)

	node := f.Node("node1")
	counters := node.Run("sh", "-c", "cd "+port+"; grep . hw_counters/* counters/*")
	for name, want := range map[string]int{
		"send_first_pkts": messages, "send_middle_pkts": messages, "send_last_pkts": messages,
		"send_last_bytes": messages * (size - 2*1024), "send_only_pkts": 0,
	} {
		counters.Want(fmt.Sprintf("(?i)^hw_counters/rcvd_rc_%s:%d$", name, want))
	}
	received := counters.Find(`^counters/port_rcv_packets:([1-9]\d+)$`)[1]
	node.Run("rdma", "statistic").Want(`^link softib0/1 sent_pkts \d+ rcvd_pkts ` + received + " .*retry_exceeded_err 0")
}

func TestConnectionManagerIsShown(t *testing.T) {
	f := harness.Start(t)
	node := f.Node("node1")
	node.Run("cat", "/sys/class/misc/rdma_cm/abi_version").Want("^4$")
	server := node.Start(harness.Argv("rping -s -P -a 0.0.0.0 -p 7174")...)
	server.Await("it listens", func() bool {
		var status control.Status
		f.Status(&status)
		return status.Nodes[0].CMIDs == 1 && slices.Equal(status.Nodes[0].Listeners, []string{"0.0.0.0:7174"})
	})
	node.Run("rdma", "resource").Want("cm_id 1 ")
	node.Run("rdma", "resource", "show", "cm_id").Want(`state LISTEN ps TCP pid \d+ comm rping src-addr 0.0.0.0:7174`)

	f.Node("node2").Run(harness.Argv("rping -c -a %s -p 7174 -C 1", f.Addr("node1"))...)
	node.Run("sh", "-c", "cd "+port+"; grep . cm_*/*").
		Want("^cm_rx_msgs/req:[1-9]", "^cm_tx_msgs/rep:[1-9]", "^cm_tx_msgs/req:0$", "^cm_tx_retries/lap:0$", "^cm_rx_duplicates/sidr_req:0$")
}
