package cluster

import (
	"iter"
	"slices"

	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/fabric"
)

// Counters yields a port's counters as sysfs shows them: those of its performance agent, and then its adapter's own.
func (c *Cluster) Counters(p *fabric.Port) iter.Seq2[string, uint64] {
	return func(yield func(string, uint64) bool) {
		for name, value := range c.PMA.Counters(p) {
			if !yield(name, value) {
				return
			}
		}
		a := c.adapterOf(p.Node)
		if a == nil {
			return
		}
		for _, counter := range a.AllCounters(p) {
			if !yield(counter.Name, counter.Value) {
				return
			}
		}
	}
}

// RaiseCounter adds to the first counter of that name that Counters yields.
func (c *Cluster) RaiseCounter(p *fabric.Port, name string, count uint64) {
	if !c.PMA.Raise(p, name, count) {
		c.adapterOf(p.Node).RaiseCounter(p, name, count)
	}
	p.DispatchEvent(fabric.CountersRaised)
}

// adapterOf returns nil for a node that belongs to no host.
func (c *Cluster) adapterOf(n *fabric.Node) *adapter.Adapter {
	if a, ok := n.Adapter.(*adapter.Adapter); ok || n.Kind != fabric.Adapter {
		return a
	}
	h := c.hostOf(n)
	if h == nil {
		return nil
	}
	return h.Adapters()[slices.Index(h.Nodes, n)]
}
