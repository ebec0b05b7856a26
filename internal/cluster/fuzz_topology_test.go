package cluster_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/softib/softib/internal/cluster"
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/topology"
	"github.com/softib/softib/internal/why/whytest"
)

// FuzzBuild builds and routes whatever the topology parsers accept, and then pulls a cable.
func FuzzBuild(f *testing.F) {
	samples, _ := filepath.Glob("../topology/testdata/*.*") // the pattern is well formed
	for _, name := range samples {
		text, err := os.ReadFile(name)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(string(text), false)
	}
	const ring = "version: 1\nhosts:\n  a1..3: {ports: 2}\nswitches:\n  s1..3:\ncables:\n" +
		"  - s1 s2\n  - s2 s3\n  - s3 s1\n  - a1:1 s1\n  - a1:2 s2\n  - a2:1 a3:1\n  - a2:2 s3\n"
	f.Add(ring, false)
	f.Add(ring, true)
	f.Add("version: 1\nhosts:\n  a: {model: qib, limits: {max_qp: 77, max_mtu: 2048}}\n  b: {model: mlx4, ports: 2, limits: {max_cqe: 1023}}\n"+
		"switches: {leaf: , ethernet: {link_layer: roce}}\ncables: [a leaf, b leaf, b ethernet]\n", false)
	f.Fuzz(func(t *testing.T, text string, roce bool) {
		const quick = 100 // nodes
		parsed, err := topology.Parse("in", []byte(text))
		if err != nil || len(parsed.Nodes) > quick {
			return
		}
		shape := cluster.Shape{Topology: parsed}
		if roce {
			shape.LinkLayer = fabric.Ethernet
		}
		c, err := cluster.New(loop.NewVirtual(), shape)
		if err != nil {
			return
		}
		for _, h := range c.Hosts[:min(1, len(c.Hosts))] {
			h.Adapters()
			h.Ports[0].Pull()
		}
		c.Fabric.Loop.Advance(0)
		whytest.WantNoBug(t, c.Fabric.Why.Entries())
	})
}
