package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/softib/softib/internal/daemon/control"
	"github.com/softib/softib/internal/why"
)

// heartbeat is how often run makes sure that the daemon answers. A program's own calls wait for it without end.
const heartbeat = 4 * time.Second

// watchFabric says so if the fabric stalls or ends before the command has finished, and reports whether it ended.
func watchFabric(c *control.Client, finished <-chan struct{}) (ended bool) {
	told := false
	for {
		select {
		case <-c.Ended():
			logf("%v", c.Err())
			return true
		case <-finished:
			return false
		case <-time.After(heartbeat):
			err := c.Call(control.Request{Op: control.OpBugs}, nil)
			_, stalled := errors.AsType[*control.StalledError](err)
			if stalled && !told {
				logf("%v", err)
			}
			told = stalled
		}
	}
}

// checkDaemonBugs fails a run during which softib itself went wrong, since a pass would then mean nothing.
func checkDaemonBugs(c *control.Client) error {
	var bugs why.Bugs
	err := c.Call(control.Request{Op: control.OpBugs}, &bugs)
	ended, hasEnded := errors.AsType[*control.EndedError](err)
	switch {
	case hasEnded && ended.HasCrashed:
		return errors.New("the run cannot be trusted: the fabric's daemon crashed")
	case hasEnded:
		bugs = ended.Bugs
	case err != nil:
		return err
	}
	if bugs.Count > c.Hello.EarlierBugs {
		return fmt.Errorf("the run cannot be trusted: %v", bugs.Latest)
	}
	return nil
}

// unlessCommandFailed returns err, or only prints it if the command has failed, so that the command keeps its exit status.
func unlessCommandFailed(err error, failed bool) error {
	if err != nil && failed {
		logf("%v", err)
		return nil
	}
	return err
}
