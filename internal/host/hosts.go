// Package host gives the nodes of a fabric with --namespaces their network, UTS and
// mount namespaces. It runs in the daemon, which is in the user namespace that owns
// them all. The daemon's descriptors keep them alive, so they end with it.
//
// Everything here runs on the fabric's loop.
package host

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/cluster"
	"github.com/softib/softib/internal/cm/rdmacm"
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/fault"
	"github.com/softib/softib/internal/host/userns"
	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/why"
)

// Variable is 1 in the environment of a program on a node that has namespaces.
const Variable = "SOFTIB_NAMESPACES"

// Config says what the nodes are made of.
type Config struct {
	Poller  *loop.Poller
	Cluster *cluster.Cluster
	// Dir is the directory for the nodes' files. It gets a tmpfs that only the daemon and the nodes see.
	Dir string
	// Sysfs returns a directory with what a node's adapters add to /sys. The node's interfaces exist by then.
	Sysfs func(*Node) (string, error)
}

// Hosts holds the namespaces of a fabric's nodes.
type Hosts struct {
	Config
	// Separates, if set, reports whether a partition keeps two hosts' adapters apart.
	Separates func(a, b *fabric.Node) bool

	user       *os.File
	management *management
	nodes      map[*cluster.Host]*Node // those that have started
	faults     map[*cluster.Host]fault.NodeAction
	rebooting  map[*cluster.Host]bool // those that had started when they crashed
	onStart    []func(*Node) error
	onEnd      []func(*Node)
}

// New makes the management network. It fails, with advice, on a machine that does not allow what the nodes will need.
func New(config Config) (*Hosts, error) {
	hs := &Hosts{
		Config: config,
		nodes:  map[*cluster.Host]*Node{}, faults: map[*cluster.Host]fault.NodeAction{}, rebooting: map[*cluster.Host]bool{},
	}
	if err := mountTmpfs(config.Dir); err != nil {
		return nil, err
	}
	tun, err := openTun()
	if err != nil {
		return nil, err
	}
	unix.Close(tun)
	if err := writeHostsFile(config.Dir, config.Cluster); err != nil {
		return nil, err
	}
	if hs.user, err = os.Open("/proc/self/ns/user"); err != nil {
		return nil, userns.Refusal(userns.MakeUser, err)
	}
	if hs.management, err = newManagement(config.Dir); err != nil {
		return nil, err
	}
	config.Cluster.IPStack = func(h *cluster.Host) rdmacm.IPStack { return ipStack{hs, h} }
	return hs, config.Poller.Watch(hs.management.arp, unix.EPOLLIN, hs.readARP)
}

// OnStart has fn called for each node that starts, once it has lo and eth0. An error fails the start.
func (hs *Hosts) OnStart(fn func(*Node) error) { hs.onStart = append(hs.onStart, fn) }

// OnEnd has fn called for each node that has crashed, or that has failed to start.
func (hs *Hosts) OnEnd(fn func(*Node)) { hs.onEnd = append(hs.onEnd, fn) }

// Node returns a host's namespaces, or nil if it has not started.
func (hs *Hosts) Node(h *cluster.Host) *Node { return hs.nodes[h] }

// Start returns a host's namespaces, and makes them if need be.
func (hs *Hosts) Start(h *cluster.Host) (*Node, error) {
	hs.endIfCrashed(h)
	if hs.nodes[h] != nil {
		return hs.nodes[h], nil
	}
	if err := h.CheckNoGuest(); err != nil {
		return nil, err
	}
	n := &Node{Host: h, cutOff: map[*cluster.Host]bool{}, hosts: hs, changes: -1}
	hs.nodes[h] = n
	if err := n.start(); err != nil {
		hs.end(n)
		return nil, fmt.Errorf("start node %s: %w", h.Name, err)
	}
	return n, nil
}

// Stop ends a host's namespaces, if it has any, so that a guest can have its adapters.
func (hs *Hosts) Stop(h *cluster.Host) {
	n := hs.nodes[h]
	if n != nil {
		hs.end(n)
	}
}

// startUnasked starts a node that no program is waiting for.
func (hs *Hosts) startUnasked(h *cluster.Host) {
	if h.Guest != nil {
		return
	}
	_, err := hs.Start(h)
	hs.warn(err)
}

func (hs *Hosts) warn(err error) {
	if err != nil {
		hs.Cluster.Fabric.Why.Record(nil, why.Warning, 0, err.Error())
	}
}

// SetFault cuts a host's eth0, or restores it. A crash also ends the host's namespaces, with their sockets. Call
// this before the host's programs are killed, so that their peers hear nothing of it.
func (hs *Hosts) SetFault(h *cluster.Host, action fault.NodeAction) {
	hs.faults[h] = action
	if action == fault.Restore {
		delete(hs.faults, h)
		if hs.rebooting[h] {
			delete(hs.rebooting, h)
			hs.Poller.Soon(func() { hs.startUnasked(h) }) // once its adapters are back
		}
	}
	n := hs.nodes[h]
	if n == nil || n.crashed {
		return
	}
	hs.warn(hs.management.setConnected(n, action == fault.Restore))
	if action == fault.Crash {
		n.crashed, hs.rebooting[h] = true, true
		hs.Poller.Soon(func() { hs.endIfCrashed(h) }) // once its adapters have gone
	}
}

func (hs *Hosts) endIfCrashed(h *cluster.Host) {
	n := hs.nodes[h]
	if n != nil && n.crashed {
		hs.end(n)
	}
}

func (hs *Hosts) end(n *Node) {
	if n.Netlink != nil {
		for _, fn := range hs.onEnd {
			fn(n)
		}
	}
	delete(hs.nodes, n.Host)
	n.close()
}

func (hs *Hosts) readARP(uint32) { hs.Wake(hs.Cluster.HostAt(hs.management.nextTarget())) }

// Wake starts a host that another is looking for, since a machine answers whether or not it runs a program.
// The host may be nil. It reports whether the host has just started.
func (hs *Hosts) Wake(h *cluster.Host) bool {
	if h == nil || hs.nodes[h] != nil || hs.faults[h] != "" {
		return false
	}
	hs.startUnasked(h)
	return hs.nodes[h] != nil
}

// Close takes away the tmpfs, so that its directory can be removed.
func Close(dir string) {
	_ = unix.Unmount(dir, unix.MNT_DETACH) // fails if New did not get that far
}
