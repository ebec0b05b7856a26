package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/softib/softib/internal/daemon/control"
	"github.com/softib/softib/internal/mgmt/routecheck"
	"github.com/softib/softib/internal/why"
)

// statusCheckFailed is the exit status when --check has found something.
const statusCheckFailed = 1

func topologyCommand() *cobra.Command {
	var shape control.Shape
	var wantsCheck, asJSON bool
	connect := func(cmd *cobra.Command) (*control.Client, error) {
		if shape == (control.Shape{}) {
			return dialOrDefault(cmd)
		}
		c, _, err := runOptions{fabric: fabricName(cmd), shape: shape}.connect()
		return c, err
	}
	cmd := &cobra.Command{
		Use:   "topology",
		Short: "Print the fabric as a file that --topology loads, or check its routes and links",
		Example: `  softib topology > saved.topo
  softib topology --check --topology ibdiagnet2.lst`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch {
			case wantsCheck:
				os.Exit(checkFabric(connect, cmd, asJSON))
			case asJSON:
				return errors.New("--json goes with --check")
			}
			text, err := callDaemon[[]byte](connect, cmd, control.Request{Op: control.OpTopology})
			if err == nil {
				_, err = cmd.OutOrStdout().Write(text)
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&wantsCheck, "check", false, "look for credit loops, unreachable pairs and slow links, and exit with 1 if there are any")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the result of --check as JSON")
	addShapeFlags(cmd, &shape)
	return cmd
}

// checkFabric prints the result of --check, and returns the exit status.
func checkFabric(connect func(*cobra.Command) (*control.Client, error), cmd *cobra.Command, asJSON bool) int {
	var bar progress
	report, err := callDaemon[routecheck.Report](func(cmd *cobra.Command) (*control.Client, error) {
		c, err := connect(cmd)
		if err == nil {
			c.OnProgress(bar.show)
		}
		return c, err
	}, cmd, control.Request{Op: control.OpCheck})
	bar.clear()
	if err == nil && asJSON {
		err = printJSON(report)
	} else if err == nil {
		_, err = fmt.Print(describeCheck(&report))
	}
	switch {
	case err != nil:
		logf("%v", err)
		return statusOwnFailure
	case !report.OK:
		return statusCheckFailed
	}
	return 0
}

var loopVerdicts = map[routecheck.ServiceLevels]struct{ none, some string }{
	routecheck.AnySL: {none: "none"},
	routecheck.SL0:   {"none on SL 0", "on SL 0"},
	routecheck.PathRecordSLs: {
		"none on the service levels of the path records; programs that choose their own can still deadlock",
		"on the service levels of the path records",
	},
}

func describeCheck(r *routecheck.Report) string {
	var text strings.Builder
	line := func(format string, args ...any) { text.WriteString(why.Printable(fmt.Sprintf(format, args...)) + "\n") }
	line("Checked %s among %s of hosts.", counted(r.Pairs, "pair"), counted(r.Ports, "port"))

	if len(r.CreditLoops) == 0 {
		line("Credit loops: %s", loopVerdicts[r.ServiceLevels].none)
	} else {
		line("Credit loops: %d found %s, so the fabric can deadlock", len(r.CreditLoops), loopVerdicts[r.ServiceLevels].some)
	}
	for _, loop := range r.CreditLoops {
		line("  %s", loop.Text)
	}

	line("Unreachable pairs: %s", countOrNone(r.UnreachablePairs))
	unlisted := r.UnreachablePairs
	for _, u := range r.Unreachable {
		line("  %d, such as %v to %v: %s", u.Pairs, u.From, u.To, u.Cause)
		unlisted -= u.Pairs
	}
	if unlisted > 0 {
		line("  and %d more", unlisted)
	}

	line("Slow links: %s", countOrNone(r.SlowLinkCount))
	for _, l := range r.SlowLinks {
		line("  %v to %v runs at %s, not %s", l.From, l.To, l.Rate, l.Expected)
	}
	if r.SlowLinkCount > len(r.SlowLinks) {
		line("  and %d more", r.SlowLinkCount-len(r.SlowLinks))
	}

	busiest := r.MostSharedLink
	if busiest != nil {
		line("Most shared link: %v to %v, with %s; the mean is %.1f", busiest.From, busiest.To, counted(busiest.Routes, "route"), busiest.MeanRoutes)
	}
	return text.String()
}

func countOrNone(n int) string {
	if n == 0 {
		return "none"
	}
	return fmt.Sprint(n)
}

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
