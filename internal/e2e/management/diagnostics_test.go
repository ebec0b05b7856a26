package management

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

// fat-tree:4,2 has eight hosts, two on each of four leaves, and two spines.
const (
	hosts, switches, cables = 8, 6, 16
	nodes                   = hosts + switches
)

// TestDiagnostics holds each tool's answers against what is known of the tree, and against the other tools'.
func TestDiagnostics(t *testing.T) {
	for _, release := range []string{"installed", "newest"} {
		t.Run(release, func(t *testing.T) {
			s := startSubnet(t, "fat-tree:4,2")
			if release == "newest" {
				lids := s.lid
				s.first = s.first.WithWrapper("env", "PATH="+filepath.Join(harness.NewRDMACore(t), "sbin")+":"+os.Getenv("PATH"))
				s.first.Run("sh", "-c", "ldd $(command -v ibnetdiscover)").Want(`rdma-core-\d+/.*libibumad`)
				if s.discover(); !maps.Equal(s.lid, lids) {
					t.Errorf("the newest ibnetdiscover finds %v, and the installed one %v", s.lid, lids)
				}
			}
			checkOwnPort(s)
			checkTopology(s)
			checkRoutes(s)
			checkSMPQuery(s)
			checkSAQuery(s)
			checkVendorServers(s)
			checkCounters(s)
			checkPortState(s)
		})
	}
}

func checkOwnPort(s *subnet) {
	lid := s.lid[node1]
	s.run("ibstat").Want("State: Active", "Physical state: LinkUp", "Rate: 100\n", fmt.Sprintf("Base lid: %d\n", lid),
		fmt.Sprintf("SM lid: %d\n", lid), "Port GUID: "+s.guid[node1])
	s.run("ibstatus").Want(fmt.Sprintf(`base lid:\s+%#x\n`, lid), "4: ACTIVE", `100 Gb/sec \(4X EDR\)`)
	s.run("ibaddr").Want(fmt.Sprintf("GID fe80::2:c903:0:11 LID start %#x end %#[1]x", lid))
	s.run("ibaddr -G %s", s.guid[node8]).Want(fmt.Sprintf("GID fe80::2:c903:0:81 LID start %#x", s.lid[node8]))
	s.run("sminfo").Want(fmt.Sprintf("sm lid %d sm guid 0x2c90300000011, .* SMINFO_MASTER", lid))
}

func checkTopology(s *subnet) {
	found, links := s.run("ibnetdiscover"), s.run("iblinkinfo --line")
	wantCount(s.t, found, `(?m)^Ca\t1 `, hosts)
	wantCount(s.t, found, `(?m)^Switch\t4 `, switches)
	wantCount(s.t, found, `(?m) 4xEDR$`, 2*cables)
	wantCount(s.t, links, `4X +25.78125 Gbps +Active/ +LinkUp`, 2*cables)
	cable := func(a string, aPort int, b string, bPort int) {
		links.Want(fmt.Sprintf(`%s[^"]*" +%d +%d\[.*==> +%s +%d +%d\[ +\] "%s`, a, s.lid[a], aPort, s.guid[b], s.lid[b], bPort, b))
	}
	for i := range hosts {
		leaf := fmt.Sprintf("leaf%04d", i/2+1)
		cable(leaf, i%2+1, fmt.Sprintf("node%05d", i+1), 1)
		cable(leaf, i%2+3, fmt.Sprintf("spine%04d", i%2+1), i/2+1)
	}
}

func checkRoutes(s *subnet) {
	route := s.trace(node1, node8)
	if len(route) != 4 || route[1].node != "leaf0001" || route[3] != (port{"leaf0004", 2}) {
		s.t.Fatalf("the route is %v, want one from leaf0001 over a spine to port 2 of leaf0004", route)
	}
	tables := s.run("dump_fts")
	wantCount(s.t, tables, fmt.Sprintf("%d valid lids dumped", nodes), switches)
	for _, hop := range route[1:] {
		entry := fmt.Sprintf(`0x%04x %03d : \(Channel Adapter portguid %s`, s.lid[node8], hop.num, s.guid[node8])
		s.run("ibroute %d", s.lid[hop.node]).Want(entry)
		tables.Want(fmt.Sprintf(`\(%s\):\n(?:[ 0].*\n)*?%s`, hop.node, entry))
	}
}

