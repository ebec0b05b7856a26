package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/child"
	"github.com/softib/softib/internal/daemon/control"
	"github.com/softib/softib/internal/explore"
	"github.com/softib/softib/internal/explore/command"
	"github.com/softib/softib/internal/seed"
	"github.com/softib/softib/internal/shim"
)

// The exit statuses of explore, apart from 0 and statusOwnFailure.
const (
	statusFindings    = 1
	statusFailsClean  = 2
	statusInterrupted = 130
)

type exploreOptions struct {
	explore.Options
	command   command.Command
	asJSON    bool
	junitPath string
}

func exploreCommand() *cobra.Command {
	var o exploreOptions
	cmd := &cobra.Command{
		Use:   "explore [flags] -- CMD [ARG...]",
		Short: "Run a command under one fault after another, to find crashes and hangs",
		Long: `Run a command with no fault, to learn where faults can strike it. Then run it
under one fault after another, and then under pairs, each time on a new fabric.
A clean failure is fine. A crash, a hang or a strict finding is reported, with
the rules that bring it back.

The exit status is 1 if something was found, 2 if the command fails or is flaky
with no fault, and 125 for softib's own failure.`,
		Example:               "  softib explore -- ./test.sh",
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, argv []string) error {
			o.command.Argv = argv
			status, err := o.run(cmd)
			if err == nil {
				os.Exit(status)
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.DurationVar(&o.Timeout, "timeout", 0, "how long a run may take before it counts as a hang (default: ten times a clean run, and at least 10s)")
	flags.IntVar(&o.MaxRuns, "max-runs", explore.DefaultMaxRuns, "the most runs under faults, apart from those that confirm a finding")
	flags.IntVar(&o.Jobs, "jobs", 0, "how many runs go side by side (default: the number of cores)")
	flags.BoolVar(&o.asJSON, "json", false, "print JSON")
	flags.StringVar(&o.junitPath, "junit", "", "also write JUnit XML to `FILE`")
	addNodeFlag(cmd, &o.command.Node)
	addShapeFlags(cmd, &o.command.Shape)
	flags.Lookup("netdev").Hidden = true // check refuses it, with the reason
	return cmd
}

func (o exploreOptions) check(cmd *cobra.Command) error {
	switch {
	case len(o.command.Argv) == 0:
		return errors.New("explore needs a command, as in: softib explore -- ./test.sh")
	case fabricName(cmd) != "":
		return errors.New("explore makes a fabric for each run, so it cannot go with --fabric")
	case o.command.Shape.Netdev != "":
		return errors.New("explore cannot go with --netdev: it can run only what is on its own fabrics")
	case o.MaxRuns < 1 || o.Jobs < 0 || o.Timeout < 0:
		return errors.New("--max-runs must be at least 1, and --jobs and --timeout cannot be negative")
	}
	return cmp.Or(child.Check(o.command.Argv[0]), checkWritable(o.junitPath))
}

func (o exploreOptions) run(cmd *cobra.Command) (status int, err error) {
	if err = o.check(cmd); err != nil {
		return 0, err
	}
	// The first use compiles the shim, which must not count as the time of a run.
	if _, err = shim.Path(); err != nil {
		return 0, err
	}
	ctx, stop := signal.NotifyContext(cmd.Context(), unix.SIGINT, unix.SIGTERM, unix.SIGHUP)
	defer stop()
	var bar progress
	o.Progress = func(done, total, findings int) {
		bar.show(control.Progress{Stage: fmt.Sprintf("exploring, %d found", findings), Done: done, Total: total})
	}
	o.Jobs, o.Strict = cmp.Or(o.Jobs, runtime.GOMAXPROCS(0)), o.command.Shape.Strict
	o.command.Shape.Seed = cmp.Or(o.command.Shape.Seed, fmt.Sprint(seed.New()))
	bar.show(control.Progress{Stage: "running with no fault", Total: 1})
	report, err := explore.Search(ctx, o.command.Run, o.Options)
	bar.clear()
	if errors.Is(err, explore.ErrNoUse) {
		return 0, fmt.Errorf("%q cannot be explored: %w", o.command.Argv[0], err)
	} else if err != nil {
		return 0, err
	}
	for _, f := range slices.Concat(report.Findings, report.Unconfirmed) {
		f.Repeat = o.repeatCommand(cmd, f)
	}
	return exploreStatus(&report), o.write(&report)
}

// repeatCommand returns the softib run that brings a finding back.
func (o exploreOptions) repeatCommand(cmd *cobra.Command, f *explore.Finding) string {
	words := []string{"softib", "run"}
	runFlags := runCommand().Flags()
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		if runFlags.Lookup(flag.Name) == nil || flag.Name == "strict" {
			return
		}
		word := "--" + flag.Name + "=" + flag.Value.String()
		if flag.Value.String() == flag.NoOptDefVal {
			word = "--" + flag.Name
		}
		words = append(words, word)
	})
	if f.NeedsStrict {
		words = append(words, "--strict")
	}
	for _, rule := range f.Rules {
		words = append(words, "--fault", rule)
	}
	return shellescape.QuoteCommand(slices.Concat(words, []string{"--"}, o.command.Argv))
}

func exploreStatus(report *explore.Report) int {
	switch {
	case report.Interrupted:
		return statusInterrupted
	case report.Clean != explore.Passes:
		return statusFailsClean
	case len(report.Findings) > 0:
		return statusFindings
	}
	return 0
}

func (o exploreOptions) write(report *explore.Report) (err error) {
	if o.asJSON {
		err = printJSON(report)
	} else {
		_, err = fmt.Print(report)
	}
	if o.junitPath == "" {
		return err
	}
	file, createErr := os.Create(o.junitPath)
	if createErr != nil {
		return createErr
	}
	return errors.Join(err, report.WriteJUnit(file, shellescape.QuoteCommand(o.command.Argv)), file.Close())
}
