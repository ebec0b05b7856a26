package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/softib/softib/internal/e2e/harness"
)

func init() {
	for _, tree := range []fatTree{{648, 36, 2}, {2000, 20, 3}, {11664, 36, 3}} {
		register(fmt.Sprintf("subnet-%d", tree.hosts), "loading, OpenSM and ibnetdiscover on a fat tree, beside ibsim", tree.measure)
	}
}

type fatTree struct{ hosts, radix, levels int }

// A simulator is softib or ibsim, with a topology loaded and no subnet manager.
type simulator struct {
	name string
	pid  int
	node harness.Shell // on the first host
	stop func()
}

func (tree fatTree) measure(r *run) {
	harness.Require(r, "ibsim", "ibsim-run", "opensm", "ibnetdiscover", "pgrep")
	sh := harness.Machine(r).WithTimeout(20 * time.Minute)
	generated := sh.Run(harness.Argv("%s --radix %d --levels %d", filepath.Join(harness.Root(r), "tools/fat-tree"), tree.radix, tree.levels)...)
	file := sh.WriteFile("tree.topo", generated.Stdout)
	// This compiles the shim, and gives a fabric whose name and clean-up the rounds reuse.
	f := sh.Up()
	f.Node("node1").Run("true")
	f.Softib("down")

	s := r.repeat(func(s samples) {
		tree.exercise(r, s, startIbsim(r, s, sh, file))
		s.add("softib load", milliseconds(func() { f.Softib("up", "--sm", "none", "--topology", file) }))
		tree.exercise(r, s, simulator{"softib", findDaemon(r, f), f.Node("node00001"), func() { f.Softib("down") }})

		s.add("softib active", milliseconds(func() { f.Softib("up", "--topology", file) }))
		f.Node(fmt.Sprintf("node%05d", tree.hosts)).Run("ibstat").Want("State: Active")
		f.Softib("down")
	})

	report := func(measure, unit, key, peerKey string, t target) {
		r.report(row{fmt.Sprintf("%d hosts: %s", tree.hosts, measure), unit, s.median("softib " + key),
			"ibsim", s.median("ibsim " + peerKey), t})
	}
	report("loading", "ms", "load", "load", ratioAtMost(0.1))
	report("Active with the built-in manager, beside loading", "ms", "active", "load", ratioAtMost(1))
	report("OpenSM to SUBNET UP", "ms", "opensm", "opensm", ratioAtMost(1))
	report("the simulator's CPU meanwhile", "ms", "cpu", "cpu", ratioAtMost(0.5))
	report("`ibnetdiscover`", "ms", "discover", "discover", ratioAtMost(1))
	// On the smallest tree the program's own files outweigh the fabric, so its memory has no target.
	var peakMemory target
	if tree.hosts > 648 {
		peakMemory = ratioAtMost(1)
	}
	report("the simulator's peak memory", "MiB", "memory", "memory", peakMemory)
	report("its memory at the end, less program files", "MiB", "private", "private", target{})
}

// findDaemon does not ask for the status, which lists every node and would count in the daemon's peak memory.
func findDaemon(r *run, f *harness.Fabric) int {
	found := f.Shell.Run("pgrep", "-f", "^softib daemon .*/"+f.Name+" ")
	return int(r.number(strings.TrimSpace(found.Stdout)))
}

func startIbsim(r *run, s samples, sh harness.Shell, file string) simulator {
	sh = sh.WithEnv(fmt.Sprintf("IBSIM_SOCKNAME=softib-bench-%d", os.Getpid()))
	var p *harness.Process
	s.add("ibsim load", milliseconds(func() {
		p = sh.Start("stdbuf", "-oL", "ibsim", "-s", "-N", "16000", "-S", "2000", "-P", "100000", file)
		// The harness's own waits back off, which would count against ibsim.
		for !strings.Contains(p.Output(), "simulator ready") {
			if p.Exited() {
				r.Fatalf("ibsim ended: %s", p.Output())
			}
			time.Sleep(time.Millisecond)
		}
	}))
	return simulator{"ibsim", p.PID(), sh.WithWrapper("ibsim-run"), p.Kill}
}

// exercise has OpenSM bring the fabric up from an empty cache, and then discovers it.
func (tree fatTree) exercise(r *run, s samples, sim simulator) {
	defer sim.stop()
	dir := harness.TempDir(r)
	log := filepath.Join(dir, "log")
	before := cpuTime(r, sim.pid)
	s.add(sim.name+" opensm", milliseconds(func() {
		sim.node.WithEnv("OSM_CACHE_DIR="+dir, "OSM_TMP_DIR="+dir).Run("opensm", "-o", "-f", log)
	}))
	s.add(sim.name+" cpu", (cpuTime(r, sim.pid)-before).Seconds()*1000)
	text, _ := os.ReadFile(log)
	if !strings.Contains(string(text), "SUBNET UP") {
		r.Fatalf("OpenSM did not bring %s up:\n%s", sim.name, text)
	}

	for range 3 {
		var found harness.Result
		s.add(sim.name+" discover", milliseconds(func() { found = sim.node.Run("ibnetdiscover") }))
		hosts := strings.Count(found.Stdout, "\nCa\t")
		if hosts != tree.hosts {
			r.Fatalf("ibnetdiscover found %d of %d hosts on %s", hosts, tree.hosts, sim.name)
		}
	}
	s.add(sim.name+" memory", memoryMiB(r, sim.pid, "VmHWM"))
	s.add(sim.name+" private", memoryMiB(r, sim.pid, "RssAnon"))
}
