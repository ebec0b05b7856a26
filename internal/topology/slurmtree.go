package topology

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/softib/softib/internal/wire"
)

// buildTree makes the nodes and cables of the lines that were read: one cable from each switch to each of its children.
// The hosts come first, as in a generated topology, so that they get the lowest LIDs.
func (r *slurmReader) buildTree() error {
	children := make([][]int32, len(r.entries))
	adaptersOf := map[string]int{}
	for i, s := range r.entries {
		for _, host := range unique(s.nodes) {
			adaptersOf[host]++
			adapter, err := r.addAdapter(host, adaptersOf[host], s.at)
			if err != nil {
				return s.at.errorf("%w", err)
			}
			children[i] = append(children[i], adapter)
		}
	}
	switches := map[string]int32{}
	for _, s := range r.entries {
		other, taken := switches[s.name]
		if taken {
			return s.at.errorf("switch %.80q already has a line at %v", s.name, r.sources[other].at)
		}
		node, err := r.addSwitch(s.name, s.at)
		if err != nil {
			return s.at.errorf("%w", err)
		}
		switches[s.name] = node
	}
	parents := map[int32]int{}
	for i, s := range r.entries {
		for _, name := range unique(s.switches) {
			child, isDefined := switches[name]
			if !isDefined || name == s.name {
				return s.at.errorf("%.80q is a child of %.80q, but no other line has SwitchName=%.80[1]s", name, s.name)
			}
			children[i] = append(children[i], child)
			parents[child]++
		}
	}
	if err := r.cableTree(switches, children, parents); err != nil {
		return err
	}
	r.warnOfSeparateTrees(switches)
	return nil
}

// unique drops the repeats of a name, which mean nothing to Slurm.
func unique(names []string) []string {
	seen := make(map[string]bool, len(names))
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		isRepeat := seen[name]
		seen[name] = true
		return isRepeat
	})
}

// addAdapter adds a host's nth adapter: it has one for each switch that lists it.
func (r *slurmReader) addAdapter(host string, nth int, at position) (int32, error) {
	description := fmt.Sprintf("%s HCA-%d", host, nth)
	switch {
	case nth > maxHostAdapters:
		return 0, fmt.Errorf("%q is on more than %d switches, and a host has no more adapters", host, maxHostAdapters)
	case cleanDescription(description) != description:
		return 0, fmt.Errorf("%q is not a description of up to %d printable bytes, so the host needs another name", description, maxDescription)
	}
	n := newAdapter(len(r.nodes)+1, description, 0)
	return r.add(n, host, at)
}

func (r *slurmReader) addSwitch(name string, at position) (int32, error) {
	return r.add(newSwitch(r.switches+1, cleanDescription(name), 0), name, at)
}

// cableTree cables the hosts first, so that they have their switches' lowest ports.
func (r *slurmReader) cableTree(switches map[string]int32, children [][]int32, parents map[int32]int) error {
	for _, wantsHosts := range []bool{true, false} {
		for i, s := range r.entries {
			hasHosts := len(s.nodes) > 0
			if hasHosts != wantsHosts {
				continue
			}
			node := switches[s.name]
			if err := r.cableChildren(s, node, children[i], MaxPorts-parents[node]); err != nil {
				return s.at.errorf("%w", err)
			}
		}
	}
	for _, node := range switches {
		if err := r.growPorts(node, 1); err != nil { // for one with no cable
			return err
		}
	}
	return nil
}

// cableChildren uses at most room of a switch's ports. Slurm's switch is often a director, or stands for a whole
// fabric, and so may have more children than a switch has ports. It then gets leaves of its own, as a director has.
func (r *slurmReader) cableChildren(s slurmSwitch, node int32, children []int32, room int) error {
	count, added := len(children), 0
	for len(children) > max(room, 1) {
		var leaves []int32
		for part := range slices.Chunk(children, MaxPorts-1) {
			added++
			leaf, err := r.addSwitch(fmt.Sprintf("%.56s/L%d", s.name, added), s.at)
			if err != nil {
				return err
			}
			if err := r.cableEach(leaf, part, s.at); err != nil {
				return err
			}
			leaves = append(leaves, leaf)
		}
		children = leaves
	}
	if added > 0 {
		r.warnf(s.at, "switch %.80q has %d children, and at most %d ports; it gets %d leaves to hold them", s.name, count, MaxPorts, added)
	}
	return r.cableEach(node, children, s.at)
}

// cableEach cables a switch to other nodes, with a new port at each end.
func (r *slurmReader) cableEach(node int32, children []int32, at position) error {
	for _, child := range children {
		a, errA := r.newPort(node)
		b, errB := r.newPort(child)
		if err := cmp.Or(errA, errB, r.addLink(listedLink{Cable: Cable{A: a, B: b, Rate: wire.DefaultRate}, at: at})); err != nil {
			return err
		}
	}
	return nil
}

func (r *slurmReader) newPort(node int32) (End, error) {
	end := End{node, r.nodes[node].Ports + 1}
	if end.Port > MaxPorts {
		return end, fmt.Errorf("switch %.80q has too many parents for its %d ports", r.sources[node].name, MaxPorts)
	}
	return end, r.growPorts(node, end.Port)
}

// warnOfSeparateTrees names a switch that has no path to the first. Slurm allows that, but it is also what is left of a file without its last lines.
func (r *slurmReader) warnOfSeparateTrees(switches map[string]int32) {
	trees, first := NewComponents(len(r.nodes)), r.entries[0].name
	for _, link := range r.links {
		trees.Join(link.A.Node, link.B.Node)
	}
	for _, s := range r.entries {
		if trees.Of(switches[s.name]) != trees.Of(switches[first]) {
			r.warnf(s.at, "no switch joins %.80q to %.80q, so they are separate subnets", s.name, first)
			return
		}
	}
}
