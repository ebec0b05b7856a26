package management

import (
	"fmt"
	"strings"
	"testing"

	"github.com/softib/softib/internal/daemon/control"
	"github.com/softib/softib/internal/e2e/harness"
)

const (
	sysfsPort = "/sys/class/infiniband/*/ports/1/"
	nonZero   = `[1-9]\d*`
)

func addFault(f *harness.Fabric, rule string) (number string) {
	return strings.TrimSpace(f.Softib("fault", "add", rule).Stdout)
}

func readSysfs(node harness.Shell, name string) harness.Result {
	return node.Run("sh", "-c", "cat "+sysfsPort+name)
}

// awaitTrap waits until OpenSM has logged a trap.
func (s *subnet) awaitTrap(number int, from, details string) {
	s.t.Helper()
	s.sm.AwaitOutput(fmt.Sprintf(`num:%d .*from LID:%d %s`, number, s.lid[from], details))
}

func TestTheDiagnosticsFindADirtyCable(t *testing.T) {
	t.Parallel()
	s := bringUp(t, harness.Start(t, "--topology", "fat-tree:4,2", "--sm", "none", "--seed", "1")) // under which the last ACK arrives
	s.run("ibqueryerrors --skip-sl -s PortXmitDiscards,PortRcvSwitchRelayErrors").Want("0 ports have errors")
	rule := addFault(s.Fabric, "dirty,port=node00008:1,ber=1e-6,direction=out,class=data")
	s.WantBytes(2*20*65536, func() { s.Pair(node8, node2).Run(harness.Argv("ibv_rc_pingpong -c -e -n 20 -s 65536")...) })
	s.awaitOutput(node2, field("LinkErrorRecoveryCounter", nonZero), "perfquery %d 2", s.lid["leaf0004"])
	s.Softib("fault", "clear", rule)

	lost := s.run("perfquery %d 2", s.lid["leaf0004"]).Find(field("PortRcvErrors", "("+nonZero+")"))[1]
	s.run("perfquery -E %d 2", s.lid["leaf0004"]).Want(field("PortLocalPhysicalErrors", lost))
	s.first.Try("ibqueryerrors", "--skip-sl").Want(
		`port 2: \[SymbolErrorCounter == \d+.*\[LinkErrorRecoveryCounter == .*\[PortRcvErrors == `+lost+`\b`,
		`"node00002.*\n.* port 1: \[PortRcvRemotePhysicalErrors == `+lost+`\b`,
		`"spine.*\n(.*\n)?.* port \d: \[PortRcvRemotePhysicalErrors == `+lost+`\b`)
	readSysfs(s.Node(node2), "counters/port_rcv_remote_physical_errors").Want("^" + lost + "$")
	readSysfs(s.Node(node8), "counters/symbol_error").Want("^0$")
	s.Softib("status").Want(`^leaf0004:2 +4xEDR +symbol_error \d+, link_error_recovery \d+, .*port_rcv_errors ` + lost)
}

func TestThresholdsSendTheirTraps(t *testing.T) {
	t.Parallel()
	s := startSubnet(t, "fat-tree:4,2")
	rule := addFault(s.Fabric, "dirty,port=node00008:1,ber=1e-5,class=data")
	for _, number := range []int{129, 130} {
		s.awaitTrap(number, node8, "Port 1 ")
		s.awaitTrap(number, "leaf0004", "Port 2 ")
	}
	s.awaitTrap(131, "leaf0004", "Port 2 ")
	s.Softib("fault", "clear", rule)
	s.run("perfquery %d", s.lid[node8]).Want(field("LocalLinkIntegrityErrors", nonZero), field("ExcessiveBufferOverrunErrors", nonZero))

	// Each port of a switch has its own trap.
	addFault(s.Fabric, "counter,node=leaf0002,name=local_link_integrity_errors")
	for port := 1; port <= 4; port++ {
		s.awaitTrap(129, "leaf0002", fmt.Sprintf("Port %d ", port))
	}
}

