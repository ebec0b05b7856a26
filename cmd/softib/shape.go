package main

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/softib/softib/internal/daemon"
	"github.com/softib/softib/internal/daemon/control"
	"github.com/softib/softib/internal/model"
)

func addShapeFlags(cmd *cobra.Command, shape *control.Shape) {
	flags, usual := cmd.Flags(), daemon.DefaultShape
	flags.SortFlags = false
	flags.Var(topologyFlag{&shape.Topology}, "topology",
		"star:N, fat-tree:RADIX,LEVELS, or a file: YAML, or from ibnetdiscover, iblinkinfo, OpenSM, ibdiagnet, Slurm or ibsim (default "+usual.Topology+")")
	flags.Var(choice{&shape.Adapter, model.Names()}, "adapter", "the model of the adapters (default "+usual.Adapter+")")
	flags.Var(choice{&shape.LinkLayer, []string{daemon.InfiniBand, daemon.RoCE}}, "link-layer",
		"InfiniBand or RoCEv2 (default "+usual.LinkLayer+")")
	flags.Var(choice{&shape.SM, []string{daemon.BuiltinSM, daemon.NoSM}}, "sm",
		"the subnet manager; with none, ports wait in Init for OpenSM (default "+usual.SM+")")
	flags.Var(seedFlag{&shape.Seed}, "seed", "the seed of the fault rules' random choices, and of keys and ports (default random)")
	flags.StringVar(&shape.Netdev, "netdev", "", "one RoCEv2 adapter on the network interface `IFACE`, to reach other machines")
	flags.BoolVar(&shape.Namespaces, "namespaces", false, "give each node its own ports, eth0 and ib0, in namespaces that need no privilege")
	flags.Var(slowdownFlag{&shape.Slowdown}, "slowdown", "make links take time, at their rates divided by N, with buffers, credits and congestion")
	flags.BoolVar(&shape.Memlock, "memlock", false, "refuse registrations past the memlock limit, as hardware does")
	flags.BoolVar(&shape.Strict, "strict", false, "--memlock, and fail the run on the bugs that a lenient adapter hides")
	flags.BoolVar(&shape.ZeroCopy, "zero-copy", false, "move registered pages onto memory that the fabric shares, for speed")
	flags.Var(usersFlag{&shape.AllowUsers}, "allow-user", "admit another user, by name or id, who then gives --fabric OWNER/FABRIC; repeatable")
}

// open connects to a fabric that has the shape, starting it if need be.
// defaultAdapter, if set, is the model for a fabric that it starts, unless the shape names one.
func open(place control.Place, shape control.Shape, defaultAdapter string) (*control.Client, error) {
	place, err := place.For(shape)
	if err != nil {
		return nil, err
	}
	var bar progress
	starting := shape
	starting.Adapter = cmp.Or(shape.Adapter, defaultAdapter)
	c, err := control.Open(place, starting, bar.show)
	bar.clear()
	if err != nil {
		return nil, err
	}
	for _, warning := range c.Hello.Warnings {
		logf("warning: %s", warning)
	}
	how := shapeMismatch(shape, c.Hello.Shape)
	if how != "" {
		c.Close()
		return nil, fmt.Errorf("fabric %s is already running %s: end it with softib down, or name another with --fabric", place.Name(), how)
	}
	return c, nil
}

// shapeMismatch names the first thing that was asked for and that a running fabric lacks.
func shapeMismatch(asked, has control.Shape) string {
	for _, flag := range []struct{ name, asked, has string }{
		{"topology", asked.Topology, has.Topology},
		{"adapter", asked.Adapter, has.Adapter},
		{"link-layer", asked.LinkLayer, has.LinkLayer},
		{"sm", asked.SM, has.SM},
		{"seed", asked.Seed, has.Seed},
		{"netdev", asked.Netdev, cmp.Or(has.Netdev, "unset")},
		{"slowdown", slowdownFlag{&asked.Slowdown}.String(), cmp.Or(slowdownFlag{&has.Slowdown}.String(), "unset")},
	} {
		if flag.asked != "" && flag.asked != flag.has {
			return fmt.Sprintf("with --%s %s, not %s", flag.name, flag.has, flag.asked)
		}
	}
	strangers := slices.DeleteFunc(asked.AllowUsers.IDs(), has.AllowUsers.Has)
	switch {
	case asked.Namespaces && !has.Namespaces:
		return "without --namespaces"
	case asked.Strict && !has.Strict:
		return "without --strict"
	case asked.Memlock && !has.Memlock:
		return "without --memlock"
	case asked.ZeroCopy && !has.ZeroCopy:
		return "without --zero-copy"
	case len(strangers) > 0:
		return fmt.Sprint("without --allow-user ", strangers[0])
	}
	return ""
}
