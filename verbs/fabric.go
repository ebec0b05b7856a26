// Package verbs is InfiniBand verbs for Go, on a softib fabric, with no cgo.
//
// Programs written on this package run on softib only. It speaks softib's own protocol
// and does not use libibverbs or the kernel, so it cannot open a real adapter. The comment
// of each name that has a counterpart in libibverbs or librdmacm gives that counterpart.
//
// A [Device] is opened on a [Fabric] that runs in a daemon, where C programs are
// too ([Open], [Attach]), or on one inside the process ([NewFabric]). All else is
// the same on both. The objects and their rules are those of libibverbs.
//
// Every method is safe for concurrent use. Posting and polling allocate nothing,
// and never wait for the daemon unless there is an error to explain. Methods that
// can wait for a peer take a context.
//
// A call that is refused returns an [*Error], and a work request that fails
// completes with a [*CompletionError]. Both say why. An object that has been
// closed, or whose device has, answers with [ErrClosed].
//
// Any slice can be registered. It is kept alive and in place until its region is
// closed. The fabric can reach no other memory of the program.
package verbs

import (
	"cmp"
	"context"
	"os"
	"strings"
	"sync"
	"syscall"

	"github.com/softib/softib/internal/cluster"
	"github.com/softib/softib/internal/daemon/control"
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/goapi"
	"github.com/softib/softib/internal/goapi/attach"
	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/shim"
)

func init() { goapi.LocalOf = func(f any) *goapi.Local { return f.(*Fabric).local } }

// Fabric is a set of nodes on which devices can be opened.
type Fabric struct {
	local   *goapi.Local // nil if the fabric is in a daemon
	place   control.Place
	ownNode string

	mu      sync.Mutex
	devices map[*Device]struct{} // nil once closed
}

// LinkLayer is what a fabric's cables carry. In libibverbs: link_layer of struct ibv_port_attr.
type LinkLayer uint8

// The link layers.
const (
	InfiniBand LinkLayer = iota // IBV_LINK_LAYER_INFINIBAND
	RoCE                        // IBV_LINK_LAYER_ETHERNET
)

func (l LinkLayer) String() string { return nameOf(l, "InfiniBand", "RoCE") }

// FabricConfig says what fabric to build. The zero value is one InfiniBand switch with node1 to node8.
type FabricConfig struct {
	// Topology is what softib's --topology takes, such as "star:2", "fat-tree:4,2" or
	// a file's name. With more than one line, it is the text of such a file.
	Topology  string
	LinkLayer LinkLayer
	// Adapter is what --adapter takes, such as "mlx4". The topology alone gives the number of ports.
	Adapter string
	// Slowdown, if not 0, makes links take time, as --slowdown does. In a synctest bubble, 1 gives their true rates.
	Slowdown float64
}

// NewFabric builds a fabric inside the process, with every cabled port active. It has no
// goroutine: callers do its work. Made in a testing/synctest bubble, it runs in the bubble's time.
func NewFabric(config FabricConfig) (*Fabric, error) {
	const op = "build a fabric"
	layer, ok := map[LinkLayer]fabric.LinkLayer{InfiniBand: fabric.InfiniBand, RoCE: fabric.Ethernet}[config.LinkLayer]
	if !ok {
		return nil, invalid(op, "there is no link layer %d", config.LinkLayer)
	}
	local, err := goapi.NewLocal(loop.New(), config.Topology, config.Adapter, cluster.Shape{LinkLayer: layer, Slowdown: config.Slowdown})
	if err != nil {
		return nil, invalid(op, "%v", err)
	}
	return &Fabric{local: local, devices: map[*Device]struct{}{}}, nil
}

// Attach returns the running fabric that softib's --fabric knows by a name. The empty name
// stands for that of the enclosing softib run, or else the default one. Each Open connects to it.
func Attach(name string) (*Fabric, error) {
	place, err := control.Find(name)
	if err != nil {
		return nil, invalid("attach", "%v", err)
	}
	f := &Fabric{place: place, devices: map[*Device]struct{}{}}
	if os.Getenv(control.FabricVariable) == string(place) {
		f.ownNode = os.Getenv(shim.NodeVariable)
	}
	return f, nil
}

// Open opens the first device of the node that softib run has put the program on. In libibverbs: ibv_open_device.
func Open(ctx context.Context) (*Device, error) {
	f, err := Attach("")
	if err != nil {
		return nil, err
	}
	return f.Open(ctx, "")
}

// Open opens a device, named as NODE or NODE/DEVICE, such as "gpu07/softib1". With no
// device it is the node's first. With no node it is that of the enclosing softib
// run, or else the fabric's first. In libibverbs: ibv_open_device.
func (f *Fabric) Open(ctx context.Context, name string) (*Device, error) {
	const op = "open a device"
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	d := newDevice(f)
	var err error
	if f.local != nil {
		d.client = f.local.Connect(d.onNotice)
	} else {
		d.client, err = attach.Dial(ctx, f.place, d.onNotice)
	}
	if err != nil {
		return nil, cmp.Or(ctx.Err(), refused(op, err))
	}
	node, device, _ := strings.Cut(name, "/")
	if err = d.open(op, cmp.Or(node, f.ownNode), device); err == nil && !f.adopt(d) {
		err = &Error{Op: op, Errno: syscall.EBADF, Cause: "the fabric is closed"}
	}
	if err != nil {
		d.client.Close()
		return nil, err
	}
	return d, nil
}

func (f *Fabric) adopt(d *Device) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.devices != nil {
		f.devices[d] = struct{}{}
	}
	return f.devices != nil
}

func (f *Fabric) forget(d *Device) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.devices, d)
}

// Close closes the devices that were opened through f. A fabric inside the process ends.
func (f *Fabric) Close() error {
	f.mu.Lock()
	devices := f.devices
	f.devices = nil
	f.mu.Unlock()
	if devices == nil {
		return closedError("close a fabric")
	}
	for d := range devices {
		_ = d.Close() // it fails only if someone else has just closed it
	}
	if f.local != nil {
		f.local.Loop.Close()
	}
	return nil
}
