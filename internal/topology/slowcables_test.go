package topology

import (
	"fmt"
	"testing"
)

func TestSlowCablesAreThoseBelowTheirPeers(t *testing.T) {
	for cabling, want := range map[string][]string{
		"h1..4 s1":                       nil,
		"h1..3 s1, h4 s1 1xEDR":          {"3 4xEDR"},
		"h1 s1 4xFDR, h2 s1":             {"0 4xEDR"}, // a tie goes to the faster
		"h1..3 s1, h4 s1 4xHDR":          nil,         // one fast host does not make the others slow
		"h1..2 s1 4xFDR, h3..4 s2":       nil,         // nor does a newer rack
		"h1..4 s1 2xHDR, s1 s2..3 4xHDR": nil,         // hosts often have split cables
		"s1 s2, s1 s3 4xQDR":             {"1 4xEDR"},
		"h1 s1, h2 s2, h3 s3 2xEDR":      {"2 4xEDR"},
		"h1..2 s1, s1 s2 1xSDR":          {"2 4xEDR"},
		"h1 h2 1xSDR, h3..4 s1":          nil,
	} {
		var got []string
		for _, s := range mustParse(t, "version: 1\nhosts: [h1..4]\nswitches: [s1..3]\ncables: ["+cabling+"]").SlowCables() {
			got = append(got, fmt.Sprint(s.Cable, s.Peers))
		}
		same(t, cabling, got, want)
	}
}
