package daemon

import (
	"iter"

	"github.com/softib/softib/internal/daemon/control"
	"github.com/softib/softib/internal/process"
)

// maxDescendants bounds what a run that starts programs for ever costs. The log holds far fewer entries.
const maxDescendants = 1 << 16

// assignToRun gives a new program to a softib run, which shows its refusals if the command fails. The run may be nil.
func assignToRun(pid int, c *client) {
	for c != nil && c.isSSH && c.outer != nil { // a launcher's ranks are part of the launcher's run
		c = c.outer
	}
	if c != nil {
		c.adopt(pid)
	}
}

func (c *client) adopt(pid int) {
	if len(c.descendants) == maxDescendants {
		clear(c.descendants)
	}
	c.descendants[pid] = struct{}{}
}

// runOf returns the run to which a program was assigned, or nil.
func (d *daemon) runOf(pid int) *client {
	for c := range d.clients {
		if _, ok := c.descendants[pid]; ok {
			return c
		}
	}
	return nil
}

func (c *client) beginRun(request control.Request) (isEnclosed bool, err error) {
	h, err := c.fabric.cluster.Host(request.Node)
	if err == nil && !request.IsDefault { // a script that is on the first node by default may never use its adapter
		err = h.CheckNoGuest()
	}
	if err == nil && request.IsSSH {
		err = c.checkLogin(h)
	}
	if err != nil || c.traffic != nil {
		return c.outer != nil, err
	}
	c.outer = c.clientAbove(c.pid)
	c.host, c.traffic, c.isSSH = h, newRunTraffic(), request.IsSSH
	if c.shape.Namespaces { // where a program can send IP without opening a device
		for run := range c.enclosingRuns() {
			run.traffic.watch(h)
		}
	}
	return c.outer != nil, nil
}

// endRun leaves the runs that were in this one to the run that it was in.
func (c *client) endRun() {
	for inner := range c.clients {
		if inner.outer == c {
			inner.outer = c.outer
		}
	}
}

// enclosingRuns yields the client, which may be nil, and then the runs that it is in.
func (c *client) enclosingRuns() iter.Seq[*client] {
	return func(yield func(*client) bool) {
		for c != nil && yield(c) {
			c = c.outer
		}
	}
}

func (d *daemon) clientAbove(pid int) *client {
	runs := map[int]*client{}
	for c := range d.clients {
		if c.traffic != nil {
			runs[c.pid] = c
		}
	}
	if len(runs) == 0 {
		return nil
	}
	for ancestor := range process.Ancestors(pid) {
		if runs[ancestor] != nil {
			return runs[ancestor]
		}
	}
	return nil
}
