package daemon

import (
	"fmt"
	"maps"
	"math"
	"os"
	"slices"

	"github.com/softib/softib/internal/cluster"
	"github.com/softib/softib/internal/daemon/control"
	"github.com/softib/softib/internal/fault"
	"github.com/softib/softib/internal/process"
)

// A command that is started without --node is on the first node only for want of a choice. If it then starts other
// runs or makes faults, it is the test's script, and must outlast a fault on that node to see what comes of it.
// scriptOps are the operations that show this. softib ssh does not, for a launcher is part of its job.
var scriptOps = []control.Op{control.OpBeginRun, control.OpReserve, control.OpNodeFault, control.OpAddFault, control.OpLink}

// newMark returns the mark for a command on a host. It runs within the loop.
func (d *daemon) newMark(h *cluster.Host, isDefault bool) process.Mark {
	node := slices.Index(d.fabric.cluster.Hosts, h)
	if !isDefault {
		return d.id.Mark(node, 0)
	}
	d.lastRun = d.lastRun%math.MaxUint16 + 1
	delete(d.scripts, d.lastRun)
	return d.id.Mark(node, d.lastRun)
}

// noteScript runs within the loop.
func (c *client) noteScript(request control.Request) {
	if c.servesScript || request.IsSSH || !slices.Contains(scriptOps, request.Op) {
		return
	}
	c.servesScript = true
	run := c.id.MarkOf(c.pid).Run()
	if run != 0 {
		c.scripts[run] = true
	}
}

// checkLogin refuses softib ssh where a node fault or a partition would make ssh fail. A script
// or a shell outside the nodes may still look into an isolated one. It runs within the loop.
func (c *client) checkLogin(to *cluster.Host) error {
	state := c.fabric.faults.NodeState(to)
	if state.IsHalted() {
		return fmt.Errorf("%s cannot be reached, because it is %s; softib node restore brings it back", to.Name, state)
	}
	mark, hosts := c.id.MarkOf(c.pid), c.fabric.cluster.Hosts
	if mark == 0 || mark.Node() >= len(hosts) || hosts[mark.Node()] == to || c.scripts[mark.Run()] {
		return nil
	}
	from := hosts[mark.Node()]
	for _, h := range []*cluster.Host{from, to} {
		if c.fabric.faults.NodeState(h) == fault.Isolated {
			return fmt.Errorf("%s cannot be reached from %s, because %s is isolated", to.Name, from.Name, h.Name)
		}
	}
	if c.fabric.faults.Separates(from.Nodes[0], to.Nodes[0]) {
		return fmt.Errorf("%s cannot be reached from %s, because a partition separates them", to.Name, from.Name)
	}
	return nil
}

// processes lists the processes of all nodes, oldest first. It is for code outside the loop.
// softib's own commands are on no node, and a program with the shim or a QEMU is on the node whose devices it uses.
func (d *daemon) processes() []process.Process {
	found := d.id.Processes()
	commands, programs := map[int]bool{}, map[int]process.Mark{}
	d.poller.Do(func() {
		for c := range d.clients {
			commands[c.pid] = true
		}
		for p := range d.fabric.programs.All() {
			// A Go program may have devices on several nodes. 0 is one that this PID namespace cannot see.
			if p.HasShim && p.PID > 0 && p.PID != os.Getpid() {
				programs[p.PID] = d.newMark(p.Host, false)
			}
		}
		for _, g := range d.fabric.guests {
			if g.qemuPID() > 0 {
				programs[g.PID] = d.newMark(g.host, false)
			}
		}
	})
	for i, p := range found {
		if mark, ok := programs[p.PID]; ok {
			found[i].Mark = mark
			delete(programs, p.PID)
		}
	}
	for pid, mark := range programs {
		if p, ok := process.Lookup(pid); ok {
			p.Mark = mark
			found = append(found, p)
		}
	}
	return slices.DeleteFunc(found, func(p process.Process) bool { return commands[p.PID] })
}

// processesOn is like processes, for one node.
func (d *daemon) processesOn(node int) []process.Process {
	return slices.DeleteFunc(d.processes(), func(p process.Process) bool { return p.Mark.Node() != node })
}

func (d *daemon) listProcesses(name string) (any, error) {
	if name == "" {
		return deferred(func() (any, error) { return d.processes(), nil }), nil
	}
	h, err := d.fabric.cluster.Host(name)
	node := slices.Index(d.fabric.cluster.Hosts, h)
	return deferred(func() (any, error) { return d.processesOn(node), nil }), err
}

// victimsOn lists the processes that a crash or a freeze of a node acts on. It leaves out a script, and those of
// its helpers that use neither a device nor IP, such as sleep and tee. It is for code outside the loop.
func (d *daemon) victimsOn(node int) []process.Process {
	found := d.processesOn(node)
	var scripts map[process.Run]bool
	var commands []int
	d.poller.Do(func() {
		scripts = maps.Clone(d.scripts)
		for c := range d.clients {
			if c.servesScript {
				commands = append(commands, c.pid)
			}
		}
	})
	inScript := func(p process.Process) bool { return scripts[p.Mark.Run()] }
	if !slices.ContainsFunc(found, inScript) {
		return found
	}
	var callers []int
	for _, pid := range commands {
		callers = slices.AppendSeq(callers, process.Ancestors(pid))
	}
	return slices.DeleteFunc(found, func(p process.Process) bool {
		return inScript(p) && (slices.Contains(callers, p.PID) || !p.HasIPSocket())
	})
}
