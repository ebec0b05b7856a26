package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/softib/softib/internal/e2e/harness"
)

func init() {
	register("growth", "many QPs, regions and programs, beside a tenth as many", growth)
	register("sharing", "many busy QPs and programs beside one pair, and five switches beside one", sharing)
}

// grown is a fabric in which testdata/growth.c has made its objects and holds them.
type grown struct {
	output            harness.Result
	daemonKiB, ownMiB float64 // the daemon's growth besides rings; the program's own memory
}

func grow(r *run, kind string, count int, shape ...string) grown {
	program := compile(r, "growth", "-libverbs")
	f := harness.Start(r, shape...)
	defer f.Softib("down")
	before := memoryMiB(r, f.DaemonPID(), "RssAnon")
	p := f.Node("node1").WithTimeout(5*time.Minute).Start(program, kind, fmt.Sprint(count))
	pid := int(r.number(p.AwaitOutput(`holding (\d+)`)[1]))
	g := grown{daemonKiB: 1024 * (memoryMiB(r, f.DaemonPID(), "RssAnon") - before), ownMiB: memoryMiB(r, pid, "VmRSS")}
	p.Kill()
	g.output = p.Wait()
	return g
}

func (g grown) read(r *run, figure string) float64 {
	return r.number(g.output.Find(`^` + figure + ` (\S+)`)[1])
}

func growth(r *run) {
	for _, c := range []struct {
		kind, measure string
		count         int
	}{{"qps", "connected QPs", 100_000}, {"regions", "regions", 1_000_000}, {"programs", "programs", 500}} {
		s := r.repeat(func(s samples) {
			s.add("tenth", grow(r, c.kind, c.count/10).read(r, "each"))
			g := grow(r, c.kind, c.count)
			s.add("each", g.read(r, "each"))
			if c.kind == "qps" {
				s.add("memory", g.daemonKiB/float64(c.count))
				s.add("alone", g.read(r, "alone"))
				s.add("among", g.read(r, "among"))
			}
		})
		r.report(row{fmt.Sprintf("Making each of %d %s", c.count, c.measure), "µs", s.median("each"), "of a tenth as many", s.median("tenth"), ratioAtMost(2)})
		if c.kind == "qps" {
			r.report(row{measure: "The daemon's memory for each, besides rings", unit: "KiB", value: s.median("memory"), target: under(2)})
			r.report(row{"8-byte writes of one QP among them", "M/s", s.median("among"), "alone", s.median("alone"), ratioAtLeast(0.9)})
		}
	}
	g := grow(r, "untouched", 1)
	r.report(row{measure: "Registering 16 GiB that was never touched", unit: "ms", value: g.read(r, "each") / 1000, target: under(1000)})
	r.report(row{measure: "That program's resident memory", unit: "MiB", value: g.ownMiB, target: under(16)})
}

func sharing(r *run) {
	const pairs, write = 8, "ib_write_bw -s 65536 -N"
	f, tree := harness.Start(r), harness.Start(r, "--topology", "fat-tree:4,3")
	pair := f.Pair("node1", "node2")
	s := r.repeat(func(s samples) {
		s.add("one", perftest(r, pair, "%s -n 32000", write).GiBPerSecond())
		s.add("qps", perftest(r, pair, "%s -n 500 -q 64", write).GiBPerSecond())
		var clients []*harness.Process
		for range pairs { // each measures the middle four of its eight seconds, when all are running
			_, client := pair.Start(harness.Argv("%s -F -D 8 -f 2", write)...)
			clients = append(clients, client)
		}
		var each []float64
		total := 0.0
		for _, client := range clients {
			each = append(each, harness.PerftestRows(client.Succeed().Stdout)[0].GiBPerSecond())
			total += each[len(each)-1]
		}
		s.add("programs", total)
		s.add("least", slices.Min(each))
		for name, far := range map[string]string{"near": "node00002", "far": "node00016"} {
			s.add(name, perftest(r, tree.Pair("node00001", far), "ib_read_lat -n 20000").TypicalMicroseconds())
		}
	})
	r.report(row{"64 busy QPs, in all", "GiB/s", s.median("qps"), "one pair", s.median("one"), ratioAtLeast(0.7)})
	r.report(row{"16 programs, in all", "GiB/s", s.median("programs"), "one pair", s.median("one"), ratioAtLeast(0.7)})
	r.report(row{"The slowest pair of those", "GiB/s", s.median("least"), "an even share", s.median("programs") / pairs, ratioAtLeast(0.5)})
	r.report(row{"`ib_read_lat` across five switches", "µs", s.median("far"), "across one", s.median("near"), ratioAtMost(1.1)})
}
