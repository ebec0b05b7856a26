package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/daemon"
	"github.com/softib/softib/internal/daemon/control"
)

// choice is a flag with a fixed set of values.
type choice struct {
	value   *string
	allowed []string
}

func (c choice) String() string { return *c.value }
func (c choice) Type() string   { return strings.Join(c.allowed, "|") }

func (c choice) Set(value string) error {
	if !slices.Contains(c.allowed, value) {
		last := len(c.allowed) - 1
		return fmt.Errorf("use %s or %s", strings.Join(c.allowed[:last], ", "), c.allowed[last])
	}
	*c.value = value
	return nil
}

// topologyFlag makes a file's path absolute, so that it names the same file to everyone.
type topologyFlag struct{ value *string }

func (f topologyFlag) String() string { return *f.value }
func (f topologyFlag) Type() string   { return "SPEC" }

func (f topologyFlag) Set(spec string) (err error) {
	if spec == "" {
		return fmt.Errorf("use star:N, fat-tree:RADIX,LEVELS or a file")
	}
	if _, missing := os.Stat(spec); missing == nil {
		spec, err = filepath.Abs(spec)
	}
	*f.value = spec
	return err
}

func addShapeFlags(cmd *cobra.Command, shape *control.Shape) {
	flags, usual := cmd.Flags(), daemon.DefaultShape
	flags.SortFlags = false
	flags.Var(topologyFlag{&shape.Topology}, "topology",
		"star:N, fat-tree:RADIX,LEVELS, or a file from ibnetdiscover, for ibsim or in YAML (default "+usual.Topology+")")
	flags.Var(choice{&shape.Adapter, adapter.ModelNames()}, "adapter", "the model of the adapters (default "+usual.Adapter+")")
	flags.Var(choice{&shape.LinkLayer, []string{daemon.InfiniBand, daemon.RoCE}}, "link-layer",
		"InfiniBand or RoCEv2 (default "+usual.LinkLayer+")")
	flags.Var(choice{&shape.SM, []string{daemon.BuiltinSM, daemon.NoSM}}, "sm",
		"the subnet manager; with none, ports wait in Init for OpenSM (default "+usual.SM+")")
	flags.Var(seedFlag{&shape.Seed}, "seed", "the seed of the fault rules' random choices (default random)")
	flags.StringVar(&shape.Netdev, "netdev", "", "one RoCEv2 adapter on the network interface `IFACE`, to reach other machines")
	addStrictFlags(cmd, shape)
	flags.BoolVar(&shape.ZeroCopy, "zero-copy", false, "move registered pages onto memory that the fabric shares, for speed")
	flags.Var(usersFlag{&shape.AllowUsers}, "allow-user", "admit another user, by name or id, who then gives --fabric OWNER/FABRIC; repeatable")
}

// open connects to a fabric that has the shape, starting it if need be.
func open(place control.Place, shape control.Shape) (*control.Client, error) {
	place, err := place.For(shape)
	if err != nil {
		return nil, err
	}
	var bar progress
	c, err := control.Open(place, shape, bar.show)
	bar.clear()
	if err != nil {
		return nil, err
	}
	for _, warning := range c.Hello.Warnings {
		say("warning: %s", warning)
	}
	for _, flag := range []struct{ name, asked, has string }{
		{"topology", shape.Topology, c.Hello.Shape.Topology},
		{"adapter", shape.Adapter, c.Hello.Shape.Adapter},
		{"link-layer", shape.LinkLayer, c.Hello.Shape.LinkLayer},
		{"sm", shape.SM, c.Hello.Shape.SM},
		{"seed", shape.Seed, c.Hello.Shape.Seed},
		{"netdev", shape.Netdev, cmp.Or(c.Hello.Shape.Netdev, "unset")},
	} {
		if flag.asked != "" && flag.asked != flag.has {
			c.Close()
			return nil, fmt.Errorf("fabric %s is already running with --%s %s, not %s: end it with softib down, or name another with --fabric",
				place.Name(), flag.name, flag.has, flag.asked)
		}
	}
	if err := cmp.Or(checkSwitches(place.Name(), shape, c.Hello.Shape), checkUsers(place.Name(), shape.AllowUsers, c.Hello.Shape.AllowUsers)); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}
