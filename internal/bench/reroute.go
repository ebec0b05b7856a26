package main

import (
	"time"

	"github.com/softib/softib/internal/e2e/harness"
)

func init() {
	register("reroute", "pulling a cable between switches among 21,296 hosts, beside starting that fabric", reroute)
}

func reroute(r *run) {
	cables := []struct{ name, port string }{{"a leaf and a spine", "leaf0001:23"}, {"a spine and a core switch", "spine0001:23"}}
	f := harness.Machine(r).WithTimeout(5 * time.Minute).Up()
	s := r.repeat(func(s samples) {
		f.Softib("down")
		s.add("start", milliseconds(func() { f.Softib("up", "--topology", "fat-tree:44,3") }))
		for _, cable := range cables {
			s.add(cable.name, milliseconds(func() { f.Softib("link", "down", cable.port) }))
			f.Softib("link", "up", cable.port)
		}
	})
	for _, cable := range cables {
		r.report(row{"21,296 hosts: pulling a cable between " + cable.name, "ms", s.median(cable.name),
			"starting the fabric", s.median("start"), ratioAtMost(0.1)})
	}
}