func checkSMPQuery(s *subnet) {
	leaf := s.lid["leaf0004"]
	for _, address := range []string{
		fmt.Sprint(s.lid[node8]), "-G " + s.guid[node8], "-D 0,1,3,4,2", fmt.Sprintf("-c %d 0,2", leaf),
	} {
		s.run("smpquery nodeinfo %s", address).Want(field("PortGuid", s.guid[node8]), field("NodeType", "Channel Adapter"))
	}
	s.run("smpquery nodedesc %d", leaf).Want(`\.leaf0004\n`)
	s.run("smpquery switchinfo %d", leaf).Want(field("LinearFdbTop", nodes), field("StateChange", 0))
	s.run("smpquery portinfo %d", s.lid[node8]).
		Want(field("Lid", s.lid[node8]), field("SMLid", s.lid[node1]), field("LinkSpeedExtActive", "25.78125 Gbps"), field("NeighborMTU", 4096))
	s.run("smpquery pkeys %d", leaf).Want("0: 0xffff 0x0000", "32 pkeys capacity")
	s.run("smpquery guidinfo %d", s.lid[node8]).Want("0: " + s.guid[node8])
	s.run("smpquery portinfoextended %d", s.lid[node8]).Want(field("FECModeActive", 0))
	s.run("smpquery mlnxextportinfo %d 1", leaf).Want(field("LinkSpeedSupported", "0x01"), field("LinkSpeedActive", "0x00"))
}

func checkSAQuery(s *subnet) {
	for query, want := range map[string]int{
		"NodeRecord": nodes, "PortInfoRecord": hosts + 5*switches, "SwitchInfoRecord": switches, "LinkRecord": 2 * cables,
		"PathRecord": nodes * nodes,
	} {
		wantCount(s.t, s.run("saquery -t 30000 %s", query), query+" dump", want)
	}
	wantCount(s.t, s.run("saquery -t 30000 LFTRecord"), "LFT Record dump", switches)
	s.first.Run("saquery", "-L", node8+" HCA-1").Want(fmt.Sprintf("^%d\n", s.lid[node8]))
}

func checkVendorServers(s *subnet) {
	lid := s.lid[node8]
	s.first.Try(harness.Argv("ibping -c 1 -t 100 %d", lid)...).Want("1 packets transmitted, 0 received")
	ping, status := s.Node(node8).Start("ibping", "-S"), s.Node(node8).Start("ibsysstat", "-S")
	defer ping.Kill()
	defer status.Kill()
	s.awaitOutput(node1, "1 received", "ibping -c 1 -f %d", lid)
	s.awaitOutput(node1, "sysstat ping succeeded", "ibsysstat %d ping", lid)
	s.run("ibping -c 200 -f %d", lid).Want("200 packets transmitted, 200 received")
	s.run("ibsysstat %d host", lid).Want(node8)
	s.run("ibsysstat %d cpu", lid).Want(`cpu 0: model `)
}

// checkCounters uses the port of a host that has been left alone since the sweep.
func checkCounters(s *subnet) {
	leaf := s.lid["leaf0002"]
	s.run("perfquery -x -R %d 1", leaf)
	for range 3 {
		s.run("smpquery nodeinfo %d", s.lid[node3])
	}
	s.run("perfquery %d 1", leaf).Want(field("PortXmitPkts", 3), field("PortRcvPkts", 3), field("PortXmitData", 3*72))
	s.run("perfquery -x -r %d 1", leaf).Want(field("PortUnicastXmitPkts", 3), field("PortRcvData", 3*72))
	s.run("perfquery -x %d 1", leaf).Want(field("PortUnicastXmitPkts", 0), field("PortRcvPkts", 0))
	s.run("perfquery -a %d", leaf).Want(field("PortSelect", 255), field("PortRcvPkts", `[1-9]\d+`))
	s.run("perfquery -c %d 1", leaf).Want(field("CounterWidth", 4))
	s.run("ibqueryerrors").Want(fmt.Sprintf("%d nodes checked, 0 bad nodes", nodes))
}

