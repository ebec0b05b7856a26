package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"

	"github.com/softib/softib/internal/child"
	"github.com/softib/softib/internal/daemon/control"
	"github.com/softib/softib/internal/fault"
	"github.com/softib/softib/internal/replay"
	"github.com/softib/softib/internal/seed"
)

// replayOptions are the flags --record and --replay.
type replayOptions struct {
	recordPath, replayPath string
	recorded               *replay.File // once it has been loaded
}

func (r *replayOptions) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&r.recordPath, "record", "", "save in `FILE` what the fault rules do to the programs")
	cmd.Flags().StringVar(&r.replayPath, "replay", "", "do again what `FILE` has recorded, on a fabric of the same shape")
}

func (r *replayOptions) isSet() bool { return r.recordPath != "" || r.replayPath != "" }

// prepareReplay gives the run the recorded fabric and rules. A flag that shapes the fabric wins over the file.
func (o *runOptions) prepareReplay() (err error) {
	r := &o.replay
	switch {
	case r.isSet() && o.fabric != "":
		return errors.New("--record and --replay need a fabric of the command's own, so they cannot go with --fabric")
	case r.replayPath == "":
		return checkWritable(r.recordPath)
	case o.faults != nil || o.shape.Seed != "" || r.recordPath != "":
		return errors.New("--replay takes its rules and its seed from the file, so it cannot go with --fault, --seed or --record")
	}
	if r.recorded, err = replay.Load(r.replayPath); err != nil {
		return fmt.Errorf("--replay: %w", err)
	}
	s, was := &o.shape, r.recorded.Fabric
	if s.Netdev == "" {
		s.Topology, s.LinkLayer = cmp.Or(s.Topology, was.Topology), cmp.Or(s.LinkLayer, was.LinkLayer)
	}
	s.Adapter, s.SM = cmp.Or(s.Adapter, was.Adapter), cmp.Or(s.SM, was.SM)
	s.Namespaces, s.ZeroCopy = s.Namespaces || was.Namespaces, s.ZeroCopy || was.ZeroCopy
	s.Slowdown = cmp.Or(s.Slowdown, was.Slowdown)
	s.Strict, s.Memlock = s.Strict || was.Strict, s.Memlock || was.Memlock
	s.Seed, o.faults, o.node = fmt.Sprint(r.recorded.Seed), r.recorded.Given, cmp.Or(o.node, r.recorded.Node)
	s.Replay, err = filepath.Abs(r.replayPath)
	return err
}

// checkWritable finds out before a long run that its record could not be saved. It leaves an earlier record as it is.
func checkWritable(path string) error {
	if path == "" {
		return nil
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	return file.Close()
}

// finishFaults runs after the command. It saves the record if that is wanted, and says how to repeat a failure.
func (o runOptions) finishFaults(c *control.Client, own bool, argv []string, status syscall.WaitStatus, failed bool) error {
	var recording control.Recording
	isRecorded := own && c.Call(control.Request{Op: control.OpRecord}, &recording) == nil
	if o.replay.recorded != nil {
		if !isRecorded {
			return unlessCommandFailed(errors.New("the fabric ended too soon for the replay to be checked"), status != 0)
		}
		return o.replay.checkDivergence(recording.Divergence, argv, status)
	}
	unfired := o.checkFaultsFired(c, status != 0)
	isRandom := slices.ContainsFunc(recording.Record.Rules, func(r *fault.RuleRecord) bool { return fault.IsRandom(r.Rule) })
	switch {
	case !isRecorded && o.replay.recordPath != "":
		return errors.Join(unfired, errors.New("the fabric ended too soon for its run to be recorded"))
	case o.replay.recordPath == "" && !(failed && isRandom):
		return unfired
	}
	path, err := o.saveRecord(c.Hello.Shape, recording.Record, argv, status)
	if err != nil {
		return errors.Join(unfired, unlessCommandFailed(fmt.Errorf("save the record: %w", err), status != 0))
	}
	if recording.Record.Truncated {
		logf("warning: the rules acted more often than a record holds, so a replay has only the first of their faults")
	}
	if failed {
		logf("to repeat this run: %s", shellescape.QuoteCommand(slices.Concat([]string{"softib", "run", "--replay", path}, netdevFlag(o.shape), []string{"--"}, argv)))
	}
	return unfired
}

func netdevFlag(shape control.Shape) []string {
	if shape.Netdev == "" {
		return nil
	}
	return []string{"--netdev", shape.Netdev}
}

// saveRecord writes to the file of --record, or else to a temporary one.
func (o runOptions) saveRecord(s control.Shape, record fault.Record, argv []string, status syscall.WaitStatus) (path string, err error) {
	number, err := strconv.ParseUint(s.Seed, 10, 64)
	if err != nil {
		return "", err
	}
	var out *os.File
	if o.replay.recordPath == "" {
		out, err = os.CreateTemp("", "softib-replay-*.yaml")
	} else {
		out, err = os.Create(o.replay.recordPath)
	}
	if err != nil {
		return "", err
	}
	file := replay.File{
		Command: argv, Ending: child.Describe(status), Node: o.node, Seed: seed.Seed(number), Given: o.faults, Record: record,
		Fabric: replay.Fabric{
			Topology: s.Topology, Adapter: s.Adapter, LinkLayer: s.LinkLayer, SM: s.SM,
			Namespaces: s.Namespaces, Strict: s.Strict, Memlock: s.Memlock, ZeroCopy: s.ZeroCopy, Slowdown: s.Slowdown,
		},
	}
	return out.Name(), errors.Join(file.Write(out), out.Close())
}

// checkDivergence fails a replay that passes without having met the recorded faults, since that proves nothing.
func (r *replayOptions) checkDivergence(divergence string, argv []string, status syscall.WaitStatus) error {
	if divergence == "" {
		ending := child.Describe(status)
		if ending != r.recorded.Ending {
			logf("the replay made the same faults, but the command ended with %s, and not with %s", ending, r.recorded.Ending)
		}
		return nil
	}
	if !slices.Equal(argv, r.recorded.Command) {
		divergence += "; the recorded command was " + shellescape.QuoteCommand(r.recorded.Command)
	}
	return unlessCommandFailed(errors.New("the replay diverged: "+divergence), status != 0)
}
