package system

import (
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/softib/softib/internal/cluster"
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/linux/machine"
	"github.com/softib/softib/internal/linux/sysfs"
	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/why"
)

// Counters are polled, so that a packet costs nothing more. Each poll rewrites only a few trees, so that
// many busy nodes cannot take over the loop. All else is written as soon as it changes.
const (
	pollInterval = 100 * time.Millisecond
	treesPerPoll = 4
)

// mounted keeps whole and current the trees that nodes with namespaces have at /sys.
type mounted struct {
	values *sysfs.Values
	trees  map[*cluster.Host]*mountedTree
	byNode map[*fabric.Node]*mountedTree
	poll   loop.Timer
	queue  []*mountedTree // all the trees, in the order in which they are next polled
}

type mountedTree struct {
	host     *cluster.Host
	counters []fabric.Counters // of the host's ports, at the last refresh
	wasIdle  bool              // no packet has passed since the refresh before that
	refresh  loop.Task
	failed   bool
}

// Mount writes a host's whole tree, keeps it current from now on, and returns the directory that stands for /sys.
func (s *System) Mount(h *cluster.Host, links []machine.Link) (string, error) {
	if s.mounted == nil {
		s.startMounted(h.Cluster.Fabric)
	}
	t := s.mounted.trees[h]
	if t == nil {
		t = &mountedTree{host: h, counters: make([]fabric.Counters, len(h.Ports))}
		t.refresh.Run = func() { s.refreshOrWarn(t) }
		s.mounted.trees[h], s.mounted.queue = t, append(s.mounted.queue, t)
		for _, n := range h.Nodes {
			s.mounted.byNode[n] = t
		}
		s.node(h).machine.OnPresence = func() { h.Cluster.Fabric.Loop.Schedule(&t.refresh) }
	}
	s.node(h).machine.SetLinks(links)
	return filepath.Join(s.root(h), "sys"), s.refresh(t)
}

// SetLinks shows a change to the interfaces of a host whose tree is mounted.
func (s *System) SetLinks(h *cluster.Host, links []machine.Link) {
	n := s.node(h)
	n.machine.SetLinks(links)
	if n.machine.Changes != n.changes {
		s.RefreshMounted(h)
	}
}

// RefreshMounted brings a mounted tree up to date now, counters and all.
func (s *System) RefreshMounted(h *cluster.Host) { s.refreshOrWarn(s.mounted.trees[h]) }

func (s *System) startMounted(f *fabric.Fabric) {
	m := &mounted{
		values: sysfs.NewValues(filepath.Join(s.dir, "values")),
		trees:  map[*cluster.Host]*mountedTree{}, byNode: map[*fabric.Node]*mountedTree{},
	}
	s.mounted = m
	f.Listen(func(p *fabric.Port, _ fabric.Event) {
		if m.byNode[p.Node] != nil {
			f.Loop.Schedule(&m.byNode[p.Node].refresh)
		}
	})
	m.poll.Fire = func() {
		s.pollCounters()
		f.Loop.Set(&m.poll, pollInterval)
	}
	f.Loop.Set(&m.poll, pollInterval)
}

func (s *System) pollCounters() {
	m, left := s.mounted, treesPerPoll
	for i, t := range m.queue {
		if left == 0 {
			m.queue = slices.Concat(m.queue[i:], m.queue[:i])
			return
		}
		if t.isBehind() {
			s.refreshOrWarn(t)
			left--
		}
	}
}

// isBehind also reports true once more after the last packet, whose completion may have been counted later.
func (t *mountedTree) isBehind() bool {
	isIdle := slices.EqualFunc(t.host.Ports, t.counters, func(p *fabric.Port, c fabric.Counters) bool { return *p.CurrentCounters() == c })
	wasIdle := t.wasIdle
	t.wasIdle = isIdle
	return !isIdle || !wasIdle
}

func (s *System) refresh(t *mountedTree) error {
	for i, p := range t.host.Ports {
		t.counters[i] = *p.CurrentCounters()
	}
	return s.node(t.host).tree.RefreshAll()
}

func (s *System) refreshOrWarn(t *mountedTree) {
	err := s.refresh(t)
	if err != nil && !t.failed {
		t.host.Cluster.Fabric.Why.Record(nil, why.Warning, 0, fmt.Sprintf("the sysfs of %s is out of date: %v", t.host.Name, err))
	}
	t.failed = err != nil
}
