package faults

import (
	"fmt"
	"net"
	"strings"
	"syscall"
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

// A setting is a way in which the daemon gets at sockets.
type setting struct {
	f        *harness.Fabric
	programs []string // those whose sockets it can cut
}

func inEachSetting(t *testing.T, shape []string, test func(t *testing.T, s setting)) {
	t.Run("pidfd_getfd", func(t *testing.T) {
		test(t, setting{harness.Unprivileged(t).Up(shape...), []string{withShim(t), withoutShim(t)}})
	})
	t.Run("no ptrace", func(t *testing.T) {
		test(t, setting{noPtrace(t, harness.Unprivileged(t)).Up(shape...), []string{withShim(t)}})
	})
}

func (s setting) start(t *testing.T, node, program string) *endpoint {
	return startEndpoint(t, s.f.Node(node), program)
}

// act runs a softib command, which must find nothing that it cannot cut.
func (s setting) act(command string) { s.f.Softib(strings.Fields(command)...).Reject("warning") }

func twoLeaves(t *testing.T) []string {
	const text = "version: 1\nhosts: [node1..3]\nswitches: {leaf1..2: }\ncables: [node1 leaf1, node3 leaf1, node2 leaf2, \"leaf1:8 leaf2:8\"]\n"
	return []string{"--topology", harness.Machine(t).WriteFile("leaves.yaml", text)}
}

func TestCutsStopTCPUntilTheyHeal(t *testing.T) {
	inEachSetting(t, twoLeaves(t), func(t *testing.T, s setting) {
		node1, node2 := s.f.Addr("node1"), s.f.Addr("node2")
		var crossing []connection
		for _, program := range s.programs {
			crossing = append(crossing,
				connect(s.start(t, "node2", program), s.start(t, "node1", program), node2, node2),
				connect(s.start(t, "node1", program), s.start(t, "node2", program), "::", "::ffff:"+node1))
		}
		crossing[0].server.do("fork")
		linkLocal := s.f.Node("node2").Run("ip", "-6", "addr", "show", "ib0").Find(`fe80:[0-9a-f:]+`)[0] + "%ib0"
		crossing = append(crossing, connect(s.start(t, "node2", withShim(t)), s.start(t, "node1", withShim(t)), linkLocal, linkLocal))
		spared := []connection{
			connect(s.start(t, "node1", withShim(t)), s.start(t, "node3", withShim(t)), "0.0.0.0", node1),
			connect(s.start(t, "node2", withShim(t)), s.start(t, "node2", withShim(t)), node2, node2),
			connect(s.start(t, "node2", withShim(t)), startEndpoint(t, s.f.Shell, withShim(t)), node2, node2),
		}
		for cut, heal := range map[string]string{
			"node isolate node2":           "node restore node2",
			"link down node2:1":            "link up node2:1",
			"link down leaf1:8":            "link up leaf1:8",
			"node freeze leaf2":            "node restore leaf2",
			"fault add isolate,node=node2": "fault clear",

			"fault add partition,node=node1+node3":      "fault clear",
			"fault add partition,node=node1,peer=node2": "fault clear",
		} {
			t.Log(cut)
			s.act(cut)
			for _, c := range crossing {
				c.wantCut()
			}
			for _, c := range spared {
				c.wantFlowing()
			}
			s.act(heal)
			for _, c := range crossing {
				c.wantDelivered()
			}
		}
	})
}

func TestACloseDuringACutArrivesAfterIt(t *testing.T) {
	inEachSetting(t, nil, func(t *testing.T, s setting) {
		c := connect(s.start(t, "node2", withShim(t)), s.start(t, "node1", withShim(t)), "0.0.0.0", s.f.Addr("node2"))
		s.act("node isolate node2")
		c.client.do("send last")
		c.client.Succeed()
		c.server.want("EAGAIN", "peek")
		s.act("node restore node2")
		c.server.want("last", "receive")
		c.server.want("EOF", "receive")
	})
}

func TestACrashIsSilentUntilTheReboot(t *testing.T) {
	inEachSetting(t, nil, func(t *testing.T, s setting) {
		node1, node2 := s.f.Addr("node1"), s.f.Addr("node2")
		var peers []*endpoint
		for _, program := range s.programs {
			peers = append(peers,
				connect(s.start(t, "node2", program), s.start(t, "node1", program), "0.0.0.0", node2).client,
				connect(s.start(t, "node1", program), s.start(t, "node2", program), node1, node1).server,
				connect(s.start(t, "node2", program), s.start(t, "node1", program), "::", "::1").client)
		}
		outside := connect(s.start(t, "node2", withShim(t)), startEndpoint(t, s.f.Shell, withShim(t)), node2, node2)
		peers = append(peers, outside.client)

		s.act("node crash node2")
		outside.server.Wait().WantStatus(128 + 9)
		for _, peer := range peers {
			peer.want("EAGAIN", "peek")
			peer.do("send hello")
			peer.want("EAGAIN", "peek")
		}
		s.start(t, "node3", withShim(t)).want("EHOSTUNREACH", "connect tcp %s %d", node2, outside.port)

		s.act("node restore node2")
		for _, peer := range peers {
			peer.want("ECONNRESET", "receive")
		}
		s.start(t, "node2", withShim(t)).do("serve tcp %s %d", node2, outside.port)
	})
}

func TestAnIdlePeerHearsNothingOfAReboot(t *testing.T) {
	s := setting{f: harness.Start(t)}
	c := connect(s.start(t, "node2", withShim(t)), s.start(t, "node1", withShim(t)), "0.0.0.0", s.f.Addr("node2"))
	s.act("node crash node2")
	s.act("node restore node2")
	c.client.want("EAGAIN", "peek")
	c.client.do("send hello")
	c.client.want("ECONNRESET", "receive")
}

func TestNewConnectionsDuringACut(t *testing.T) {
	s := setting{f: harness.Start(t, twoLeaves(t)...)}
	node2, port := s.f.Addr("node2"), harness.FreePort(t)
	c := connection{server: s.start(t, "node2", withShim(t)), client: s.start(t, "node1", withoutShim(t))}
	c.server.do("serve tcp %s %d", node2, port)
	c.client.want("EBADF", "close") // it has started
	s.act("link down leaf1:8")
	s.start(t, "node1", withShim(t)).want("EHOSTUNREACH", "connect tcp %s %d", node2, port)

	c.client.do("connect tcp %s %d", node2, port)
	c.server.do("accept")
	harness.Eventually(t, "both ends have been found", func() bool {
		return s.f.Softib("why").Has(`between node1 and node2 was opened during the cut.*\(2 times\)`)
	})
	c.wantCut()
	s.act("link up leaf1:8")
	c.wantDelivered()
}

func TestAClientWithoutTheShimCannotReconnectAcrossACut(t *testing.T) {
	for _, bind := range []string{"::", "127.77.0.1"} {
		s := setting{f: harness.Unprivileged(t).Up()}
		node1 := s.f.Addr("node1")
		c := connect(s.start(t, "node1", withoutShim(t)), s.start(t, "node2", withoutShim(t)), bind, node1)
		s.act("node isolate node2")
		fmt.Fprintf(c.client.Stdin, "connect tcp %s %d\n", node1, c.port)
		c.client.commands++
		for _, near := range []harness.Shell{s.f.Node("node3"), s.f.Shell} {
			admitted := connection{server: c.server, client: startEndpoint(t, near, withoutShim(t))}
			admitted.client.do("connect tcp %s %d", node1, c.port)
			c.server.do("accept") // this would get the earlier client, if that had connected
			admitted.wantFlowing()
		}
		s.act("node restore node2")
		c.server.do("accept")
		c.wantFlowing()

		s.act("node isolate node2")
		c.server.Succeed()
		harness.Eventually(t, "the port is free", func() bool { return s.start(t, "node1", withShim(t)).ask("serve tcp %s %d", bind, c.port) == "ok" })
	}
}

func TestEachRailIsCutByItself(t *testing.T) {
	const rails = "version: 1\nhosts: {node1..2: {adapters: 2}}\nswitches: {rail1..2: }\n" +
		`cables: ["node1:1 rail1", "node2:1 rail1", "node1:2 rail2", "node2:2 rail2"]`
	s := setting{f: harness.Start(t, "--topology", harness.Machine(t).WriteFile("rails.yaml", rails))}
	var connections []connection
	for _, adapter := range s.f.NodeStatus("node2").Adapters {
		connections = append(connections, connect(s.start(t, "node2", withShim(t)), s.start(t, "node1", withShim(t)), "0.0.0.0", adapter.Ports[0].Address))
	}
	s.act("link down node1:1")
	connections[0].wantCut()
	connections[1].wantFlowing()
}

func TestCutsStopUDP(t *testing.T) {
	inEachSetting(t, nil, func(t *testing.T, s setting) {
		for _, program := range s.programs {
			port := harness.FreePort(t)
			server, far, near := s.start(t, "node1", program), s.start(t, "node2", program), s.start(t, "node3", program)
			server.do("serve udp :: %d", port)
			far.do("connect udp %s %d", s.f.Addr("node1"), port)
			near.do("connect udp %s %d", s.f.Addr("node1"), port)
			s.act("node isolate node2")
			far.do("send lost")
			near.do("send near")
			server.want("near", "receive")
			s.act("node restore node2")
			far.do("send far")
			server.want("far", "receive")
		}
	})
}

func TestWhatCannotBeCutIsNamed(t *testing.T) {
	s := setting{f: noPtrace(t, harness.Unprivileged(t)).Up()}
	node2 := s.f.Addr("node2")
	static := connect(s.start(t, "node2", withoutShim(t)), s.start(t, "node1", withoutShim(t)), node2, node2)
	local := connect(s.start(t, "node2", withShim(t)), s.start(t, "node1", withShim(t)), "0.0.0.0", "127.0.0.1")
	foreign, err := net.Listen("tcp", node2+":0")
	if err != nil {
		t.Fatal(err)
	}
	defer foreign.Close()
	foreignPort := foreign.Addr().(*net.TCPAddr).Port
	s.start(t, "node1", withShim(t)).do("connect tcp %s %d", node2, foreignPort)

	const named = `^softib: warning: the TCP connection between .*:%d, .*%s`
	s.f.Softib("node", "isolate", "node2").Want(
		fmt.Sprintf(named, static.port, "is not cut at .* pidfd_getfd is refused"), `of endpoint\S* \(pid \d+\) on node2`,
		fmt.Sprintf(named, local.port, "does not use the nodes' addresses"),
		fmt.Sprintf(named, foreignPort, "a process that softib did not start"))
	local.wantFlowing()
	s.f.Softib("node", "crash", "node2").Want(fmt.Sprintf(named, static.port, "not silent"))
	s.f.Softib("why").Want("not silent")
	local.client.want("EAGAIN", "peek")
}

// Yama's ptrace_scope 1 refuses the daemon, and allows a process's ancestors.
func TestRunLendsTheSocketsOfAStaticProgram(t *testing.T) {
	user := harness.Unprivileged(t)
	s := setting{f: noPtrace(t, user).Up()}
	s.f.Shell = user
	c := connect(s.start(t, "node2", withoutShim(t)), s.start(t, "node1", withoutShim(t)), "0.0.0.0", s.f.Addr("node2"))
	s.act("node isolate node2")
	c.wantCut()
	s.act("node restore node2")
	c.wantDelivered()
}

func TestLendingLeavesProgramsAsTheyWere(t *testing.T) {
	s := setting{f: noPtrace(t, harness.Unprivileged(t)).Up()}
	c := connect(s.start(t, "node2", withShim(t)), s.start(t, "node1", withShim(t)), "0.0.0.0", s.f.Addr("node2"))
	s.act("node isolate node2")
	s.act("node restore node2")
	c.client.do("close")
	c.server.want("EOF", "receive")
	c.client.do("unshare")
	connect(s.start(t, "node2", withShim(t)), s.start(t, "node1", withShim(t)), "0.0.0.0", s.f.Addr("node2")).client.do("unshare_by_number")
	fmt.Fprintln(c.server.Stdin, "pthread_exit")
	c.server.Succeed()
}

func TestFaultsEndWithTheFabric(t *testing.T) {
	for name, end := range map[string]func(f *harness.Fabric){
		"down":   func(f *harness.Fabric) { f.Softib("down") },
		"killed": func(f *harness.Fabric) { syscall.Kill(f.DaemonPID(), syscall.SIGKILL) },
	} {
		t.Run(name, func(t *testing.T) {
			inEachSetting(t, nil, func(t *testing.T, s setting) {
				node2 := s.f.Addr("node2")
				c := connect(s.start(t, "node2", withShim(t)), s.start(t, "node1", withShim(t)), "0.0.0.0", node2)
				server, client, port := s.start(t, "node1", withShim(t)), s.start(t, "node2", withShim(t)), harness.FreePort(t)
				server.do("serve udp 0.0.0.0 %d", port)
				client.do("connect udp %s %d", s.f.Addr("node1"), port)
				s.act("node isolate node2")
				c.wantCut()
				s.act("node freeze node1")
				end(s.f)
				c.wantDelivered()
				harness.Eventually(t, "UDP flows", func() bool {
					client.do("send again")
					return server.ask("peek") == "again"
				})
				c.client.do("connect tcp %s %d", node2, c.port)
			})
		})
	}
}
