package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/softib/softib/internal/child"
	"github.com/softib/softib/internal/daemon/control"
	"github.com/softib/softib/internal/why"
)

type runOptions struct {
	fabric, node   string
	private        bool
	requireTraffic bool
	isSSH          bool
	isEnclosed     bool // by another run on the same fabric
	shape          control.Shape
	defaultAdapter string // see open
	capture        captureOptions
	faults         faultRules
	replay         replayOptions
}

func runCommand() *cobra.Command {
	var o runOptions
	cmd := &cobra.Command{
		Use:   "run [flags] -- CMD [ARG...]",
		Short: "Run a command on a node",
		Long: `Run a command on a node, with its standard streams, signals and exit status.
softib's own failure is status 125.

A fabric that is not running is started, and ends soon after its last program.
Without --fabric, any of --private, --topology, --adapter, --link-layer, --sm,
--netdev, --fault, --seed, --record, --replay, --capture, --namespaces,
--slowdown, --memlock, --strict, --zero-copy and --allow-user makes a fabric
for this command alone.`,
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, argv []string) error {
			if len(argv) == 0 {
				return errors.New("run needs a command, as in: softib run -- ibv_devinfo")
			}
			o.fabric = fabricName(cmd)
			status, err := o.run(argv)
			if err == nil {
				child.Exit(status)
			}
			return err
		},
	}
	cmd.Flags().SetInterspersed(false)
	addNodeFlag(cmd, &o.node)
	o.addFabricFlags(cmd)
	o.replay.addFlags(cmd)
	return cmd
}

func (o *runOptions) addFabricFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&o.private, "private", false, "make a fabric for this command alone")
	cmd.Flags().BoolVar(&o.requireTraffic, "require-traffic", false, "exit with status 125 if no payload went from one node to another")
	addShapeFlags(cmd, &o.shape)
	o.faults.addFlag(cmd)
	o.capture.addShapeFlags(cmd)
}

func (o runOptions) run(argv []string) (syscall.WaitStatus, error) {
	if err := cmp.Or(o.faults.check(), o.prepareReplay()); err != nil {
		return 0, err
	}
	c, own, err := o.connect()
	if err != nil {
		return 0, err
	}
	defer disconnect(c, own)
	variables, err := nodeVariables(c, o.node)
	if err != nil {
		return 0, err
	}
	if o.isSSH {
		variables = append(variables, depthVariable(pinnedDepth))
	}
	begin := control.Request{Op: control.OpBeginRun, Node: nodeIn(variables), IsDefault: o.node == "", IsSSH: o.isSSH}
	if err = c.Call(begin, &o.isEnclosed); err != nil {
		return 0, err
	}
	if err = o.capture.start(c); err != nil {
		return 0, err
	}
	defer o.capture.finishQuietly(c)
	if err = o.faults.add(c, true); err != nil {
		return 0, err
	}
	entry, err := nodeEntry(c, variables)
	if err != nil {
		return 0, err
	}
	warnOfBlindness(argv[0], c.Hello.Shape)
	markCommand(variables)
	env := withVariables(os.Environ(), variables)
	if o.isSSH && o.isEnclosed {
		// Launchers start one of these for each node, and need not wait for them. So only the enclosing run reports on the fabric.
		return child.RunIn(entry, argv, env)
	}
	return o.watch(c,
		func() (syscall.WaitStatus, error) { return child.RunIn(entry, argv, env) },
		func(status syscall.WaitStatus, failed bool) error {
			return o.finishFaults(c, own, argv, status, failed)
		})
}

// watch watches the fabric while a command runs, and then checks whatever else can fail the run.
func (o runOptions) watch(c *control.Client, command func() (syscall.WaitStatus, error), finishFaults func(status syscall.WaitStatus, failed bool) error) (syscall.WaitStatus, error) {
	finished, watched := make(chan struct{}), make(chan bool)
	go func() { watched <- watchFabric(c, finished) }()
	status, err := command()
	close(finished)
	ended := <-watched
	if err != nil {
		return status, err
	}

	failed := status != 0
	bug := checkDaemonBugs(c)
	_, stalled := errors.AsType[*control.StalledError](bug)
	if stalled {
		return status, unlessCommandFailed(bug, failed)
	}
	if !ended {
		reportRefusals(c, failed)
	}
	if err = unlessCommandFailed(bug, failed); err != nil {
		return status, err
	}
	violation := checkStrictViolations(c)
	err = finishFaults(status, failed || violation != nil)
	if err == nil {
		err = unlessCommandFailed(violation, failed)
	}
	if err == nil {
		err = checkTraffic(c, o.requireTraffic, failed)
	}
	return status, err
}

// connect also reports whether the fabric is this command's own.
func (o runOptions) connect() (c *control.Client, own bool, err error) {
	if o.private && o.fabric != "" {
		return nil, false, errors.New("--private makes a fabric of its own, so it cannot go with --fabric")
	}
	var place control.Place
	own = o.fabric == "" && (o.private || o.faults != nil || o.replay.isSet() || o.capture.path != "" || o.shape != control.Shape{})
	if own {
		place, err = control.NewPrivate()
	} else {
		place, err = control.Find(o.fabric)
	}
	if err != nil {
		return nil, false, err
	}
	if own {
		c, err = open(place, o.shape, o.defaultAdapter)
	} else {
		c, err = openShared(place, o.shape, o.defaultAdapter)
	}
	return c, own, err
}

// disconnect also ends a fabric that is the command's own.
func disconnect(c *control.Client, own bool) {
	if own {
		reportAttachedPrograms(c)
		_, _ = control.Stop(c.Place) // waits, so that nothing is left when we exit
	}
	c.Close()
}

// openShared never starts a private fabric, which only its own run may do.
func openShared(place control.Place, shape control.Shape, defaultAdapter string) (*control.Client, error) {
	if place.IsPrivate() {
		c, err := control.Dial(place, false)
		if err != nil {
			return nil, fmt.Errorf("%w (names that start with \"private-\" belong to softib run --private)", err)
		}
		c.Close()
	}
	return open(place, shape, defaultAdapter)
}

// reportRefusals prints the calls that softib refused, if the command failed. It asks the daemon even after a
// success, because the command may have seen the fabric end, and exited, before this process did.
func reportRefusals(c *control.Client, failed bool) {
	const shown = 10
	var refusals []why.Entry
	if err := c.Call(control.Request{Op: control.OpRefusals}, &refusals); err != nil {
		logf("%v", err)
		return
	}
	if !failed {
		return
	}
	lines := why.Fold(refusals)
	extra := len(lines) - shown
	if extra > 0 {
		logf("%d earlier refusals are not shown", extra)
		lines = lines[extra:]
	}
	for _, line := range lines {
		logf("refused: %s", line)
	}
}
