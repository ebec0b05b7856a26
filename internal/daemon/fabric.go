package daemon

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/softib/softib/internal/capture"
	"github.com/softib/softib/internal/cluster"
	"github.com/softib/softib/internal/daemon/control"
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/fault"
	"github.com/softib/softib/internal/goapi/attach"
	"github.com/softib/softib/internal/host"
	"github.com/softib/softib/internal/linux/session"
	"github.com/softib/softib/internal/linux/system"
	"github.com/softib/softib/internal/memory"
	"github.com/softib/softib/internal/model"
	"github.com/softib/softib/internal/program"
	"github.com/softib/softib/internal/sched"
	"github.com/softib/softib/internal/seed"
	"github.com/softib/softib/internal/shim"
	"github.com/softib/softib/internal/topology"
	"github.com/softib/softib/internal/why"
)

// The values of Shape.LinkLayer and Shape.SM.
const (
	InfiniBand = "ib"
	RoCE       = "roce"
	BuiltinSM  = "builtin"
	NoSM       = "none"
)

// DefaultShape has the values for the flags that are left out.
var DefaultShape = control.Shape{Topology: topology.Default, LinkLayer: InfiniBand, SM: BuiltinSM, Adapter: model.Soft.Name}

func withDefaults(s control.Shape) control.Shape {
	if s.Netdev != "" {
		s.Topology, s.LinkLayer = cmp.Or(s.Topology, netdevTopology), cmp.Or(s.LinkLayer, RoCE)
	}
	s.Topology = cmp.Or(s.Topology, DefaultShape.Topology)
	s.LinkLayer = cmp.Or(s.LinkLayer, DefaultShape.LinkLayer)
	s.Adapter = cmp.Or(s.Adapter, DefaultShape.Adapter)
	s.SM = cmp.Or(s.SM, DefaultShape.SM)
	s.Seed = cmp.Or(s.Seed, fmt.Sprint(seed.New()))
	s.Memlock = s.Memlock || s.Strict
	return s
}

// checkShape is for the values that a replay file has given, since the flags check their own.
func checkShape(s control.Shape) error {
	switch {
	case s.LinkLayer != InfiniBand && s.LinkLayer != RoCE:
		return fmt.Errorf("%q is no link layer: use %s or %s", s.LinkLayer, InfiniBand, RoCE)
	case s.SM != BuiltinSM && s.SM != NoSM:
		return fmt.Errorf("%q is no subnet manager: use %s or %s", s.SM, BuiltinSM, NoSM)
	}
	return nil
}

// progress can be read while the loop is busy building.
type progress struct {
	routing atomic.Pointer[control.Progress]
}

func (p *progress) report(done, total int) {
	p.routing.Store(&control.Progress{Stage: "routing", Done: done, Total: total})
}

func (p *progress) latest() *control.Progress {
	return cmp.Or(p.routing.Load(), &control.Progress{Stage: "loading the topology", Total: 1})
}

// fabricState is a fabric that has been built. The loop owns it.
type fabricState struct {
	cluster    *cluster.Cluster
	system     *system.System
	programs   *program.Registry
	shimServer *session.Server
	recorder   *capture.Recorder
	goServer   *attach.Server
	guests     []*guest // oldest first
	warnings   []string
	hosts      *host.Hosts // nil without --namespaces

	// pastGuestUsage is what was moved for the guests that have gone.
	pastGuestUsage memory.Usage

	faults     *fault.Injector
	fileRules  []func() fault.Status // of the topology
	nodeFaults *nodeFaults
}

// buildFabric runs within the loop.
func (d *daemon) buildFabric(t *topology.Topology) (*fabricState, error) {
	if err := checkShape(d.shape); err != nil {
		return nil, err
	}
	shape := cluster.Shape{Topology: t, LinkLayer: fabric.InfiniBand, NoSM: d.shape.SM == NoSM, Progress: d.progress.report}
	shape.Namespaces, shape.Slowdown = d.shape.Namespaces, d.shape.Slowdown
	if d.shape.LinkLayer == RoCE {
		shape.LinkLayer = fabric.Ethernet
	}
	var err error
	if shape.Model, err = model.Named(d.shape.Adapter); err != nil {
		return nil, err
	}
	if topology.IsGenerated(d.shape.Topology) {
		t.WidenAdapters(shape.Model.Ports)
		t.SetSpeed(shape.Model.Speed)
	}
	scheduler, err := sched.Start(d.poller)
	if err != nil {
		return nil, err
	}
	c, err := d.newCluster(shape)
	if err != nil {
		return nil, err
	}
	if scheduler != nil {
		scheduler.OpenContexts = func() int { return c.Driver().OpenContexts() }
	}
	c.Fabric.Strict = d.shape.Strict
	f := &fabricState{cluster: c, system: system.New(c, d.place.Trees()), recorder: capture.NewRecorder(c.Fabric), warnings: c.Warnings}
	if err := d.startNamespaces(f); err != nil {
		return nil, err
	}
	programsChanged := func(*program.Program) { d.updateIdleTimer() }
	f.programs = program.NewRegistry(program.Config{
		Log: f.log(), AdmitUser: d.admitUser, Memlock: d.shape.Memlock, Strict: d.shape.Strict,
		Identify: d.identify, OnStart: programsChanged, OnEnd: programsChanged,
	})
	f.shimServer, err = session.Listen(d.place.CallSocket(), session.Config{
		Poller: d.poller, Scheduler: scheduler, Programs: f.programs, Lateness: c.Fabric.Lateness,
		System: f.system, Host: f.hostForProgram, ZeroCopy: d.shape.ZeroCopy,
	})
	if err != nil {
		return nil, err
	}
	f.goServer, err = attach.Listen(d.place.GoSocket(), attach.Config{Poller: d.poller, Cluster: c, Programs: f.programs})
	if err != nil {
		return nil, err
	}
	return f, d.startFaults(f, t)
}

func (f *fabricState) log() *why.Log { return f.cluster.Fabric.Why }

func (d *daemon) describeNode(request control.Request) (control.Node, error) {
	h, err := d.fabric.cluster.Host(request.Node)
	if err != nil {
		return control.Node{}, err
	}
	if hosts := d.fabric.cluster.Hosts; request.Rank != nil {
		h = hosts[*request.Rank%uint(len(hosts))]
	}
	identity, err := d.identityVariables(h)
	if err != nil {
		return control.Node{}, err
	}
	environment := append([]string{
		control.FabricVariable + "=" + string(d.place),
		shim.SocketVariable + "=" + d.place.CallSocket(),
		shim.NodeVariable + "=" + h.Name,
	}, d.fabric.system.Environment(h)...)
	environment = slices.Concat(environment, identity, d.fabric.nodeFaults.environment(d.newMark(h, request.IsDefault)))
	return control.Node{Address: h.Address().String(), Environment: environment}, nil
}

func (f *fabricState) setLink(name string, up bool) error {
	port, err := f.cluster.Port(name)
	if err != nil {
		return err
	}
	if up {
		if err := f.faults.ReleaseCable(port); err != nil {
			return err
		}
	}
	return f.cluster.SetLink(port, up)
}

func (f *fabricState) topologyText() deferred {
	t := f.cluster.Topology()
	return func() (any, error) {
		var text bytes.Buffer
		err := t.Write(&text)
		return text.Bytes(), err
	}
}
