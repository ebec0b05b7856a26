package daemon

import (
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/softib/softib/internal/cluster"
	"github.com/softib/softib/internal/daemon/control"
	"github.com/softib/softib/internal/process"
	"github.com/softib/softib/internal/program"
)

// maxElders bounds the processes that are looked at for one new program. Later ones are numbered as they come.
const maxElders = 64

// identify numbers a new program among those of its host, and gives it to the softib run above it.
func (d *daemon) identify(p *program.Program) {
	run := d.clientAbove(p.PID)
	p.Host.Enrol(&p.Program, d.findElders(p.PID, p.Host, run))
	assignToRun(p.PID, run)
}

// findElders walks the trees of processes that were started on a program's node, in the order in which
// they were forked. That order is the same on every run, which the order of their first calls is not.
// The run may be nil.
func (d *daemon) findElders(pid int, h *cluster.Host, run *client) cluster.Elders {
	self, found := process.Lookup(pid)
	if !found {
		return cluster.Elders{}
	}
	w := elderWalk{self: self}
	if run == nil { // such as a rank whose launcher has made itself a daemon
		w.visit(d.siblingsOn(h, self))
		return w.Elders
	}

	own, _ := process.Lookup(run.pid)
	w.runName = own.Name
	for _, earlier := range d.runsBefore(own, h) {
		w.visitChildren(earlier.PID)
	}
	w.Rivals = 0 // a run's first program has the first queue pair numbers, whatever else is running
	w.visitChildren(run.pid)
	return w.Elders
}

// siblingsOn lists the children of a program's parent that are in its session or on its node.
// The parent of an orphan is init, whose other children have nothing to do with the program.
func (d *daemon) siblingsOn(h *cluster.Host, self process.Process) []process.Process {
	node := slices.Index(h.Cluster.Hosts, h)
	return slices.DeleteFunc(process.Children(self.Parent, maxElders), func(p process.Process) bool {
		if p.Session == self.Session { // it may not have its mark yet: softib env gives one only at exec
			return false
		}
		mark := d.id.MarkOf(p.PID)
		return mark == 0 || mark.Node() != node
	})
}

// runsBefore lists the runs on a host that are older than one of them, oldest first.
func (d *daemon) runsBefore(run process.Process, h *cluster.Host) (earlier []process.Process) {
	for c := range d.clients {
		if c.host != h {
			continue
		}
		p, found := process.Lookup(c.pid)
		if found && process.OldestFirst(p, run) < 0 {
			earlier = append(earlier, p)
		}
	}
	slices.SortFunc(earlier, process.OldestFirst)
	return earlier
}

type elderWalk struct {
	cluster.Elders
	self    process.Process
	runName string
	visited int
}

func (w *elderWalk) visitChildren(parent int) (ended bool) {
	return w.visit(process.Children(parent, maxElders))
}

// visit reports whether the walk has ended.
func (w *elderWalk) visit(siblings []process.Process) (ended bool) {
	for _, p := range siblings {
		w.visited++
		if p.PID == w.self.PID || w.visited > maxElders {
			return true
		}
		if w.isSoftib(p) { // below it is another run, which may be on another node
			continue
		}
		isNamesake := p.Name == w.self.Name
		if isNamesake {
			w.Namesakes = append(w.Namesakes, p.PID)
		}
		ended = w.visitChildren(p.PID)
		if isNamesake || !ended { // an ancestor of another name, such as a shell, only waits
			w.Rivals++
		}
		if ended {
			return true
		}
	}
	return false
}

// isSoftib goes by the name, which a command has from its start. Its mark and its connection come later, so what they
// tell would depend on timing. Launchers call softib by the name of a link.
func (w *elderWalk) isSoftib(p process.Process) bool {
	return p.Name == daemonName() || p.Name == w.runName || strings.HasPrefix(p.Name, control.AgentPrefix)
}

var daemonName = sync.OnceValue(func() string {
	self, _ := process.Lookup(os.Getpid())
	return self.Name
})
