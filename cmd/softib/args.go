package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// subcommandPath returns the words that follow "softib", such as "link down".
func subcommandPath(cmd *cobra.Command) string {
	return strings.TrimPrefix(cmd.CommandPath(), cmd.Root().Name()+" ")
}

// noArguments replaces cobra.NoArgs, which would call the fabric in "softib up lab" an unknown command.
func noArguments(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("%s takes only flags, not %q; see %s --help", subcommandPath(cmd), args[0], cmd.CommandPath())
	}
	return nil
}

func oneArgument(example string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 || args[0] == "" {
			return fmt.Errorf("%s takes one argument, as in: %s", subcommandPath(cmd), example)
		}
		return nil
	}
}

// runRoot fails "softib -- ./test", which would otherwise print the help and pass without running the test.
func runRoot(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("%q was not run: put run before the --, as in: softib run -- ibv_devinfo", args[0])
	}
	return cmd.Help()
}

// checkHelpTopic fails "softib help nosuch", for which cobra would print the usage and succeed.
func checkHelpTopic(help *cobra.Command, args []string) error {
	_, _, err := help.Root().Find(args)
	return err
}
