// Package cluster puts a whole installation together from a topology: the
// fabric, its management, and the hosts that programs run on.
//
// Everything here, New included, runs on the fabric's loop.
package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/cm"
	"github.com/softib/softib/internal/cm/rdmacm"
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/mgmt/agent"
	"github.com/softib/softib/internal/mgmt/pma"
	"github.com/softib/softib/internal/mgmt/sa"
	"github.com/softib/softib/internal/mgmt/saclient"
	"github.com/softib/softib/internal/mgmt/sm"
	"github.com/softib/softib/internal/mgmt/sma"
	"github.com/softib/softib/internal/model"
	"github.com/softib/softib/internal/roce"
	"github.com/softib/softib/internal/timed"
	"github.com/softib/softib/internal/topology"
	"github.com/softib/softib/internal/why"
)

// Shape says what to build. The zero value is the default fabric.
type Shape struct {
	Topology *topology.Topology
	// LinkLayer and Model are for the ports and adapters of which the topology does not say.
	LinkLayer fabric.LinkLayer
	Model     *model.Model
	// NoSM leaves InfiniBand ports in Init, for a program to bring up.
	NoSM bool
	// Namespaces gives the ports addresses for hosts that have network namespaces, and not those of loopback.
	Namespaces bool
	// Slowdown, if not 0, makes links take time, at their rates divided by it.
	Slowdown float64
	// Progress, if set, is told how far routing has come. That is the only slow part.
	Progress func(done, total int)
}

// A Cluster is a fabric with all that lives on it.
type Cluster struct {
	Fabric *fabric.Fabric
	Hosts  []*Host      // in the topology's order
	Netdev *roce.Uplink // nil unless the cluster is from OnNetdev
	// Model is that of the adapters that are yet to be made, and have none of their own.
	Model *model.Model
	// Warnings says what the topology asked for that was left out or changed.
	Warnings []string
	// Namespaces is that of the shape.
	Namespaces bool
	// IPStack, if set, gives each host's rdma_cm the routes of its namespace.
	IPStack func(*Host) rdmacm.IPStack

	MADs *agent.Layer
	SMA  *sma.Agents
	PMA  *pma.Agents
	SA   *saclient.Client
	CM   *cm.Manager
	// FailCall, if set, returns the error of an rdma_cm call that is to fail. The program may be nil.
	FailCall func(*Host, *why.Program, rdmacm.Call) error

	sm         *sm.Manager // nil if there is none
	partitions []topology.Partition
	cards      map[*fabric.Node]card          // of the adapters with a model or limits of their own
	givenSlots map[*fabric.Node]topology.Slot // what the topology has said of them
	givenIPs   map[*fabric.Node][]netip.Prefix
	byNode     []*Host // by Node.Index, for the nodes of the topology
	byName     map[string]*Host
	byHostname map[string]*Host // in lower case, with the aliases
	byAddress  []*fabric.Port   // from the network's first address on
	addresses  *addresses
	subnets    *subnets        // nil without Namespaces
	driver     *adapter.Driver // nil until a host needs its adapters
}

// New builds a cluster. Unless the shape has no manager, every port that has a
// link is Active when it returns.
func New(l *loop.Loop, shape Shape) (*Cluster, error) {
	t := shape.Topology
	if t == nil {
		var err error
		if t, err = topology.Star(topology.DefaultHosts); err != nil {
			return nil, err
		}
	}
	f := fabric.New(l, cmp.Or(shape.LinkLayer, fabric.InfiniBand))
	c := &Cluster{Fabric: f, Model: cmp.Or(shape.Model, &model.Soft), partitions: t.Partitions, Warnings: slices.Clone(t.Warnings)}
	c.Namespaces = shape.Namespaces
	addNodes(f, t)
	if err := c.makeCards(t); err != nil {
		return nil, err
	}
	if !shape.NoSM && len(t.Partitions) == 0 { // both ask for InfiniBand
		c.adoptCopiedEthernet(t)
	}
	if err := cmp.Or(chooseLayers(f, t), c.applyModels()); err != nil {
		return nil, err
	}
	c.warnOfCopiedLayers(t)
	if shape.NoSM && f.Has(fabric.Ethernet) {
		return nil, errors.New("RoCE has no subnet manager to leave out")
	}
	connect(f, t)
	if shape.Slowdown != 0 {
		if err := timed.CheckSlowdown(shape.Slowdown); err != nil {
			return nil, fmt.Errorf("the slowdown is %v: %w", shape.Slowdown, err)
		}
		timed.Install(f, shape.Slowdown)
	}
	if err := c.addHosts(t); err != nil {
		return nil, err
	}
	if err := c.assignAddresses(t); err != nil {
		return nil, err
	}
	c.MADs = agent.New(f)
	c.SMA, c.PMA, c.SA = sma.New(c.MADs), pma.New(c.MADs), saclient.New(c.MADs)
	c.startCM()

	switch {
	case !f.Has(fabric.InfiniBand):
		c.sm = sm.New(f, sm.Config{Progress: shape.Progress})
	case !shape.NoSM:
		c.sm = sm.New(f, sm.Config{Partitions: t.Partitions, Progress: shape.Progress})
		c.sm.Serve(c.MADs)
		sa.Serve(c.MADs, c.SMA, c.sm)
		c.SMA.OnSM = c.sm.SetExternalSM
	}
	return c, nil
}
