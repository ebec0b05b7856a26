package daemon

import (
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/softib/softib/internal/daemon/control"
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/mgmt/routecheck"
	"github.com/softib/softib/internal/mgmt/saclient"
	"github.com/softib/softib/internal/wire"
)

const (
	checkReportInterval = 250 * time.Millisecond
	// pathsTimeout allows for an OpenSM that is routing a large fabric on a busy machine.
	pathsTimeout = 40 * time.Second
)

// checkTurn holds a token while no check runs. Each has a copy of all the tables, so they take turns.
var checkTurn = make(chan struct{}, 1)

func init() { checkTurn <- struct{}{} }

// A checker runs softib topology --check for a client, on the client's goroutine.
type checker struct {
	*client
	progress control.Progress
	ticks    <-chan time.Time
}

func (c *client) check() (any, error) {
	ticker := time.NewTicker(checkReportInterval)
	defer ticker.Stop()
	run := &checker{c, control.Progress{Stage: "waiting for another check", Total: 1}, ticker.C}
	if _, err := awaitReporting(run, checkTurn); err != nil {
		return nil, err
	}
	defer func() { checkTurn <- struct{}{} }()
	var snapshot *routecheck.Snapshot
	c.poller.Do(func() { snapshot = routecheck.NewSnapshot(c.fabric.cluster.Fabric, c.fabric.cluster.TrainedTopology()) })
	return snapshot.Run(routecheck.Config{PathsTo: run.pathsTo, Progress: run.advance})
}

func (c *checker) advance(stage string, done, total int) error {
	c.progress = control.Progress{Stage: stage, Done: done, Total: total}
	select {
	case <-c.ticks:
		return c.report()
	default:
		return nil
	}
}

// report shows the client that the daemon has not stalled, and fails if the client has gone.
func (c *checker) report() error {
	if !c.send(control.Reply{Progress: &c.progress}) {
		return net.ErrClosed
	}
	return nil
}

func awaitReporting[T any](c *checker, results <-chan T) (result T, err error) {
	for err == nil {
		select {
		case result = <-results:
			return result, nil
		case <-c.ticks:
			err = c.report()
		}
	}
	return result, err
}

// pathsTo asks the subnet administrator, if a program runs one: the built-in one gives every path SL 0.
// It asks from the manager's own port, so the query crosses no link, and gets an answer even in a deadlock.
func (c *checker) pathsTo(destination *fabric.Port, lid wire.LID) ([]mad.PathRecord, error) {
	type answer struct {
		records []mad.PathRecord
		err     error
	}
	answers := make(chan answer, 1)
	c.poller.Do(func() {
		manager := destination.Trace(destination.SMLID)
		if c.ending || manager == nil || manager.Node.Kind == fabric.Switch || manager.CapabilityMask&mad.CapIsSM == 0 {
			answers <- answer{}
			return
		}
		_, err := c.fabric.cluster.SA.PathRecords(manager, mad.PathRecord{DLID: lid}, mad.PathDLID, pathsTimeout,
			func(records []mad.PathRecord, err error) { answers <- answer{records, err} })
		if err != nil {
			answers <- answer{err: err}
		}
	})
	got, err := awaitReporting(c, answers)
	if got.err != nil && !errors.Is(got.err, saclient.StatusError(mad.StatusNoRecords)) {
		return nil, fmt.Errorf("whether the routes have a credit loop depends on their service levels, which are not known: %w", got.err)
	}
	return got.records, err
}
