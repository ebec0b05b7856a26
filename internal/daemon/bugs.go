package daemon

import (
	"fmt"
	"os"

	"github.com/softib/softib/internal/daemon/control"
	"github.com/softib/softib/internal/why"
)

// loggedBugs bounds the log's size: a packet may cause the same panic again and again.
const loggedBugs = 10

// recordPanic records a panic within the loop that cannot be attributed to one program or
// queue pair. The fabric goes on: to lose one MAD or one timeout costs less than to lose every program.
func (d *daemon) recordPanic(cause any) {
	if d.fabric == nil {
		panic(cause) // there is no fabric to go on with
	}
	d.fabric.log().RecordBug(nil, 0, fmt.Sprintf("a bug in softib has cut short a piece of the fabric's work: %v", cause))
}

// announceBug tells every program, since any of them may now hang or go wrong.
func (d *daemon) announceBug(e why.Entry, stack string) {
	if d.fabric.log().Bugs().Count <= loggedBugs {
		fmt.Fprintln(os.Stderr, control.RecoveredPanicPrefix+why.Printable(e.Text+"; "+stack))
	}
	if d.fabric.programs != nil {
		d.fabric.programs.TellOthers(e)
	}
	for _, g := range d.fabric.guests {
		if e.PID != g.PID { // the log tells the one that it is about
			g.Notify(e)
		}
	}
}

// performSafely makes a panic the request's error. It runs within the loop.
func (c *client) performSafely(request control.Request) (result any, err error) {
	defer func() {
		cause := recover()
		if cause != nil {
			c.recordPanic(cause)
			err = cutShort(cause)
		}
	}()
	return c.perform(request)
}

// finishSafely does the same for the part of a request that runs outside the loop.
func (c *client) finishSafely(finish deferred) (result any, err error) {
	defer func() {
		cause := recover()
		if cause != nil {
			c.poller.Do(func() { c.recordPanic(cause) })
			err = cutShort(cause)
		}
	}()
	return finish()
}

func cutShort(cause any) error {
	return fmt.Errorf("a bug in softib has cut the request short: %v; softib why has more", cause)
}
