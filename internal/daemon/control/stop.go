package control

import (
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/why"
)

// killTimeout is how long a killed daemon may take to go.
const killTimeout = 30 * time.Second

// Ending says how a fabric ended.
type Ending struct {
	// Killed, if set, is why the daemon could not be left to end by itself.
	Killed *StalledError
	Bugs   why.Bugs
}

// Stop ends a running fabric, even one that is still coming up or does not answer, and waits until it has gone.
func Stop(place Place) (Ending, error) {
	defer removeAfterKill(place)
	c, err := connect(place)
	if err != nil {
		return Ending{}, err
	}
	defer c.Close()
	c.GiveUpIfBusy = true
	err = c.Call(Request{Op: OpStop}, nil)
	stalled, isStalled := errors.AsType[*StalledError](err)
	if isStalled && stalled.State != Blocked && stalled.PID > 0 {
		// One that ends by itself also writes out its captures and resumes its frozen programs.
		_ = unix.Kill(stalled.PID, unix.SIGCONT)
		err = c.await(nil)
		stalled, isStalled = errors.AsType[*StalledError](err)
	}
	if isStalled && stalled.PID > 0 {
		return Ending{Killed: stalled}, c.kill(stalled.PID)
	}
	if _, gone := os.Lstat(place.ControlSocket()); isStalled && gone != nil {
		// The daemon is exiting, and the kernel takes a while to free the namespaces of many nodes.
		select {
		case <-c.ended:
			err = c.Err()
		case <-time.After(killTimeout):
		}
	}
	if ended, ok := errors.AsType[*EndedError](err); ok {
		return Ending{Bugs: ended.Bugs}, nil
	}
	return Ending{}, err
}

// removeAfterKill clears away the files of a daemon that was killed.
func removeAfterKill(place Place) {
	if _, err := os.Lstat(place.ControlSocket()); err != nil || !place.IsOwn() {
		return
	}
	if unlock, err := place.Lock(); err == nil {
		defer unlock()
		removeIfDead(place)
	}
}

func (c *Client) kill(pid int) error {
	if err := unix.Kill(pid, unix.SIGKILL); err != nil {
		return fmt.Errorf("fabric %s does not answer, and its daemon (pid %d) cannot be killed: %w", c.Place.Name(), pid, err)
	}
	select {
	case <-c.ended:
	case <-time.After(killTimeout):
		return fmt.Errorf("the daemon of fabric %s (pid %d) has been killed, but is stuck within the kernel", c.Place.Name(), pid)
	}
	unlock, err := c.Place.Lock()
	if err != nil {
		return err
	}
	defer unlock()
	successor := c.Place.daemonPID()
	if successor == 0 || successor == pid {
		c.Place.Remove()
	}
	return nil
}
