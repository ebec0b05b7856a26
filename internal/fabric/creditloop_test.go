package fabric

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/softib/softib/internal/loop"
)

// loopsAmong words the loops of a graph in which channel i leaves switch i.
func loopsAmong(edges [][]int, limit int) []string {
	f := New(loop.NewVirtual(), InfiniBand)
	var channels []Channel
	for i := range edges {
		channels = append(channels, Channel{Port: &f.AddNode(NodeInfo{Kind: Switch, Name: fmt.Sprint(i)}, 1).Ports[1], VL: 2})
	}
	waitsFor := func(c Channel) (next []Channel) {
		for _, i := range edges[c.Port.Node.Index] {
			next = append(next, channels[i])
		}
		return next
	}
	var words []string
	for _, l := range FindCreditLoops(channels, waitsFor, limit) {
		words = append(words, strings.NewReplacer(`switch "`, "", `" port 1 VL 2`, "", `"`, "").Replace(l.String()))
	}
	return words
}

func TestCreditLoopsAreShortAndOneToAComponent(t *testing.T) {
	ring := make([][]int, 20)
	for i := range ring {
		ring[i] = []int{(i + 1) % len(ring)}
	}
	for _, c := range []struct {
		edges [][]int
		limit int
		want  []string
	}{
		{[][]int{{1, 2}, {3}, {3}, {}}, 9, nil},
		{[][]int{{0}}, 9, []string{"0 -> back to 0"}},
		{[][]int{{3}, {2, 4}, {3}, {4}, {1}}, 9, []string{"1 -> 4 -> back to 1"}},
		{[][]int{{1}, {2, 0}, {3}, {2}}, 9, []string{"0 -> 1 -> back to 0", "2 -> 3 -> back to 2"}},
		{[][]int{{1}, {0}, {3}, {2}}, 1, []string{"0 -> 1 -> back to 0"}},
		{ring, 9, []string{"0 -> 1 -> 2 -> 3 -> 4 -> 5 -> 6 -> 7 -> 8 -> 9 -> 10 -> 11 -> 12 -> 13 -> 14 -> 15 -> 4 more links -> back to 0"}},
	} {
		got := loopsAmong(c.edges, c.limit)
		if !slices.Equal(got, c.want) {
			t.Errorf("%v: got %q, want %q", c.edges, got, c.want)
		}
	}
}
