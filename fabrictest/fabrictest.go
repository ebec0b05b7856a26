// Package fabrictest gives a Go test an InfiniBand or RoCE fabric of its own, inside the process:
//
//	f := fabrictest.New(t)
//	client, server := f.Open("node1"), f.Open("node2")
//
// Called within synctest.Test, the fabric runs in the bubble's time, so
// timeouts and retries cost nothing and are exact.
//
// Ports are named NODE:PORT, as on softib's command line. A method that cannot do
// what it is asked fails the test, so call them from the test's goroutine.
package fabrictest

import (
	"context"
	"testing"

	"github.com/softib/softib/internal/fault"
	"github.com/softib/softib/internal/goapi"
	"github.com/softib/softib/internal/seed"
	"github.com/softib/softib/internal/why"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/verbs"
)

// Fabric is a fabric that ends with its test.
type Fabric struct {
	t      testing.TB
	fabric *verbs.Fabric
	local  *goapi.Local
	faults *fault.Injector
	rules  []*Rule
}

type config struct {
	verbs.FabricConfig
	seed    seed.Seed
	strict  bool
	rules   []string
	maxRuns int
}

// Option changes the fabric that New builds.
type Option struct{ apply func(*config) }

func newConfig(options []Option) config {
	c := config{seed: seed.New()}
	for _, o := range options {
		if o.apply != nil {
			o.apply(&c)
		}
	}
	return c
}

// Topology chooses the nodes and cables, as [verbs.FabricConfig] does. The default is one switch with node1 to node8.
func Topology(topology string) Option {
	return Option{func(c *config) { c.Topology = topology }}
}

// LinkLayer chooses the link layer. The default is InfiniBand.
func LinkLayer(layer verbs.LinkLayer) Option {
	return Option{func(c *config) { c.LinkLayer = layer }}
}

// Adapter chooses the model of the adapters, as softib's --adapter does, such as "mlx5". The default is "soft".
func Adapter(model string) Option {
	return Option{func(c *config) { c.Adapter = model }}
}

// New returns a fabric with every cabled port active. If the test fails, it logs what Why returns.
func New(t testing.TB, options ...Option) *Fabric {
	t.Helper()
	c := newConfig(options)
	built, err := verbs.NewFabric(c.FabricConfig)
	if err != nil {
		t.Fatal(err)
	}
	f := &Fabric{t: t, fabric: built, local: goapi.LocalOf(built)}
	f.local.Loop.Do(func() { f.local.Cluster.Fabric.Strict = c.strict })
	t.Cleanup(func() {
		f.checkBugs()
		f.checkViolations()
		f.checkRulesFired()
		if t.Failed() {
			for _, line := range f.Why() {
				t.Log("softib: " + line)
			}
		}
		_ = built.Close() // nobody else can have closed it
	})
	f.checkClock(&c)
	f.must(f.startFaults(c.seed))
	for _, rule := range c.rules {
		f.Fault(rule)
	}
	return f
}

// checkBugs fails a test in which softib itself went wrong, since its result then means nothing.
func (f *Fabric) checkBugs() {
	var bugs why.Bugs
	f.local.Loop.Do(func() { bugs = f.local.Cluster.Fabric.Why.Bugs() })
	if bugs.Count > 0 {
		f.t.Error("softib: " + bugs.Latest.String())
	}
}

func (f *Fabric) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

// Open opens a device, named as NODE or NODE/DEVICE. It is closed when the test ends.
func (f *Fabric) Open(name string) *verbs.Device {
	f.t.Helper()
	d, err := f.fabric.Open(context.Background(), name)
	f.must(err)
	return d
}

// LinkDown pulls the cable of a node's or a switch's port. Routes have changed when it returns.
func (f *Fabric) LinkDown(port string) {
	f.t.Helper()
	f.must(f.local.SetLink(port, false))
}

// LinkUp puts a cable back. Its ports are active when it returns.
// It fails the test if the cable is down with a node that is crashed or isolated: Restore brings that back.
func (f *Fabric) LinkUp(port string) {
	f.t.Helper()
	f.must(f.local.AtPort(port, f.faults.ReleaseCable))
	f.must(f.local.SetLink(port, true))
}

// SetPKeys replaces a port's P_Key table. Dial, Listen and Join need the default partition, 0xffff, in it.
func (f *Fabric) SetPKeys(port string, keys ...verbs.PKey) {
	f.t.Helper()
	table := make([]wire.PKey, len(keys))
	for i, key := range keys {
		table[i] = wire.PKey(key)
	}
	f.must(f.local.SetPKeys(port, table))
}

// Why returns the recent refusals, errors and drops, each with its cause, as softib why does.
func (f *Fabric) Why() []string {
	var lines []string
	for _, e := range f.local.Why() {
		lines = append(lines, e.String())
	}
	return lines
}
