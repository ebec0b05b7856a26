package topology

import (
	"strings"
	"testing"

	"github.com/softib/softib/internal/wire"
)

func TestYAML(t *testing.T) {
	topo := mustParse(t, sample(t, "lab.yaml"))
	same(t, "hosts", topo.Hosts(), []Host{{"node1", []int32{0}}, {"node2", []int32{1}}, {"gpu07", []int32{2, 3}}})
	same(t, "cables", cables(topo), []string{
		"gpu07 HCA-1:1 - leaf:4 4xHDR", "gpu07 HCA-2:1 - leaf:1 2xNDR", "leaf:2 - node1 HCA-1:1 4xHDR",
		"leaf:3 - node2 HCA-1:1 4xHDR", "leaf:6 - spine:1 4xEDR",
	})
	same(t, "addresses", topo.Nodes[2].Addresses, []Address{{0xa0000000101, 16, 1}, {0xa0000000102, 0, 1}})
	same(t, "MAD sizes", []uint16{topo.Nodes[2].MaxMAD, topo.Nodes[3].MaxMAD}, []uint16{256, 2048})
	guid := func(node int) wire.GUID { return topo.Nodes[node].Addresses[0].GUID }
	same(t, "partitions", topo.Partitions, []Partition{{Key: 0x10, Full: []wire.GUID{guid(0), guid(3)}, Limited: []wire.GUID{guid(1)}}})
}

func TestYAMLSpellings(t *testing.T) {
	want := []string{"n09 HCA-1:1 - s:1 4xEDR", "n09 HCA-2:1 - s:3 4xEDR", "n10 HCA-1:1 - s:2 4xEDR"}
	for _, text := range []string{
		"version: 1\nhosts: {n09..10: {adapters: 2}}\nswitches: [s]\ncables: [n09..n10 s, n09 s]",
		"\ufeff---\r\nswitches: s\r\nversion: \"1\"\r\nhosts:\r\n- n09: &two {adapters: [{}, {}]}\r\n- n10: *two\r\ncables:\r\n- [n09..10, s, edr]\r\n- n09:2  s # last",
		"```yaml\nversion: 1\nhosts: {n09..10: {adapters: 2}}\nswitches:\u00a0s\ncables: [n09..10 s, n09 s]\n```\n",
		`{"version": 1, "hosts": {"n09": {"adapters": 2}, "n10": null}, "switches": ["s"], "cables": ["n09..10 s", "n09 s"]}`,
	} {
		same(t, text, cables(mustParse(t, text)), want)
	}
}

func TestYAMLWithANameFromAnotherFormat(t *testing.T) {
	topo := mustParse(t, "version: 1\nhosts: [a]\nswitches:\n  SwitchName=s:\ncables: [a SwitchName=s]\n")
	same(t, "cables", cables(topo), []string{"SwitchName=s:1 - a HCA-1:1 4xEDR"})
}

func TestYAMLErrorsNameLineAndCause(t *testing.T) {
	const head = "version: 1\nhosts: [a, b]\nswitches: {s: {ports: 2}}\n"
	for text, want := range map[string]string{
		"hosts: [a]":                                           `in:1: a YAML topology starts with "version: 1"`,
		"version: 2\nfuture: x":                                `in:1: this softib reads version 1, not "2"`,
		"version: 1":                                           "in:1: the topology has no hosts",
		"version: 1\nhosts: [a":                                "in:2: ",
		"version: 1\nhosts: [a, a]":                            `in:2: "a" is already defined`,
		"version: 1\nhosts: [a b]":                             `in:2: "a b" is not a name`,
		"version: 1\nhosts: [a5..1]":                           "in:2: \"a5..1\" is not a rising range",
		"version: 1\nhosts: [a1..999999]":                      "in:2: a topology has at most 65536 nodes",
		"version: 1\nhosts:\n  a: {max_mad: 512}":              "in:3: max_mad is 256 or 2048",
		"version: 1\nhosts:\n  a:\n    prots: 2":               `in:4: a host has no key "prots"`,
		"version: 1\nhosts: {a1..2: {guid: 0x10}}":             `in:2: "a2" has the node GUID`,
		"version: 1\nhosts: " + strings.Repeat("[", 1e5):       "in:2: this is nested more deeply",
		"version: 1\nhosts:\n" + strings.Repeat("- ", 1e4):     "in:3: this is nested more deeply",
		"version: 1\n" + strings.Repeat("#\n", maxYAMLBytes/2): "in: a YAML topology is at most 1 MiB",
		head + "cables:\n\t- a s":                              "in:5: YAML is indented with spaces",
		head + strings.Repeat("k:\n", maxYAMLKeys):             "a YAML topology has at most 8192 keys",
		head + "rate: {" + strings.Repeat("k", 201) + ": 1}":   "in:4: \"kkkk",
		head + "links: []":                                     `in:4: a topology has no key "links"`,
		head + "hosts: [c]":                                    "in:4: ",
		head + "rate: 4x":                                      "in:4: the rate \"4x\" lacks a speed",
		head + "cables:\n- a":                                  "in:5: a cable is two ends",
		head + "cables:\n- a x":                                `in:5: "x" is not among the hosts and switches`,
		head + "cables:\n- a s:3":                              `in:5: the port of s is "3", not a number from 1 to 2`,
		head + "cables:\n- a s\n- a s":                         `in:6: "a" has no free port`,
		head + "cables:\n- a s:1\n- b s:1":                     `in:6: port 1 of "s" is cabled to port 1 of "b" here, but to port 1 of "a" at in:5`,
		head + "partitions:\n- {key: 0x8000}":                  "in:5: partition key 0x8000 is only the membership bit",
		head + "partitions:\n- key: 1\n- key: 0x8001":          "in:6: partition 0x0001 is defined twice",
		head + "partitions:\n- {key: 1, full: a, limited: a}":  `in:5: "a" is listed twice`,
		head + "---\nversion: 1":                               "one document",
	} {
		wantError(t, text, want)
	}
}
