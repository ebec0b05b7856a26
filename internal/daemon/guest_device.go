package daemon

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/daemon/control"
	"github.com/softib/softib/internal/memory"
	"github.com/softib/softib/internal/pci"
	"github.com/softib/softib/internal/pci/connectx"
	"github.com/softib/softib/internal/pci/qemu"
	"github.com/softib/softib/internal/pci/vfiouser"
	"github.com/softib/softib/internal/quota"
	"github.com/softib/softib/internal/why"
)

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
