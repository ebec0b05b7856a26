package daemon

import (
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/cluster"
	"github.com/softib/softib/internal/model"
	"github.com/softib/softib/internal/process"
	"github.com/softib/softib/internal/program"
	"github.com/softib/softib/internal/why"
)

// guestName is what status, explanations and fault rules call a virtual machine.
const guestName = "guest"

// A guest is a node that softib pci or softib qemu has reserved for a virtual machine. The loop owns it.
type guest struct {
	// Program has the pid of the QEMU that is connected, or else that of the command.
	why.Program
	command  *client
	host     *cluster.Host
	stderr   *program.Stderr
	adapters []*adapter.Adapter
	devices  map[*adapter.Adapter]*device
	listener *net.UnixListener // nil until serveGuest
}

// guestAdapters returns those of a host's adapters that can be on a guest's PCI bus.
func guestAdapters(h *cluster.Host) ([]*adapter.Adapter, error) {
	var found []*adapter.Adapter
	var first error
	for _, a := range h.Adapters() {
		err := checkGuestAdapter(h, a)
		if err == nil {
			found = append(found, a)
		} else if first == nil {
			first = err
		}
	}
	if found == nil {
		return nil, first
	}
	return found, nil
}

func checkGuestAdapter(h *cluster.Host, a *adapter.Adapter) error {
	if a.Model.PCI != model.MLX4.PCI {
		return fmt.Errorf("a guest needs an mlx4 adapter, and that of %s is %s: use a fabric that was started by "+
			"softib up --adapter mlx4, or give the node that model in the topology", h.Name, a.Model.Name)
	}
	if a.Node.NumPorts() > int(model.MLX4.Ports) {
		return fmt.Errorf("a guest's adapter has at most %d ports, and that of %s has %d: give it fewer in the topology", model.MLX4.Ports, h.Name, a.Node.NumPorts())
	}
	for num := 1; num <= a.Node.NumPorts(); num++ {
		if a.Node.Ports[num].IsRoCE() {
			return fmt.Errorf("a guest needs InfiniBand ports, and %s has RoCE: use a fabric with --link-layer ib and no --netdev", h.Name)
		}
	}
	return nil
}

// reserveNode runs within the loop.
func (c *client) reserveNode(name string) (any, error) {
	if c.guest != nil || c.attached == nil {
		return nil, errors.New("a connection reserves one node, and sends its standard error with the request")
	}
	h, err := c.fabric.cluster.Host(name)
	if err != nil {
		return nil, err
	}
	node := slices.Index(c.fabric.cluster.Hosts, h)
	return deferred(func() (adapters any, err error) {
		var others []process.Process
		if c.shape.Namespaces { // where every process can use the adapter, through ib0
			others = c.processesOn(node)
		}
		err = errEnding
		c.poller.Do(func() {
			if !c.ending {
				adapters, err = c.startGuest(h, others)
			}
		})
		return adapters, err
	}), nil
}

func (c *client) startGuest(h *cluster.Host, others []process.Process) (int, error) {
	adapters, err := guestAdapters(h)
	if err != nil {
		return 0, err
	}
	if err := c.checkUnused(h, others); err != nil {
		return 0, err
	}
	if err := c.fabric.checkPowered(h); err != nil {
		return 0, err
	}
	stderr, err := duplicate(c.attached)
	c.attach(nil)
	if err != nil {
		return 0, fmt.Errorf("keep the command's standard error: %w", err)
	}
	g := &guest{command: c, host: h, stderr: program.NewStderr(), adapters: adapters, devices: map[*adapter.Adapter]*device{}}
	g.stderr.Replace(stderr)
	g.Program = why.Program{Node: h.Name, Name: guestName, PID: c.pid, Notify: g.stderr.Tell}
	h.Enrol(&g.Program, cluster.Elders{})
	if c.fabric.hosts != nil {
		c.fabric.hosts.Stop(h)
	}
	c.guest, h.Guest = g, &g.Program
	c.fabric.guests = append(c.fabric.guests, g)
	c.outer, c.traffic = c.clientAbove(c.pid), newRunTraffic()
	c.traffic.watch(h)
	return len(adapters), nil
}

// checkUnused passes over a user that has ended, which the loop may not have noticed yet.
func (d *daemon) checkUnused(h *cluster.Host, others []process.Process) error {
	for _, g := range slices.Clone(d.fabric.guests) {
		if g.host == h && hasEnded(g.command.pid) {
			g.command.releaseNode()
		}
	}
	if err := h.CheckNoGuest(); err != nil {
		return err
	}
	for p := range d.fabric.programs.All() {
		if p.Host == h && !hasEnded(p.PID) {
			others = append(others, process.Process{Name: p.Name, PID: p.PID})
		}
	}
	for c := range d.clients {
		if d.shape.Namespaces && c.host == h && !hasEnded(c.pid) {
			others = append(others, process.Process{Name: "softib run", PID: c.pid})
		}
	}
	if len(others) > 0 {
		return fmt.Errorf("%s is in use by %v, and a guest needs a node to itself: end that program, or give the guest another node with --node",
			h.Name, others[0])
	}
	return nil
}

// hasEnded is false for 0, which stands for a process that this PID namespace cannot see.
func hasEnded(pid int) bool {
	_, found := process.Lookup(pid)
	return pid > 0 && !found
}

func (f *fabricState) checkPowered(h *cluster.Host) error {
	state := f.faults.NodeState(h)
	if state.IsHalted() {
		return fmt.Errorf("%s cannot start a guest, because it is %s; softib node restore brings it back", h.Name, state)
	}
	return nil
}

// hostForProgram is Cluster.Host for one that wants to use the host's adapters.
func (f *fabricState) hostForProgram(name string) (*cluster.Host, error) {
	h, err := f.cluster.Host(name)
	if err != nil {
		return nil, err
	}
	return h, h.CheckNoGuest()
}

// releaseNode runs within the loop.
func (c *client) releaseNode() {
	g := c.guest
	if g == nil {
		return
	}
	for a := range g.devices {
		g.unplug(a)
	}
	if g.listener != nil {
		g.listener.Close()
	}
	g.stderr.Close()
	c.guest, g.host.Guest, g.Notify = nil, nil, nil
	c.fabric.guests = slices.DeleteFunc(c.fabric.guests, func(other *guest) bool { return other == g })
}
