// Bench measures softib beside its limits and its peers, and prints a Markdown table.
//
//	scripts/bench [-rounds N] [-list] [GROUP...]
//
// Each group of rows adds itself with register, in the file of its subject.
package main

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
)

// A group is a set of rows that are measured together.
type group struct {
	about   string
	measure func(*run)
}

var groups = map[string]group{}

func register(name, about string, measure func(*run)) { groups[name] = group{about, measure} }

func main() {
	rounds := flag.Int("rounds", 3, "measurements behind each median")
	list := flag.Bool("list", false, "list the groups")
	flag.Parse()

	all := slices.Sorted(maps.Keys(groups))
	if *list {
		for _, name := range all {
			fmt.Printf("%-18s %s\n", name, groups[name].about)
		}
		return
	}
	names := flag.Args()
	if len(names) == 0 {
		names = all
	}
	if *rounds < 1 {
		usageError("-rounds is %d, and must be at least 1", *rounds)
	}
	for _, name := range names {
		if _, ok := groups[name]; !ok {
			usageError("there is no group %q; the groups are %v", name, all)
		}
	}

	fmt.Printf("%s. Medians of %d.\n\n%s", describeMachine(), *rounds, tableHead)
	failed := false
	for _, name := range names {
		r := &run{name: name, rounds: *rounds}
		r.do(groups[name].measure)
		failed = failed || r.failed
	}
	if failed {
		os.Exit(1)
	}
}

func usageError(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "bench: "+format+"\n", args...)
	os.Exit(2)
}
