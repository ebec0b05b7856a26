package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/softib/softib/internal/daemon"
	"github.com/softib/softib/internal/daemon/control"
)

func upCommand() *cobra.Command {
	var shape control.Shape
	var faults faultRules
	capture := captureOptions{Capture: control.Capture{Keep: true}}
	cmd := &cobra.Command{
		Use:   "up",
		Short: "Start a fabric that stays until softib down",
		Args:  noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			place, err := control.Find(fabricName(cmd))
			if err = cmp.Or(err, faults.check()); err != nil {
				return err
			}
			c, err := openShared(place, shape, "")
			if err != nil {
				return err
			}
			defer c.Close()
			if err = capture.start(c); err != nil {
				return err
			}
			if err = faults.add(c, false); err != nil {
				return err
			}
			return c.Call(control.Request{Op: control.OpKeep}, nil)
		},
	}
	addShapeFlags(cmd, &shape)
	faults.addFlag(cmd)
	capture.addShapeFlags(cmd)
	return cmd
}

func downCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "down",
		Short: "End a fabric; its programs lose their adapters",
		Args:  noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			place, err := control.Find(fabricName(cmd))
			if err != nil {
				return err
			}
			ending, err := control.Stop(place)
			switch {
			case errors.Is(err, control.ErrNotRunning):
				logf("%v", err) // not a failure, so that clean-up scripts need not check first
				return nil
			case ending.Bugs.Count > 0:
				return fmt.Errorf("fabric %s has ended, and what ran on it cannot be trusted: %v", place.Name(), ending.Bugs.Latest)
			case ending.Killed != nil && err == nil:
				logf("fabric %s did not answer, so its daemon (pid %d) was killed", place.Name(), ending.Killed.PID)
			}
			return err
		},
	}
}

func addrCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "addr NODE",
		Short:             "Print a node's first IP address",
		Args:              oneArgument("softib addr node2"),
		ValidArgsFunction: completeNodes,
		RunE: func(cmd *cobra.Command, args []string) error {
			node, err := callDaemon[control.Node](dialOrDefault, cmd, control.Request{Op: control.OpNode, Node: args[0]})
			if err == nil {
				fmt.Println(node.Address)
			}
			return err
		},
	}
}

func linkCommand() *cobra.Command {
	change := func(verb, short string) *cobra.Command {
		return &cobra.Command{
			Use:   verb + " NODE:PORT",
			Short: short,
			Args:  oneArgument("softib link " + verb + " node2:1"),
			RunE: func(cmd *cobra.Command, args []string) error {
				return makeFault(cmd, control.Request{Op: control.OpLink, Port: args[0], Up: verb == "up"}, nil)
			},
		}
	}
	cmd := &cobra.Command{
		Use:   "link down|up NODE:PORT",
		Short: "Pull or restore a cable",
		RunE: func(*cobra.Command, []string) error {
			return errors.New("link takes down or up, as in: softib link down node2:1")
		},
	}
	cmd.AddCommand(change("down", "Pull the cable at a port"), change("up", "Restore the cable at a port"))
	return cmd
}

func daemonCommand() *cobra.Command {
	return &cobra.Command{
		Use:    control.DaemonCommand + " PLACE SHAPE",
		Hidden: true,
		Args:   cobra.ExactArgs(2),
		RunE: func(_ *cobra.Command, args []string) error {
			var shape control.Shape
			if err := json.Unmarshal([]byte(args[1]), &shape); err != nil {
				return err
			}
			return daemon.Run(control.Place(args[0]), shape)
		},
	}
}
