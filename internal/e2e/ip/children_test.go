package ip

import "testing"

func TestANodeWithTwoPortsAndAPartitionHasAllItsInterfaces(t *testing.T) {
	n := up(t, "version: 1\nhosts: {node1: {ports: 2}}\nswitches: [s]\ncables: [node1 s]\npartitions: [{key: 5, full: node1}]")
	n.sh("node1", "ip -o link").Want(`^3: ib0:`, `^4: ib1:`, `^5: ib0.8005:`)
}
