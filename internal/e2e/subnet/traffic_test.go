package subnet

import (
	"cmp"
	"regexp"
	"strings"
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

func TestWrongTableLosesPacketsAndTheSwitchIsNamed(t *testing.T) {
	f := harness.Start(t, "--topology", smallTree)
	tables := f.Node(first).Run("dump_fts").Stdout
	// The last leaf sends its second host's LID to its first host.
	wrong := regexp.MustCompile(`(?s)(\(leaf0004\):.*?0x0008) 002`).ReplaceAllString(tables, "$1 001")
	startOpenSM(t, f.Node(first), "--routing_engine", "file", "--lfts_file", f.Shell.WriteFile("tables", wrong))

	f.Pair("node00007", first).Run("ibv_rc_pingpong", "-c", "-n", "10")
	_, client := f.Pair(last, first).Start("ibv_rc_pingpong")
	client.Wait().Want(`retry counter exceeded \(12\)`, `softib: .*switch "leaf0004" sent LID 8 to node00007 port 1`)
}

// endlessWrites runs until it fails.
var endlessWrites = harness.Argv("ib_write_bw -F -s 4096 --run_infinitely")

// awaitData waits for more than a send queue's worth of data.
func awaitData(f *harness.Fabric, client *harness.Process) {
	mark := f.Bytes()
	client.Await("more data arrived", func() bool { return f.Bytes() > mark+8<<20 })
}

func TestCablePulledUnderTraffic(t *testing.T) {
	for _, layer := range harness.LinkLayers {
		t.Run(layer, func(t *testing.T) {
			f := harness.Start(t, "--topology", smallTree, "--link-layer", layer)
			_, client := f.Pair(last, first).Start(endlessWrites...)
			awaitData(f, client)
			// Whichever of the two uplinks is in use, one of these pulls hits it.
			for _, step := range []string{"down leaf0001:3", "up leaf0001:3", "down leaf0001:4"} {
				f.Softib(harness.Argv("link %s", step)...)
				awaitData(f, client)
			}
			f.Softib("link", "down", "leaf0001:3")
			client.AwaitOutput(`Failed status 12\b`)
			client.AwaitOutput(`softib: .*switch "leaf0001" has no route.*the link between switch "leaf0001" port 3 and .* is down`)
		})
	}
}

func TestOpenSMReroutesUnderTraffic(t *testing.T) {
	f := harness.Start(t, "--topology", smallTree, "--sm", "none")
	startOpenSM(t, f.Node("node00003"))
	used := f.Node(first).Run("ibtracert", "-G", "0x2c90300000011", "0x2c90300000081").Find(`\[(\d)\] -> switch .*"spine`)[1]
	// Eight tries of a second each leave OpenSM time on a busy machine.
	_, client := f.Pair(last, first).Start(append(endlessWrites, "--qp-timeout", "18")...)
	awaitData(f, client)
	f.Softib("link", "down", "leaf0001:"+used)
	awaitData(f, client)
}

func TestFourWaysToStatus12HaveFourExplanations(t *testing.T) {
	program := harness.CompileC(t, "testdata/dead_end.c", "-libverbs")
	for _, c := range []struct {
		name, state, lid string
		then             func(*harness.Fabric, *harness.Process)
		cause            string
	}{
		{name: "QP in ERR", state: "err", cause: `is in ERR`},
		{name: "process died", state: "init", cause: `dead_end.* (died|exited|ended)`, then: func(f *harness.Fabric, target *harness.Process) {
			target.Kill()
			harness.Eventually(t, "the target is gone", func() bool { return !strings.Contains(f.Softib("status").Stdout, "dead_end") })
		}},
		{name: "no such LID", state: "init", lid: "99", cause: `no port has LID 99`},
		{name: "link down", state: "init", cause: `the link between node2 port 1 and switch "switch1" port 2 is down`,
			then: func(f *harness.Fabric, _ *harness.Process) { f.Softib("link", "down", "node2:1") }},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := harness.Start(t)
			target := f.Node("node2").Start(program, "target", c.state)
			address := target.AwaitOutput(`lid (\d+) qpn (\d+)\n`)
			if c.then != nil {
				c.then(f, target)
			}
			f.Node("node1").Run(program, "write", cmp.Or(c.lid, address[1]), address[2]).Want(`status 12\n`, `softib: .*`+c.cause)
		})
	}
}
