package daemon

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/cluster"
	"github.com/softib/softib/internal/daemon/control"
	"github.com/softib/softib/internal/memory"
	"github.com/softib/softib/internal/model"
	"github.com/softib/softib/internal/pci"
	"github.com/softib/softib/internal/pci/connectx"
	"github.com/softib/softib/internal/pci/qemu"
	"github.com/softib/softib/internal/pci/vfiouser"
	"github.com/softib/softib/internal/process"
	"github.com/softib/softib/internal/program"
	"github.com/softib/softib/internal/quota"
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

// A device is an adapter that QEMU is connected to.
type device struct {
	*vfiouser.Conn
	socket int // the Conn's
	memory *memory.Guest
}

// hasHungUp looks at the socket, for the loop may see the next connection before it sees this one's end.
func (d *device) hasHungUp() bool {
	fds := []unix.PollFd{{Fd: int32(d.socket), Events: unix.POLLRDHUP}}
	ready, _ := unix.Poll(fds, 0) // an interrupted call finds nothing
	return ready > 0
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
	if state != "" && state != "isolated" {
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

// serveGuest runs within the loop.
func (c *client) serveGuest(removesFile bool) error {
	defer c.attach(nil)
	g := c.guest
	if g == nil || g.listener != nil || c.attached == nil {
		return errors.New("a connection that has reserved a node serves it once, on a socket that it sends with the request")
	}
	listener, err := net.FileListener(c.attached)
	if err != nil {
		return fmt.Errorf("take over the guest's socket: %w", err)
	}
	unixListener, ok := listener.(*net.UnixListener)
	if !ok {
		listener.Close()
		return errors.New("a guest's socket must be a Unix socket")
	}
	g.listener = unixListener
	g.listener.SetUnlinkOnClose(removesFile)
	go func() {
		for conn := range quota.Connections(unixListener.AcceptUnix) {
			c.poller.Do(func() { g.admit(conn) })
			conn.Close()
		}
	}()
	return nil
}

// admit gives a new connection the first adapter that is free, or explains why not.
func (g *guest) admit(conn *net.UnixConn) {
	if g.command.guest != g {
		return
	}
	if err := g.connect(conn); err != nil {
		g.explain(why.Warning, "a connection to the adapter's socket was refused: %v", err)
	}
}

func (g *guest) explain(kind why.Kind, format string, args ...any) {
	g.command.fabric.log().Record(&g.Program, kind, 0, fmt.Sprintf(format, args...))
}

// duplicate returns a descriptor of the caller's own.
func duplicate(file syscall.Conn) (fd int, err error) {
	raw, err := file.SyscallConn()
	if err != nil {
		return -1, err
	}
	closed := raw.Control(func(original uintptr) { fd, err = unix.FcntlInt(original, unix.F_DUPFD_CLOEXEC, 0) })
	return fd, cmp.Or(closed, err)
}

func (g *guest) connect(conn *net.UnixConn) error {
	peer, err := control.Peer(conn)
	if err != nil {
		return err
	}
	for a, d := range g.devices {
		if d.hasHungUp() {
			g.unplug(a)
		}
	}
	free := slices.IndexFunc(g.adapters, func(a *adapter.Adapter) bool { return g.devices[a] == nil })
	if free < 0 || len(g.devices) > 0 && g.PID != int(peer.Pid) {
		return fmt.Errorf("%s is in use by a guest (pid %d): end that QEMU, or serve another node with a second softib pci", g.Node, g.PID)
	}
	if err := g.command.fabric.checkPowered(g.host); err != nil {
		return err
	}
	return g.plug(g.adapters[free], conn, int(peer.Pid))
}

func (g *guest) plug(a *adapter.Adapter, conn *net.UnixConn, pid int) (err error) {
	d := new(device)
	if d.socket, err = duplicate(conn); err != nil {
		return err
	}
	newCard := func(bus pci.Bus) pci.Function {
		d.memory = bus.Memory
		return connectx.New(g.host.Cluster, a, &g.Program, bus)
	}
	d.Conn, err = vfiouser.Serve(g.command.poller, d.socket, newCard, func(cause error) {
		g.explainEnd(cause)
		g.unplug(a)
	})
	if err != nil {
		return err
	}
	d.OnRefusal = func(err error) { g.explain(why.Refusal, "%v", err) }
	d.OnUnsharedRAM = func(err error) {
		g.explain(why.Warning, "%v, so the adapter will fail wherever the guest uses that: give each of QEMU's memory backends share=on, and any mem-path on tmpfs or hugetlbfs", err)
	}
	g.devices[a], g.PID = d, pid
	g.command.adopt(pid)
	return nil
}

func (g *guest) explainEnd(cause error) {
	switch {
	case errors.Is(cause, memory.ErrNotShared):
		g.explain(why.Event, "%v; give QEMU %s, with the size of its -m, or start it with softib qemu",
			cause, strings.Join(qemu.SharedMemory("SIZE"), " "))
	case cause != nil:
		g.explain(why.Event, "the guest has lost its adapter: %v", cause)
	}
}

func (g *guest) unplug(a *adapter.Adapter) {
	d, f := g.devices[a], g.command.fabric
	d.Close()
	f.pastGuestUsage = f.pastGuestUsage.Plus(d.memory.Usage)
	delete(g.devices, a)
	if len(g.devices) == 0 {
		g.PID = g.command.pid
	}
}

func (g *guest) memoryUsage() (total memory.Usage) {
	for _, d := range g.devices {
		total = total.Plus(d.memory.Usage)
	}
	return total
}

// memoryUsage adds up the bytes that were moved for all programs and guests, running or ended.
func (f *fabricState) memoryUsage() memory.Usage {
	total := f.programs.MemoryUsage().Plus(f.pastGuestUsage)
	for _, g := range f.guests {
		total = total.Plus(g.memoryUsage())
	}
	return total
}

// qemuPID returns 0 while no QEMU is connected.
func (g *guest) qemuPID() int {
	if len(g.devices) == 0 {
		return 0
	}
	return g.PID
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
