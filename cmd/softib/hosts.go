package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/softib/softib/internal/daemon/control"
)

func hostsCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "hosts",
		Short:   "Print the nodes' host names, one a line, for a host file",
		Example: "  softib hosts > hosts\n  softib run -- mpirun --hostfile hosts ./app",
		Args:    noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			status, err := callDaemon[control.Status](dialOrDefault, cmd, control.Request{Op: control.OpStatus})
			for _, node := range status.Nodes {
				fmt.Fprintln(cmd.OutOrStdout(), node.Hostname)
			}
			return err
		},
	}
}