func TestPerfMgrSeesRaisedCounters(t *testing.T) {
	t.Parallel()
	s := startSubnet(t, "fat-tree:4,2", "--perfmgr", "--perfmgr_sweep_time_s", "1")
	addFault(s.Fabric, "counter,port=node00003:1,name=symbol_error,add=25,every=100ms")
	addFault(s.Fabric, "counter,port=leaf0003:4,name=VL15_dropped,add=3,every=100ms")
	s.sm.AwaitOutput(`SymbolErrorCounter : \d+ : node "node00003.* port 1`)
	s.sm.AwaitOutput(`VL15Dropped : \d+ : node "leaf0003.* port 4`)
}

func TestRaisedCountersStopAndClearAsOnHardware(t *testing.T) {
	t.Parallel()
	for _, kind := range [][]string{nil, {"--namespaces"}} {
		f := harness.Start(t, append(kind, "--adapter", "mlx5", "--fault", "counter,port=node2:1,name=symbol_error,add=70000")...)
		node := f.Node("node2")
		readSysfs(node, "counters/symbol_error").Want("^65535$")
		node.Run("perfquery").Want(field("SymbolErrorCounter", 65535))
		node.Run("perfquery", "-x").Want(field("SymbolErrorCounter", 70000))
		node.Run("perfquery", "-R")
		addFault(f, "counter,port=node2:1,name=symbol_error,add=3")
		addFault(f, "counter,port=node2:1,name=out_of_buffer,add=0x100000009")
		readSysfs(node, "counters/symbol_error").Want("^3$")
		readSysfs(node, "hw_counters/out_of_buffer").Want("^9$")
		node.Run("rdma", "statistic", "show").Want("out_of_buffer 9 ")

		var status control.Status
		f.Status(&status)
		if len(status.Unhealthy) != 1 || status.Unhealthy[0].Errors["symbol_error"] != 70003 {
			t.Errorf("the unhealthy ports are %+v", status.Unhealthy)
		}
		addFault(f, "dirty,port=node2:1,ber=1e-5,class=data")
		harness.Eventually(t, "sysfs showed an idle link's errors", func() bool {
			return readSysfs(node, "counters/link_error_recovery").Has("^" + nonZero + "$")
		})
	}
}

func TestEveryoneSeesARetrainedLink(t *testing.T) {
	t.Parallel()
	builtIn := &subnet{Fabric: harness.Start(t, "--topology", "fat-tree:4,2"), t: t}
	builtIn.first = builtIn.Node(node1)
	builtIn.discover()
	for _, s := range []*subnet{builtIn, startSubnet(t, "fat-tree:4,2")} {
		pathRate := func(code string) {
			s.awaitOutput(node2, field("rate", code), "saquery --src-to-dst %d:%d", s.lid[node2], s.lid[node8])
			s.awaitOutput(node8, "State: Active", "ibstat")
		}
		rule := addFault(s.Fabric, "retrain,port=node00008:1,width=1x,speed=QDR")
		pathRate("0x83") // exactly 10 Gb/s
		wantCount(t, s.run("iblinkinfo"), `1X +10.0 Gbps Active/ +LinkUp.*Could be 4X Could be 25.78125 Gbps`, 2)
		readSysfs(s.Node(node8), "rate").Want(`^10 Gb/sec \(1X QDR\)`)
		s.Node(node8).Run("ibv_devinfo", "-v").Want(`active_width:\s+1X`, `active_speed:\s+10.0 Gbps`)
		s.Softib("status").Want(`^node00008:1 +1xQDR of 4xEDR +link_downed 1`)
		s.Pair(node2, node8).Run("ibv_rc_pingpong", "-c", "-e", "-n", "10")

		s.Softib("fault", "clear", rule)
		pathRate("0x90") // exactly 100 Gb/s
		s.run("iblinkinfo").Reject("Could be")
	}
}

func TestAPortThatLowersItsOwnRateSendsTrap144(t *testing.T) {
	t.Parallel()
	s := startSubnet(t, "fat-tree:4,2")
	addFault(s.Fabric, "retrain,port=node00008:1,width=2x,by=port")
	s.awaitTrap(128, "leaf0004", "")
	s.awaitTrap(144, node8, "")
	s.awaitOutput(node8, `(?s)State: Active.*Rate: 50\n`, "ibstat")
}
