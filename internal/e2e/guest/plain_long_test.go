//go:build long

package guest

import (
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

func init() {
	register("MoreProgramsWithANode", func(t *testing.T, r rig) {
		r.runEachWay(t, "ibv_uc_pingpong -e -n 20 -s 9000", "ibv_srq_pingpong -e -n 20 -q 1", "ibv_rc_pingpong -e -n 20 -g 0",
			"ib_send_bw -F -n 20 -s 65536", "ib_read_bw -F -Q 1 -n 20 -s 65536", "ib_atomic_bw -F -Q 1 -n 20")
	})
	register("PerftestByCMWithANode", func(t *testing.T, r rig) { r.eachWay(t, checkPerftestByCM) })
	register("DatagramsByCMWithANode", func(t *testing.T, r rig) { r.eachWay(t, checkUdaddy) })
	register("RpingByIPv6WithANode", func(t *testing.T, r rig) {
		r.eachWay(t, func(_ *testing.T, p peers) {
			p.client.awaitPing("%s", p.server.linkLocal)
			p.rping("::", p.server.linkLocal)
		})
	})
}

// With -R perftest talks to itself over a queue pair too, which the witness cannot tell from its load.
func checkPerftestByCM(t *testing.T, p peers) {
	const count, size = 20, 65536
	for _, program := range []string{"ib_write_bw", "ib_send_bw", "ib_read_bw"} {
		port := harness.FreePort(t)
		argv := harness.Argv("%s -R -F -n %d -s %d -p %d", program, count, size, port)
		p.WantLinkBytes(count*size, func() {
			server := p.server.Start(argv...)
			p.awaitListener(server, port)
			p.client.Run(append(argv, p.server.addr)...).Want(`^ 65536 +20 `)
			server.Succeed()
		})
	}
}

func checkUdaddy(_ *testing.T, p peers) {
	const udaddyPort = 7174
	w := p.witnessed()
	p.wantDelivered(func() (server, client *harness.Process) {
		server = w.server.Start("udaddy")
		p.awaitListener(server, udaddyPort)
		return server, w.client.Start("udaddy", "-s", p.server.addr)
	})
}
