package daemon

import (
	"errors"
	"fmt"
	"os"

	"github.com/softib/softib/internal/cluster"
	"github.com/softib/softib/internal/roce"
)

const (
	// netdevTopology is the nearest that --topology comes to a fabric on an interface.
	netdevTopology = "star:1"
	// offloadVariable turns GSO and GRO off, for a network card that gets them wrong.
	offloadVariable = "SOFTIB_OFFLOAD"
)

// newCluster runs within the loop.
func (d *daemon) newCluster(shape cluster.Shape) (*cluster.Cluster, error) {
	s, offload := d.shape, os.Getenv(offloadVariable)
	switch {
	case s.Namespaces && s.Netdev != "":
		return nil, errors.New("--netdev puts a node on an interface of the machine, which a node with --namespaces cannot reach")
	case s.Namespaces && s.AllowUsers != "":
		return nil, errors.New("--namespaces cannot go with --allow-user, since only its owner can enter a user namespace")
	case s.Slowdown != 0 && s.Netdev != "":
		return nil, errors.New("--slowdown cannot go with --netdev, whose link is a real one")
	case s.Netdev == "":
		return cluster.New(d.poller.Loop, shape)
	case s.Topology != netdevTopology || s.LinkLayer != RoCE || s.SM == NoSM:
		return nil, errors.New("--netdev makes one node with one RoCE adapter, so it cannot go with --topology, --link-layer ib or --sm none")
	case shape.Model.InfiniBandOnly:
		return nil, fmt.Errorf("--netdev makes a RoCE adapter, and the model %s has only InfiniBand", shape.Model.Name)
	case offload != "" && offload != "on" && offload != "off":
		return nil, fmt.Errorf("%s is %q: use on or off", offloadVariable, offload)
	}
	return cluster.OnNetdev(d.poller, roce.Config{Interface: s.Netdev, NoOffload: offload == "off"}, shape.Model)
}
