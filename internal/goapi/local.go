package goapi

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/softib/softib/internal/cluster"
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/memory"
	"github.com/softib/softib/internal/model"
	"github.com/softib/softib/internal/topology"
	"github.com/softib/softib/internal/why"
	"github.com/softib/softib/internal/wire"
)

// Local is a fabric inside this process. Its methods are for code outside the loop.
type Local struct {
	Loop     *loop.Loop
	Cluster  *cluster.Cluster
	Topology *topology.Topology
}

// LocalOf returns the Local behind a *verbs.Fabric. Package verbs sets it, so that
// fabrictest can reach what is no part of the public API.
var LocalOf func(verbsFabric any) *Local

// NewLocal builds a fabric on a loop. The topology is a value of --topology, or a file's text. It and the model complete the shape.
func NewLocal(l *loop.Loop, spec, modelName string, shape cluster.Shape) (*Local, error) {
	var err error
	if shape.Model, err = model.Named(cmp.Or(modelName, model.Soft.Name)); err != nil {
		return nil, err
	}
	if strings.Contains(spec, "\n") {
		shape.Topology, err = topology.Parse("topology", []byte(spec))
	} else {
		spec = cmp.Or(spec, topology.Default)
		shape.Topology, err = topology.Load(spec)
	}
	if err != nil {
		return nil, err
	}
	if topology.IsGenerated(spec) {
		shape.Topology.SetSpeed(shape.Model.Speed)
	}
	f := &Local{Loop: l, Topology: shape.Topology}
	l.Do(func() { f.Cluster, err = cluster.New(l, shape) })
	if err == nil {
		f.Cluster.Fabric.Why.OnBug = func(e why.Entry, stack string) { fmt.Fprintf(os.Stderr, "softib: %v; %s\n", e, stack) }
	}
	return f, err
}

// Connect returns the client of a new session. Notify is called within the loop.
func (f *Local) Connect(notify func(Notice)) Client {
	program := new(why.Program)
	return &localClient{f.Loop, NewSession(f.Cluster, Peer{
		Program: program,
		Opened: func(host *cluster.Host, name string) {
			*program = why.Program{Node: host.Name, Name: name, PID: os.Getpid()}
			host.Enrol(program, cluster.Elders{})
		},
		Privileged: os.Geteuid() == 0, Rings: heapAllocator{}, Notify: notify,
		Space: func(m Memory) memory.Space { return &sliceSpace{m} },
	})}
}

// AtPort calls fn within the loop with the port NODE:PORT.
func (f *Local) AtPort(name string, fn func(*fabric.Port) error) (err error) {
	f.Loop.Do(func() {
		var port *fabric.Port
		if port, err = f.Cluster.Port(name); err == nil {
			err = fn(port)
		}
	})
	return err
}

// SetLink pulls or restores a port's cable.
func (f *Local) SetLink(name string, up bool) error {
	return f.AtPort(name, func(p *fabric.Port) error { return f.Cluster.SetLink(p, up) })
}

// SetPKeys replaces a port's P_Key table, and the copy that its switch may enforce.
func (f *Local) SetPKeys(name string, keys []wire.PKey) error {
	return f.AtPort(name, func(p *fabric.Port) error {
		if len(keys) > p.PKeyTableLen() {
			return fmt.Errorf("%d P_Keys do not fit in a table of %d", len(keys), p.PKeyTableLen())
		}
		p.PKeys = slices.Clone(keys)
		if edge := p.Peer; edge != nil && edge.Node.Kind == fabric.Switch && edge.EnforceIn {
			edge.PKeys = p.PKeys
		}
		p.DispatchEvent(fabric.PKeyChanged)
		return nil
	})
}

// Why returns the fabric's recent explanations.
func (f *Local) Why() (entries []why.Entry) {
	f.Loop.Do(func() { entries = f.Cluster.Fabric.Why.Entries() })
	return entries
}

// localClient runs each call within the loop, on the goroutine of its caller.
type localClient struct {
	loop    *loop.Loop
	session *Session
}

func (l *localClient) Call(c Command) (err error) {
	l.loop.Do(func() { err = l.session.Run(c) })
	return err
}

func (l *localClient) Doorbell(qp Handle, _ *End) { l.loop.Do(func() { l.session.Doorbell(qp) }) }

func (l *localClient) Close() { l.loop.Do(l.session.Close) }

// Map has nothing to do, since the command brought the ring itself.
func (*localClient) Map(*Ring) error { return nil }

func (*localClient) Unmap(Ring) {}

// heapAllocator leaves rings to the garbage collector, and in sight of the race detector.
type heapAllocator struct{}

func (heapAllocator) Alloc(size int) (int64, []byte, error) { return 0, make([]byte, size), nil }

func (heapAllocator) Free(int64, []byte) {}
