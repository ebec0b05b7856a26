// Package slowdown_test runs stock programs and OpenSM on links that take time. A busy machine makes such links late, so these
// tests judge by the links' own clock and counters. The tests of package timed check the figures more closely.
package slowdown_test

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/softib/softib/internal/daemon/control"
	"github.com/softib/softib/internal/e2e/harness"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestFlagIsCheckedAndShown(t *testing.T) {
	sh := harness.Machine(t)
	for _, bad := range []string{"0", "0.5", "-3", "fast", "NaN", "inf", "2e6", ""} {
		sh.Try(harness.Softib(t), "run", "--slowdown="+bad, "--", "true").Want("--slowdown", "a number from 1 to 1000000")
	}
	sh.Try(harness.Softib(t), "run", "--slowdown", "5", "--netdev", "lo", "--", "true").Want("--slowdown cannot go with --netdev")
	f := sh.Up("--slowdown", "12.5")
	f.Softib("status", "--json").Want(`"slowdown": 12.5`).Reject("needed_slowdown")
	f.Softib("status").Want("divided by 12.5")
	f.Softib("up", "--slowdown", "12.50")
	f.Try("up", "--slowdown", "3").Want("with --slowdown 12.5, not 3")
}

func TestPerftestRunsAtThePayloadRate(t *testing.T) {
	const slowdown, messages, packets = 2000, 20, 20 * 16
	for _, c := range []struct {
		program, layer string
		overhead       int
	}{{"ib_write_bw", "ib", 30}, {"ib_read_bw", "ib", 30}, {"ib_send_bw -x 1", "roce", 82}} {
		t.Run(c.program, func(t *testing.T) {
			f := harness.Start(t, "--slowdown", fmt.Sprint(slowdown), "--link-layer", c.layer)
			capture := f.Shell.Start(harness.Softib(t), "capture", "--fabric", f.Name, "--snaplen", "64", "run.pcapng")
			capture.AwaitOutput("capturing")
			began := time.Now()
			f.WantLinkBytes(packets*4096, func() { f.Pair("node1", "node2").Run(harness.Argv("%s -F -m 4096 -n %d", c.program, messages)...) })
			elapsed := time.Since(began).Seconds()
			capture.Signal(syscall.SIGINT)
			capture.Succeed()

			var gaps []float64
			listing := f.Shell.Run("tshark", "-r", "run.pcapng", "-Y", "frame.len > 4096", "-T", "fields", "-e", "frame.time_delta_displayed")
			for _, field := range strings.Fields(listing.Stdout) {
				gaps = append(gaps, must(strconv.ParseFloat(field, 64)))
			}
			slices.Sort(gaps)
			want := float64(4096+c.overhead) * 8 / 100e9 * slowdown
			if len(gaps) != packets || math.Abs(gaps[packets/2]/want-1) > 0.03 || elapsed < packets*want {
				t.Errorf("%d packets took %.3f s, and most were %.6f s apart: want %d, %.6f s apart", len(gaps), elapsed, gaps[len(gaps)/2], packets, want)
			}
		})
	}
}

func TestMachineThatCannotKeepUpNamesASlowdown(t *testing.T) {
	f := harness.Start(t, "--slowdown", "1")
	server, client := f.Pair("node1", "node2").Start(harness.Argv("ib_write_bw -F -s 1048576 -n 1000000")...)
	harness.Eventually(t, "a program was told", func() bool { return strings.Contains(server.Output()+client.Output(), "cannot keep up") })
	f.Softib("why").Want(`cannot keep up with the links.*use --slowdown [125]0*\b`)
	var status control.Status
	f.Status(&status)
	if status.NeededSlowdown <= 1 {
		t.Errorf("needed_slowdown is %v", status.NeededSlowdown)
	}
}

// lightPolicy gives service level 1 to the paths from one port.
const lightPolicy = `port-groups
	port-group
		name: light
		port-guid: %s
	end-port-group
end-port-groups
qos-levels
	qos-level
		name: DEFAULT
		sl: 0
	end-qos-level
	qos-level
		name: light
		sl: 1
	end-qos-level
end-qos-levels
qos-match-rules
	qos-match-rule
		source: light
		qos-level-name: light
	end-qos-match-rule
end-qos-match-rules
`

func TestOpenSMWeighsLanesThreeToOne(t *testing.T) {
	f := harness.Start(t, "--slowdown", "2000", "--sm", "none", "--topology", "star:3")
	light := strings.TrimSpace(f.Node("node3").Run("ibstat", "-p").Stdout)
	policy := f.Shell.WriteFile("policy", fmt.Sprintf(lightPolicy, light))
	config := f.Shell.WriteFile("config", "qos TRUE\nqos_vlarb_high 0:0\nqos_vlarb_low 0:96,1:32\n")
	f.Node("node1").StartOpenSM("--config", config, "--qos_policy_file", policy).AwaitOutput("SUBNET UP")
	sent := func() (heavy, light float64) {
		var status control.Status
		f.Status(&status)
		return float64(status.Nodes[1].Adapters[0].Ports[0].SentBytes), float64(status.Nodes[2].Adapters[0].Ports[0].SentBytes)
	}
	// Each has more posted than the test lets it send, so that it need not run meanwhile.
	for _, node := range []string{"node2", "node3"} {
		port := harness.FreePort(t)
		argv := harness.Argv("ib_write_bw -F -R -s 8388608 -n 1000 -p %d", port)
		server := f.Serve("node1", port, argv...)
		client := f.Node(node).Start(append(argv, f.Addr("node1"))...)
		client.Await("its writes began", func() bool { return f.NodeStatus(node).Adapters[0].Ports[0].SentBytes > 500_000 })
		server.Signal(syscall.SIGSTOP)
	}
	heavyBefore, lightBefore := sent()
	var ratio float64
	harness.Eventually(t, "6 MB were sent", func() bool {
		heavy, light := sent()
		ratio = (heavy - heavyBefore) / (light - lightBefore)
		return heavy-heavyBefore+light-lightBefore > 6e6
	})
	if math.Abs(ratio/3-1) > 0.03 {
		t.Errorf("the lanes got %.2f to 1", ratio)
	}
	f.Node("node3").Run("perfquery").Want(`PortXmitWait:\.+[1-9]`)
	f.Node("node3").Run("sh", "-c", "cat /sys/class/infiniband/*/ports/1/counters/port_xmit_wait").Want(`^[1-9]`)
}

func TestIPIsHeldBackAndNotDropped(t *testing.T) {
	for _, layer := range []string{"ib", "roce"} {
		t.Run(layer, func(t *testing.T) {
			const slowdown, size = 2000, 3 << 20
			f := harness.Start(t, "--slowdown", fmt.Sprint(slowdown), "--namespaces", "--link-layer", layer)
			server := f.Node("node1").Start("sh", "-c", "socat -u TCP-LISTEN:7000 - | wc -c")
			server.AwaitListening(7000)
			began := time.Now()
			f.Node("node2").Run("sh", "-c", fmt.Sprintf("head -c %d /dev/zero | socat -u - TCP:%s:7000", size, f.Addr("node1")))
			server.Succeed().Want(fmt.Sprint(size))
			elapsed, least := time.Since(began).Seconds(), size*8/100e9*slowdown
			if elapsed < least {
				t.Errorf("it took %.3f s, and the link needs %.3f s", elapsed, least)
			}
			f.Node("node2").Run("sh", "-c", "cat /sys/class/infiniband/*/ports/1/counters/port_xmit_discards").Want(`^0$`)
		})
	}
}
