package main

import (
	"io"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
	"github.com/spf13/pflag"
)

func manCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "man",
		Short:   "Print the manual page",
		Example: "  softib man | man -l -",
		Args:    noArguments,
		RunE:    func(cmd *cobra.Command, _ []string) error { return writeManPages(cmd.OutOrStdout(), cmd.Root()) },
	}
}

// writeManPages writes the page of a command, and then those of its subcommands. They are made from
// the commands' own help, so the two cannot differ.
func writeManPages(w io.Writer, cmd *cobra.Command) error {
	subcommands := slices.Clone(cmd.Commands()) // GenMan sorts the original
	cmd.DisableAutoGenTag = true
	if cmd.Long != "" {
		cmd.Long = "```\n" + cmd.Long + "\n```" // GenMan reads Markdown, and would refill the help's tables
	}
	cmd.LocalFlags().VisitAll(showValueName)
	if err := doc.GenMan(cmd, &doc.GenManHeader{Source: "softib", Manual: "User Commands"}, w); err != nil {
		return err
	}
	for _, sub := range subcommands {
		if !sub.IsAvailableCommand() {
			continue
		}
		if err := writeManPages(w, sub); err != nil {
			return err
		}
	}
	return nil
}

// showValueName makes GenMan print the name of a flag's value, as --help does, where it would print the default.
func showValueName(flag *pflag.Flag) {
	name, usage := pflag.UnquoteUsage(flag)
	if name != "" {
		flag.DefValue, flag.Usage = name, usage
	}
}
