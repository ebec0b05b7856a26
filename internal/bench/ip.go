package main

import (
	"encoding/json"

	"github.com/softib/softib/internal/e2e/harness"
)

func init() {
	register("ip", "TCP across the fabric with --namespaces, beside a veth pair", ipAcrossFabric)
}

func ipAcrossFabric(r *run) {
	near, far := vethPair(r)
	type link struct {
		name, address  string
		server, client harness.Shell
		want           target
	}
	across := func(name, layer string, want target) link {
		f := harness.Unprivileged(r).Up("--namespaces", "--link-layer", layer)
		return link{name, f.Addr("node1"), f.Node("node1"), f.Node("node2"), want}
	}
	links := []link{{name: "veth", address: near.IPv4, server: near.User, client: far.User}, across("IPoIB", "ib", ratioAtLeast(0.3)), across("RoCE's Ethernet", "roce", target{})}
	for _, l := range links {
		l.server.Start("iperf3", "-s", "--forceflush").AwaitOutput("Server listening")
	}
	s := r.repeat(func(s samples) {
		for _, l := range links {
			s.add(l.name, iperf3GiBPerSecond(r, l.client, l.address))
		}
	})
	for _, l := range links[1:] {
		r.report(row{"`iperf3`, one TCP stream, over " + l.name, "GiB/s", s.median(l.name), "over veth", s.median("veth"), l.want})
	}
}

func iperf3GiBPerSecond(r *run, client harness.Shell, address string) float64 {
	var report struct {
		End struct {
			Received struct {
				BitsPerSecond float64 `json:"bits_per_second"`
			} `json:"sum_received"`
		}
	}
	r.check(json.Unmarshal([]byte(client.Run("iperf3", "-c", address, "-t", "2", "--json").Stdout), &report))
	return report.End.Received.BitsPerSecond / 8 / gib
}
