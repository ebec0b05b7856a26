package main

import (
	"fmt"

	"github.com/softib/softib/internal/e2e/harness"
	"github.com/softib/softib/internal/model"
)

func init() {
	register("models", "each adapter model's write bandwidth, beside the default's", modelBandwidth)
	register("model-latency", "perftest's latency on the models whose doorbells are plain stores, beside TCP on loopback", modelLatency)
	register("idle-qps", "one busy QP among 10,000 idle ones on mlx4 and mlx5, beside the same alone", amongIdleQPs)
	register("doorbells", "the idle daemon's CPU under the models whose doorbells it must watch", idleDoorbells)
}

// mellanoxModels ring their doorbells with plain stores.
var mellanoxModels = []string{model.MLX4.Name, model.MTHCA.Name, model.MLX5.Name}

func modelBandwidth(r *run) {
	names := model.Names()
	var pairs []harness.Pair
	for _, name := range names {
		pairs = append(pairs, harness.Start(r, "--adapter", name).Pair("node1", "node2"))
	}
	s := r.repeat(func(s samples) {
		for i, name := range names {
			s.add(name, perftest(r, pairs[i], "ib_write_bw -s 65536 -n 30000 -N").GiBPerSecond())
		}
	})
	for _, name := range names[1:] {
		least := 0.7
		if name == model.MLX5.Name {
			least = 0.8
		}
		r.report(row{fmt.Sprintf("`ib_write_bw`, 64 KiB, `--adapter %s`", name), "GiB/s", s.median(name),
			"the default adapter", s.median(names[0]), ratioAtLeast(least)})
	}
}

func modelLatency(r *run) {
	programs := []string{"ib_write_lat", "ib_send_lat"}
	for _, name := range mellanoxModels {
		f := harness.Start(r, "--adapter", name)
		s := r.repeat(func(s samples) {
			s.add("tcp", tcpLatency(r, f.Shell, 1))
			for _, program := range programs {
				s.add(program, perftest(r, f.Pair("node1", "node2"), "%s -n 20000", program).TypicalMicroseconds())
			}
		})
		for _, program := range programs {
			r.report(row{fmt.Sprintf("`%s`, typical, `--adapter %s`", program, name), "µs", s.median(program),
				"`qperf tcp_lat`", s.median("tcp"), ratioAtMost(1)})
		}
	}
}

func amongIdleQPs(r *run) {
	for _, name := range []string{model.MLX4.Name, model.MLX5.Name} {
		s := r.repeat(func(s samples) {
			g := grow(r, "qps", 10_000, "--adapter", name)
			for _, figure := range []string{"alone", "among", "single alone", "single among"} {
				s.add(figure, g.read(r, figure))
			}
		})
		r.report(row{fmt.Sprintf("One WRITE among 10,000 idle QPs, `--adapter %s`", name), "µs", s.median("single among"),
			"alone", s.median("single alone"), ratioAtMost(2)})
		r.report(row{fmt.Sprintf("8-byte writes of one QP among them, `--adapter %s`", name), "M/s", s.median("among"),
			"alone", s.median("alone"), ratioAtLeast(0.5)})
	}
}

func idleDoorbells(r *run) {
	for _, name := range mellanoxModels {
		most := 5.0
		if name == model.MLX5.Name {
			most = 3
		}
		r.report(row{measure: fmt.Sprintf("Idle daemon, %d connected pairs of QPs, `--adapter %s`: CPU", idleQPs, name),
			unit: "% of a core", value: sampleIdle(r, "--adapter", name).median("cpu"), target: under(most)})
	}
}