// checkPortState relies on traps: OpenSM does not sweep by itself here.
func checkPortState(s *subnet) {
	leaf := s.lid["leaf0002"]
	s.run("ibportstate %d 1 query", leaf).Want("Peer PortInfo", field("Lid", s.lid[node3])).Reject("warn")
	s.run("ibportstate %d 1 disable", leaf).Want(field("PhysLinkState", "Disabled"))
	s.Node(node3).Run("ibstat").Want("State: Down", "Physical state: Polling")
	s.sm.AwaitOutput(fmt.Sprintf(`num:128 .*from LID:%d\b`, leaf))
	s.awaitOutput(node1, fmt.Sprintf(`\A(?:NodeRecord dump:\n(?:\t.*\n)+){%d}\z`, nodes-1), "saquery")

	s.run("ibportstate %d 1 width 1 espeed 1", leaf)
	s.run("ibportstate %d 1 enable", leaf)
	s.awaitOutput(node3, `(?s)4: ACTIVE.*14 Gb/sec \(1X FDR\)`, "ibstatus")
	s.awaitOutput(node1, `node00003 HCA-1" +\d+ +1\[ +\] ==\( 1X +14.0625 Gbps +Active`, "iblinkinfo --line")
	s.awaitOutput(node1, `(?s)Errors for "node00003.*LinkDownedCounter == 1\b`, "ibqueryerrors")
	s.first.Try("ibqueryerrors", "--clear-errors").Want(`Errors for 0x\w+ "leaf0002"`, `port 1: \[LinkDownedCounter == 1\b`)
	s.run("ibqueryerrors").Want("0 bad nodes")
}

func TestEveryRateShowsInTheNewestTools(t *testing.T) {
	rates := []string{"1xSDR", "4xDDR", "8xQDR", "4xFDR10", "12xFDR", "4xEDR", "2xHDR", "4xNDR", "4xXDR"}
	text := fmt.Sprintf("version: 1\nhosts:\n  node00001..%05d:\nswitches:\n  leaf:\ncables:\n", len(rates))
	for i, rate := range rates {
		text += fmt.Sprintf("  - node%05d leaf %s\n", i+1, rate)
	}
	s := startSubnet(t, file(t, "rates.yaml", text))
	found := s.first.Run(filepath.Join(harness.NewRDMACore(t), "sbin", "ibnetdiscover"))
	for i, rate := range rates {
		found.Want(fmt.Sprintf(`"node%05d HCA-1" lid \d+ %s\n`, i+1, rate))
	}
}

func TestErrorDetailsSayWhyPacketsWereLost(t *testing.T) {
	s := startSubnet(t, "fat-tree:4,2")
	s.sm.Kill() // so that nothing mends the routes
	leaf := s.lid["leaf0001"]
	s.Softib("link", "down", node2+":1")
	for _, lid := range []int{s.lid[node2], 999} {
		s.first.Try(harness.Argv("smpdump -t 50 %d 0x11", lid)...)
	}
	s.run("perfquery --xmtdisc %d 2", leaf).Want(field("PortInactiveDiscards", `[1-9]\d*`), field("PortNeighborMTUDiscards", 0))
	s.run("perfquery --rcverr %d 1", leaf).Want(field("PortDLIDMappingErrors", `[1-9]\d*`), field("PortLoopingErrors", 0))
	s.first.Try("ibqueryerrors", "--skip-sl").Want(`port 1: \[PortRcvSwitchRelayErrors == `, `port 2: .*PortXmitDiscards == `)
	s.run("perfquery --xmtdisc -R %d 2", leaf)
	s.run("perfquery --xmtdisc %d 2", leaf).Want(field("PortInactiveDiscards", 0))
}
