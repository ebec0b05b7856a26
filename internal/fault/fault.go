// Package fault breaks a cluster on purpose, by rules such as "drop,rate=0.05".
// A cluster that has no rule pays nothing. All but Check is for code within the loop.
package fault

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/softib/softib/internal/cluster"
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/seed"
	"github.com/softib/softib/internal/topology"
)

const maxRules = 256

// ID numbers a fabric's rules from 1.
type ID int

// Status says what a rule has done.
type Status struct {
	ID      ID     `json:"id"`
	Rule    string `json:"rule"`
	Matched uint64 `json:"matched"` // the packets, calls or requests that it could have picked
	Fired   uint64 `json:"fired"`
}

// Unfired explains a rule that never fired.
func (s Status) Unfired() string {
	if strings.HasPrefix(s.Rule, string(dirty)) {
		return fmt.Sprintf("the fault rule %s never fired: no bit was damaged while it lasted", s.Rule)
	}
	if s.Matched == 0 {
		return fmt.Sprintf("the fault rule %s never fired: nothing matched it", s.Rule)
	}
	return fmt.Sprintf("the fault rule %s never fired: it picked none of the %d that matched it", s.Rule, s.Matched)
}

// Injector holds a cluster's rules and carries them out.
type Injector struct {
	// OnNode, if set, hears of each change of a host's state, and does to its programs what that means.
	OnNode func(*cluster.Host, NodeAction)
	// OnReach, if set, hears whenever Reaches may have new answers. It must not ask before it has returned.
	OnReach func()

	cluster *cluster.Cluster
	loop    *loop.Loop
	rules   []*rule
	lastID  ID

	// These are nil unless they have been started.
	recorder *recorder
	replay   *replay
	survey   *survey

	links        map[hop]*link
	partitions   []*rule
	timedEffects int // those that will end by themselves
	heldBytes    int
	cuts         map[*fabric.Port][]*cableCut // by the end that comes first
	noises       map[*fabric.Port][]*noise    // by the port that receives them
	frozen       map[*fabric.Node]bool
	nodeFaults   map[*fabric.Node]*nodeFault // by a scope's first node
	removals     map[*fabric.Node]*effect

	liveIslands, cabledIslands islands // nil until they are needed
}

// New returns the injector of a cluster, which must have no other.
func New(c *cluster.Cluster) *Injector {
	in := &Injector{
		cluster: c, loop: c.Fabric.Loop,
		links: map[hop]*link{}, noises: map[*fabric.Port][]*noise{}, cuts: map[*fabric.Port][]*cableCut{},
		frozen: map[*fabric.Node]bool{}, nodeFaults: map[*fabric.Node]*nodeFault{}, removals: map[*fabric.Node]*effect{},
	}
	c.Fabric.Listen(in.noteLink)
	c.Fabric.Listen(in.followLineRate)
	return in
}

// Add puts a rule to work.
func (in *Injector) Add(text string) (ID, error) {
	s, err := parse(text)
	if err != nil {
		return 0, err
	}
	if len(in.rules) == maxRules {
		return 0, fmt.Errorf("the fabric already has %d fault rules, which is its limit", maxRules)
	}
	r := &rule{spec: s, text: text, starts: in.loop.Now().Add(s.afterTime), series: map[seriesKey]*series{}, pending: map[*effect]uint64{}}
	if err = in.place(r); err != nil {
		return 0, fmt.Errorf("fault rule %q: %w", text, err)
	}
	in.lastID++
	r.id, r.seed, r.script = in.lastID, in.seedFor(text), in.replay.scriptFor(r)
	in.recorder.addRule(r)
	in.rules = append(in.rules, r)
	in.rewire()
	if s.isTimedFault() && !r.awaitsPackets() {
		in.schedule(r)
	}
	if s.kind == dirty {
		in.scheduleNoise(r)
	}
	return r.id, nil
}

// AddFrom adds the rules of a topology, which may be nil.
func (in *Injector) AddFrom(t *topology.Topology) (ids []ID, err error) {
	for i := 0; t != nil && i < len(t.Faults); i++ {
		id, err := in.Add(t.Faults[i].Rule)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", t.Faults[i].Place, err)
		}
		ids = append(ids, id)
	}
	return ids, nil
}

// seedFor gives each rule a seed of its own, so that adding another does not change its choices.
func (in *Injector) seedFor(text string) seed.Seed {
	var twins uint64
	for _, r := range in.rules {
		if r.text == text {
			twins++
		}
	}
	return in.cluster.Fabric.Seed.Named(text).At(twins)
}

// IsWaiting reports whether something will happen by itself that a program may be waiting for: a retry, a timeout, or the end of a fault.
func (in *Injector) IsWaiting() bool {
	c := in.cluster
	return in.timedEffects > 0 || in.heldBytes > 0 || c.Driver().IsRetrying() || c.CM.IsRetrying() || c.MADs.IsRetrying()
}

// Rules lists the rules, oldest first.
func (in *Injector) Rules() []Status {
	list := make([]Status, len(in.rules))
	for i, r := range in.rules {
		list[i] = r.report()
	}
	return list
}

// Watch returns a function that reports on a rule, even once that is removed. The rule must exist.
func (in *Injector) Watch(id ID) func() Status { return in.rules[in.indexOf(id)].report }

func (r *rule) report() Status {
	for _, n := range r.noises {
		n.count()
	}
	return Status{r.id, r.text, r.matched, r.fired}
}

func (in *Injector) indexOf(id ID) int {
	return slices.IndexFunc(in.rules, func(r *rule) bool { return r.id == id })
}

// Remove ends a rule and what lasts of it: links and nodes come back, and held completions are let go.
func (in *Injector) Remove(id ID) error {
	i := in.indexOf(id)
	if i < 0 {
		return fmt.Errorf("there is no fault rule %d", id)
	}
	in.remove(i)
	in.rewire()
	return nil
}

// Clear removes every rule.
func (in *Injector) Clear() {
	for len(in.rules) > 0 {
		in.remove(len(in.rules) - 1)
	}
	in.rewire()
}

func (in *Injector) remove(i int) {
	r := in.rules[i]
	in.rules, r.removed = slices.Delete(in.rules, i, i+1), true
	in.loop.Stop(&r.timer)
	endAll(slices.SortedFunc(maps.Keys(r.pending), func(a, b *effect) int { return cmp.Compare(r.pending[a], r.pending[b]) }))
}
