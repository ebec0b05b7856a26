package fabrictest

import (
	"fmt"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/fault"
	"github.com/softib/softib/internal/seed"
)

// Seed sets the seed of the fault rules' random choices, and of keys and ports, as softib's --seed does.
// The default is a random one, which a test that fails logs.
func Seed(number uint64) Option {
	return Option{func(c *config) { c.seed = seed.Seed(number) }}
}

// Rule is a fault rule at work.
type Rule struct {
	fabric *Fabric
	status func() fault.Status
}

// Fault adds a rule, such as "drop,rate=0.05" or "fail,verb=reg_mr,nth=3,errno=ENOMEM".
// The test fails at its end if the rule never fired.
func (f *Fabric) Fault(rule string) *Rule {
	f.t.Helper()
	var err error
	var r *Rule
	f.local.Loop.Do(func() {
		var id fault.ID
		if id, err = f.faults.Add(rule); err == nil {
			r = f.watch(id)
		}
	})
	f.must(err)
	return r
}

func (f *Fabric) watch(id fault.ID) *Rule {
	r := &Rule{f, f.faults.Watch(id)}
	f.rules = append(f.rules, r)
	return r
}

func (r *Rule) report() (s fault.Status) {
	r.fabric.local.Loop.Do(func() { s = r.status() })
	return s
}

// Fired returns how often the rule has fired.
func (r *Rule) Fired() int { return int(r.report().Fired) }

// Remove ends the rule and what lasts of it: links and nodes come back, and held completions are let go.
func (r *Rule) Remove() {
	r.fabric.local.Loop.Do(func() { _ = r.fabric.faults.Remove(r.status().ID) }) // twice does no harm
}

// Counter returns a counter of a node's or a switch's port, by its name in sysfs, such as "symbol_error".
func (f *Fabric) Counter(port, name string) (count uint64) {
	f.t.Helper()
	f.must(f.local.AtPort(port, func(p *fabric.Port) error {
		for each, value := range f.local.Cluster.Counters(p) {
			if each == name {
				count = value
				return nil
			}
		}
		return fmt.Errorf("%v has no counter %q", p, name)
	}))
	return count
}

// Crash takes a node's or a switch's links down, and removes a node's devices.
func (f *Fabric) Crash(node string) { f.t.Helper(); f.act(fault.Crash, node) }

// Freeze makes a node or a switch do nothing, with its links up.
func (f *Fabric) Freeze(node string) { f.t.Helper(); f.act(fault.Freeze, node) }

// Isolate pulls all of a node's or a switch's cables.
func (f *Fabric) Isolate(node string) { f.t.Helper(); f.act(fault.Isolate, node) }

// Restore undoes Crash, Freeze or Isolate. Devices that were removed must be opened again.
func (f *Fabric) Restore(node string) { f.t.Helper(); f.act(fault.Restore, node) }

func (f *Fabric) act(action fault.NodeAction, node string) {
	f.t.Helper()
	var err error
	f.local.Loop.Do(func() { err = f.faults.Node(action, node) })
	f.must(err)
}

// startFaults adds the rules of the topology.
func (f *Fabric) startFaults(s seed.Seed) (err error) {
	f.local.Loop.Do(func() {
		f.local.Cluster.Fabric.Seed = s
		f.faults = fault.New(f.local.Cluster)
		var ids []fault.ID
		ids, err = f.faults.AddFrom(f.local.Topology)
		for _, id := range ids {
			f.watch(id)
		}
	})
	return err
}

// checkRulesFired fails the test for each rule that never fired.
func (f *Fabric) checkRulesFired() {
	for _, r := range f.rules {
		s := r.report()
		if s.Fired == 0 {
			f.t.Error("softib: " + s.Unfired())
		}
	}
	if len(f.rules) > 0 && f.t.Failed() {
		f.t.Logf("softib: fabrictest.Seed(%d) makes the fault rules choose the same", f.local.Cluster.Fabric.Seed)
	}
}
