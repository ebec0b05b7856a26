package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func manCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "man",
		Short:   "Print the manual page",
		Example: "  softib man | man -l -",
		Args:    cobra.NoArgs,
		Run:     func(cmd *cobra.Command, _ []string) { fmt.Print(manPage(cmd.Root())) },
	}
}

// manPage is made from the commands' own help, so the two cannot differ.
func manPage(root *cobra.Command) string {
	var page strings.Builder
	fmt.Fprintf(&page, ".TH SOFTIB 1 \"\" softib \"User Commands\"\n.nh\n.ad l\n.SH NAME\nsoftib \\- %s\n", roff(root.Short))
	page.WriteString(".SH SYNOPSIS\n.B softib\n.I COMMAND\n.RI [ flags ]\n.SH OPTIONS\n")
	manFlags(&page, root.PersistentFlags())
	page.WriteString(".SH COMMANDS\n")
	manCommands(&page, root)
	fmt.Fprintf(&page, ".SH EXAMPLES\n.nf\n%s\n.fi\n", roff(root.Example))
	return page.String()
}

func manCommands(page *strings.Builder, parent *cobra.Command) {
	for _, cmd := range parent.Commands() {
		if !cmd.IsAvailableCommand() {
			continue
		}
		help := strings.TrimSpace(cmp.Or(cmd.Long, cmd.Short+".") + "\n\n" + cmd.Example)
		fmt.Fprintf(page, ".SS\n%s\n.nf\n%s\n.fi\n", roff(parent.CommandPath()+" "+cmd.Use), roff(help))
		manFlags(page, cmd.LocalFlags())
		manCommands(page, cmd)
	}
}

func manFlags(page *strings.Builder, flags *pflag.FlagSet) {
	flags.VisitAll(func(flag *pflag.Flag) {
		if !flag.Hidden && flag.Name != "help" {
			value, usage := pflag.UnquoteUsage(flag)
			fmt.Fprintf(page, ".TP\n\\fB%s\\fP \\fI%s\\fP\n%s\n", roff("--"+flag.Name), roff(value), roff(usage))
		}
	})
}

// roff escapes text. A line that starts with \& is never a request.
func roff(text string) string {
	return `\&` + strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "\t", "    ", "\n", "\n\\&").Replace(text)
}
