package harness

import (
	"fmt"
	"strings"
)

// Torus returns the YAML of a grid of switches that wraps round, each with one host from h0 on. With one row it is a ring.
func Torus(rows, columns int) string {
	var hosts, switches, cables strings.Builder
	for i := range rows * columns {
		fmt.Fprintf(&hosts, "  h%d:\n", i)
		fmt.Fprintf(&switches, "  s%d: {ports: 5}\n", i)
		fmt.Fprintf(&cables, "  - h%d s%d:5\n  - s%d:1 s%d:2\n", i, i, i, i-i%columns+(i+1)%columns)
		if rows > 1 {
			fmt.Fprintf(&cables, "  - s%d:3 s%d:4\n", i, (i+columns)%(rows*columns))
		}
	}
	return fmt.Sprintf("version: 1\nhosts:\n%sswitches:\n%scables:\n%s", &hosts, &switches, &cables)
}
