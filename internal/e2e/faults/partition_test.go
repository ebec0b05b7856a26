package faults

import (
	"fmt"
	"regexp"
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

// onEachKindOfNode runs a test on four default nodes and on four with namespaces, with both link layers.
func onEachKindOfNode(t *testing.T, test func(t *testing.T, f *harness.Fabric)) {
	for _, layer := range harness.LinkLayers {
		for _, hasNamespaces := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s,namespaces=%t", layer, hasNamespaces), func(t *testing.T) {
				t.Parallel()
				shape := harness.Argv("--topology star:4 --link-layer %s --namespaces=%t", layer, hasNamespaces)
				test(t, harness.Start(t, shape...))
			})
		}
	}
}

func rpingClient(f *harness.Fabric, server string, port int) []string {
	return harness.Argv("rping -c -V -C 3 -a %s -p %d", f.Addr(server), port)
}

// rping makes a connection by rdma_cm, and must move data over it.
func rping(f *harness.Fabric, client, server string, port int) {
	p := f.Serve(server, port, harness.Argv("rping -s -p %d", port)...)
	f.WantLinkBytes(3*2*64, func() { f.Node(client).Run(rpingClient(f, server, port)...) })
	p.Kill()
}

func TestPartitionsAndPeersCutRDMABetweenTheirNodesOnly(t *testing.T) {
	harness.Require(t, "rping")
	onEachKindOfNode(t, func(t *testing.T, f *harness.Fabric) {
		port := 7000
		for rule, spared := range map[string][][2]string{
			"partition,node=node1+node2":            {{"node2", "node1"}, {"node4", "node3"}},
			"partition,node=node1+node2,peer=node3": {{"node4", "node1"}, {"node4", "node3"}},
			"drop,node=node1,peer=node3":            {{"node2", "node1"}, {"node2", "node3"}},
		} {
			port += 10
			f.Softib("fault", "add", rule)
			server := f.Serve("node1", port, harness.Argv("rping -s -p %d", port)...)
			client := f.Node("node3").Start(rpingClient(f, "node1", port)...)
			harness.Eventually(t, rule+" drops a packet", func() bool {
				return f.Softib("why").Has("dropped: the fault rule " + regexp.QuoteMeta(rule) + " dropped")
			})
			for i, pair := range spared {
				rping(f, pair[0], pair[1], port+1+i)
			}
			if client.Exited() && client.Wait().Status == 0 {
				t.Errorf("node3 reached node1 despite %s", rule)
			}
			client.Kill()
			server.Kill()
			f.Softib("fault", "clear")
			rping(f, "node3", "node1", port+9)
		}
	})
}

func TestAPartitionEndsAnEstablishedConnection(t *testing.T) {
	harness.Require(t, "ib_write_bw")
	f := harness.Start(t)
	_, client := f.Pair("node1", "node2").Start(harness.Argv("ib_write_bw -F -s 64 -t 1 -u 10 -D 600")...)
	client.Await("its first writes arrived", func() bool { return f.LinkBytes() > 0 })
	f.Softib("fault", "add", "partition,node=node2")
	client.AwaitOutput(`status 12 .* the fault rule partition,node=node2 dropped a packet`)
}

func TestPartitionsCutBothInterfacesOfANodeWithNamespaces(t *testing.T) {
	harness.Require(t, "ping")
	for _, layer := range harness.LinkLayers {
		t.Run(layer, func(t *testing.T) {
			t.Parallel()
			f := harness.Start(t, "--namespaces", "--link-layer", layer)
			reaches := func(from, to string) bool { return f.Node(from).Try("ping", "-c1", "-W0.3", to).Status == 0 }
			await := func(from, to string) {
				for _, name := range []string{to, to + "-ib0"} {
					harness.Eventually(t, from+" reaches "+name, func() bool { return reaches(from, name) })
				}
			}
			await("node3", "node1")
			f.Softib("fault", "add", "partition,node=node1+node2")
			// node4 gets its namespaces only now.
			for _, pair := range [][2]string{{"node3", "node1"}, {"node1", "node3"}, {"node4", "node2"}} {
				for _, name := range []string{pair[1], pair[1] + "-ib0"} {
					if reaches(pair[0], name) {
						t.Errorf("%s reaches %s across the partition", pair[0], name)
					}
				}
			}
			await("node2", "node1")
			await("node4", "node3")
			f.Softib("fault", "clear")
			await("node3", "node1")
			await("node4", "node2")
		})
	}
}

func TestSSHDoesNotCrossAPartition(t *testing.T) {
	onEachKindOfNode(t, func(t *testing.T, f *harness.Fabric) {
		ssh := func(from, to string) harness.Result { return f.Node(from).Try("softib", "ssh", to, "true") }
		f.Softib("fault", "add", "partition,node=node1+node2")
		ssh("node3", "node1").WantStatus(255).Want("node1 cannot be reached from node3, because a partition separates them")
		ssh("node2", "node4").WantStatus(255)
		ssh("node2", "node1").WantStatus(0)
		f.Shell.Run("softib", "ssh", "--fabric", f.Name, "node3", "true")
		f.Softib("fault", "clear")
		ssh("node3", "node1").WantStatus(0)
	})
}

func TestRulesOnRDMACM(t *testing.T) {
	harness.Require(t, "rping")
	f := harness.Start(t)
	f.Serve("node1", 7000, harness.Argv("rping -s -P -p 7000")...)
	for rule, said := range map[string]string{
		"fail,verb=rdma_create_id,errno=EACCES,program=rping": "rdma_create_id: Permission denied",
		"fail,verb=rdma_resolve_addr,node=node2":              "rdma_resolve_addr: Cannot allocate memory",
		"timeout,message=req,node=node2":                      "RDMA_CM_EVENT_UNREACHABLE, error -110",
	} {
		f.Softib("fault", "add", rule)
		f.Node("node2").Try(rpingClient(f, "node1", 7000)...).Want(said)
		f.Softib("why").Want("the fault rule " + rule)
		f.Softib("fault", "clear")
	}
	f.Node("node2").Run(rpingClient(f, "node1", 7000)...)
}

func TestARuleChoosesAProgramByItsLongNameAndInstance(t *testing.T) {
	harness.Require(t, "ibv_devinfo")
	const script = `ln -s "$(command -v ibv_devinfo)" $0; ibv_devinfo >&2; for i in 1 2 3; do ./$0 >&2 || echo failed $i; done`
	const name = "longer-than-linux-keeps"
	r := harness.Machine(t).Run(harness.Softib(t), "run", "--fault", "fail,verb=open_device,instance=2,program="+name, "--", "sh", "-ec", script, name)
	if r.Stdout != "failed 2\n" {
		t.Errorf("the rule should strike only the second: %v", r)
	}
}
